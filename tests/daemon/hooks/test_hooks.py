import json
from pathlib import Path

import pytest

from arbiter_protocol.methods.conversations import Update
from arbiter_protocol.methods.turns import Answer, Cancel
from tests.support.chat import Chat
from tests.support.home import BIN
from tests.support.manual import example
from tests.support.script import Fail, Say, call
from tests.support.tools import Driver, long_sleep, needs_bubblewrap, running
from tests.support.waiting import eventually


def hooks(*tables):
    return "".join(
        "[[hooks]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in each.items())
        for each in tables
    )


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def logged(path):
    return [json.loads(each) for each in path.read_text().splitlines()] if path.exists() else []


@needs_bubblewrap
async def test_a_before_hook_refuses_by_exiting_failing_or_hanging(chat, home, model):
    use, seconds = Driver(chat, model), long_sleep()
    check = script(
        home.work.parent / "bin/check",
        f"""echo noise; case "$(cat)" in
            *forbidden*) echo "Not that one." >&2; exit 2;; *crash*) exit 1;; *hang*) sleep {seconds};; esac""",
    )
    hook = {"on": "before_tool", "tool": "Shell|mcp*", "command": check}
    home.configure(tables=hooks(hook | {"timeout_seconds": 1}))
    assert "time limit of 1 s" in (await use("shell", command="touch hang")).text
    await eventually(lambda: not running(seconds))
    home.configure(tables=hooks(hook))
    refused = await use("shell", command="touch forbidden")
    assert refused.text == "A hook of the user's refused this call. Not that one." and not use.asked
    assert "exited with code 1" in (await use("shell", command="touch crash")).text
    assert (await use("shell", command="touch fine")).status == "complete"
    assert (await use("write", path="forbidden.txt", content="x")).status == "complete"
    assert sorted(each.name for each in home.work.iterdir()) == ["fine", "forbidden.txt"]


@needs_bubblewrap
async def test_tool_hooks_are_sandboxed_unless_the_user_says_otherwise(chat, home, model):
    use, outside = Driver(chat, model), home.work.parent / "outside"
    outside.mkdir()
    (outside / "private").write_text("kept from the sandbox")
    command = f"cat >> events; cat {outside}/../outside/privat? > seen 2>/dev/null; exit 0"
    home.configure(tables=hooks({"on": "after_tool", "command": command}))
    await use("write", path="a b.txt", content="x")
    await use("write", path="denied.txt", content="x", answer="deny")
    [event] = logged(home.work / "events")
    assert (event["tool"], event["path"], event["failed"]) == ("write", str(home.work / "a b.txt"), False)
    assert (event["conversation_id"], event["arguments"]["content"]) == (chat.id, "x")
    assert (home.work / "seen").read_text() == ""

    await chat.call(Update, permissions="plan")
    assert "Read-only" not in (await use("list")).text and len(logged(home.work / "events")) == 1
    home.configure(tables=hooks({"on": "after_tool", "command": command, "sandbox": False}))
    await use("list")
    assert (home.work / "seen").read_text() == "kept from the sandbox"


@needs_bubblewrap
@pytest.mark.skipif(not (BIN / "ruff").exists(), reason="ruff is not installed")
async def test_the_manuals_formatter_formats_and_the_model_hears_its_complaint(chat, home, model):
    home.configure(tables=example("hooks.md", "toml", "ruff").replace("ruff ", f"{BIN}/ruff "))
    use = Driver(chat, model)
    assert "hook" not in (await use("write", path="$(touch x).py", content="a=1")).text
    assert (home.work / "$(touch x).py").read_text() == "a = 1\n" and not (home.work / "x").exists()
    assert "hook" not in (await use("write", path="notes.txt", content="def (")).text
    assert "exited with code 2" in (await use("write", path="b.py", content="def (")).text


async def test_hooks_tell_of_finished_turns_and_of_what_needs_the_user(home, model, connect, monkeypatch):
    log, notified = home.work.parent / "log", home.work.parent / "notified"
    script(home.work.parent / "bin/notify-send", f'echo "$PWD $@" >> {notified}')
    monkeypatch.setenv("PATH", f"{home.work.parent}/bin", prepend=":")
    both = hooks(*({"on": on, "command": f"cat >> {log}"} for on in ("turn_finished", "needs_you")))
    home.configure(tables=both + example("hooks.md", "toml", "notify-send"))
    home.start()
    chat = await Chat.open(await connect(), cwd=str(home.work), title="-x `id`")
    model.script(call("write", path="a", content="x"), Say("Done."), Fail(400, "No such model"))
    turn_id = await chat.send("go")
    await chat.until(lambda state: state.approvals)
    await chat.call(Cancel, await chat.send("withdrawn"))
    await chat.client.call(Answer(chat.state.approvals[0].id, "allow"))
    await chat.wait(turn_id)
    await chat.turn("again")
    await eventually(
        lambda: len(logged(log)) == 4 and notified.exists() and notified.read_text().count("\n") == 2
    )
    heard = {(each["event"], each.get("kind") or each["status"]): each["summary"] for each in logged(log)}
    assert heard["turn_finished", "complete"] == "Done." and "No such model" in heard["needs_you", "failed"]
    assert ("turn_finished", "failed") in heard and heard["needs_you", "approval"].endswith(" a")
    assert notified.read_text().startswith(f"{Path.home()} -- -x `id` ")

    model.script(call("ask", question="Which?"))
    await chat.turn("ask me")
    await eventually(lambda: ("question", "Which?") in [(e.get("kind"), e["summary"]) for e in logged(log)])

    home.configure(tables=hooks({"on": "turn_finished", "command": "echo No display; exit 1"}))
    await chat.turn("once more")
    await chat.until(lambda state: state.entries[-1].text.endswith("exited with code 1. No display"))


async def test_a_failed_hook_shows_no_part_of_a_token(chat, home, model):
    token = "ghp_" + "a1B2" * 9
    # The first token lies across the place where the output is cut.
    command = f"echo {token}; printf '%7930s' .; echo ' {token}'; exit 1"
    failing = ({"on": on, "command": command, "sandbox": False} for on in ("after_tool", "turn_finished"))
    home.configure(tables=hooks(*failing))
    await Driver(chat, model)("list")
    await chat.until(lambda state: "The turn_finished hook" in state.entries[-1].text)
    failures = [each.text for each in chat.state.entries if each.role in ("tool", "notice")]
    assert len(failures) == 2
    assert all("[masked secret]" in each and "a1B2" not in each for each in failures)


async def test_without_bubblewrap_a_hook_on_tools_does_not_run_unconfined_unasked(
    home, model, connect, tmp_path
):
    home.configure(tables=hooks({"on": "before_tool", "command": "touch ran"}))
    home.start(PATH=str(tmp_path))
    chat = await Chat.open(await connect(), cwd=str(home.work))
    assert "sandbox = false" in (await Driver(chat, model)("list")).text and not (home.work / "ran").exists()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"on": "PreToolUse", "command": "true"}, "before_tool"),
        ({"on": "before_tool", "command": "true", "tool": "Bash"}, '"shell"'),
        ({"on": "needs_you", "command": "true", "tool": "shell"}, "only with"),
        ({"on": "needs_you", "run": "true"}, "The keys there are: on, command"),
    ],
)
def test_a_mistake_in_a_hook_is_named(home, table, cause):
    home.configure(tables=hooks(table))
    assert cause in home.run("arbiterd", "--check").stderr
