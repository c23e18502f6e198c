"""Background jobs."""

import asyncio
import os
import socket
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arbiter_protocol import events
from arbiter_protocol.methods.conversations import Delete, Purge, Update
from arbiter_protocol.methods.jobs import GetJobOutput, ListJobs, StopJob
from arbiterd.tools.jobs import output
from tests.support.chat import Chat
from tests.support.script import Say, call
from tests.support.tools import Driver, long_sleep, needs_bubblewrap, running
from tests.support.waiting import eventually, wait_until

TOKEN = "ghp_" + "aB3dE5" * 6
SERVER = """import socket, sys
word, host, port = sys.argv[1:]
server = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
print("serving")
while True:
    with server.accept()[0] as peer:
        peer.sendall(word.encode())
"""
DIAL = "cat </dev/tcp/127.0.0.1/3000"


@pytest.fixture(autouse=True)
def serve(home, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=":")
    (home.work / "server.py").write_text(SERVER)
    return lambda word, host="127.0.0.1", port=3000: f"python server.py {word} {host} {port}"


async def read_port(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        return (await reader.read()).decode()
    finally:
        writer.close()


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def notes(model):
    return "\n".join(model.requests[-1].notes)


@needs_bubblewrap
async def test_two_conversations_serve_on_one_port_to_their_commands_and_the_user(
    use, chat, home, model, serve
):
    other = Driver(await Chat.open(chat.client, cwd=str(home.work)), model)
    word = f"one-{os.urandom(4).hex()}"  # No other process has this argument.
    result = await use("shell", command=serve(word), background=True, timeout=30)
    assert "in the background" in use.asked.summary
    host = "::1" if has_ipv6() else "0.0.0.0"
    await other("shell", command=f"setsid nohup {serve('two', host)} &", background=True, timeout=30)
    [first], [second] = (await chat.call(ListJobs)).jobs, (await other.chat.call(ListJobs)).jobs
    [port] = first.ports
    assert chat.state.jobs == [first] and port.inside == second.ports[0].inside == 3000
    assert f"http://127.0.0.1:{port.outside}" in result.text
    assert (await read_port(port.outside), await read_port(second.ports[0].outside)) == (word, "two")

    assert (await use("shell", command=DIAL)).text == word
    assert use.asked.warning is None
    assert "without `read_only`" in (await use("shell", command=DIAL, read_only=True)).text
    assert "has no job" in (await use("job", id=second.id)).text

    await chat.client.call(StopJob(first.id))
    assert chat.state.jobs == [] and not running(word)
    assert [each.job.running for each in chat.events if isinstance(each, events.ShellJobChanged)][-1] is False
    with pytest.raises(ConnectionError):
        await read_port(port.outside)
    await use("shell", command=serve("again"), background=True, timeout=30)
    assert "was stopped by the user" in notes(model)
    assert await read_port(port.outside) == "again"


@needs_bubblewrap
async def test_a_job_with_the_network_uses_the_hosts_ports(use, chat, serve):
    result = await use("shell", command=serve("host", port=0), background=True, network=True, timeout=30)
    [port] = chat.state.jobs[0].ports
    assert port.inside == port.outside and await read_port(port.outside) == "host"
    assert "uses the host's ports" in result.text
    assert "with `network`" in (await use("shell", command=f"cat </dev/tcp/127.0.0.1/{port.inside}")).text


async def test_the_agent_reads_new_output_waits_and_stops(use, chat, home, model):
    script = f"echo first {TOKEN}; until [ -e go ]; do sleep .02; done; printf 'ready in 42 ms \\377\\n'"
    line = f"trap 'echo cleaned up; exit' TERM; {script}; sleep 600 & wait"
    await use("shell", command=line, background=True, timeout=0.01)
    assert "No new output matched" not in (await use("job", id=1, until="first")).text
    assert "No new output matched" in (await use("job", id=1, until="first|(", timeout=0.1)).text
    (home.work / "go").touch()
    text = (await use("job", id=1, until=r"error|READY in \d+")).text
    assert use.asked is None and text.startswith("ready in 42 ms \ufffd\n[Some output was not UTF-8")
    assert (await use("job", id=1)).text == "[Job 1 is running.]"
    assert (await chat.client.call(GetJobOutput(1))).text.startswith("first [masked secret]\nready")
    assert (await use("job", id=1, stop=True)).text == "cleaned up\n[Job 1 was stopped.]"

    await use("shell", command="seq 100000; sleep .2; exit 3", background=True, timeout=0.01)
    result = await use("job", id=2, timeout=30)
    assert result.status == "failed" and "earlier characters are left out" in result.text
    assert result.text.endswith("100000\n[Job 2 exited with code 3.]")
    await chat.turn("hello")
    assert home.sql("SELECT * FROM shell_jobs") == []

    await chat.call(Update, permissions="plan")
    assert "Not run" in (await use("shell", command="true", background=True, read_only=True)).text


@pytest.mark.parametrize("sandbox", [pytest.param("true", marks=needs_bubblewrap), "false"])
async def test_jobs_end_with_their_conversation_or_the_daemon_and_the_agent_is_told(
    home, model, connect, sandbox
):
    home.configure(tables=f"[tools]\nsandbox = {sandbox}")
    home.start()
    client, chats, sleeps = await connect(), [], [long_sleep() for _ in range(3)]
    for seconds in sleeps:
        chats.append(await Chat.open(client, cwd=str(home.work)))
        line = f"(setsid sleep {seconds} &); sleep {seconds} &"
        await Driver(chats[-1], model)("shell", command=line, background=True, timeout=0.01)
    await eventually(lambda: all(len(running(each)) == 2 for each in sleeps))
    await chats[0].call(Delete)
    await chats[1].call(Purge)
    assert [len(running(each)) for each in sleeps] == [0, 0, 2]
    await eventually(lambda: not home.sql("SELECT 1 FROM shell_jobs WHERE conversation_id = ?", chats[1].id))

    home.kill()
    await eventually(lambda: not running(sleeps[2]))
    home.start()
    chat = await Chat.open(await connect(), chats[2].id)
    await chat.turn("hello")
    assert notes(model).count("ended when the daemon stopped") == 1
    assert (await chat.call(ListJobs)).jobs == []


@needs_bubblewrap
async def test_a_job_is_stopped_once_it_could_read_a_secret(use, chat, home, model):
    async def says_up(job_id):
        return "up" in (await chat.client.call(GetJobOutput(job_id))).text

    (secret := home.work / ".env").write_text("old")
    for change in (lambda: (home.work / "tls.key").touch(), lambda: (home.work / "new").replace(secret)):
        await use("shell", command="echo up; sleep 600", background=True, timeout=0.01)
        [job] = await eventually(lambda: chat.state.jobs)
        await eventually(lambda number=job.id: says_up(number))
        (home.work / "new").write_text("hush")
        secret.write_text("changed in place, so still covered")
        with socket.socket(socket.AF_UNIX) as own:
            own.bind(f"{home.work}/{chat.state.jobs[0].id}.sock")
            await chat.turn("hello")
        assert chat.state.jobs
        change()
        await chat.turn("hello")
        assert not chat.state.jobs and "which may hold secrets" in model.requests[-1].notes[-1]
    notices = [each.text for each in await chat.history() if each.role == "notice"]
    assert ["tls.key" in each for each in notices] == [True, False] and ".env" in notices[1]


@given(st.lists(st.text("ab:é \n", max_size=40).map(str.encode), max_size=20), st.integers(0, 400))
def test_output_keeps_its_end_however_it_arrives(pieces, offset):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(output, "KEPT_CHARS", 50)
        kept, whole = output.OutputTail(), b"".join(pieces).decode()
        for piece in [*filter(None, pieces), b""]:
            kept.add(piece)
    assert (kept.total_chars, kept.since(offset)) == (len(whole), whole[offset:][-50:])


@needs_bubblewrap
def test_the_pane_shows_a_job_and_the_user_stops_it(home, model, terminal, serve):
    home.configure(tables='[tools]\nallow = ["shell"]')
    model.script(call("shell", command=serve("page"), background=True, timeout=30), Say("It is up."))
    window = terminal()
    window.wait_for("Message index")
    window.enter("Start the server")
    window.wait_for("job 1 http://127.0.0.1:")
    window.enter("/jobs")
    window.wait_for("running at http://127.0.0.1:")
    window.enter("/jobs stop 1")
    assert "job 1 http" not in window.wait_for("Job 1 has ended.")
    wait_until(lambda: not running("page"))
