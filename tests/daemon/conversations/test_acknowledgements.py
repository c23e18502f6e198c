"""What the daemon acknowledged just before a restart still holds after it."""

import asyncio
import contextlib
import json
import threading

import pytest

from arbiter_protocol import paths
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import Delete, Get, History
from arbiter_protocol.methods.daemon import Stop
from arbiter_protocol.methods.turns import Answer, Cancel, ListApprovals, Send, Wait
from tests.support.in_process import running, seeded
from tests.support.script import Raw, Say, call, event
from tests.support.waiting import PATIENCE, eventually


@contextlib.asynccontextmanager
async def restarting(home, chat):
    """Yields a daemon whose turn has asked for approval, and whose restart has just ended the turn's task."""
    async with running(home) as daemon:
        daemon.turn_id = (await daemon.ask(Send(chat, "go"))).turn_id
        loaded = daemon.cache.loaded[chat]
        [daemon.approval] = await eventually(lambda: loaded.state.approvals)
        daemon.restarting = True
        await loaded.close()
        yield daemon


async def ended(daemon, chat, turn_id):
    return (await asyncio.wait_for(daemon.ask(Wait(chat, turn_id)), PATIENCE)).state


@pytest.mark.parametrize("decision", ["allow", "deny"])
async def test_an_answer_is_not_asked_for_again(home, model, decision):
    model.script(call("write", path="a.txt", content="a"))
    chat = seeded(home, [])
    async with restarting(home, chat) as old:
        await old.ask(Answer(old.approval.id, decision))
    async with running(home) as new:
        assert await ended(new, chat, old.turn_id) == "complete"
        [result] = [each for each in (await new.ask(History(chat))).entries if each.role == "tool"]
    assert (home.work / "a.txt").exists() == (decision == "allow")
    assert ("denied" in result.text) == (decision == "deny")


async def test_an_allow_does_not_cover_a_call_that_would_now_do_something_else(home, model):
    model.script(call("write", path="a.txt", content="a"))
    chat = seeded(home, [])
    async with restarting(home, chat) as old:
        await old.ask(Answer(old.approval.id, "allow"))
    (home.work / "a.txt").symlink_to(home.work.parent / "elsewhere.txt")
    async with running(home) as new:
        await eventually(lambda: new.cache.loaded[chat].state.approvals)
    assert not (home.work.parent / "elsewhere.txt").exists()


async def test_an_answer_does_not_cover_a_later_call_with_the_same_id(chat, model):
    function = {"name": "write", "arguments": '{"path": "a.txt", "content": "a"}'}
    choice = {
        "delta": {"tool_calls": [{"id": "call_0", "function": function}]},
        "finish_reason": "tool_calls",
    }
    model.script(*[Raw([event({"choices": [choice]})])] * 2)
    await chat.send("go")
    await chat.until(lambda state: state.approvals)
    first = chat.state.approvals[0].id
    await chat.client.call(Answer(first, "deny"))
    await chat.until(lambda state: state.approvals and state.approvals[0].id != first)
    assert len(model.requests) == 2


@pytest.mark.parametrize("method", [Cancel, Delete])
async def test_a_cancelled_or_deleted_turn_does_not_go_on(home, model, method):
    model.script(call("write", path="a.txt", content="a"))
    chat = seeded(home, [])
    async with restarting(home, chat) as old:
        await old.ask(method(chat))
    async with running(home) as new:
        assert await ended(new, chat, old.turn_id) == "interrupted"
        assert (await new.ask(ListApprovals())).approvals == []
        assert (await new.ask(Get(chat))).deleted == (method is Delete)


async def test_no_turn_is_carried_on_in_the_trash(home, model):
    model.script(Say("wait", hold=threading.Event()))
    chat = seeded(home, [])
    async with running(home) as old:
        turn_id = (await old.ask(Send(chat, "go"))).turn_id
        await old.cache.loaded[chat].commit(lambda transaction: transaction.trash(True))
        old.restarting = True
    async with running(home) as new:
        assert await ended(new, chat, turn_id) == "interrupted"


async def test_a_stop_is_not_acknowledged_once_a_restart_has_begun(home):
    async with running(home) as daemon:
        await daemon.ask(Stop(restart=True))
        with pytest.raises(ArbiterError, match="already restarting"):
            await daemon.ask(Stop())


async def test_always_stores_its_rule_with_the_answer(home, model):
    model.script(call("write", path="a.txt", content="a"))
    chat = seeded(home, [])
    async with restarting(home, chat) as old:
        await old.ask(Answer(old.approval.id, "allow", always=True))
        assert home.sql("SELECT workspace, text FROM rules") == [(str(home.work), old.approval.always)]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_call_that_races_with_a_stop_is_either_made_or_refused(home, model, restart):
    ids = [seeded(home, ["hello"] * 50) for _ in range(30)]
    home.start()
    requests = [("conversation.delete", {"conversation_id": each}) for each in ids]
    requests += [("conversation.fork", {"conversation_id": each}) for each in ids]
    requests.insert(50, ("daemon.stop", {"restart": restart}))
    reader, writer = await asyncio.open_unix_connection(paths.socket_path())
    lines = (
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(requests)
    )
    writer.write("".join(lines).encode())
    replies = [json.loads(line) async for line in reader]
    writer.close()
    await asyncio.to_thread(home.process.wait)

    made = [requests[each["id"]] for each in replies if "result" in each]
    deleted = sorted(
        (params["conversation_id"],) for method, params in made if method == "conversation.delete"
    )
    forks = sum(method == "conversation.fork" for method, _ in made)
    assert home.sql("SELECT conversation_id FROM threads WHERE shelf = 1 ORDER BY 1") == deleted
    assert home.sql("SELECT count(*) FROM threads WHERE shelf < 2") == [(len(ids) + forks,)]
