import asyncio
import itertools
import json
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.context import Compact, GetContext, GetUsage, Reset
from arbiter_protocol.methods.conversations import Search
from arbiter_protocol.methods.daemon import Stop
from arbiter_protocol.types import ToolCall, Usage
from arbiterd.agents.compaction.plan import plan_compaction
from arbiterd.agents.context import Context
from arbiterd.records import record
from arbiterd.store.conversations import entries
from tests.support import seeding
from tests.support.chat import Chat
from tests.support.script import Fail, Say, call, without_notes
from tests.support.waiting import eventually

WINDOW = 8000


@pytest.fixture
def small(home, model, connect):
    """Starts a daemon whose model has a small window, and opens a conversation."""

    async def start(told=True, records=(), **environment):
        model.window = WINDOW
        home.configure(provider=f"context_window = {WINDOW}" if told else "")
        with seeding.database(home) as db:
            chat = seeding.thread(db, [], title="t", cwd=str(home.work))
            entries.append(db, chat, records)
        home.start(**environment)
        return await Chat.open(await connect(), chat)

    return start


def talk(count, chars=400):
    return [record("index", ("user", "assistant")[n % 2], f"m{n} " + "w" * chars) for n in range(count)]


def tool_round(*outputs):
    calls = tuple(ToolCall(f"c{random.getrandbits(40)}", "shell", "{}") for _ in outputs)
    results = [
        record("index", "tool", text, call_id=each.id) for each, text in zip(calls, outputs, strict=True)
    ]
    return [record("index", "assistant", "", tool_calls=calls), *results]


def roles(chat):
    return [each.role for each in chat.state.entries]


async def summarised(chat):
    await chat.until(lambda state: any(each.role == "summary" for each in state.entries))


@pytest.mark.parametrize(("threshold", "share"), [("", 0.75), ("0.6", 0.6)])
async def test_it_fires_at_the_threshold_and_no_turn_that_fits_waits_for_it(small, model, threshold, share):
    chat = await small(records=talk(30), ARBITER_COMPACT_THRESHOLD=threshold)
    hold = threading.Event()
    model.summarise = lambda seen: Say("The summary.", hold=hold)
    model.script(*(Say("ok", prompt_tokens=int(WINDOW * share) + more) for more in (-50, 10)))
    await chat.turn("under")
    assert chat.state.context["index"].window == WINDOW
    await chat.turn("over")
    await eventually(lambda: model.summaries)
    assert model.seen[1].last == "over"
    assert (await chat.turn("meanwhile")).state == "complete"
    hold.set()
    await summarised(chat)
    await chat.turn("after")
    sent = [text for _, text in model.requests[-1].messages]
    assert "The summary." in sent[0] and not any(text.startswith("m0 ") for text in sent)
    assert sent[-3:] == ["meanwhile", "echo: meanwhile", "after"]
    assert len(await chat.said()) == 38
    assert (await chat.client.call(Search("m0"))).hits


async def test_the_prefix_is_byte_stable_between_compactions_and_across_a_restart(small, model, home):
    chat = await small(records=talk(20))
    assert (await chat.call(Compact)).summarised > 0
    await chat.turn("one")
    home.kill()
    home.start()
    view = await chat.call(GetContext)
    await chat.turn("two")
    first, second = model.requests
    assert second.raw.startswith(first.raw[: first.raw.rindex(b'one"')])
    assert [(each.role, without_notes(each.text)) for each in view.messages] == [
        ("system", second.system),
        *second.messages[:-1],
    ]
    assert [each.calls for each in (await chat.call(GetUsage)).rows] == [3]


async def test_a_history_too_long_for_one_request_is_summarised_in_pieces(small, model):
    huge = "".join(f"line {n}\n" for n in range(27_000))
    chat = await small(records=[*talk(201), *tool_round(huge), *talk(4)[1:]])
    assert (await chat.turn("go on")).state == "complete"
    assert len(model.summaries) > 3 and model.overflows == 0
    assert "<summary_so_far>" in model.summaries[1].last
    assert all(any(f"m{n} " in each.last for each in model.summaries) for n in range(0, 190, 10))


async def test_old_tool_output_is_trimmed_before_anything_is_summarised(small, model):
    chat = await small(records=[*talk(1), *tool_round("a" * 15_000, "b" * 15_000), *talk(6)[1:]])
    assert (await chat.turn("go on")).state == "complete"
    assert ("trim" in roles(chat), model.summaries, model.overflows) == (True, [], 0)
    assert model.requests[-1].messages[0][1].startswith("m0")
    assert (await chat.said())[2] == ("tool", "a" * 15_000)


async def test_a_turn_ending_in_four_large_results_fits_and_keeps_its_request_word_for_word(
    small, model, home
):
    for n in range(4):
        (home.work / f"{n}.txt").write_text(f"file {n} " * 3000)
    chat = await small(records=talk(30))
    model.script(Say(calls=[("read", {"path": f"{n}.txt"}) for n in range(4)]), Say("done"))
    assert (await chat.turn("task B")).state == "complete"
    assert model.summaries and model.overflows == 0
    sent = model.requests[-1].messages
    assert [text for role, text in sent if role == "user"][-1] == "task B"
    assert [f"file {n}" in text for n, (_, text) in enumerate(sent[-4:])] == [True] * 4


async def test_it_runs_between_the_steps_of_one_long_turn(small, model):
    chat = await small(records=talk(2))
    model.script(*[call("unknown", filler="x" * 2000, n=n) for n in range(40)], Say("done"))
    assert (await chat.turn("task B")).state == "complete"
    assert len(model.summaries) >= 2 and model.overflows == 0
    for request in model.requests:
        prompts = [text for role, text in request.messages if role == "user"]
        assert prompts[-1] == "task B"
        assert sum("earlier things" in text for text in prompts) <= 1


@pytest.mark.parametrize("earlier", [0, 16])
async def test_in_a_16k_window_the_latest_results_go_last(small, model, home, earlier):
    chat = await small(records=talk(earlier, 1000))
    home.configure(provider="context_window = 16384")
    model.window = 16_384
    for n in range(7):
        (home.work / f"{n}.py").write_text("".join(f"file {n}, line {line:04}\n" for line in range(600)))
        model.script(call("read", path=f"{n}.py"))
    assert (await chat.turn("read them all")).state == "complete"
    assert "trim" in roles(chat) and model.overflows == 0
    for n, request in enumerate(model.requests[2:]):
        assert all(f"file {each}, line 0375".encode() in request.raw for each in (n, n + 1))


async def test_an_overflow_compacts_and_retries_a_bounded_number_of_times(small, model):
    chat = await small(told=False, records=talk(120))
    assert (await chat.turn("fits after a summary")).state == "complete"
    assert model.overflows and "summary" in roles(chat)
    before = model.overflows
    failed = await chat.turn("x" * WINDOW * 5)
    assert failed.state == "failed" and "latest message" in failed.error
    assert model.overflows - before <= 4
    assert (await chat.turn("the thread goes on")).state == "complete"


@pytest.mark.parametrize(
    "answer", [Fail(400), Say(" "), Say("half", length=True), Say("long " * 3000, chunk_chars=5000)]
)
async def test_without_a_usable_summary_the_turn_goes_on_uncompacted_with_a_warning(small, model, answer):
    chat = await small(records=talk(40), ARBITER_COMPACT_THRESHOLD="0.5")
    model.summarise = lambda seen: answer
    await chat.turn("one")
    await chat.until(lambda state: any("Could not summarise" in each.text for each in state.entries))
    tried = len(model.summaries)
    assert (await chat.turn("two")).state == "complete"
    assert len(model.requests[-1].messages) == 43
    assert len(model.summaries) == tried
    with pytest.raises(ArbiterError):
        await chat.call(Compact)


async def test_instructions_that_alone_pass_the_threshold_are_named_and_not_billed_for(small, model, home):
    (home.work / "AGENTS.md").write_text("Be good. " * 1500)
    chat = await small(ARBITER_COMPACT_THRESHOLD="0.4")
    for n in range(6):
        assert (await chat.turn(f"turn {n}")).state == "complete"
    assert sum("instructions and tools alone" in each.text for each in chat.state.entries) == 1
    assert model.summaries == []


async def test_turned_off_it_warns_and_waits_to_be_asked(small, model):
    chat = await small(records=talk(100), ARBITER_COMPACT_DISABLED="1")
    assert "/compact" in (await chat.turn("too much")).error
    assert any("compaction is off" in each.text for each in chat.state.entries) and model.summaries == []
    await chat.call(Compact)
    assert (await chat.turn("room again")).state == "complete"


async def test_the_advisor_summarises_and_each_agent_has_its_own_view(small, model, home):
    (home.path / "agents").mkdir()
    (home.path / "agents" / "cook.json").write_text(json.dumps({"advisor": {"model": "mock/wise"}}))
    chat = await small(records=talk(2, 1))
    for text in ("one", "two"):
        await chat.turn(text, agent="cook")
    await chat.call(Compact, "cook")
    assert [each.model for each in model.summaries] == ["wise"]
    await chat.call(Reset, "cook")
    await chat.turn("fresh", agent="cook")
    assert model.requests[-1].messages == [("user", "fresh")]
    await chat.turn("mine")
    assert [text for _, text in model.requests[-1].messages] == ["m0 w", "m1 w", "mine"]
    assert len(await chat.said()) == 10


async def test_an_unknown_window_is_held_to_a_character_budget(home, model, connect):
    with seeding.database(home) as db:
        chat = seeding.thread(db, ["w" * 2900] * 100, title="t")
    home.start()
    chat = await Chat.open(await connect(), chat)
    await chat.turn("under")
    await chat.turn("o" * 10_000)
    await summarised(chat)
    assert model.seen[0].last == "under" and "under" not in model.summaries[0].last


pieces = st.sampled_from(["prompt", "reply", "round", "open round", "summary", "reset"])


@given(st.lists(st.tuples(pieces, st.integers(0, 3000), st.booleans()), max_size=40))
def test_cuts_keep_whole_rounds_and_a_view_read_from_disk_equals_the_live_one(steps):
    db = seeding.open_for_writing(":memory:")
    chat, live = seeding.thread(db, []), Context()
    for kind, size, forced in steps:
        made = {
            "prompt": [record("index", "user", f"p{live.position}" + "x" * size)],
            "reply": [record("index", "assistant", "r" * size)],
            "round": tool_round("o" * size, "p"),
            "open round": tool_round("o" * size, "p")[:2],
            "reset": [record("index", "reset", "")],
        }.get(kind, [])
        if kind == "summary" and (cut := plan_compaction(live, size, forced=forced)):
            first = next((each for each in live.records if each.position >= cut.first_kept), None)
            assert first is None or first.role != "tool"
            if first or live.records[-1].role != "assistant":
                assert all(at >= cut.first_kept or at in cut.pinned for at in live.request())
            made = [record("index", "summary", "s", first_kept=cut.first_kept, pinned=cut.pinned)]
        for stored in entries.append(db, chat, made):
            live.add(stored)
        assert Context(entries.in_view(db, chat, "index")).items() == live.items()
    db.close()


@pytest.mark.parametrize("turns", [120, pytest.param(2000, marks=pytest.mark.torture)])
async def test_many_turns_with_kills_and_restarts_are_never_refused_and_lose_nothing(
    small, model, home, turns
):
    chat, dice = await small(), random.Random(3)
    (home.work / "big.txt").write_text("a line of text\n" * 3000)

    def respond(seen):
        wants_tool = seen.messages[-1][0] == "user" and dice.random() < 0.2
        return (
            call("read", path="big.txt")
            if wants_tool
            else Say("r" * dice.randrange(1, 2000), chunk_chars=500)
        )

    model.respond = respond
    prompts = [f"turn {n} " + "p" * dice.randrange(1500) for n in range(turns)]
    for n, prompt in enumerate(prompts):
        turn_id = await chat.send(prompt)
        if n % 50 == 49:
            if n % 100 == 49:
                home.kill()
            else:
                await chat.client.call(Stop(restart=True))
                home.process.wait()
            home.start()
        assert (await chat.wait(turn_id)).state == "complete" or n % 100 == 49
    assert [text for role, text in await chat.said() if role == "user"] == prompts
    assert (model.overflows, len(model.summaries) > turns // 30) == (0, True)


def test_the_reasoning_behind_an_answer_does_not_count_as_filling_the_window():
    answer = record("index", "assistant", "42", position=2, usage=Usage(100, 7000))
    assert Context([record("index", "user", "?", position=1), answer]).tokens(0) < 110


def test_a_reply_that_was_streaming_when_a_summary_landed_counts_as_older_than_it():
    history = [
        *talk(3),
        record("index", "summary", "s", first_kept=3),
        record("index", "assistant", "a", asked_at=3),
    ]
    history += [record("index", "user", "next"), record("index", "assistant", "b", asked_at=6)]
    for position, each in enumerate(history, 1):
        each.position = position
    assert [each.rebased for each in Context(history).items() if each.text in "ab"] == [True, False]


async def test_a_dense_conversation_is_summarised_and_the_instructions_are_not_blamed(small, model):
    chat = await small(records=talk(4, 20))
    model.script(Say("ok", prompt_tokens=7900))
    await chat.turn("go")
    await chat.until(lambda state: {"summary", "notice"} & {each.role for each in state.entries})
    assert "notice" not in roles(chat)


async def test_a_window_that_holds_less_than_estimated_overflows_only_once(small, model):
    chat = await small(records=talk(30))
    too_long = Fail(400, "context_length_exceeded")
    model.respond = lambda seen: too_long if seen.tokens > 5500 else Say("ok")
    for n in range(30):
        assert (await chat.turn(f"{n} " + "w" * 1000)).state == "complete"
    assert len(model.requests) == 31


async def test_a_turn_that_cannot_fit_because_summaries_fail_says_so(small, model):
    chat = await small(records=talk(100))
    model.summarise = lambda seen: Fail(401, "summaries are broken")
    assert "summaries are broken" in (await chat.turn("go")).error
    assert "summary" not in roles(chat)


async def test_once_refused_a_thread_goes_on_from_an_excerpt_if_no_summary_is_usable(small, model):
    chat = await small(records=talk(60))
    model.summarise = lambda seen: Say(" ")
    for n in range(30):
        assert (await chat.turn(f"turn {n} " + "w" * 1500)).state == "complete"
    sent = model.requests[-1].messages
    assert "m0 " in sent[0][1] and "left out" in sent[0][1] and sent[-1][1].startswith("turn 29")
    assert any("only their start and end" in each.text for each in await chat.history())
    assert len(await chat.said()) == 120


async def test_a_full_turn_and_a_command_that_wait_together_never_summarise_at_once(small, model):
    chat = await small(records=talk(100))
    hold, answers = threading.Event(), itertools.count()
    model.summarise = lambda seen: Say(f"Summary {next(answers)}.", hold=hold)
    first = asyncio.create_task(chat.call(Compact))
    await eventually(lambda: model.summaries)
    second = asyncio.create_task(chat.call(Compact))
    await chat.call(GetContext)
    turn_id = await chat.send("x" * 27_000)
    await chat.until(lambda state: state.activity)
    hold.set()
    await asyncio.gather(first, second, chat.wait(turn_id))
    assert len({each.last for each in model.summaries}) == len(model.summaries)


async def test_a_warning_is_given_once_in_each_conversation_even_across_restarts(small, home):
    chat = await small(records=talk(30), ARBITER_COMPACT_DISABLED="1", ARBITER_COMPACT_THRESHOLD="0.2")
    await chat.turn("one")
    home.stop()
    home.start(ARBITER_COMPACT_DISABLED="1", ARBITER_COMPACT_THRESHOLD="0.2")
    await chat.turn("two")
    assert [each.role for each in await chat.history()].count("notice") == 1


async def test_a_summary_that_succeeds_ends_the_wait_that_earlier_failures_began(small, model):
    chat = await small(records=talk(30))
    model.summarise = lambda seen: Fail(401)
    for _ in range(4):
        with pytest.raises(ArbiterError):
            await chat.call(Compact)
    model.summarise = lambda seen: Say("The summary.")
    await chat.call(Compact)
    for n in range(12):
        assert (await chat.turn(f"{n} " + "w" * 2000)).state == "complete"
    assert model.overflows == 0


async def test_a_window_learned_from_an_overflow_is_dropped_when_the_setting_changes(small, model, home):
    chat = await small(told=False, records=talk(120))
    await chat.turn("overflows")
    assert model.overflows
    model.window = 10 * WINDOW
    home.configure(provider=f"context_window = {model.window}")
    before = len(model.summaries)
    for n in range(12):
        assert (await chat.turn(f"{n} " + "w" * 2000)).state == "complete"
    assert chat.state.context["index"].window == model.window
    assert len(model.summaries) == before
