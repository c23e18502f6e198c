"""Asking a scripted server over HTTP: retries, stalls, refusals and what is learned from them."""

import asyncio
import itertools
import json
import socket
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from arbiter_protocol.types import ToolCall
from arbiterd.providers import model_list
from arbiterd.providers.apis import http_model
from arbiterd.providers.base import Fault, Image, ModelError, Prompt, Result, Round
from arbiterd.providers.http import retries
from arbiterd.providers.http.faults import refusal
from arbiterd.records import ProviderState
from tests.support.adapters import PNG, Heard, ask, endpoint, hello
from tests.support.script import Fail, Raw, Say, event
from tests.support.waiting import PATIENCE, eventually

KEY = "sk-secret/0123456789"
WHOLE = event({"choices": [{"delta": {"content": "fine"}, "finish_reason": "stop"}]})
RAN = [Prompt("hi"), Round("", (Result(ToolCall("call_abc", "f", "{}"), "done"),)), Prompt("and?")]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0.001)


async def failure(models, request=None, **options):
    with pytest.raises(ModelError) as caught:
        await ask(models, request, **options)
    return caught.value


async def test_transient_faults_are_retried_in_view_and_without_doubled_text(api, home, model, models):
    home.configure(provider=f'api = "{api}"')
    model.script(Fail(529, "overloaded"), Say("half of", drop=True), Fail(429), Say("the whole reply"))
    sink = Heard()
    assert (await ask(models, sink=sink)).text == sink.said == "the whole reply"
    assert "overloaded" in sink.activities[0] and "1 of 4" in sink.activities[2]
    assert len(sink.activities) == 6 and sink.activities[-1] is None


async def test_a_base_url_works_with_and_without_v1(api, home, model, models):
    model.pages["/v1/models"] = {"data": [{"id": "m"}]}
    pasted = f"{model.url}/chat/completions "
    for name, url in (("bare", model.root), ("whole", f"{model.url}/"), ("pasted", pasted)):
        home.configure(tables=f'[providers.{name}]\napi = "{api}"\nbase_url = "{url}"')
        for _ in range(2):
            assert (await ask(models, model_id=f"{name}/m")).text.startswith("echo")
        listed = await model_list.list_models(models, name, None)
        assert [each.id for each in listed.models] == [f"{name}/m"] * (api != "ollama")
    assert sum(path in ("/chat/completions", "/responses") for path in model.asked) <= 1
    if api == "ollama":  # The server said nothing of the model.
        assert model.requests[-1].body["options"]["num_ctx"] == 16_384


def test_anthropic_itself_gets_its_key_in_one_header():
    imitation = endpoint("anthropic", key=KEY)
    assert {"Authorization", "x-api-key"} < imitation.headers.keys()
    for real in (
        replace(imitation, base_url="https://api.anthropic.com/v1"),
        replace(imitation, key="sk-ant-1"),
    ):
        assert real.headers.keys() == {"anthropic-version", "x-api-key"}


def test_an_error_page_is_quoted_by_its_title():
    page = b"<!DOCTYPE html><html><head><title>502 Bad Gateway</title><style>p {}</style></head></html>"
    assert refusal(endpoint("chat"), 502, page).message == "chat answered 502: 502 Bad Gateway."


async def test_a_long_history_that_is_encoded_in_steps_arrives_whole(api, home, model, models, monkeypatch):
    monkeypatch.setattr(http_model, "_ITEMS_AT_ONCE", 2)
    home.configure(provider=f'api = "{api}"')
    await ask(models, hello(items=[(Round if n % 2 else Prompt)(str(n)) for n in range(7)]))
    assert [text for _, text in model.requests[-1].messages] == list("0123456")


async def test_retries_end(home, model, models):
    home.configure(provider="retries = 2")
    model.respond = lambda seen: Fail(503, "loading")
    assert "loading. Gave up after 3 tries" in (await failure(models)).message
    assert len(model.requests) == 3


async def test_retry_after_is_obeyed_and_a_long_one_is_reported(model, models):
    model.script(Fail(429, headers={"Retry-After": "60"}), Fail(429, headers={"Retry-After": "3600"}))
    sink = Heard()
    waiting = asyncio.create_task(ask(models, sink=sink))
    await eventually(lambda: sink.activities)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert "in 60 s" in sink.activities[0] and sink.activities[1:] == [None]
    assert "60 minutes" in (await failure(models)).message


def test_retry_after_may_be_a_date_or_nonsense():
    def wait(value):
        return refusal(endpoint("chat"), 429, b"", {"Retry-After": value}).retry_after

    assert 0 < wait(formatdate(time.time() + 100, usegmt=True)) <= 100
    assert [wait(each) for each in ("1.5", "soon", "-3", "nan", formatdate(0))] == [1.5, None, None, None, 0]


@pytest.mark.parametrize(
    "stall",
    [
        Raw(status=None, hang=True),
        Raw([event({"choices": [{"delta": {"content": "half"}}]})], hang=True),
        Raw(itertools.repeat(b": ping\n\n" + event({"choices": [{"delta": {}}]})), delay=0.01),
        Raw([b"an error that never"], status=500, hang=True),
    ],
    ids=["before headers", "in the reply", "only keep-alives", "in an error"],
)
async def test_a_stall_times_out_and_is_retried(stall, home, model, models):
    home.configure(provider="stall_seconds = 0.1\nretries = 20")
    model.script(stall)
    sink = Heard()
    assert (await ask(models, sink=sink)).text == "echo: hi"
    assert "stalled" in sink.activities[0]


async def test_a_finished_reply_does_not_wait_for_the_server_to_close(model, models, monkeypatch):
    monkeypatch.setattr("arbiterd.providers.http.transport._USAGE_SECONDS", 600)
    model.script(Raw([WHOLE, b"data: [DONE]\n\n"], hang=True))
    assert (await asyncio.wait_for(ask(models), PATIENCE)).text == "fine"
    assert len(model.requests) == 1


async def test_an_endless_error_body_is_not_read_to_its_end(model, models):
    model.script(Raw(itertools.repeat(b"x" * 50_000), status=400))
    assert len((await failure(models)).message) < 600


async def test_lower_case_headers_and_a_reply_cut_after_its_finish_are_read(home, models):
    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
        writer.write(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        writer.write(b"%x\r\n%s\r\n" % (len(WHOLE), WHOLE))
        await eventually(lambda: sink.said)
        writer.close()

    sink = Heard()
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        home.configure(tables=f'[providers.plain]\nbase_url = "{url}"\ncontext_window = 9000\nretries = 0')
        assert (await ask(models, model_id="plain/m", sink=sink)).text == "fine"


async def test_a_server_that_is_down_is_named_without_its_password(home, models):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        error = await failure(
            models, model_id="ollama/m", environment={"OLLAMA_HOST": f"http://me:hunter2@{place}"}
        )
    assert (
        f"Cannot reach ollama at http://{place}: Connection refused. Start it with `ollama serve`"
        in error.message
    )


async def test_a_redirect_is_not_followed(home, model, models):
    model.script(Fail(307, "moved", {"Location": f"{model.root}/elsewhere"}))
    assert "/elsewhere" in (await failure(models)).message
    assert "/elsewhere" not in model.asked


@pytest.mark.parametrize(
    "answer",
    [
        Fail(401, f"Incorrect API key provided: {KEY}"),
        Fail(400, "x" * 490 + KEY),
        Raw([b"Bad header " + KEY.replace("/", "\\/").encode()], status=400),
        Raw([event({"error": {"code": 400, "message": KEY}})]),
        Raw([f"<html>{KEY}</html>".encode()]),
    ],
)
async def test_a_key_that_the_server_echoes_is_hidden(answer, home, model, models):
    home.configure(provider='api_key_env = "BOX_KEY"')
    model.script(answer)
    message = (await failure(models, environment={"BOX_KEY": KEY})).message
    assert "[key]" in message and "sk-secret" not in message


@pytest.mark.parametrize(
    ("status", "said", "fault", "advice"),
    [
        (401, "no", Fault.NO_KEY, "arbiterctl login chat"),
        (404, {"code": "model_not_found"}, Fault.FINAL, "no model scripted. See `arbiterctl models chat`"),
        (404, "Not Found", Fault.FINAL, "`base_url`"),
        (429, {"code": "insufficient_quota"}, Fault.FINAL, "Add credit"),
        (429, {"message": "Rate limit reached for tokens"}, Fault.TRANSIENT, ""),
        (402, "Insufficient credits", Fault.FINAL, "Add credit"),
        (
            400,
            "Function tools with reasoning_effort are not supported. Use /v1/responses",
            Fault.FINAL,
            "responses",
        ),
        (400, "Invalid `signature` in `thinking` block", Fault.NATIVE_REFUSED, ""),
        (400, {"code": "invalid_encrypted_content"}, Fault.NATIVE_REFUSED, ""),
        (400, {"message": "Provider error", "metadata": {"raw": "the cause"}}, Fault.FINAL, "the cause"),
        (413, "too large", Fault.OVERFLOW, ""),
    ],
)
def test_an_error_says_what_to_do(status, said, fault, advice):
    error = refusal(endpoint("chat"), status, json.dumps({"error": said}).encode())
    assert error.fault is fault and advice in error.message


@pytest.mark.parametrize(
    "said",
    [
        {"error": {"message": "prompt is too long: 9000 tokens > 8192 maximum"}},
        {"message": "This model's maximum context length is 8192 tokens. However, you requested 9000"},
        {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}},
        [
            {
                "error": {
                    "message": "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
                }
            }
        ],
    ],
)
def test_an_overflow_reveals_the_window(said):
    error = refusal(endpoint("chat"), 400, json.dumps(said).encode())
    assert (error.fault, error.window) == (Fault.OVERFLOW, 8192)


@pytest.mark.parametrize(
    ("said", "window"),
    [
        ("Invalid request: Your request exceeded model token limit: 8192 (requested: 9000)", 8192),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        ("Prompt too long", None),
        ("Prompt exceeds max length", None),
        ("invalid params, context window exceeds limit (2013)", None),
        ("<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 8192]", 8192),
        ("Input tokens exceed the configured limit of 8192 tokens.", 8192),
    ],
    ids=["kimi", "together", "z.ai", "z.ai in china", "minimax", "dashscope", "openai"],
)
def test_an_overflow_is_known_in_each_providers_words(said, window):
    for status in (400, None):
        error = refusal(endpoint("chat"), status, {"error": {"message": said}})
        assert (error.fault, error.window) == (Fault.OVERFLOW, window)


def refusing(model, refuses, status, said):
    model.respond = lambda seen: Fail(status, said) if refuses(seen) else Say("fine")


async def test_a_model_that_refuses_tools_still_chats_and_the_user_is_told_once(model, models):
    refusing(model, lambda seen: seen.tools or b"tool_call" in seen.raw, 400, "smol does not support tools")
    sink = Heard()
    for _ in range(2):
        await ask(models, hello(items=RAN), sink=sink)
    assert sink.notices == ["mock/scripted cannot call tools, so it only chats."]
    assert len(model.requests) == 3 and model.requests[-1].last == "[Output of f]\ndone\n\nand?"
    assert not (await models.resolve("mock/scripted", None, sink)).takes_tools


@pytest.mark.parametrize(
    ("api", "refuses", "said"),
    [
        ("chat", lambda body: "temperature" in body, "Unsupported value: 'temperature' does not support 0.3"),
        (
            "chat",
            lambda body: "max_tokens" in body,
            "Unsupported parameter. Use 'max_completion_tokens' instead.",
        ),
        ("chat", lambda body: "stream_options" in body, "extra_forbidden: body.stream_options"),
        (
            "chat",
            lambda body: "reasoning_content" not in body["messages"][2],
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
        (
            "chat",
            lambda body: "extra_content" not in body["messages"][2]["tool_calls"][0],
            "Function call is missing a thought_signature in functionCall parts.",
        ),
        (
            "chat",
            lambda body: len(body["messages"][3]["tool_call_id"]) != 9,
            "Tool call id was call_abc but must be a-z, A-Z, 0-9, with a length of 9.",
        ),
        (
            "chat",
            lambda body: body["messages"][4]["role"] == "user",
            "Unexpected role 'user' after role 'tool'",
        ),
        (
            "responses",
            lambda body: "reasoning" in body,
            "You must be verified to generate reasoning summaries.",
        ),
        ("responses", lambda body: "include" in body, "Encrypted content is not supported with this model."),
        ("responses", lambda body: "prompt_cache_key" in body, "Unknown parameter: 'prompt_cache_key'."),
        (
            "anthropic",
            lambda body: body["max_tokens"] > 4096,
            "max_tokens: 9999 > 4096, which is the maximum",
        ),
        ("anthropic", lambda body: "cache_control" in body, "cache_control: Extra inputs are not permitted"),
    ],
)
async def test_what_a_server_refuses_is_changed_and_remembered(api, refuses, said, home, model, models):
    home.configure(provider=f'api = "{api}"')
    refusing(model, lambda seen: refuses(seen.body), 400, said)
    for _ in range(2):
        request = hello(items=RAN, temperature=0.3, max_tokens=9999, cache_key="k")
        assert (await ask(models, request)).text == "fine"
    assert len(model.requests) == 3


async def test_a_server_that_refuses_its_own_reasoning_no_longer_gets_it(model, models):
    refusing(model, lambda seen: seen.thoughts, 400, "property 'reasoning_content' is unsupported")
    state = ProviderState("mock", "scripted", {"api": "chat", "reasoning_field": "reasoning_content"})
    assert (
        await ask(models, hello(items=[Prompt("a"), Round("b", (), "hm", state), Prompt("c")]))
    ).text == "fine"


async def test_a_change_that_does_not_help_is_forgotten_and_effort_is_never_dropped(home, model, models):
    home.configure(provider='effort = "medium"')
    refusing(
        model,
        lambda seen: True,
        400,
        "Function tools with reasoning_effort are not supported at any temperature",
    )
    assert (await failure(models, hello(temperature=0.3))).fault is Fault.FINAL
    assert all(seen.tools and seen.body["reasoning_effort"] == "medium" for seen in model.requests)
    model.script(Say("fine"))
    await ask(models, hello(temperature=0.3))
    assert model.requests[-1].body["temperature"] == 0.3


async def test_a_refused_image_does_not_block_the_thread_or_hide_other_images(model, models):
    good, bad = Image("image/png", PNG), Image("image/png", PNG + b"1")
    refusing(model, lambda seen: bad.data in seen.images, 400, "Could not process image")
    items, sink = [Prompt("a", (good,)), Round("b"), Prompt("c", (bad,))], Heard()
    for _ in range(2):
        await ask(models, hello(items=items), sink=sink)
    assert [seen.images for seen in model.requests[1:]] == [[PNG], [PNG]]
    assert len(sink.notices) == 1 and "cannot be shown" in model.requests[-1].last
    refusing(model, lambda seen: seen.images, 500, "image input is not supported")
    items += [Round("d"), Prompt("e", (Image("image/png", PNG + b"2"),))]
    assert (await ask(models, hello(items=items))).text == "fine"
