"""What the hosted providers' models are sent, with the scripted server in each one's place."""

import json
from dataclasses import replace
from typing import get_args

import pytest

from arbiter_protocol.methods.conversations import Fork
from arbiter_protocol.methods.models import DescribeModel
from arbiter_protocol.stop_reasons import FILTERED
from arbiter_protocol.types import Effort
from arbiterd.agents.context import Context
from arbiterd.providers.apis import efforts
from arbiterd.providers.base import ModelError
from arbiterd.providers.catalog import limits
from arbiterd.providers.catalog.directory import PRESETS
from arbiterd.providers.catalog.probe import ModelDetails
from arbiterd.providers.endpoint import Endpoint, Quirk
from arbiterd.settings.providers import ProviderSettings
from tests.support.adapters import Heard, add, ask, body, dialect, endpoint, hello, parse, take_turn
from tests.support.chat import Chat
from tests.support.script import Fail, Say, event


async def test_gpt_is_compacted_before_its_price_step_or_else_within_its_input_limit(home, model, models):
    async def window(setting=""):
        home.configure(tables=f'[providers.openai]\nbase_url = "{model.url}"\n{setting}')
        return (await models.resolve("openai/gpt-6.1-terra", None, Heard())).window

    assert await window() == 272_000
    assert await window("context_window = 1050000") == 922_000
    assert limits.usable_window(endpoint("responses", "gpt-5"), ModelDetails(400_000)) == 272_000


async def test_claude_gets_its_own_limit_and_kind_of_thinking_even_if_the_lookup_fails(home, model, models):
    home.configure(provider='api = "anthropic"')
    model.pages["/v1/models/claude-sonnet-5-6"] = Fail(503)
    kinds = {"adaptive": {"supported": False}, "enabled": {"supported": True}}
    model.pages["/v1/models/new"] = {"max_tokens": 50_000, "capabilities": {"thinking": {"types": kinds}}}
    for name, most, thinking in [
        ("claude-sonnet-5-6", 128_000, "adaptive"),
        ("claude-opus-4-6", 128_000, "adaptive"),
        ("claude-haiku-4-5", 64_000, "enabled"),
        ("claude-opus-4-5-20251101", 64_000, "enabled"),
        ("claude-opus-4-20250514", 32_000, "enabled"),
        ("new", 50_000, "enabled"),
    ]:
        await ask(models, hello(temperature=0.3), f"mock/{name}")
        sent = model.requests[-1].body
        assert (sent["max_tokens"], sent["thinking"]["type"]) == (most, thinking)


def test_a_thinking_budget_follows_the_effort_and_pauses_where_anthropic_would_refuse_it():
    place, context = (
        endpoint("anthropic", "claude-haiku-4-5", thinking="budget", max_output=64_000),
        Context(),
    )

    def budget(**asked):
        seen = dialect("anthropic").read(body(place, hello(items=context.items(), **asked)))
        return seen.body.get("thinking", {}).get("budget_tokens")

    add(context, "user", "hi")
    take_turn(context, place, Say("", [("f", {})], "a thought"))
    take_turn(context, place, Say("", [("f", {})]))
    assert [budget(), budget(effort="low"), budget(effort="none"), budget(max_tokens=3000)] == [
        8192,
        2048,
        None,
        1500,
    ]
    add(context, "summary", "Earlier things.", first_kept=1)
    assert budget() is None
    add(context, "user", "next")
    assert budget() == 8192


def test_anthropics_reason_for_a_refusal_is_passed_on():
    details = {"type": "refusal", "category": "cyber", "explanation": "It could enable harm."}
    delta = {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}}
    assert (
        parse(endpoint("anthropic"), event(delta)).cut_short
        == f"{FILTERED} Reason: cyber: It could enable harm."
    )


async def test_geminis_thoughts_are_asked_for_and_shown_unless_the_model_has_none(home, model, models):
    home.configure(tables=f'[providers.gemini]\nbase_url = "{model.url}"')
    model.script(Say("The answer.", reasoning="Let me think it over."), Say("", [("f", {})], "Only a call."))
    for text, reasoning in [("The answer.", "Let me think it over."), ("", "Only a call.")]:
        reply = await ask(models, hello(effort="low", cache_key="k"), "gemini/gemini-3.8-flash")
        assert (reply.text, reply.reasoning) == (text, reasoning)
    model.script(Fail(400, "Thinking is not enabled for this model"), Say("fine"))
    assert (await ask(models, hello(), "gemini/gemini-3.8-flash")).text == "fine"
    assert "extra_body" not in model.requests[-1].body


@pytest.mark.parametrize("effort", ["none", "minimal", "low", "medium", "high", "xhigh", "max"])
def test_every_effort_is_sent_in_words_that_each_server_takes(effort):
    places = [
        *(endpoint(api) for api in ("chat", "responses", "ollama")),
        endpoint("anthropic", "claude-opus-4-6", thinking="adaptive"),
        endpoint("anthropic", "claude-haiku-4-5", thinking="budget", max_output=64_000),
        *(endpoint("chat", name, quirks=Quirk.GEMINI) for name in ("gemini-3.5-flash", "gemini-2.5-pro")),
        endpoint("chat", quirks=Quirk.OPENROUTER),
    ]
    for place in places:
        sent = dialect(place.api).read(body(place, hello(effort=effort))).body
        assert sent != body(place, hello()) or (place.thinking, effort) == ("budget", "medium")


@pytest.fixture
def defaults(home, model):
    """Put the scripted server in each hosted provider's place, and return the ids of their default models."""
    hosted = {name: preset.offer for name, preset in PRESETS.items() if preset.offer}
    home.configure(tables="".join(f'[providers.{name}]\nbase_url = "{model.url}"\n' for name in hosted))
    return {name: f"{name}/{offer}" for name, offer in hosted.items()}


async def test_an_effort_that_a_default_model_lacks_gives_way_to_the_nearest(defaults, model, models):
    heard = Heard()
    for model_id in defaults.values():
        for effort in get_args(Effort):
            await ask(models, hello(effort=effort), model_id, sink=heard)
    assert heard.notices == [
        f"{defaults['openai']} does not take the effort minimal, so low is used.",
        f"{defaults['openrouter']} does not take the effort none, so minimal is used.",
        f"{defaults['gemini']} does not take the effort none, so low is used.",
        f"{defaults['gemini']} does not take the effort minimal, so low is used.",
    ]
    assert model.requests[0].body["thinking"] == {"type": "between_tools"}
    assert len(model.refusals) == 5  # No refusal is met twice.
    model.refusals.clear()


async def test_a_model_that_takes_no_effort_says_how_to_change_it(model, models):
    model.respond = lambda seen: Fail(400, "Unrecognized request argument supplied: reasoning_effort")
    with pytest.raises(ModelError, match="/effort"):
        await ask(models, hello(effort="none"))


async def test_gpt_reasons_by_default_and_a_title_neither_thinks_long_nor_fills_a_cache(
    defaults, model, models
):
    await ask(models, hello(), defaults["openai"])
    assert model.requests[-1].body["reasoning"]["effort"] == "medium"
    assert "prompt_cache_options" not in model.requests[-1].body
    for model_id in defaults.values():
        await ask(models, hello(tools=(), max_tokens=300), model_id)
        assert b'"low"' in model.requests[-1].raw and b"cache_control" not in model.requests[-1].raw
    assert model.requests[2].body["prompt_cache_options"] == {"mode": "explicit"}
    for name in ("gpt-4.1", "gpt-5-pro", "qwen3"):
        assert "effort" not in body(endpoint("responses", name), hello())["reasoning"]


@pytest.mark.parametrize(("effort", "for_title"), [("high", "low"), ("none", "none")])
def test_a_configured_effort_leaves_a_title_room_for_its_words(effort, for_title):
    place = Endpoint("openai", "m", "http://unused.invalid/v1", ProviderSettings(effort=effort))
    assert efforts.chosen(place, hello()) == effort
    assert efforts.chosen(place, hello(tools=(), max_tokens=300)) == for_title


async def test_claude_streams_a_long_call_and_caches_its_instructions(defaults, model, models):
    city = "a\tb\n" * 30_000
    model.script(Say(calls=[("get_weather", f'{{"city": "{city}"}}')], chunk_chars=10_000))
    [call] = (await ask(models, hello(), defaults["anthropic"])).calls
    assert json.loads(call.arguments) == {"city": city}  # The raw tabs and line breaks were escaped.
    await ask(models, hello(), defaults["openrouter"])
    seen = model.requests[-1]
    assert seen.headers["x-anthropic-beta"].startswith("fine-grained-tool-streaming")
    assert seen.body["cache_control"] == seen.body["messages"][0]["content"][0]["cache_control"]


async def test_a_gateway_that_refuses_streamed_arguments_keeps_its_tools(defaults, model, models):
    model.script(Fail(400, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"))
    await ask(models, hello(), defaults["anthropic"])
    assert model.requests[-1].tools == ["get_weather"] and b"eager" not in model.requests[-1].raw


def test_the_cache_key_goes_only_where_the_api_has_a_field_for_it():
    def field(place):
        return [name for name, value in body(place, hello(cache_key="the key")).items() if value == "the key"]

    assert field(endpoint("responses")) == ["prompt_cache_key"]
    assert field(replace(endpoint("chat"), base_url="https://api.openai.com/v1")) == ["prompt_cache_key"]
    assert field(endpoint("chat", quirks=Quirk.OPENROUTER)) == ["session_id"]
    assert field(endpoint("chat")) == field(endpoint("anthropic")) == field(endpoint("ollama")) == []


async def test_each_conversation_keeps_one_cache_key(chat, home, model):
    home.configure(top="auto_title = false", provider='api = "responses"')
    for _ in range(2):
        await chat.turn("hi")
    await (await Chat.open(chat.client, (await chat.call(Fork)).id)).turn("hi")
    first, second, forked = [seen.body["prompt_cache_key"] for seen in model.requests]
    assert first == second != forked


async def test_choosing_a_model_that_the_server_does_not_list_says_so(client, home, model):
    async def note(name):
        return (await client.call(DescribeModel(f"mock/{name}", ask_server=True))).note

    assert await note("anything") == ""
    model.pages["/v1/models"] = {
        "data": [{"id": name} for name in ("big", "small:latest", "claude-20251001")]
    }
    assert [await note(name) for name in ("big", "small", "claude")] == ["", "", ""]
    assert (
        await note("big:high")
        == "mock does not list big:high. It lists big; for the effort, use /effort high."
    )
    assert "Did you mean big?" in home.run("arbiterctl", "models", "--set", "mock/bigg").stdout
