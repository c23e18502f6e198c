"""A daemon in this process, so that a test can act between two passes of its event loop."""

import asyncio
import threading

import pytest

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.context import Compact, GetContext, Reset
from arbiter_protocol.methods.conversations import Create, Fork, History, Purge
from arbiter_protocol.methods.turns import Cancel, GetTurn, Send, Wait
from tests.support.in_process import running, seeded
from tests.support.script import Say, call
from tests.support.waiting import eventually


async def test_input_keeps_its_order_while_its_conversation_loads(home, model):
    model.respond = lambda seen: Say("wait", hold=threading.Event())
    async with running(home) as daemon:
        chat, sends = (await daemon.ask(Create("t"))).id, []
        while not sends or not sends[0].done():
            sends.append(daemon.ask(Send(chat, "next")))
            await asyncio.sleep(0.0005 if len(sends) > 300 else 0)
        turn_ids = [each.turn_id for each in await asyncio.gather(*sends)]
        assert turn_ids == sorted(turn_ids)


async def test_a_cancelled_turn_is_not_carried_over_a_restart(home, model):
    model.script(Say("wait", hold=threading.Event()))
    chat = seeded(home, [])
    async with running(home) as daemon:
        turn_id = (await daemon.ask(Send(chat, "go"))).turn_id
        await eventually(lambda: daemon.cache.loaded[chat].state.partial)
        cancel = daemon.ask(Cancel(chat))
        await asyncio.sleep(0)
        daemon.restarting = True
        await daemon.cache.loaded[chat].close()
        await cancel
    async with running(home) as daemon:
        assert (await daemon.ask(Wait(chat, turn_id))).state == "interrupted"


async def test_cancelling_steering_that_has_joined_stops_the_turn(home, model):
    hold = threading.Event()
    model.script(Say("a", hold=hold, calls=call("unknown").calls), Say("b", hold=threading.Event()))
    chat = seeded(home, [])
    async with running(home) as daemon:
        first = (await daemon.ask(Send(chat, "go"))).turn_id
        await eventually(lambda: model.requests)
        steer = (await daemon.ask(Send(chat, "steer", mode="steer"))).turn_id
        hold.set()
        await eventually(lambda: len(model.requests) == 2)
        await daemon.ask(Cancel(chat, steer))
        assert {(await daemon.ask(GetTurn(chat, each))).state for each in (first, steer)} == {"interrupted"}


async def test_a_summary_begun_before_a_reset_brings_nothing_back(home, model):
    hold = threading.Event()
    model.summarise = lambda seen: Say("The secret.", hold=hold)
    chat = seeded(home, ["secret"] * 30)
    async with running(home) as daemon:
        await daemon.ask(GetContext(chat))
        slow_disk = threading.Event()
        daemon.store.write(lambda db: slow_disk.wait(30))
        reset, compact = daemon.ask(Reset(chat)), daemon.ask(Compact(chat))
        await eventually(lambda: model.summaries)
        hold.set()
        await eventually(lambda: daemon.cache.loaded[chat]._writes == 2)
        slow_disk.set()
        await asyncio.gather(reset, compact)
        assert len((await daemon.ask(GetContext(chat))).messages) == 1
    async with running(home) as daemon:
        assert len((await daemon.ask(GetContext(chat))).messages) == 1


async def test_a_fork_whose_source_is_purged_midway_leaves_no_text(home):
    chat = seeded(home, ["secret"] * 20_000)
    async with running(home) as daemon:
        fork = daemon.ask(Fork(chat))
        await daemon.ask(Purge(chat))
        with pytest.raises(ArbiterError):
            await fork
        await eventually(lambda: not home.sql("SELECT 1 FROM entries LIMIT 1"))


async def test_the_queue_holds_a_bounded_amount_of_text(home, model, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_BYTES", 2500, raising=False)
    model.script(Say("wait", hold=threading.Event()))
    chat = seeded(home, [])
    async with running(home) as daemon:
        for _ in range(3):
            await daemon.ask(Send(chat, "x" * 1000))
        with pytest.raises(ArbiterError) as refusal:
            await daemon.ask(Send(chat, "x" * 1000))
        assert refusal.value.code == Code.LIMIT
        assert len((await daemon.ask(History(chat))).entries) == 1
