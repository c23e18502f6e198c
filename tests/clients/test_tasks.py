import json
import signal
import subprocess

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import Create
from arbiter_protocol.methods.inbox import ListInbox
from arbiter_protocol.methods.tasks import CleanTask
from arbiter_protocol.methods.turns import Cancel, Send
from tests.support.home import BIN
from tests.support.script import Say, call
from tests.support.tasks import Project
from tests.support.tools import long_sleep, needs_bubblewrap, running
from tests.support.tui import Tui
from tests.support.waiting import eventually, wait_until

pytestmark = needs_bubblewrap


def test_tasks_from_the_command_line(daemon, model):
    project, run = Project(daemon), daemon.run
    project.sh("echo mine > notes.txt")
    model.script(call("shell", command="echo one >> a.txt; mkdir build; touch build/o"), Say("Done."))
    first = run("arbiter", "send", "--isolate", "Add one")
    assert first.stdout == "Done.\n"
    assert "arbiter/add-one" in first.stderr and "left behind: notes.txt" in first.stderr
    assert "This is a task" in model.requests[0].raw.decode()

    model.script(call("shell", command="echo two >> a.txt; mkdir build; touch build/o"))
    assert run("arbiter", "send", "--isolate", "--detach", "Add two").stdout == "2\n"
    wait_until(lambda: "(overlaps 1)" in run("arbiterctl", "list").stdout)
    landing = run("arbiterctl", "land", 1, "--json", "-m", "One")
    assert "go with the checkout: build/" in landing.stderr
    landed = json.loads(landing.stdout)
    assert project.sh("git log -1 --format='%H %s'") == f"{landed['commit']} One"
    refused = run("arbiterctl", "land", 2)
    assert refused.returncode == 1 and "in a.txt" in refused.stderr and "--resolve" in refused.stderr

    rows = [line.split() for line in run("arbiterctl", "tasks").stdout.splitlines()]
    assert rows[1][:3] == ["1", "landed", "-"] and rows[2][1] == "blocked*" and rows[2][2].endswith("kB")
    unasked = run("arbiterctl", "tasks", "clean", 2)
    assert unasked.returncode == 1 and "build/" in unasked.stderr
    assert "arbiter/add-two" in run("arbiterctl", "tasks", "clean", 2, "--yes").stdout
    assert project.sh("git show arbiter/add-two:a.txt").endswith("two")


async def test_a_set_up_is_cancelled_from_either_client_and_leaves_nothing(chat, home):
    project, seconds = Project(home), long_sleep()
    project.configure(setup=f"sleep {seconds}")

    def is_gone():
        refs = project.sh("git for-each-ref --format='%(refname)'")
        return not running(seconds) and refs == "refs/heads/main" and not home.sql("SELECT * FROM tasks")

    async with Tui.open(chat.id) as tui:
        await tui.enter("/task Add one")
        await eventually(lambda: running(seconds))
        await tui.sees("… · Esc stops")
        await tui.press("Esc")
        await tui.sees("The task was cancelled before it started")
        await eventually(is_gone)
    command = [BIN / "arbiter", "send", "--isolate", "Add two"]
    with subprocess.Popen(command, cwd=project.path, stderr=subprocess.DEVNULL) as sending:
        await eventually(lambda: running(seconds))
        sending.send_signal(signal.SIGINT)
        await eventually(is_gone)

    project.configure()
    task = await project.task(chat.client)
    assert list(task.checkout.parent.iterdir()) == [task.checkout]
    project.configure(setup=f"sleep {seconds}")
    await task.call(CleanTask)
    await task.call(Send, "Its checkout is set up again first.")
    await eventually(lambda: running(seconds))
    await task.call(Cancel)
    assert not task.checkout.exists()
    await eventually(lambda: not running(seconds))

    project.sh("mkdir lib; cd lib; touch $(seq 1000)")
    project.configure(setup=f"sleep {seconds}", copy=["lib"])
    turn_id = await task.send("This is cancelled while its files are copied.")
    await eventually((task.checkout / "lib").exists)
    await task.call(Cancel)
    assert ((await task.wait(turn_id)).state, task.checkout.exists()) == ("interrupted", False)


async def test_a_landing_is_cancelled_from_either_client_and_a_failed_one_reaches_the_inbox(client, home):
    project = Project(home)
    project.configure(check="sleep 600")
    task, before = await project.task(client, "echo 1 > one.txt"), project.state()

    async with Tui.open(task.id) as tui:
        await tui.press("Ctrl-g m")
        await tui.sees("Landing on main: checking with `sleep 600` · Esc stops")
        await tui.press("Esc")
        await tui.sees("The landing was cancelled", "Ctrl-g m lands")
    await task.until(lambda state: not state.activity)
    with subprocess.Popen([BIN / "arbiterctl", "land", str(task.id)], stderr=subprocess.DEVNULL) as landing:
        await task.until(lambda state: "sleep 600" in (state.activity or ""))
        landing.send_signal(signal.SIGINT)
        await task.until(lambda state: not state.activity)
    assert project.state() == before
    await eventually(lambda: list(task.checkout.parent.iterdir()) == [task.checkout])

    project.configure(check="echo 2 tests failed; false")
    with pytest.raises(ArbiterError):
        await task.land()
    [item] = (await client.call(ListInbox())).items
    assert item.kind == "failed" and "2 tests failed" in item.summary
    project.configure()
    await task.land()
    assert (await client.call(ListInbox())).items == []


async def test_esc_just_as_a_set_up_ends_keeps_the_prompt_back(chat, home):
    Project(home)
    async with Tui.open(chat.id) as tui:
        async with tui.slow_answer(Create) as held:
            await tui.enter("/task Add one")
            await held()
            await tui.press("Esc")
        await tui.sees("The prompt was cancelled before it was sent", "› Add one")
        assert not home.sql("SELECT * FROM turns")
        await tui.press("Enter")
        await eventually(lambda: home.sql("SELECT * FROM turns"))
