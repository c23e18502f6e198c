"""Checkpoints, through the daemon and real git."""

import os
import random
import threading

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.agents import RestoreFiles, UndoRestore
from arbiter_protocol.methods.conversations import Fork, Purge, Update
from arbiter_protocol.methods.jobs import StopJob
from arbiter_protocol.methods.turns import Cancel
from arbiterd.tools.files.disk import draft_name
from tests.support.chat import Chat
from tests.support.file_turns import ALLOW, files, run_turn
from tests.support.git import GIT, commit_all, needs_git, sh
from tests.support.script import Say, call
from tests.support.waiting import eventually

pytestmark = needs_git


def saved_bytes(home):
    """All that the checkpoints hold, unpacked."""
    stores = [each.parent for each in (home.path / "checkpoints").glob("*/HEAD")]
    return "".join(sh(each, "git --git-dir=. cat-file --batch-all-objects --batch") for each in stores)


def names(paths):
    return sorted(os.path.basename(each) for each in paths)


@pytest.fixture
def turn(chat, model):
    """Runs a turn as `run_turn` does, and returns the id of its prompt."""

    async def run(*calls, meanwhile=None, chat=chat):
        return (await run_turn(*calls, chat=chat, model=model, meanwhile=meanwhile)).id

    return run


async def test_commands_are_undone_byte_for_byte_and_the_undo_is_too(turn, chat, home):
    work, odd = home.work, "src/-a b\n'\"*é" + os.fsdecode(b"\xff")
    commit_all(work, {".gitattributes": "*.txt text eol=crlf\n*.up filter=up\n", "src/a.py": "a", odd: "odd"})
    sh(
        work,
        "git config filter.up.clean 'tr a-z A-Z' && echo quiet > src/x.up && printf 'a\\r\\nb\\r\\n' > src/crlf.txt",
    )
    sh(
        work,
        "echo run > run && chmod +x run && ln -s a.py src/link && echo own > src/private && chmod 600 src/private",
    )
    commit_all(work, {"file": "f", "folder/in": "i", "linked/in": "l", "staged": "1"})
    sh(
        work,
        "echo 2 > staged && git add staged && echo 3 > staged && echo new > src/untracked && mkdir ../outside",
    )
    await turn(call("read", path="file"), call("shell", command="cat file", read_only=True))
    assert not (home.path / "checkpoints").exists()

    before, repository = files(work), files(work / ".git")
    times = [each.stat().st_mtime_ns for each in sorted((work / ".git").rglob("*"))]
    first = await turn(
        "rm -rf src file folder linked staged; mkdir -p file new/deep; echo x | tee file/in folder new/deep/made",
        "chmod -x run; ln -s ../outside linked",
        call("write", path="written", content="by the agent"),
    )
    after = files(work)
    assert (await chat.call(RestoreFiles, first, dry_run=True)).restored == [str(work / "written")]
    listed = await chat.call(RestoreFiles, first, dry_run=True, checkpoints=True)
    assert files(work) == after and not listed.skipped and not listed.lost and not listed.notes
    assert set(listed.restored) - set(listed.unknown) == {str(work / "written")}
    assert names(listed.deleted) == ["folder", "in", "linked", "made", "written"]

    assert await chat.call(RestoreFiles, first, checkpoints=True) == listed
    assert files(work) == before and not (work / "new").exists() and not files(work.parent / "outside")
    assert not (await chat.call(RestoreFiles, first, checkpoints=True)).restored
    assert not (await chat.call(UndoRestore)).skipped
    assert files(work) == after
    with pytest.raises(ArbiterError, match="No restore"):
        await chat.call(UndoRestore)
    assert files(work / ".git") == repository
    assert [each.stat().st_mtime_ns for each in sorted((work / ".git").rglob("*"))] == times


async def test_what_others_changed_and_what_has_no_copy_are_left_alone(turn, chat, client, home):
    work = commit_all(
        home.work, {".gitignore": "*.log\n", **dict.fromkeys(("later", "between", "mine", "both"), "0")}
    )
    sh(work, "echo kept > old.log; echo 0 > edited.log; echo 0 > forced.log; echo KEY=hunter-two > .env")
    sh(work, "truncate -s 40M huge; echo local > .git/info/exclude; echo 0 > local")
    other = await Chat.open(client, cwd=str(work))
    first = await turn(
        "for each in later between mine local; do echo 1 > $each; done",
        call("edit", path="edited.log", old="0", new="1"),
        call("edit", path="both", old="0", new="1"),
    )
    assert any(
        "Too large for checkpoints" in each.text and "huge" in each.text for each in chat.state.entries
    )
    sh(work, "echo user > between; git add -f forced.log")
    await turn(
        "echo 2 > between; echo 2 > both; rm huge .gitignore forced.log",
        meanwhile="echo KEY=hunter-three > .env",
    )
    sh(work, "echo user > later")

    hold = threading.Event()
    home.model.script(call("shell", command="true"), Say("held", hold=hold))
    running = await chat.send("wait", allow=ALLOW)
    await chat.until(lambda state: state.partial == "held")
    await turn(call("write", path="theirs", content="x"), chat=other)
    with pytest.raises(ArbiterError, match="A turn is running"):
        await chat.call(RestoreFiles, first, checkpoints=True)
    hold.set()
    await chat.wait(running)

    done = await chat.call(RestoreFiles, first, checkpoints=True)
    assert names(done.restored) == [".gitignore", "both", "edited.log", "forced.log", "mine"]
    assert names(done.unknown) == [".gitignore", "both", "forced.log", "mine"]
    assert {os.path.basename(path): reason for path, reason in done.reasons.items()} == {
        ".env": "no copy was kept, as it is a likely secret",
        "between": "someone else changed it afterwards",
        "huge": "no copy was kept, as it is over 32 MiB",
        "later": "someone else changed it afterwards",
        "theirs": "another conversation edited it",
    }
    assert sh(work, "cat old.log edited.log local both") == "kept\n0\n1\n0"
    assert "hunter" not in saved_bytes(home)
    sh(work, "echo user > mine")
    assert names((await chat.call(UndoRestore)).skipped) == ["mine"]
    assert sh(work, "cat edited.log mine") == "1\nuser"


async def test_what_changes_between_turns_while_a_job_runs_is_undone_only_on_request(
    turn, chat, client, home
):
    work = commit_all(
        home.work, {".gitignore": "go", **dict.fromkeys(("early", "late", "both", "theirs"), "0")}
    )
    watcher = "while sleep 0.02; do [ -s go ] && sh go && rm go; done"

    async def job_runs(line):
        (work / "go").write_text(line)
        await eventually(lambda: not (work / "go").exists())

    first = await turn(call("shell", command=watcher, background=True, timeout=0.01))
    await job_runs("rm early")
    second = await turn()
    await job_runs("echo job > both")
    await turn("echo agent > both")
    await job_runs("rm late; touch new")
    await turn(call("edit", path="theirs", old="0", new="1"), chat=await Chat.open(client, cwd=str(work)))
    await client.call(StopJob(1))

    listed = await chat.call(RestoreFiles, first, dry_run=True, checkpoints=True)
    assert (names(listed.restored), names(listed.between_turns)) == (
        ["both"],
        ["both", "early", "late", "new"],
    )
    done = await chat.call(RestoreFiles, second, checkpoints=True, between_turns=True)
    assert names(done.unknown) == ["both", "late", "new"] and names(done.skipped) == ["theirs"]
    assert sh(work, "ls; cat both late theirs") == "both\nlate\ntheirs\n001"

    last = await turn("true")
    (work / "mine").write_text("No job runs now.")
    assert not (await chat.call(RestoreFiles, last, checkpoints=True, between_turns=True)).restored


async def test_a_tracked_file_counts_even_if_a_rule_ignores_it(turn, chat, home):
    work = commit_all(home.work, {"built/a": "0"})
    sh(work, "echo built > .gitignore && echo 0 > built/b && git add -f built/b")
    await turn("rm -rf built")
    second = await turn("mkdir built && echo 1 | tee built/a built/b built/ignored")
    assert names((await chat.call(RestoreFiles, second, checkpoints=True)).deleted) == ["a", "b"]
    await chat.call(RestoreFiles, chat.state.entries[0].id, checkpoints=True)
    assert sh(work, "cat built/a built/b built/ignored") == "00\n1"


async def test_commits_outlive_whatever_happens_to_the_repository(turn, chat, home):
    commit_all(home.work.parent / "origin", {"a": "0"})
    work = home.work
    sh(
        work.parent,
        "cd origin && git commit -q --allow-empty -m two && git clone -q --depth 1 file://$PWD ../work",
    )
    await turn("true")
    sh(
        work,
        "git checkout -qb side && echo side > b && git add b && git commit -qm side && git checkout -q main",
    )
    sh(
        work,
        "echo 1 > a && git commit -qam mine && git tag -am v1 v1 && echo 2 > a && git stash -q && git gc -q",
    )
    wanted = sh(work, "git rev-parse main side v1 stash").split()
    second = await turn(
        f"git reset -q --hard HEAD~ && git branch -D side && git tag -d v1 && git stash drop && {GIT} reflog "
        "expire --expire=now --all",
        meanwhile="git gc -q --prune=now",
    )
    await chat.call(RestoreFiles, second, checkpoints=True, dry_run=True)
    [ref] = home.path.glob("checkpoints/*/refs/lost/*/tags/recovered/v1-*")
    ref.rename(f"{ref}.lock")  # A git that is killed leaves this.
    [lost] = (await chat.call(RestoreFiles, second, checkpoints=True)).lost
    assert sorted(each.rpartition("-")[0] for each in lost.names) == [
        f"recovered/{each}" for each in ("main", "side", "stash-0", "v1")
    ]
    assert (work / "a").read_text() == "1\n"
    sh(work, f"! git cat-file -e {wanted[1]} && {lost.command} && git fsck --strict")
    assert set(wanted) <= set(sh(work, "git for-each-ref --format='%(objectname)'").split())

    before = files(work)
    third = await turn("rm -rf ./*", meanwhile="rm -rf .git")
    [lost] = (await chat.call(RestoreFiles, third, checkpoints=True)).lost
    assert files(work) == before
    sh(work.parent, f"{lost.command} && cd work && git fsck --strict && git log -p {' '.join(wanted)}")


@pytest.mark.parametrize(
    "setup",
    [
        "git init -q",
        "git init -q --object-format=sha256 && git add -A && git commit -qm a && git checkout -q --detach",
        "git init -qb main && git add -A && git commit -qm a && git checkout -qb other && echo o > top && "
        "git commit -qam o && git checkout -q main && echo m > top && git commit -qam m && ! git rebase -q other",
    ],
    ids=["no commit", "detached", "rebasing"],
)
async def test_any_state_of_git_and_the_repositories_inside_are_covered(turn, chat, home, setup):
    work, library = home.work, commit_all(home.work.parent / "library", {"code": "0"})
    sh(work, f"mkdir app && echo 0 | tee top app/file && {setup}")
    sh(work, f"git clone -q {library} app/nested && echo dirty > app/nested/code")
    if "sha256" not in setup:
        sh(work, f"git submodule -q add {library} app/module")
    await chat.call(Update, cwd=str(work / "app"))
    before = files(work)
    first = await turn("rm -rf file nested module/code", meanwhile="echo 1 > ../top")
    done = await chat.call(RestoreFiles, first, checkpoints=True)
    assert files(work) == before
    assert [each.repository for each in done.lost] == (
        [] if "sha256" in setup else [str(work / "app/nested")]
    )


async def test_forks_have_their_own_checkpoints_and_a_purge_leaves_none(turn, chat, client, home):
    work = commit_all(home.work, {"a": "committed"})
    await turn("echo early-text > a")
    second = await turn(f"echo late-text > a && {GIT} commit -qam late-commit")
    await turn("true")
    assert "HEAD has moved" in (await chat.call(RestoreFiles, second, checkpoints=True)).notes[0]
    fork = await Chat.open(client, (await chat.call(Fork, second)).id)
    assert "late-text" in saved_bytes(home)
    assert not (await chat.call(Purge)).copies
    assert "late-" not in saved_bytes(home) and "early-text" in saved_bytes(home)
    sh(work, "git reset -q HEAD~")
    await turn("echo fork > b", chat=fork)
    await fork.call(RestoreFiles, fork.state.entries[0].id, checkpoints=True)
    assert {name: data for name, (data, _) in files(work).items()} == {"a": b"committed"}
    await fork.call(Purge)
    assert not list((home.path / "checkpoints").iterdir())
    tables = ("snapshot_stores", "checkpoints", "restores")
    await eventually(lambda: not any(home.sql(f"SELECT 1 FROM {each}") for each in tables))


async def test_a_later_conversation_sees_all_that_changed_since_the_first(turn, client, home):
    work = commit_all(home.work, {"a": "0", "private": "0", "back": "0", "folder/in": "0", "file": "0"})
    library = commit_all(work.parent / "library", {"code": "0"})
    sh(work, "touch -d yesterday a private; rm back")

    async def wipe_and_rewind_after(line):
        """Return when the base index was last rebuilt."""
        sh(work, line)
        before, chat = files(work), await Chat.open(client, cwd=str(work))
        prompt = await turn("find * -name .git -prune -o ! -type d -exec rm {} +", chat=chat)
        done = await chat.call(RestoreFiles, prompt, checkpoints=True)
        assert not done.skipped and files(work) == before
        [modes] = home.path.glob("checkpoints/history-*/modes")
        return modes.stat().st_mtime_ns

    first = await wipe_and_rewind_after("true")
    assert first == await wipe_and_rewind_after("chmod 600 private; echo 1 > a; git checkout -q back")
    assert first == await wipe_and_rewind_after(
        "rm -r folder file; mkdir file; echo 2 | tee folder file/in; echo '*.txt eol=crlf' > .gitattributes; "
        f"printf 'a\\r\\n' > crlf.txt; git submodule -q add {library} module; git add -A; git commit -qm next"
    )
    assert first != await wipe_and_rewind_after(
        "mkdir many; for n in $(seq 501); do echo > many/$n; done; git add -A; git commit -qm many"
    )
    [shared_part] = home.path.glob("checkpoints/history-*/sharedindex.*")
    shared_part.unlink()
    await wipe_and_rewind_after("rm -r many")


async def test_a_turn_that_is_cancelled_steered_or_killed_can_be_undone(chat, connect, model, home):
    work = commit_all(home.work, {"a": "0", "b": "0", "c": "0"})
    model.script(call("shell", command="rm a; sleep 600"))
    await chat.send("cancelled", allow=ALLOW)
    await eventually(lambda: not (work / "a").exists())
    await chat.call(Cancel)
    (work / "mine").write_text("made after the cancel")

    model.script(
        call("shell", command="rm b; until [ -e go ]; do sleep 0.02; done"),
        call("shell", command="rm c; sleep 600"),
    )
    await chat.send("killed", allow=ALLOW)
    await eventually(lambda: not (work / "b").exists())
    await chat.send("steered", mode="steer")
    (work / "go").touch()
    await eventually(lambda: not (work / "c").exists())
    home.kill()
    home.start()
    await eventually(lambda: not home.sql("SELECT 1 FROM checkpoints WHERE after IS NULL"))
    (work / "later").write_text("made after the restart")

    chat = await Chat.open(await connect(), chat.id)
    prompts = {each.text: each.id for each in chat.state.entries if each.role == "user"}
    assert names((await chat.call(RestoreFiles, prompts["steered"], checkpoints=True)).restored) == ["c"]
    await chat.call(RestoreFiles, prompts["cancelled"], checkpoints=True)
    assert sorted(files(work)) == ["a", "b", "c", "later", "mine"]


async def test_without_a_checkpoint_auto_runs_nothing_and_ask_says_so(chat, model, home):
    work = commit_all(home.work, {"a": "0"})
    (home.path / "checkpoints").write_text("This file is in the way.")
    for permissions in ("auto", "ask"):
        await chat.call(Update, permissions=permissions)
        model.script(call("shell", command="rm a"))
        await chat.turn("remove", allow=ALLOW)
        assert (work / "a").exists() == (permissions == "auto")
    assert any(
        each.role == "notice" and "No checkpoint could be saved" in each.text for each in chat.state.entries
    )


async def test_a_switch_to_auto_within_a_turn_that_has_no_checkpoint_runs_nothing_more(chat, model, home):
    work, hold = commit_all(home.work, {"a": "0", "b": "0"}), threading.Event()
    (home.path / "checkpoints").write_text("This file is in the way.")
    model.script(
        call("shell", command="rm a"), Say("next", calls=[("shell", {"command": "rm b"})], hold=hold)
    )
    turn_id = await chat.send("remove", allow=ALLOW)
    await chat.until(lambda state: state.partial == "next")
    await chat.call(Update, permissions="auto")
    hold.set()
    await chat.wait(turn_id)
    assert sorted(files(work)) == ["b"]


async def test_random_changes_are_undone_turn_by_turn(turn, chat, home):
    work, chance = commit_all(home.work, {"a/a": "0", "b": "0"}), random.Random(15)

    def command():
        path, other = ("/".join(chance.choices("ab", k=chance.randint(1, 3))) for _ in range(2))
        make = chance.choice(
            (f"echo {chance.random()} >", f"ln -s {other}x", "true", f"mv {other}", "install /dev/null")
        )
        return f"(rm -rf {path}; mkdir -p $(dirname {path}) || rm {path[0]}; {make} {path}) 2>/dev/null"

    states = []
    for _ in range(6):
        before = files(work)
        states.append((await turn("; ".join([*(command() for _ in range(5)), "true"])), before))
    last = files(work)
    for prompt, before in reversed(states[::2]):
        assert not (await chat.call(RestoreFiles, prompt, checkpoints=True)).skipped
        assert files(work) == before
    for _ in states[::2]:
        await chat.call(UndoRestore)
    assert files(work) == last


async def test_an_edit_and_a_restore_remove_the_half_written_file_that_a_kill_left(chat, home, turn):
    (home.work / "a.txt").write_text("old")
    sh(home.work, "git init -q")
    commit_all(home.work)
    left = home.work / draft_name("a.txt")
    left.write_text("half")
    await turn(call("edit", path="a.txt", old="old", new="new"))
    assert not left.exists()

    prompt = await turn(call("edit", path="a.txt", old="new", new="newer"))
    left.write_text("half")
    await chat.call(RestoreFiles, prompt, checkpoints=True)
    assert (home.work / "a.txt").read_text() == "new" and not left.exists()
