import asyncio
import contextlib
import resource

import pytest

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.daemon import GetStatus, Ping
from arbiter_protocol.methods.turns import Upload
from tests.support.script import Say
from tests.support.waiting import eventually
from tests.support.wire import Wire, request


async def memory(client):
    return (await client.call(GetStatus())).memory_bytes


async def clients_are(client, count):
    async def settled():
        return (await client.call(GetStatus())).clients == count

    await eventually(settled)


@pytest.mark.parametrize("megabytes", [16, pytest.param(100, marks=pytest.mark.torture)])
async def test_a_subscriber_that_never_reads_is_dropped_and_others_get_everything(
    chat, home, model, megabytes
):
    home.configure(provider="context_window = 1000000000")
    model.respond = lambda seen: Say("x" * 4 * limits.MIB, chunk_chars=32_000)
    with Wire() as stuck:
        stuck.call("conversation.attach", conversation_id=chat.id)
        for _ in range(megabytes // 4):
            assert (await chat.turn("more")).state == "complete"
        await clients_are(chat.client, 1)
    assert [each.seq for each in chat.events] == list(range(len(chat.events)))
    assert "stopped reading" in home.log()


async def test_a_client_that_asks_for_much_and_reads_nothing_costs_little_and_cannot_hold_up_a_stop(
    chat, home
):
    await chat.turn("x" * 5_000_000)
    before = await memory(chat.client)
    with Wire() as greedy:
        line = request("conversation.entry", conversation_id=chat.id, entry_id=chat.state.entries[0].id)
        greedy.socket.sendall(line * 200)
        for _ in range(20):
            await chat.history()
        assert await memory(chat.client) - before < 80 * limits.MIB
        assert home.stop() == 0


async def test_floods_trickles_and_half_requests_hold_nobody_up(chat):
    with Wire() as flood, Wire() as trickle:
        flood.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            for _ in range(10_000):
                flood.socket.send(request("daemon.ping") * 100)
        with Wire() as vanishing:
            vanishing.socket.sendall(request("turn.send", conversation_id=chat.id, text="half sent")[:-20])
        for byte in request("daemon.ping"):
            trickle.socket.send(bytes([byte]))
            await chat.client.call(Ping())
        assert trickle.read()["result"] == {}
        await chat.turn("hello")
    assert await chat.said() == [("user", "hello"), ("assistant", "echo: hello")]
    await clients_are(chat.client, 1)


async def test_every_connection_up_to_the_limit_follows_a_turn_and_the_next_is_refused(chat):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire()) for _ in range(limits.CONNECTIONS - 1)]
        for wire in wires:
            wire.call("conversation.attach", conversation_id=chat.id)
        with Wire() as extra:
            assert extra.read()["error"]["code"] == Code.LIMIT
        await chat.turn("hello")
        for wire in wires:
            while (event := wire.read()["params"])["type"] != "turn_finished":
                pass
            assert event["status"] == "complete"
    await clients_are(chat.client, 1)


async def test_past_a_limit_comes_a_refusal_even_with_little_memory(chat, home, model):
    resource.prlimit(home.process.pid, resource.RLIMIT_DATA, (1024 * limits.MIB,) * 2)
    for upload, code in [
        (Upload("big", b"x" * (limits.ATTACHMENT_BYTES + 1)), Code.LIMIT),
        (Upload("a.out", b"\0"), Code.INVALID_PARAMS),
    ]:
        with pytest.raises(ArbiterError, match=upload.name) as refusal:
            await chat.send("look", attachments=[upload])
        assert refusal.value.code == code

    model.script(Say("x" * (limits.REPLY_CHARS + 100_000), chunk_chars=100_000))
    endless = await chat.turn("go")
    assert endless.state == "failed" and f"{limits.REPLY_CHARS:,}" in endless.error


async def test_a_full_queue_refuses_more(chat, model):
    model.script(Say("wait", hold=asyncio.Event()))
    await asyncio.gather(*(chat.send(str(n)) for n in range(limits.QUEUE_DEPTH + 1)))
    with pytest.raises(ArbiterError, match="queued already"):
        await chat.send("one too many")
    assert [each.text for each in chat.state.queue] == [str(n + 1) for n in range(limits.QUEUE_DEPTH)]
