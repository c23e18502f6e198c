"""A turn's commands share one sandbox, and each still gets what a new sandbox would give it."""

import os
import random
import shlex
import tempfile

import pytest

from arbiter_protocol.events import TurnFinished
from arbiter_protocol.methods.conversations import GetEntry, GetTmp
from arbiter_protocol.methods.turns import Answer, Cancel
from tests.support.git import commit_all, sh
from tests.support.script import call
from tests.support.tools import long_sleep, needs_bubblewrap, running
from tests.support.waiting import eventually

pytestmark = needs_bubblewrap
# Process ids start again in each sandbox, and a sandbox's start time tells it from the others.
WHICH_SANDBOX = "cut -d' ' -f22 /proc/1/stat; readlink /proc/1/ns/pid"


def shell(command, **arguments):
    return call("shell", command=command, **arguments)


@pytest.fixture
def turn(chat, model):
    async def run(*steps):
        """Run one turn and return its results. A function among the steps runs while the next call awaits approval."""
        model.script(*(each for each in steps if not callable(each)))
        turn_id, answered = await chat.send("go"), 0
        for step, before in zip(steps, (None, *steps), strict=False):
            if not callable(step):
                await chat.until(lambda state, last=answered: any(a.id > last for a in state.approvals))
                if callable(before):
                    before()
                answered = chat.state.approvals[0].id
                await chat.client.call(Answer(answered, "allow"))
        assert (await chat.wait(turn_id)).state == "complete"
        results = [each for each in await chat.history() if each.role == "tool" and each.turn_id == turn_id]
        return [(await chat.call(GetEntry, each.id)).text for each in results]

    return run


async def test_commands_share_a_sandbox_but_not_a_shell_and_it_ends_with_the_turn(turn, home):
    nonblocking = "perl -MFcntl -e 'fcntl STDOUT, F_SETFL, O_NONBLOCK'"
    state = f"pwd; echo ${{LEFT-unset}}; umask; cat; ls /proc/$$/fd; grep flags /proc/$$/fdinfo/1; {WHICH_SANDBOX}"
    before, _, after = await turn(
        shell(state),
        shell(f"cd /tmp; export LEFT=1; umask 777; {nonblocking}; exec >&- 2>&-; exit 7"),
        shell(state),
    )
    assert after == before and before.startswith(f"{home.work}\nunset\n") and "\n0\n1\n2\nflags" in before
    await eventually(lambda: not running(str(home.work)))
    assert await turn(shell(state)) != [before]


async def test_its_mount_points_are_never_listed_and_are_gone_when_the_turn_ends(chat, model, connect):
    model.script(shell("touch /tmp/own"))
    await chat.turn("go", allow=["shell"])
    tmp, at_the_end = (await chat.call(GetTmp)).path, []

    def look(event):
        if isinstance(event, TurnFinished):
            at_the_end.append(os.listdir(tmp))

    await (await connect()).attach(chat.id, look)
    model.script(shell("true"), call("list", path="/tmp"))
    await chat.turn("go", allow=["shell"])
    await eventually(lambda: at_the_end)
    assert at_the_end == [["own"]]
    assert (await chat.said())[-2][1].startswith(f"{tmp}/own\n[")


@pytest.mark.parametrize(
    "command, note",
    [
        ("setsid sleep {} & echo started", "left running"),
        ("sleep {}", "time limit"),
        ("sleep {} & kill 0", "Exit code 143"),
        ("kill -9 $PPID; sleep {}", "Exit code 137"),
    ],
)
async def test_a_command_that_does_not_end_cleanly_takes_its_sandbox_with_it(turn, command, note):
    seconds = long_sleep()
    first, ended, processes, other = await turn(
        shell(WHICH_SANDBOX),
        shell(command.format(seconds), timeout=0.5 if note == "time limit" else 30),
        shell("cat /proc/*/comm"),
        shell(WHICH_SANDBOX),
    )
    assert note in ended and "sleep" not in processes and other != first
    await eventually(lambda: not running(seconds))


async def test_a_cancel_ends_the_sandbox(chat, model, home):
    seconds = long_sleep()
    model.script(shell("true"), shell(f"sleep {seconds}"))
    turn_id = await chat.send("go", allow=["shell"])
    await eventually(lambda: running(seconds))
    await chat.call(Cancel)
    assert (await chat.wait(turn_id)).state == "interrupted"
    await eventually(lambda: not running(seconds) and not running(str(home.work)))


async def test_what_was_approved_for_one_command_does_not_pass_to_the_next(turn, home):
    (home.work / ".env").write_text("hush")
    before, allowed, after = await turn(
        shell("cat .env"), shell("cat .env", read=[".env"]), shell("cat .env")
    )
    assert allowed == "hush" and "hush" not in before + after


async def test_a_file_that_was_shown_from_the_real_tmp_leaves_nothing_in_the_open_sandbox(turn):
    with tempfile.NamedTemporaryFile(dir="/tmp") as real:
        first, _, written, same = await turn(
            shell(WHICH_SANDBOX),
            shell(f"cat {real.name}", read=[real.name]),
            shell(f"test ! -e {real.name} && echo mine >{real.name} && cat {real.name}"),
            shell(WHICH_SANDBOX),
        )
        assert written.startswith("mine\n") and real.read() == b"" and same == first


async def test_files_stay_guarded_when_they_are_made_or_replaced_between_commands(turn, home):
    (home.work / ".env").write_text("old")
    meddle = "cat .env; echo >>.git/config || echo guarded"

    def replace_twice():
        """Linux tends to give the second new file the first one's inode number."""
        sh(home.work, "for n in 1 2; do git config a.b $n; echo hush >new; mv new .env; done")

    _, *results = await turn(shell("git init -q"), shell(meddle), replace_twice, shell(meddle))
    assert all("guarded" in each and "hush" not in each for each in results), results


async def test_a_workspace_that_is_replaced_between_commands_is_the_new_one(turn, home):
    commit_all(home.work, {"name": "old"})

    def replace():
        home.work.rename(home.work.with_name("moved"))
        home.work.mkdir()
        commit_all(home.work, {"name": "new"})

    assert await turn(shell("cat name"), replace, shell("cat name")) == ["old", "new"]


async def test_any_text_reaches_its_command_and_each_output_stays_with_its_own(turn):
    rng = random.Random(20)
    sizes = [*(rng.randint(1, 300) for _ in range(12)), 20_000]
    texts = ["x" + "".join(rng.choices("'\"\\\n\t $`{}#;&|!é🙂\x01\x81a", k=size)) for size in sizes]
    assert await turn(*(shell(f"printf %s {shlex.quote(each)}") for each in texts)) == texts
