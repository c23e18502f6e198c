import asyncio
import threading

import pytest

from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.context import Compact, GetUsage
from arbiter_protocol.methods.conversations import Delete, Restore, Update
from arbiter_protocol.methods.daemon import Flush, Stop
from arbiter_protocol.methods.turns import Cancel, Continue, Edit, GetTurn
from arbiterd.agents.titles import as_title
from tests.support.chat import Chat
from tests.support.script import Fail, Say, call
from tests.support.tools import write_agent
from tests.support.waiting import eventually


async def held_turn(chat, model, text="so far", rest=" and the rest"):
    hold = threading.Event()
    model.script(Say(text, hold=hold, rest=rest))
    turn_id = await chat.send("first")
    await chat.until(lambda state: state.partial == text)
    return turn_id, hold


async def test_a_turn_streams_then_becomes_entries(chat):
    assert (await chat.turn("hello")).state == "complete"
    assert await chat.said() == [("user", "hello"), ("assistant", "echo: hello")]
    assert "".join(each.text for each in chat.events if isinstance(each, events.Delta)) == "echo: hello"
    assert [each.seq for each in chat.events] == list(range(len(chat.events)))
    assert chat.state.conversation.message_count == 2
    assert chat.state.conversation.total_tokens > 0


async def test_a_client_that_joins_mid_reply_sees_the_text_so_far(chat, model, connect):
    turn_id, hold = await held_turn(chat, model)
    late = await Chat.open(await connect(), chat.id)
    assert late.state.partial == "so far"
    hold.set()
    await late.wait(turn_id)
    assert late.state.entries[-1].text == "so far and the rest"


async def test_two_senders_get_one_order(chat, connect):
    other = await Chat.open(await connect(), chat.id)
    await asyncio.gather(*(each.turn(f"from {n}") for n, each in enumerate([chat, other] * 3)))
    for each in (chat, other):
        await each.until(lambda state: len(state.entries) == 12)
    assert chat.state.entries == other.state.entries
    assert [each.role for each in chat.state.entries] == ["user", "assistant"] * 6


async def test_queued_input_can_be_edited_and_withdrawn(chat, model):
    _, hold = await held_turn(chat, model)
    kept, dropped = await chat.send("second"), await chat.send("third")
    await chat.call(Edit, kept, "second, edited")
    await chat.call(Cancel, dropped)
    assert [(each.turn_id, each.text) for each in chat.state.queue] == [(kept, "second, edited")]
    hold.set()
    await chat.wait(kept)
    assert [text for role, text in await chat.said() if role == "user"] == ["first", "second, edited"]


async def test_cancel_keeps_the_partial_reply(chat, model):
    turn_id, _ = await held_turn(chat, model)
    await chat.call(Cancel)
    assert (await chat.call(GetTurn, turn_id)).state == "interrupted"
    assert (chat.state.entries[-1].text, chat.state.entries[-1].status) == ("so far", "interrupted")
    assert chat.state.partial is None


async def test_a_blank_cancelled_reply_is_never_sent_back(chat, model):
    await held_turn(chat, model, text="\n" * 120)  # Less would be held back, in case `<think>` follows.
    await chat.call(Cancel)
    assert (await chat.turn("again")).state == "complete"
    assert all(text.strip() for _, text in model.requests[-1].messages)


async def test_a_repeated_key_runs_nothing_even_after_a_crash(chat, home, model):
    first = await chat.turn("once", key="k")
    home.kill()
    home.start()
    assert await chat.send("once", key="k") == first.turn_id
    assert len(model.requests) == 1


async def test_kill_9_keeps_the_prompt_the_queue_and_the_reply_so_far(chat, home, model):
    await held_turn(chat, model)
    queued = await chat.send("second")
    await eventually(lambda: home.sql("SELECT 1 FROM partials"))
    home.kill()
    home.start()
    state = await chat.until(lambda state: state.turn is None and state.queue[0].held)
    assert [(each.text, each.status) for each in state.entries[:2]] == [
        ("first", "complete"),
        ("so far", "interrupted"),
    ]
    assert (await chat.turn("new input runs")).state == "complete"
    assert [each.text for each in chat.state.queue] == ["second"]
    await chat.call(Continue)
    assert (await chat.wait(queued)).state == "complete"


async def test_sigterm_flushes_and_exits_0(chat, home, model):
    await held_turn(chat, model)
    assert home.stop() == 0
    assert home.sql("SELECT text, status FROM entries WHERE role = 'assistant'") == [
        ("so far", "interrupted")
    ]


async def test_a_restart_carries_the_turn_and_its_queue_on(chat, home, model):
    turn_id, _ = await held_turn(chat, model)
    queued = await chat.send("second")
    model.script(Say(" and the rest"))
    await chat.client.call(Stop(restart=True))
    assert await asyncio.to_thread(home.process.wait) == 0
    home.start()
    assert [(await chat.wait(each)).state for each in (turn_id, queued)] == ["complete", "complete"]
    assert [text for _, text in await chat.said()] == [
        "first",
        "so far",
        " and the rest",
        "second",
        "echo: second",
    ]


async def test_a_retry_takes_back_what_was_streamed(chat, model):
    model.script(Say("lost words", drop=True), Say("whole"))
    await chat.turn("go")
    assert await chat.said() == [("user", "go"), ("assistant", "whole")]
    assert [each.partial for each in chat.events if isinstance(each, events.Snapshot)] == [None, None]


async def test_a_failed_turn_says_why_and_blocks_nothing(chat, model):
    model.script(Fail(400, "no such thing"))
    failed = await chat.turn("go")
    assert failed.state == "failed"
    assert "no such thing" in failed.error
    assert (await chat.turn("again")).state == "complete"


async def test_a_reply_at_the_output_limit_is_not_complete_and_can_be_continued(chat, model):
    model.script(Say("half", length=True), Say("the other half"))
    assert (await chat.turn("go")).state == "interrupted"
    assert chat.state.conversation.state == "paused"
    assert (await chat.wait((await chat.call(Continue)).turn_id)).state == "complete"
    assert [text for _, text in await chat.said()] == ["go", "half", "the other half"]


async def test_steering_lands_after_the_tool_round_and_queued_input_after_the_turn(chat, model):
    hold = threading.Event()
    model.script(Say("wait", hold=hold, calls=[("no_such_tool", {})]))
    await chat.send("first")
    await chat.until(lambda state: state.partial)
    queued, steer = await chat.send("queued"), await chat.send("steer", mode="steer")
    hold.set()
    assert [(await chat.wait(each)).state for each in (steer, queued)] == ["complete", "complete"]
    said = await chat.said()
    assert [role for role, _ in said] == [
        "user",
        "assistant",
        "tool",
        "user",
        "assistant",
        "user",
        "assistant",
    ]
    assert (said[3][1], said[5][1]) == ("steer", "queued")


async def test_the_title_is_the_first_words_and_then_the_models(chat, model):
    hold = threading.Event()
    model.title = lambda seen: Say('"A Better Title."', hold=hold)
    await chat.turn("word " * 30)
    assert chat.state.conversation.title == ("word " * 30)[:60]
    hold.set()
    await chat.until(lambda state: state.conversation.title == "A Better Title")


async def test_the_users_title_wins_over_the_models(chat, model, home):
    hold = threading.Event()
    model.title = lambda seen: Say("Too Late", hold=hold)
    await chat.turn("hello")
    await eventually(lambda: any(each.purpose == "title" for each in model.seen))
    await chat.call(Update, title="Mine")
    hold.set()
    await eventually(lambda: home.sql("SELECT 1 FROM side_calls"))
    await chat.turn("more")
    assert chat.state.conversation.title == "Mine"


async def test_the_trash_stops_a_turn_and_refuses_input_until_restored(chat, model):
    turn_id, _ = await held_turn(chat, model)
    await chat.call(Delete)
    assert (await chat.call(GetTurn, turn_id)).state == "interrupted"
    with pytest.raises(ArbiterError, match="trash") as refusal:
        await chat.send("no")
    assert refusal.value.code == Code.CONFLICT
    await chat.call(Restore)
    assert (await chat.turn("yes")).state == "complete"


@pytest.mark.parametrize("answer", ["", "word " * 11, 'Hi," User: Hello. How can I help?', "a\x1b[31mb"])
def test_an_answer_that_is_no_title_is_not_used(answer):
    assert as_title(answer) is None


async def test_a_delegate_that_fails_keeps_what_it_had_said(chat, home, model):
    home.configure(provider="retries = 0")
    write_agent(home, "cook")
    model.script(call("delegate", agent="cook", task="soup"), Say("First, boil", drop=True), Say("Sorry."))
    assert (await chat.turn("go")).state == "complete"
    said = [(each.text, each.status, each.depth) for each in await chat.history() if each.agent == "cook"]
    assert said == [("soup", "complete", 1), ("First, boil", "failed", 1)]
    assert home.sql("SELECT * FROM partials") == []


async def test_the_totals_count_the_title_and_a_summary_that_was_refused(chat, model):
    model.respond = model.title = lambda seen: Say("abc", prompt_tokens=99)
    model.summarise = lambda seen: Say("abc", prompt_tokens=99, length=True)
    await chat.turn("hello")
    await chat.until(lambda state: state.conversation.titled)
    with pytest.raises(ArbiterError):
        await chat.call(Compact)
    await chat.client.call(Flush())
    [row] = (await chat.call(GetUsage)).rows
    assert chat.state.conversation.total_tokens == 100 * len(model.seen)
    assert row.input_tokens == 99 * len(model.seen)
