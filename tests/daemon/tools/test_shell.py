import os
import socket
import subprocess
import sys

import pytest

from arbiter_protocol import events
from arbiter_protocol.methods.conversations import GetEntry, Update
from arbiter_protocol.methods.turns import Cancel
from arbiterd.tools import processes
from arbiterd.tools.sandbox import sandbox
from arbiterd.tools.sandbox.sandbox import Sandbox, find_bubblewrap
from tests.support.chat import Chat
from tests.support.script import Say
from tests.support.tools import Driver, long_sleep, needs_bubblewrap, running
from tests.support.waiting import eventually

both_ways = pytest.mark.parametrize(
    "daemon", [pytest.param("sandboxed", marks=needs_bubblewrap), "unconfined"], indirect=True
)


@pytest.fixture
def daemon(home, request):
    unconfined = getattr(request, "param", None) == "unconfined"
    return home.start(**{"PATH": str(home.work)} if unconfined else {})


@both_ways
async def test_a_command_streams_reports_and_leaves_nothing_running(use, chat, home, model):
    result = await use("shell", command="pwd; cat; printf 'caf\\303\\251 \\377\\n' >/dev/stderr; exit 3")
    assert result.text == f"{home.work}\ncafé \ufffd\n[Exit code 3.]\n{processes.NOT_UTF8_NOTE}"
    assert result.status == "failed"
    assert use.asked.arguments == {"command": use.asked.detail}
    assert str(home.work) in "".join(each.text for each in chat.events if isinstance(each, events.Progress))

    seconds = long_sleep()
    started, note = (await use("shell", command=f"nohup sleep {seconds} & echo started")).text.splitlines()
    assert started == "started" and "use `background`" in note
    result = await use(
        "shell", command=f"trap '' TERM; echo so far; timeout 700 sleep {seconds}; :", timeout=0.5
    )
    assert result.text.endswith("[Stopped at the time limit of 0.5 s.]")
    await eventually(lambda: not running(seconds))

    result = await use("shell", command="seq 100000")
    assert (await chat.call(GetEntry, result.id)).text.split() == [str(n) for n in range(1, 100_001)]
    assert len(model.requests[-1].last) < 31_000
    assert f"entry {result.id}, tool" in (await use("recall", query="54321")).text
    assert "\n54321\n" in (await use("recall", entry=result.id, query="54321")).text


@both_ways
@pytest.mark.parametrize("ending", ["cancel", "kill"])
async def test_an_interrupted_command_dies_is_answered_and_never_reruns(chat, home, model, connect, ending):
    seconds = long_sleep()
    first = f"echo ran >> log; sleep {seconds} & (setsid sleep {seconds} &); set -m; sleep {seconds}; :"
    model.script(Say(calls=[("shell", {"command": first}), ("shell", {"command": "echo second >> log"})]))
    await chat.send("go", allow=["shell"])
    await eventually(lambda: len(running(seconds)) == 3)
    if ending == "cancel":
        await chat.call(Cancel)
    else:
        home.kill()
    await eventually(lambda: not running(seconds))
    if ending == "kill":
        home.start()
        chat = await Chat.open(await connect(), chat.id)
    assert (await chat.turn("hi")).state == "complete"
    started, skipped = [each for each in await chat.history() if each.role == "tool"]
    assert (started.status, skipped.status) == ("interrupted", "interrupted")
    assert ("outcome unknown" in started.text, "not run" in skipped.text) == (True, True)
    assert (home.work / "log").read_text() == "ran\n"


@both_ways
async def test_with_no_workspace_a_command_runs_in_an_empty_folder_and_says_so(client, model):
    use = Driver(await Chat.open(client, cwd=""), model)
    folder, _, note = (await use("shell", command="ls -A; touch made; pwd")).text.splitlines()
    assert "in an empty temporary folder" in use.asked.summary
    assert "/workspace" in note and not os.path.exists(folder)


@pytest.mark.parametrize("daemon", ["unconfined"], indirect=True)
async def test_without_bubblewrap_every_command_is_asked_for(use, home):
    home.configure(tables='[tools]\nallow = ["shell"]')
    for _ in range(2):
        await use("shell", command="true", always=True)
        assert "unconfined, as bubblewrap is not installed" in use.asked.warning
        assert use.asked.always is None


async def test_a_tool_gets_the_senders_environment_less_its_secrets(home, model, connect, monkeypatch):
    home.configure(provider='api_key_env = "DOORWORD"', tables='[tools]\npass_env = ["MY_TOKEN", "DOORWORD"]')
    home.start(ONLY_THE_DAEMONS="from-a")
    programs = home.work.parent / "programs"
    programs.mkdir()
    (programs / "greet").write_text("#!/bin/sh\necho hello from b")
    (programs / "greet").chmod(0o755)
    variables = {
        "DOORWORD": "open-sesame",
        "COPY": "Bearer open-sesame",
        "GH_TOKEN": "hush",
        "MY_TOKEN": "mine",
    }
    for name, value in (variables | {"UNSEEN": "never-stored", "PATH": f"{programs}:{os.defpath}"}).items():
        monkeypatch.setenv(name, value)
    use = Driver(await Chat.open(await connect(), cwd=str(home.work)), model)
    text = (await use("shell", command="greet; unset UNSEEN; env")).text
    assert ("hello from b" in text, "MY_TOKEN=mine" in text) == (True, True)
    assert [each for each in ("open-sesame", "hush", "from-a") if each in text] == []
    assert "PATH is that of the client" in (await use("shell", command="no-such-program")).text
    home.stop()
    assert b"never-stored" not in (home.path / "tenants.db").read_bytes()


async def test_output_without_end_keeps_its_start_and_end(monkeypatch):
    monkeypatch.setattr(processes, "KEPT_CHARS", 20)
    monkeypatch.setattr(processes, "OUTPUT_BYTES", 100_000)
    ended = await processes.run(["seq", "1000"], "/", os.environ, 30)
    assert ended.output == "1\n2\n3\n4\n5\n\n[3,873 characters were not kept]\n\n999\n1000\n"
    assert "of output" in (await processes.run(["yes"], "/", os.environ, 30)).stopped


@needs_bubblewrap
async def test_the_sandbox_opens_only_what_was_approved(use, home):
    beside = home.work.parent / "beside"
    (beside / ".ssh").mkdir(parents=True)
    for path in (
        beside / "note",
        beside / ".env",
        beside / ".ssh/one",
        beside / ".ssh/two",
        home.work / ".env",
    ):
        path.write_text(f"<{path.parent.name}/{path.name}>")
    (home.work / "loop").symlink_to("loop")
    peek = "cat .env ../beside/note ../beside/.env ../beside/.ssh/* 2>/dev/null; true"
    assert (await use("shell", command=peek)).text == ""
    assert use.asked.warning is None
    assert (await use("shell", command=peek, read=["../beside"])).text == "<beside/note>"
    assert use.asked.warning == f"It may also read {beside}."
    result = await use("shell", command=peek, read=[".env", "../beside/.ssh/one"], allow=["shell"])
    assert result.text == "<work/.env><.ssh/one>"
    assert ("may hold secrets" in use.asked.warning, use.asked.always) == (True, None)
    result = await use("shell", command=peek, read=["../beside", "../beside/.ssh/one"])
    assert result.text == "<beside/note><.ssh/one>"

    scribble = "touch made ../beside/made /tmp/made"
    assert "ask for more" in (await use("shell", command=scribble, read=["../beside"])).text
    assert ((home.work / "made").exists(), (beside / "made").exists()) == (True, False)
    assert (await use("shell", command=scribble, write=["../beside"])).status == "complete"
    assert (beside / "made").exists()

    with socket.create_server(("127.0.0.1", 0)) as server:
        dial = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert (await use("shell", command=dial)).status == "failed"
        assert (await use("shell", command=dial, network=True, allow=["shell"])).status == "complete"
        assert use.asked.warning == "It may also use the network."


@needs_bubblewrap
async def test_the_sandbox_hides_a_home_and_sockets_inside_the_workspace(use, chat, home):
    await chat.call(Update, cwd=str(home.work.parent))
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(home.work / "other.sock"))
        look = (
            f"ls -A home; test -S home/arbiterd.sock || test -S work/other.sock || test -e /proc/{home.pid()}"
        )
        assert (await use("shell", command=look, network=True)).text == "[Exit code 1.]"
    assert (await use("shell", command="mv home elsewhere || touch home/mcp.json")).status == "failed"
    assert "private to Arbiter" in (await use("shell", command="true", read=["home"])).text
    assert (home.path / "config.toml").exists()


@needs_bubblewrap
def test_a_virtual_environment_on_the_path_works_in_the_sandbox(tmp_path):
    environment = {"HOME": str(tmp_path / "me"), "PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}"}
    (tmp_path / "work").mkdir()
    arguments = Sandbox(str(tmp_path / "work"), (), environment).layout().arguments([])
    command = [find_bubblewrap()[0], *arguments, "python", "-c", "import msgspec; print('ok')"]
    assert subprocess.run(command, env=environment, capture_output=True, text=True).stdout == "ok\n"


@needs_bubblewrap
def test_a_workspace_that_holds_arbiters_code_cannot_change_it_unasked(tmp_path, monkeypatch):
    code = tmp_path / "venvs" / "arbiter"
    (code / "lib").mkdir(parents=True)
    monkeypatch.setattr(sandbox, "own_code", lambda: (str(code),))
    environment = {"HOME": f"{tmp_path}/", "PATH": os.defpath}

    def works(line, *write):
        descriptors = []
        arguments = Sandbox(str(tmp_path), (), environment, write=write).layout().arguments(descriptors)
        command = [find_bubblewrap()[0], *arguments, "sh", "-c", line]
        return not subprocess.run(
            command, env=environment, capture_output=True, pass_fds=descriptors
        ).returncode

    assert works("touch venvs/beside")
    assert not works("touch venvs/arbiter/lib/x || mv venvs old")
    assert works("touch venvs/arbiter/lib/x && ! touch venvs/arbiter/x", str(code / "lib"))


@needs_bubblewrap
async def test_the_sandbox_stays_in_the_group_that_dies_with_the_daemon_but_its_command_does_not(use):
    """A process group outside the sandbox shows there as 0."""
    first, own = (await use("shell", command="cut -d' ' -f5 /proc/1/stat /proc/self/stat")).text.split()
    assert first == "0" and own != "0"
