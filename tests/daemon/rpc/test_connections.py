import asyncio
import contextlib
import json
import socket
import threading

from arbiter_protocol import limits
from arbiter_protocol.errors import Code
from arbiter_protocol.methods.daemon import GetStatus
from arbiter_protocol.methods.turns import Cancel
from arbiterd.rpc.dispatch import dispatch, protocol_methods
from tests.support.script import Say
from tests.support.waiting import eventually
from tests.support.wire import Wire, request


async def test_waiting_for_many_turns_leaves_room_to_cancel(chat, model):
    model.script(Say("stuck", hold=threading.Event()))
    turn_ids = [await chat.send(str(n)) for n in range(limits.CONCURRENT_REQUESTS + 5)]
    waits = asyncio.gather(*map(chat.wait, turn_ids))
    await chat.until(lambda state: state.partial)
    await asyncio.wait_for(chat.call(Cancel), 10)
    assert [each.state for each in await waits] == ["interrupted"] + ["complete"] * (len(turn_ids) - 1)


async def test_a_wait_ends_with_its_client_but_outlives_the_end_of_its_input(chat, model):
    hold = threading.Event()
    model.script(Say("slow", hold=hold))
    wait = request("turn.wait", conversation_id=chat.id, turn_id=await chat.send("go"))
    await chat.until(lambda state: state.partial)
    before = await chat.client.call(GetStatus())
    with Wire() as patient:
        with Wire() as gone, Wire() as gone_later:
            for each in (patient, gone, gone_later):
                assert each.exchange(wait + request("daemon.ping"))["result"] == {}
            for each in (patient, gone_later):
                each.socket.shutdown(socket.SHUT_WR)
            await chat.history()

        async def only_the_patient_one_is_left():
            now = await chat.client.call(GetStatus())
            return now.clients == before.clients + 1 and now.tasks <= before.tasks + 2

        await eventually(only_the_patient_one_is_left, 10)
        hold.set()
        assert [json.loads(line)["result"]["state"] for line in patient.lines] == ["complete"]


def test_a_script_may_write_all_its_requests_before_it_reads(daemon):
    with Wire() as wire:
        wire.socket.sendall(request("daemon.ping") * 20_000)
        assert all(wire.read()["result"] == {} for _ in range(20_000))


def test_half_sent_requests_share_one_limit_and_the_longest_silent_gives_way(daemon):
    start, end = request("daemon.ping").split(b",", 1)
    half = start + b" " * (limits.REQUEST_BYTES - 1000)
    with contextlib.ExitStack() as stack:
        count = limits.HALF_SENT_BYTES // limits.REQUEST_BYTES + 1
        oldest, *others = wires = [stack.enter_context(Wire()) for _ in range(count)]
        for wire in wires:
            wire.socket.sendall(half)
        assert oldest.read()["error"]["code"] == Code.LIMIT
        assert oldest.exchange(b"," + end + request("daemon.ping", 2))["id"] == 2
        assert others[0].exchange(b"," + end)["result"] == {}


async def test_long_messages_arrive_whole_and_are_not_overtaken(chat, model):
    hold = threading.Event()
    model.script(Say("first", hold=hold))
    long = "日本\0語 🎉\n" * 150_000
    texts = [long, "short", f"queued {long}", "last"]
    with Wire() as wire:
        wire.socket.sendall(
            b"".join(request("turn.send", conversation_id=chat.id, text=each) for each in texts)
        )
        turn_ids = [wire.read()["result"]["turn_id"] for _ in texts]
        hold.set()
        await chat.wait(max(turn_ids))
        ids = [each.id for each in await chat.history() if each.role == "user"]
        stored = [
            wire.call("conversation.entry", conversation_id=chat.id, entry_id=each)["text"] for each in ids
        ]
    assert stored == texts


async def test_a_batch_lets_others_run():
    order = []

    async def answer(caller, params):
        order.append(caller)

    methods, ping = protocol_methods(answer), request("daemon.ping")
    await asyncio.gather(
        dispatch(methods, "batch", b"[%s]" % b",".join([ping] * 100)), dispatch(methods, "other", ping)
    )
    assert order.index("other") < 5


def test_null_is_read_as_leaving_an_optional_param_out(daemon):
    with Wire() as wire:
        chat = wire.call("conversation.create", title=None, agent=None)["id"]
        wire.call("turn.send", conversation_id=chat, text="hi", mode=None, key=None)
        assert len(wire.call("conversation.list", limit=None, deleted=None)["conversations"]) == 1
        assert "text" in wire.error("turn.send", conversation_id=chat, text=None)["message"]
