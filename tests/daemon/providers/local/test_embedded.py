import asyncio
import os
import signal
from pathlib import Path

import pytest

from arbiter_protocol import events
from arbiter_protocol.methods.context import GetContext
from arbiter_protocol.methods.turns import Cancel
from arbiterd.providers.local import DEFAULT_MODEL, FALLBACK_MODEL
from tests.support.chat import Chat
from tests.support.tiny_model import ANSWER, TOOL_TEMPLATE, Hub, tiny_files
from tests.support.waiting import eventually

TINY = "local/someone/tiny"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = Hub()
    server.repos["someone/tiny"] = tiny_files()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield server
    server.close()


def start(home, local="", **environment):
    home.configure(top="auto_title = false", tables=f"[local]\nthreads = 1\n{local}")
    home.start(**environment)


def listening_socket(pid):
    opened = {os.path.realpath(each).rpartition("/")[2] for each in Path(f"/proc/{pid}/fd").iterdir()}
    sockets = (line.split()[6:] for line in Path("/proc/net/unix").read_text().splitlines())
    return next(Path(path[0]) for inode, *path in sockets if path and f"socket:[{inode}]" in opened)


def children(home):
    pid = home.process.pid
    listed = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [each for each in listed if b"providers.local.child" in command(each)]


def command(pid):
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


async def answer(chat):
    turn = await chat.turn("hi")
    assert turn.state == "complete", turn.error
    return (await chat.said())[-1][1]


@pytest.mark.timeout(300)
async def test_the_real_model_answers_and_is_not_stopped_while_it_does(home, connect):
    start(home, "idle_seconds = 0.2\ncontext_window = 4096")
    chat = await Chat.open(await connect(), model=FALLBACK_MODEL)
    turn_id = await chat.send("Tell me a long story about a lighthouse keeper.")
    await eventually(lambda: chat.state.partial or not chat.state.turn, seconds=240)
    [child] = children(home)
    await chat.until(lambda state: len(state.partial or "") > 80 or not state.turn)
    assert children(home) == [child] or (await chat.wait(turn_id)).state == "complete"
    await chat.call(Cancel)
    await chat.wait(turn_id)
    role, text = (await chat.said())[-1]
    assert role == "assistant" and len(text.split()) > 3
    await eventually(lambda: not command(child))


async def test_a_tool_call_and_its_result_pass_through_llama_cpp(hub, home, connect):
    hub.repos["someone/tiny"] = tiny_files(TOOL_TEMPLATE)
    (home.work / "animal.txt").write_text("otter")
    start(home)
    chat = await Chat.open(await connect(), model=TINY, cwd=str(home.work))
    assert await answer(chat) == ANSWER
    _, asked, result, _ = await chat.history()
    assert [(each.name, each.arguments) for each in asked.tool_calls] == [("read", '{"path":"animal.txt"}')]
    assert (result.text, result.call_id) == ("otter", asked.tool_calls[0].id)


async def test_conversations_share_a_download_that_ends_when_the_last_cancels(hub, home, connect, tmp_path):
    start(home, "parallel = 1")
    client = await connect()
    chats = [await Chat.open(client, model=TINY) for _ in range(3)]
    hub.flowing.clear()
    turn_id = await chats[0].send("hi")
    await eventually(lambda: hub.fetched)
    await chats[0].until(lambda state: "Downloading someone/tiny" in (state.activity or ""))
    await chats[0].call(Cancel)
    assert (await chats[0].wait(turn_id)).state == "interrupted"
    await eventually(lambda: not children(home))
    assert not list(tmp_path.rglob("*.incomplete"))

    turns = [await each.send("hi") for each in chats]
    await eventually(lambda: len(hub.fetched) == 2)
    await chats[0].call(Cancel)
    hub.flowing.set()
    ends = await asyncio.gather(*(each.wait(turn) for each, turn in zip(chats, turns, strict=True)))
    assert [each.state for each in ends] == ["interrupted", "complete", "complete"]
    assert [(await each.said())[-1][1] for each in chats[1:]] == [ANSWER] * 2
    assert len(hub.fetched) == 2 and len(children(home)) == 1
    assert [each.state.activity for each in chats] == [None] * 3


async def test_the_child_has_no_key_restarts_offline_and_dies_with_the_daemon(hub, home, connect):
    start(home, "context_window = 20480", OPENAI_API_KEY="sk-secret", BOX_KEY="sk-secret")
    chat = await Chat.open(await connect(), model=TINY)
    assert await answer(chat) == ANSWER
    [first] = children(home)
    assert b"sk-secret" not in Path(f"/proc/{first}/environ").read_bytes()

    hub.repos.clear()
    os.kill(first, signal.SIGKILL)
    assert (await chat.call(GetContext)).window == 20480
    assert await answer(chat) == ANSWER
    [second] = children(home)
    folder = listening_socket(second).parent
    assert folder.stat().st_mode & 0o777 == 0o700
    home.kill()
    await eventually(lambda: not command(second))
    assert not folder.exists()


async def test_a_default_that_cannot_be_had_gives_way_and_tells_each_conversation_once(hub, home, connect):
    start(home)
    chat = await Chat.open(await connect(), model=DEFAULT_MODEL)
    turn = await chat.turn("hi")
    assert turn.state == "failed" and "Qwen3" in turn.error and "403" in turn.error

    hub.repos[FALLBACK_MODEL.removeprefix("local/")] = tiny_files()
    chat.events.clear()
    assert [await answer(chat), await answer(chat)] == [ANSWER] * 2
    added = [each.entry for each in chat.events if isinstance(each, events.EntryAdded)]
    [notice] = [each.text for each in added if each.role == "notice" and "Qwen3" in each.text]
    assert "SmolLM2" in notice and "403" in notice
    assert added[-1].model == FALLBACK_MODEL

    other = await Chat.open(chat.client, model=DEFAULT_MODEL)
    await answer(other)
    assert [each.text for each in await other.history()].count(notice) == 1


async def test_a_model_that_cannot_run_says_why(hub, home, connect, tmp_path):
    hub.repos["someone/other"] = tiny_files(model_type="bert")
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0\1")
    start(home)
    chat = await Chat.open(await connect())
    for name, cause in {
        "someone/other": "Llama-family",
        f"{tmp_path}/absent.gguf": "No such file",
        f"{tmp_path}/cut.gguf": "failed to",
    }.items():
        assert cause in (await chat.turn("hi", model=f"local/{name}")).error
    assert hub.fetched == []


async def test_without_the_extra_the_error_says_how_to_install_it(home, connect, tmp_path):
    (tmp_path / "xllamacpp.py").write_text("raise ModuleNotFoundError")
    start(home, PYTHONPATH=str(tmp_path))
    chat = await Chat.open(await connect(), model=DEFAULT_MODEL)
    assert "[local]" in (await chat.turn("hi")).error
