"""Building requests, with no server."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arbiter_protocol.types import Attachment, ToolCall
from arbiterd.agents.context import Context
from arbiterd.providers.apis.http_model import ADAPTERS
from arbiterd.providers.apis.quirks import LearnedQuirks
from arbiterd.providers.base import Prompt, Result, Round
from arbiterd.providers.endpoint import Quirk
from arbiterd.records import ProviderState
from arbiterd.settings.providers import ProviderSettings
from tests.support.adapters import APIS, PNG, add, body, dialect, endpoint, hello, parse, take_turn
from tests.support.script import Say, event

TEXT = st.sampled_from(["", " \n", "hello", "世界 😀", '"}]\\', "\0"])
IDS = st.sampled_from(["", "a", "b", "not valid!", "x" * 80, "arb_2_0", "arb_3_1"])
ARGUMENTS = st.sampled_from(
    ["", "{}", ' {"a": 1}\n', "[1]", '{"a": ', "null", '{"a": "\\ud83d"}', '{"a": NaN}']
)
CALLS = st.lists(
    st.builds(ToolCall, IDS, st.sampled_from(["", "f", "a.b c", "n" * 99]), ARGUMENTS), max_size=3
)
STATUS = st.sampled_from(["complete", "complete", "interrupted", "failed"])
FOREIGN = st.none() | st.builds(
    ProviderState,
    st.sampled_from(APIS),
    st.just("scripted"),
    st.sampled_from([None, 1, [], {"api": "x"}, {"parts": 3}]),
)
POSITION = st.integers(0, 20)
PICTURE = {"attachments": (Attachment("a.png", "image/png", len(PNG), "h"),)}
STEPS = st.one_of(
    st.tuples(
        st.just("user"),
        TEXT,
        st.sampled_from([{}, {"steered": True}, PICTURE]),
    ),
    st.tuples(
        st.just("assistant"),
        TEXT,
        st.fixed_dictionaries({"tool_calls": CALLS.map(tuple), "status": STATUS, "native": FOREIGN}),
    ),
    st.tuples(st.just("tool"), TEXT, st.fixed_dictionaries({"call_id": IDS, "status": STATUS})),
    st.tuples(
        st.just("tool"),
        TEXT,
        st.builds(dict, call_id=IDS, status=STATUS, attachments=st.just(PICTURE["attachments"])),
    ),
    st.tuples(
        st.just("summary"),
        TEXT,
        st.fixed_dictionaries({"first_kept": POSITION, "pinned": st.tuples(POSITION)}),
    ),
    st.tuples(
        st.just("trim"),
        TEXT,
        st.fixed_dictionaries(
            {"first_kept": POSITION, "model_chars": st.just(2), "drops_images": st.booleans()}
        ),
    ),
    st.tuples(
        st.sampled_from(["reset", "notice"]), TEXT, st.fixed_dictionaries({"drops_native": st.booleans()})
    ),
    *[
        st.tuples(
            st.just("asked"), TEXT, st.tuples(st.sampled_from(APIS), st.integers(0, 2), st.integers(0, 2))
        )
    ]
    * 3,
)


def sent(context, place, **asked):
    request = LearnedQuirks().fit(hello(items=context.items(), **asked), place.api)
    return dialect(place.api).read(body(place, request))


@settings(max_examples=150)
@given(st.lists(STEPS, max_size=14), st.sampled_from([Quirk.NO_TOOLS, ~Quirk.NO_TOOLS]))
def test_any_history_gives_a_request_that_every_strict_server_accepts(steps, quirks):
    context = Context()
    for role, text, fields in steps:
        if role == "asked":
            api, calls, answers = fields
            take_turn(context, endpoint(api), Say(text, [("f", {})] * calls, "thought"), answers)
        else:
            add(context, role, text, **fields)
    for api in APIS:
        fitted = LearnedQuirks(quirks, frozenset([hash(PNG)])).fit(hello(items=context.items()), api)
        assert sent(context, endpoint(api)).messages[-1][0] != "assistant"
        assert not dialect(api).read(body(endpoint(api, "fussy", quirks=quirks), fitted)).images


def thought_once(api):
    context = Context()
    add(context, "user", "hi")
    take_turn(context, endpoint(api), Say("Looking.", [("f", {})], "a thought"))
    return context


def test_reasoning_goes_back_only_to_the_provider_that_made_it(api):
    context = thought_once(api)
    assert sent(context, endpoint(api)).thoughts == ["a thought"]
    assert sent(context, replace(endpoint(api), provider="other")).thoughts == []
    for other in set(APIS) - {api}:
        assert sent(context, replace(endpoint(other), provider=api)).thoughts == []


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_signed_reasoning_is_left_out_for_another_model_and_after_a_summary(api):
    context = thought_once(api)
    assert sent(context, endpoint(api, "other")).thoughts == []
    add(context, "summary", "Earlier things.", first_kept=1)
    take_turn(context, endpoint(api), Say("", [("f", {})], "a later thought"))
    assert sent(context, endpoint(api)).thoughts == ["a later thought"]


def test_thinking_is_left_out_while_the_instructions_or_tools_differ():
    context, place = thought_once("anthropic"), endpoint("anthropic")
    assert (
        sent(context, place, instructions="Changed.").thoughts
        == sent(context, place, tools=()).thoughts
        == []
    )
    assert sent(context, place).thoughts == ["a thought"]


def test_a_request_starts_with_the_bytes_of_the_one_before(api):
    context, place = thought_once(api), endpoint(api)
    before = ADAPTERS[api].prepare(place, hello(items=context.items()))[1]
    take_turn(context, place, Say("Done.", reasoning="more"))
    add(context, "user", "next")
    for items in (context.items(), Context(context.records).items()):
        assert ADAPTERS[api].prepare(place, hello(items=items))[1].startswith(before[:-2])


def replayed(place, *events):
    reply = parse(place, *map(event, events))
    made = Round(
        reply.text, tuple(Result(call, "done") for call in reply.calls), reply.reasoning, reply.native
    )
    return made, lambda item=made, to=place: body(to, hello(items=[Prompt("hi"), item, Prompt("and?")]))


def test_anthropics_blocks_go_back_unchanged_and_in_order_but_for_unsigned_thinking():
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "withheld"},
        {"type": "text", "text": "One."},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "tool_use", "id": "t1", "name": "f", "input": {"a": 1}},
        {"type": "text", "text": "Two."},
    ]
    starts = [*blocks, {"type": "thinking", "thinking": "unsigned"}, {"type": "text", "text": "\n"}]
    events = [
        {"type": "content_block_start", "index": at, "content_block": each} for at, each in enumerate(starts)
    ]
    made, again = replayed(
        endpoint("anthropic"), *events, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    )
    assert made.reasoning == "unsigned"
    assert again()["messages"][1]["content"] == blocks


def test_responses_keeps_each_messages_phase_even_without_its_reasoning():
    context = thought_once("responses")
    add(context, "summary", "Earlier things.", first_kept=1)
    phases = [item.get("phase") for item in sent(context, endpoint("responses")).body["input"]]
    assert list(filter(None, phases)) == ["commentary"]


@pytest.mark.parametrize("is_streamed", [True, False])
def test_two_messages_of_one_response_are_shown_apart_and_go_back_unchanged(is_streamed):
    said, events = [("commentary", "Let me see."), ("final_answer", "# Result")], []
    for phase, text in [*said, ("final_answer", "")]:
        if is_streamed:
            events += [{"type": "response.output_text.delta", "delta": each} for each in text]
        item = {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        events.append({"type": "response.output_item.done", "item": item})
    made, again = replayed(endpoint("responses"), *events, {"type": "response.completed"})
    assert made.text == "Let me see.\n\n# Result"
    assert [(each["phase"], each["content"]) for each in again()["input"][1:-1]] == said


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def test_geminis_signature_goes_back_on_its_call_and_other_calls_are_marked_as_unsigned():
    place, signed = endpoint("chat", quirks=Quirk.NEEDS_SIGNATURES), {"google": {"thought_signature": "sig"}}
    calls = [
        {"id": "a", "function": {"name": "f"}, "extra_content": signed},
        {"id": "b", "function": {"name": "g"}},
    ]
    made, again = replayed(place, chunk("stop", tool_calls=calls))
    assert [call.get("extra_content") for call in again()["messages"][2]["tool_calls"]] == [signed, None]
    foreign = again(Round("", made.results))["messages"][2]["tool_calls"]
    assert foreign[0]["extra_content"] == {
        "google": {"thought_signature": "skip_thought_signature_validator"}
    }


def test_openrouters_reasoning_details_are_joined_and_sent_back():
    start = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    opaque = {"type": "reasoning.encrypted", "data": "x", "index": 1}
    made, again = replayed(
        endpoint("chat"),
        chunk(reasoning="a", reasoning_details=[start | {"text": "a", "signature": ""}]),
        chunk(reasoning="b", reasoning_details=[start | {"text": "b"}]),
        chunk(
            reasoning_details=[start | {"signature": "sig"}, opaque, start | {"index": 2, "text": "unsigned"}]
        ),
        chunk("stop", content="hi"),
    )
    details = [start | {"text": "ab", "signature": "sig"}, opaque]
    assert again()["messages"][2] == {"role": "assistant", "content": "hi", "reasoning_details": details}
    assert "reasoning" not in json.dumps(again(Round("hi", (), "ab", made.native, rebased=True)))


def test_anthropic_caches_conversations_but_not_one_off_questions():
    place = endpoint("anthropic")
    cached = body(place, hello())
    assert cached["cache_control"] == cached["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in json.dumps(body(place, hello(tools=())))


def test_effort_is_sent_in_each_apis_words(api):
    made = body(replace(endpoint(api), settings=ProviderSettings(api=api, effort="medium")), hello())
    field, value = {
        "chat": ("reasoning_effort", "medium"),
        "responses": ("reasoning", {"summary": "auto", "effort": "medium"}),
        "anthropic": ("output_config", {"effort": "medium"}),
        "ollama": ("think", "medium"),
    }[api]
    assert made[field] == value


@pytest.mark.parametrize("api", APIS)
def test_a_long_text_that_is_encoded_in_pieces_gives_the_same_request(api):
    text = '世界 😀 "quoted" \\ \n' * 100_000
    whole, in_pieces = Prompt(text), Prompt(text, size=len(text))
    assert body(endpoint(api), hello(items=[in_pieces])) == body(endpoint(api), hello(items=[whole]))
