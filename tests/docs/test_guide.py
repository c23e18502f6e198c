"""This test follows docs/guide.md in tmux. It types the guide's own code blocks, in their order."""

import threading

from tests.support.manual import CODE_BLOCK, ROOT, run_in_shell
from tests.support.script import Say, call
from tests.support.tools import needs_bubblewrap
from tests.support.waiting import wait_until


class Agent:
    """The model's side of the guide. Its tasks wait for `may_finish`, so that they end with no terminal open."""

    def __init__(self):
        self.may_finish = threading.Event()
        working = Say("Working.", hold=self.may_finish)
        self._replies = {
            "docstring": [
                call("read", path="greet.py"),
                call("edit", path="greet.py", old="(name):", new='(name):\n    """Return a greeting."""'),
                Say("Documented."),
            ],
            "farewell": [call("shell", command="echo 'def farewell(): pass' > farewell.py"), working],
            "review comments": [call("shell", command="echo 'greet(name)' >> README.md"), Say("Revised.")],
            "README": [call("write", path="README.md", content="# Greetings\n"), working],
        }

    def __call__(self, seen):
        prompt = [text for role, text in seen.messages if role == "user"][-1]
        return next(replies for words, replies in self._replies.items() if words in prompt).pop(0)


@needs_bubblewrap
def test_the_guide_leads_from_a_first_run_to_two_landed_tasks(home, model, terminal, user_home, monkeypatch):
    blocks = (each["code"].strip() for each in CODE_BLOCK.finditer((ROOT / "docs/guide.md").read_text()))
    project = user_home / "greet"
    model.respond = agent = Agent()
    model.pages["/api/tags"] = {"models": [{"name": "qwen3:8b"}]}
    monkeypatch.setenv("OLLAMA_HOST", model.root)
    (home.path / "config.toml").unlink()
    (user_home / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n")

    def wait_for_reply(text):
        window.wait_for(text)
        window.wait_gone("Esc stops")

    def quit_client():
        window.keys("C-d")
        window.wait_for("exited with 0")

    run_in_shell(next(blocks), user_home)
    window = terminal(f"cd {project} && {next(blocks)}")
    window.wait_for("ollama/qwen3:8b")
    window.keys("Down", "Down", "Down", "Enter")
    window.wait_for("index · ollama/qwen3:8b")

    window.enter(next(blocks))
    window.wait_for("Ctrl-g y allow")
    window.keys("C-g", "y")
    wait_for_reply("Documented.")
    window.enter(next(blocks))
    window.wait_for("1 file changed")

    for branch in ("arbiter/add-farewell", "arbiter/write-a-short-readme"):
        window.enter(next(blocks))
        window.wait_for(f"This task is on {branch}")
        window.wait_for("Working.")
    assert "+0 -0" not in window.screen()
    quit_client()
    agent.may_finish.set()

    run_in_shell(next(blocks), project)
    inbox = next(blocks)
    wait_until(lambda: run_in_shell(inbox, project).count(" done ") == 2)
    window = terminal(f"cd {project} && {next(blocks)}")
    window.wait_for("inbox 1")

    window.enter(next(blocks))
    window.wait_for("README.md added")
    window.keys("]", "c")
    window.wait_for("Write a comment")
    window.enter(next(blocks))
    window.wait_for("1 unsent")
    window.keys("s")
    wait_for_reply("Revised.")
    window.enter(next(blocks))
    window.wait_for("Landed on main")

    window.keys("F2")
    window.wait_for("This task is on arbiter/add-farewell")
    window.enter(next(blocks))
    window.wait_for("Landed on main")
    quit_client()

    assert "Merge arbiter/add-farewell" in run_in_shell(next(blocks), project)
    assert next(blocks, None) is None
    assert (project / "README.md").read_text() == "# Greetings\ngreet(name)\n"
    assert (project / "farewell.py").exists()
    assert (
        run_in_shell("git status -s; git for-each-ref --format='%(refname)'", project) == "refs/heads/main\n"
    )
    wait_until(lambda: not any(user_home.glob(".local/state/arbiter/*/tasks/*")))
