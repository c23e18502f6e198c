"""From a model id to a server, a key, a window and a price."""

import asyncio

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiterd.providers import model_list
from arbiterd.providers.base import Fault, Image, ModelError, Prompt
from arbiterd.providers.catalog import directory
from arbiterd.providers.catalog.price_table import look_up
from arbiterd.providers.local import DEFAULT_MODEL
from arbiterd.providers.models import Models
from arbiterd.settings.config import Config, Settings
from arbiterd.settings.providers import ProviderSettings
from tests.support.adapters import PNG, Heard, ask, body, hello
from tests.support.script import Fail, Say
from tests.support.waiting import eventually


async def resolved(models, model_id="mock/scripted", **environment):
    return await models.resolve(model_id, environment, Heard())


@pytest.mark.parametrize(
    ("provider", "api", "variable"),
    [
        ("openai", "responses", "OPENAI_API_KEY"),
        ("anthropic", "anthropic", "ANTHROPIC_API_KEY"),
        ("openrouter", "chat", "OPENROUTER_API_KEY"),
        ("gemini", "chat", "GEMINI_API_KEY"),
    ],
)
def test_a_built_in_provider_needs_only_its_usual_variable(provider, api, variable, models):
    found = models.endpoint(provider, "m", {variable: " the-key\n"})
    assert (found.api, found.key, found.base_url[:8]) == (api, "the-key", "https://")
    assert variable in models.key_variables() and "the-key" not in repr(found)
    with pytest.raises(ModelError, match=f"{variable}.*arbiterctl login {provider}") as caught:
        models.endpoint(provider, "m", {})
    assert caught.value.fault is Fault.NO_KEY


def test_keys_come_from_the_sender_then_the_daemon_then_the_files(home, models, monkeypatch):
    def key(**environment):
        return models.endpoint("openrouter", "m", environment).key

    (home.path / "openrouter_api_key").write_bytes(b"\xef\xbb\xbforiginal\r\n")
    assert key() == "original"
    models.keys.store("openrouter", "stored")
    assert key() == "stored"
    monkeypatch.setenv("OPENROUTER_API_KEY", "daemon")
    assert (key(OPENROUTER_API_KEY=""), key(OPENROUTER_API_KEY="sender")) == ("daemon", "sender")
    with pytest.raises(ArbiterError, match="line break") as caught:
        key(OPENROUTER_API_KEY="secret\r\nHost: x")
    assert "secret" not in caught.value.message


def test_a_damaged_credentials_file_is_named_and_never_overwritten(models):
    models.keys.path.write_text('{"openai": "secret"')
    with pytest.raises(ArbiterError, match=r"credentials\.json") as caught:
        models.keys.store("gemini", "new")
    assert "secret" not in caught.value.message and "secret" in models.keys.path.read_text()


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8000", "http://127.0.0.1:8000"),
        ("box.invalid", "http://box.invalid:11434"),
        ("[::1]:9", "http://[::1]:9"),
        ("https://box.invalid/llm/", "https://box.invalid/llm"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url, models):
    found = models.endpoint("ollama", "m", {"OLLAMA_HOST": host, "OLLAMA_API_KEY": "cloud-key"})
    assert (found.base_url, bool(found.key)) == (url, url.startswith("https"))


def test_the_key_for_ollamas_cloud_does_not_hide_a_stored_one(models):
    models.keys.store("ollama", "stored")
    assert models.endpoint("ollama", "m", {"OLLAMA_API_KEY": "cloud-key"}).key == "stored"


def test_proxy_variables_apply_to_other_machines_only(models):
    environment = {
        "OPENAI_API_KEY": "k",
        "HTTPS_PROXY": "proxy.invalid:3128",
        "http_proxy": "proxy.invalid:1",
    }
    assert models.endpoint("openai", "m", environment).proxy == "http://proxy.invalid:3128"
    assert models.endpoint("openai", "m", environment | {"no_proxy": "x, .openai.com"}).proxy is None
    assert models.endpoint("mock", "m", environment).proxy is None


async def test_a_request_goes_through_the_proxy(model, models):
    environment = {"OLLAMA_HOST": "box.invalid", "http_proxy": model.root}
    assert (await ask(models, model_id="ollama/m", environment=environment)).text == "echo: hi"
    assert model.requests[0].headers["Host"] == "box.invalid:11434"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("fast", "ollama/qwen3"),
        ("anthropic/claude", "openrouter/anthropic/claude"),
        ("gemini/flash", "openrouter/google/flash"),
        ("~openai/gpt-latest", "openrouter/~openai/gpt-latest"),
        ("gpt-4o", "openrouter/gpt-4o"),
        *((same, same) for same in ("openrouter/a/b", "ollama/qwen3", "local/a/b", "box/m")),
    ],
)
def test_aliases(given, expected):
    aliases = {"*": "openrouter/*", "gemini/*": "openrouter/google/*", "box/*": "x/*", "fast": "ollama/qwen3"}
    assert (
        directory.dealias(Settings(aliases=aliases, providers={"box": ProviderSettings()}), given) == expected
    )


@pytest.mark.parametrize(
    ("model_id", "advice"), [("gpt-4o", "PROVIDER/MODEL"), ("opnai/x", "providers.opnai")]
)
async def test_an_unknown_provider_is_explained(model_id, advice, models):
    with pytest.raises(ModelError, match=advice):
        await resolved(models, model_id)


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "scripted", "max_model_len": 4096}]}},
        {
            "/v1/models": {
                "data": [{"id": "scripted", "context_length": 9, "top_provider": {"context_length": 4096}}]
            }
        },
        {
            "/v1/models": {
                "data": [{"id": "other.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 99999}}]
            },
            "/props": {"default_generation_settings": {"n_ctx": 4096}},
        },
    ],
    ids=["vllm", "openrouter", "llama.cpp"],
)
async def test_the_server_is_asked_for_its_window_once_and_the_settings_win(pages, home, model, models):
    model.pages = pages
    assert [each.window for each in await asyncio.gather(resolved(models), resolved(models))] == [4096, 4096]
    await ask(models)
    assert model.asked == list(pages)
    home.configure(
        provider="context_window = 1000", tables="[providers.mock.models.big]\ncontext_window = 2000"
    )
    assert [(await resolved(models, name)).window for name in ("mock/scripted", "mock/big")] == [1000, 2000]


@pytest.mark.parametrize("page", [Fail(404), [], {"data": [1, {"id": "scripted", "context_length": "big"}]}])
async def test_a_server_that_does_not_tell_is_not_asked_again(page, model, models):
    model.pages["/v1/models"] = page
    for _ in range(3):
        await ask(models)
    assert (await resolved(models)).window is None and model.asked.count("/v1/models") == 1


@pytest.mark.parametrize("at_first", [Fail(503, "Loading model"), Fail(401, "Wrong key")])
async def test_a_server_that_could_not_tell_is_asked_again_once_it_has_replied(at_first, model, models):
    model.pages["/v1/models"] = at_first
    assert (await resolved(models)).window is None
    model.pages["/v1/models"] = {"data": [{"id": "scripted", "max_model_len": 4096}]}
    await ask(models)

    async def known():
        return (await resolved(models)).window

    assert await eventually(known) == 4096


@pytest.mark.parametrize(
    ("most", "parameters", "loaded", "window"),
    [
        (4096, "", 0, 4096),
        (131072, "", 4096, 16384),
        (131072, "", 32768, 32768),
        (131072, "num_ctx   2048", 0, 2048),
    ],
)
async def test_ollama_is_told_the_window_that_we_count_with(most, parameters, loaded, window, model, models):
    info = {"general.architecture": "llama", "llama.context_length": most}
    model.pages["/api/show"] = {"model_info": info, "parameters": parameters, "capabilities": ["completion"]}
    model.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": loaded}]}
    chosen, sink = await resolved(models, "ollama/m", OLLAMA_HOST=model.root), Heard()
    reply = await chosen.reply(hello(), sink)
    [seen] = model.requests
    assert chosen.window == seen.body["options"]["num_ctx"] == window
    assert (seen.tools, len(sink.notices), reply.usage.cost) == ([], 1, 0)


@pytest.mark.parametrize(("can", "images"), [(["tools"], []), (["tools", "vision"], [PNG])])
async def test_the_user_is_told_when_ollama_would_drop_an_image(can, images, model, models):
    model.pages["/api/show"] = {"capabilities": can}
    request, sink = hello(items=[Prompt("look", (Image("image/png", PNG),))]), Heard()
    await ask(models, request, "ollama/m", {"OLLAMA_HOST": model.root}, sink)
    assert (model.requests[0].images, bool(sink.notices)) == (images, not images)


async def test_anthropic_is_described_by_its_server_and_priced_by_the_table_once(home, model, models):
    home.configure(tables=f'[providers.anthropic]\nbase_url = "{model.root}"')
    thinking = {"thinking": {"types": {"adaptive": {"supported": True}}}}
    described = {"max_input_tokens": 150_000, "max_tokens": 64_000, "capabilities": thinking}
    model.pages["/v1/models/claude-sonnet-4-5"] = described
    model.respond = lambda seen: Say("", prompt_tokens=100_000, cached_tokens=90_000)
    second = Models(Config(home.path))
    for each in (models, second):
        chosen = await resolved(each, "anthropic/claude-sonnet-4-5", ANTHROPIC_API_KEY="the-key-of-the-user")
        usage = (await chosen.reply(hello(temperature=0.3), Heard())).usage
        assert (chosen.window, usage.cost) == (150_000, pytest.approx((10_000 * 3 + 90_000 * 0.3 + 15) / 1e6))
    await second.close()
    seen = model.requests[-1]
    assert (seen.body["max_tokens"], seen.body["thinking"]["type"]) == (64_000, "adaptive")
    assert seen.headers["x-api-key"] == "the-key-of-the-user"
    assert len(model.asked) == 1 and "the-key" not in (home.path / "model-cache.json").read_text()


async def test_openai_gets_tools_with_effort_through_responses_and_its_window_from_the_table(
    home, model, models
):
    home.configure(tables=f'[providers.openai]\nbase_url = "{model.url}"\neffort = "medium"')
    chosen = await resolved(models, "openai/gpt-5.4")
    assert (await chosen.reply(hello(), Heard())).usage.cost > 0 and chosen.window == 272_000
    [seen] = model.requests
    assert (seen.api, seen.tools, seen.body["reasoning"]["effort"]) == (
        "responses",
        ["get_weather"],
        "medium",
    )


def test_openrouter_may_not_drop_the_middle_and_caches_for_anthropic(models):
    made = body(models.endpoint("openrouter", "anthropic/claude", {"OPENROUTER_API_KEY": "k"}), hello())
    assert made["plugins"] == [{"id": "context-compression", "enabled": False}] and made["cache_control"]


def test_the_table_knows_every_model_that_is_offered_and_long_prompts_cost_more():
    for preset in directory.PRESETS.values():
        assert not preset.offer or look_up(preset.table, preset.offer)["prices"]
    tiers = look_up("https://api.openai.com/v1", "gpt-5.4")["prices"]["tiers"]
    assert [(each["above"], each["input"]) for each in tiers] == [(0, 2.5), (272_000, 5)]
    assert look_up("https://box.invalid", "gpt-5.4") == look_up("openai", "no-such-model") == {}


async def test_prices_in_the_settings_are_used_and_a_server_of_ones_own_has_none(home, model, models):
    model.respond = lambda seen: Say("", prompt_tokens=1000, cached_tokens=400)
    assert (await ask(models, model_id="mock/gpt-4o")).usage.cost is None
    home.configure(provider="input_price = 10\ncached_price = 1\noutput_price = 100")
    assert (await ask(models)).usage.cost == pytest.approx((600 * 10 + 400 + 100) / 1e6)


async def test_a_provider_named_local_takes_the_place_of_the_embedded_models(home, model, models):
    home.configure(tables=f'[providers.local]\nbase_url = "{model.url}"\ncontext_window = 9000')
    model.pages["/v1/models"] = {"data": [{"id": "m"}]}
    assert (await ask(models, model_id="local/m")).text == "echo: hi"
    assert model_list.describe(models, "local/m", None).window == 9000


async def test_the_default_is_written_without_harm_to_the_file(home, models):
    real = home.work / "dotfile.toml"
    real.write_text('# Mine.\n[aliases]\nfast = "ollama/qwen3"  # Quick.\n')
    models.config.path.unlink()
    models.config.path.symlink_to(real)
    assert (models.chosen(None), models.default(None)) == (None, DEFAULT_MODEL)
    await model_list.set_default(models, "fast", None)
    assert models.default(None) == "ollama/qwen3" and models.default({"ARBITER_MODEL": "a/b"}) == "a/b"
    assert (
        "# Mine." in real.read_text() and "# Quick." in real.read_text() and models.config.path.is_symlink()
    )
