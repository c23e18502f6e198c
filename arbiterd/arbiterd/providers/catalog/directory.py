"""Aliases, the built-in providers and `config.toml` lead from a model id to the server that has it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from arbiter_protocol.errors import ArbiterError, Code
from arbiterd.providers.base import Fault, ModelError
from arbiterd.providers.endpoint import ANTHROPIC, Endpoint, Quirk
from arbiterd.providers.keys import Environment, Keys, how_to_set, is_sendable, variable
from arbiterd.settings.config import Config, Settings
from arbiterd.settings.providers import Api, ProviderSettings, merged
from arbiterd.system.proxies import is_loopback, proxy_for

LOCAL = "local"


@dataclass(frozen=True)
class Preset:
    """`offer` is the model that the first-run menu proposes. `table` is the provider's id in genai-prices."""

    api: Api
    base_url: str
    key_variables: tuple[str, ...]
    offer: str | None = None
    table: str | None = None
    quirks: Quirk = Quirk.NONE


PRESETS = {
    "anthropic": Preset(
        "anthropic",
        ANTHROPIC,
        ("ANTHROPIC_API_KEY",),
        "claude-sonnet-5-6",
        "anthropic",
        Quirk.NO_TEMPERATURE,
    ),
    "openai": Preset(
        "responses", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "gpt-6.1-terra", "openai"
    ),
    "openrouter": Preset(
        "chat",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        "~anthropic/claude-sonnet-latest",
        "openrouter",
        Quirk.OPENROUTER,
    ),
    "gemini": Preset(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini-3.8-flash",
        "google",
        Quirk.GEMINI | Quirk.NEEDS_SIGNATURES,
    ),
    "ollama": Preset("ollama", "http://127.0.0.1:11434", ("OLLAMA_API_KEY",)),
}
_BY_ADDRESS = {preset.base_url: preset for preset in PRESETS.values()}
_ROUTE = r"(/chat/completions|(?<=/v1)/(responses|messages)|/api/chat)?[/\s]*$"  # People paste these too.
_CUSTOM = Preset("chat", "", ())


def dealias(settings: Settings, model_id: str) -> str:
    if model_id in settings.aliases:
        return settings.aliases[model_id]
    provider = model_id.partition("/")[0]
    if not settings.aliases or provider == LOCAL or provider in settings.providers:
        return model_id
    rules = [(old[:-1], new[:-1]) for old, new in settings.aliases.items() if old[-1:] == new[-1:] == "*"]
    for old, new in sorted(rules, key=lambda rule: -len(rule[0])):
        # A lone `*` leaves alone what is already there, and what the user meant to keep on their own machine.
        if model_id.startswith(old) and (old or not model_id.startswith((new, "ollama/"))):
            return new + model_id[len(old) :]
    return model_id


def split(config: Config, model_id: str) -> tuple[str, str]:
    """Return the provider and its name for the model."""
    provider, _, name = dealias(config.current(), model_id).partition("/")
    if not name:
        problem = f'"{model_id}" is not a model id. Write PROVIDER/MODEL; `arbiterctl models` lists them.'
        raise ModelError(Fault.FINAL, problem)
    return provider, name


def is_embedded(settings: Settings, provider: str) -> bool:
    """Say whether the daemon runs this provider's models itself. The user may name a server `local` instead."""
    return provider == LOCAL and provider not in settings.providers


def providers(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*settings.providers, *PRESETS]))


def key_variables(settings: Settings, provider: str) -> tuple[str, ...]:
    table = settings.providers.get(provider)
    return (
        (table.api_key_env,) if table and table.api_key_env else PRESETS.get(provider, _CUSTOM).key_variables
    )


def require(config: Config, provider: str) -> ProviderSettings:
    """Return a provider's settings. Raise unless the provider is built in or has an address."""
    table = config.settings.providers.get(provider) or ProviderSettings()
    if not table.base_url and provider not in PRESETS:
        known = ", ".join(name for name in [*providers(config.settings), LOCAL] if name != provider)
        fix = f"add [providers.{provider}] with a base_url to {config.path}"
        raise ModelError(Fault.FINAL, f'There is no provider "{provider}". Use one of {known}, or {fix}.')
    return table


def endpoint(
    config: Config, keys: Keys, provider: str, name: str, environment: Environment | None
) -> Endpoint:
    """Build the endpoint without asking a server. Raise `Fault.NO_KEY` if a key is needed and there is none."""
    table = require(config, provider)
    base_url = re.sub(_ROUTE, "", table.base_url or _usual_address(provider, environment))
    preset = PRESETS.get(provider) or _BY_ADDRESS.get(base_url, _CUSTOM)
    names = key_variables(config.settings, provider)
    # OLLAMA_API_KEY is meant for Ollama's cloud.
    is_own_ollama = provider == "ollama" and not table.api_key_env and not base_url.startswith("https:")
    key, source = keys.find(provider, () if is_own_ollama else names, environment) or (None, "")
    if not key and (table.api_key_env or (preset.offer and base_url == preset.base_url)):
        raise ModelError(
            Fault.NO_KEY, f"{provider} needs a key. {how_to_set(provider, next(iter(names), None))}"
        )
    own = asdict(table.models[name]) if name in table.models else {}
    if table.body and own.get("body"):
        own["body"] = merged(table.body, own["body"])
    settings = replace(
        table,
        api=table.api or preset.api,
        api_key_env=next(iter(names), None),
        ca_file=table.ca_file and str(config.home / os.path.expanduser(table.ca_file)),
        **{field: value for field, value in own.items() if value is not None},
    )
    return Endpoint(
        provider,
        name,
        base_url,
        settings,
        key,
        key_source=source,
        proxy=proxy_for(base_url, environment),
        secret_headers=_secret_headers(provider, table, environment),
        quirks=preset.quirks,
    )


def _secret_headers(
    provider: str, table: ProviderSettings, environment: Environment | None
) -> dict[str, str]:
    headers = {}
    for header, name in table.headers_env.items():
        if not (found := variable(environment, name)):
            problem = f"{provider} needs its {header} header. Set {name} in the shell that runs arbiter."
            raise ModelError(Fault.NO_KEY, problem)
        if not is_sendable(found[0]):
            raise ArbiterError(
                Code.SETTINGS, f"{found[1]} has a line break or a character that is not ASCII."
            )
        headers[header] = found[0]
    return headers


def table_name(endpoint: Endpoint) -> str | None:
    """Return the provider's name in the price table, or None for a server on this machine."""
    if preset := PRESETS.get(endpoint.provider):
        return preset.table
    return None if endpoint.api == "ollama" or is_loopback(endpoint.base_url) else endpoint.address


def _usual_address(provider: str, environment: Environment | None) -> str:
    """Ollama reads its variable as `[scheme://]host[:port][/path]`, and so do we."""
    found = variable(environment, "OLLAMA_HOST") if provider == "ollama" else None
    if not found:
        return PRESETS[provider].base_url
    text = found[0].strip("\"'")
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        port = url.port or (None if url.scheme else 11434)
    except ValueError:
        raise ArbiterError(Code.SETTINGS, f"{found[1]} is not an address. Write it as HOST:PORT.") from None
    host = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.hostname) or url.hostname or ""
    login = url.netloc[: url.netloc.rfind("@") + 1]
    place = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{url.scheme or 'http'}://{login}{place}{url.path}"
