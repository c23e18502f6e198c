"""These functions list the models that can be chosen, and save the choice of a default."""

import asyncio
import difflib
import os
import re
import stat
from pathlib import Path
from typing import get_args

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.models import ModelInfo, ModelList
from arbiter_protocol.types import Effort
from arbiterd.providers.base import Fault, ModelError
from arbiterd.providers.catalog import directory
from arbiterd.providers.endpoint import Quirk
from arbiterd.providers.keys import Environment, variable
from arbiterd.providers.local import DEFAULT_MODEL, DOWNLOAD_NOTE, downloads
from arbiterd.providers.models import Models
from arbiterd.system.files import write_atomically

_DOWNLOADED_NOTE = "On this machine with no key. Already downloaded."


def _embedded() -> list[ModelInfo]:
    """Return the embedded model in use, then the newer default if that is another."""
    return [
        ModelInfo(each, note=_DOWNLOADED_NOTE if downloads.is_downloaded(each) else DOWNLOAD_NOTE)
        for each in dict.fromkeys([downloads.default_model(), DEFAULT_MODEL])
    ]


def offers(models: Models, environment: Environment | None) -> list[ModelInfo]:
    """Return the embedded model, then one for each provider whose key is at hand."""
    found = _embedded()[:1]
    for provider, preset in directory.PRESETS.items():
        if preset.offer and (source := _key_source(models, provider, environment)):
            found.append(ModelInfo(f"{provider}/{preset.offer}", note=f"key from {source}"))
    return found


def describe(models: Models, model_id: str, environment: Environment | None) -> ModelInfo:
    """Raise for an id that can never work. A missing key is only noted, since it can still come."""
    provider, name = directory.split(models.config, model_id)
    info = ModelInfo(f"{provider}/{name}")
    try:
        if not directory.is_embedded(models.config.settings, provider):
            info.window = models.endpoint(provider, name, environment).settings.context_window
    except ModelError as error:
        if error.fault is not Fault.NO_KEY:
            raise
        info.note = error.message
    return info


async def note_if_unlisted(models: Models, model_id: str, environment: Environment | None) -> str:
    """Return a warning if the server has a list of models without this one. Some serve more than they list."""
    provider, _, name = model_id.partition("/")
    if directory.is_embedded(models.config.settings, provider):
        return ""
    try:
        endpoint = models.endpoint(provider, "", environment)
        listed = list(await (await models.servers()).listing(endpoint))
    except ModelError as error:
        return f"Its server could not be asked whether it has that model. {error.message}"
    base, _, suffix = name.rpartition(":")
    is_effort = suffix in get_args(Effort)
    is_variant = Quirk.OPENROUTER in endpoint.quirks and base in listed and not is_effort  # Such as `:nitro`.
    full_name = re.compile(re.escape(name) + r"(:latest|-\d{8})?")  # Ollama and Anthropic list these forms.
    if not listed or is_variant or any(map(full_name.fullmatch, listed)):
        return ""
    if is_effort and base in listed:
        return f"{provider} does not list {name}. It lists {base}; for the effort, use /effort {suffix}."
    nearest = ", ".join(difflib.get_close_matches(name, listed))
    advice = f"Did you mean {nearest}?" if nearest else f"See `arbiterctl models {provider}`."
    return f"{provider} does not list {name}, so a turn may fail. {advice}"


async def list_models(models: Models, only: str | None, environment: Environment | None) -> ModelList:
    settings = models.config.current()
    if only and directory.is_embedded(settings, only):
        return ModelList(_embedded())
    if only:
        return ModelList(await _served_by(models, only, environment))
    names = [name for name in directory.providers(settings) if _is_set_up(models, name, environment)]
    listed = ModelList([])

    async def ask(name: str) -> list[ModelInfo]:
        try:
            return await _served_by(models, name, environment)
        except ArbiterError as error:
            listed.problems.append(error.message)
            return []

    listed.models = [each for found in await asyncio.gather(*map(ask, names)) for each in found] + _embedded()
    return listed


async def set_default(models: Models, model_id: str, environment: Environment | None) -> None:
    full = describe(models, model_id, environment).id
    async with models.changing:
        await asyncio.to_thread(_write_default, models.config.path, model_id if "/" in model_id else full)


async def _served_by(models: Models, provider: str, environment: Environment | None) -> list[ModelInfo]:
    endpoint = models.endpoint(provider, "", environment)
    settings = endpoint.settings
    windows = dict.fromkeys(settings.models) | await (await models.servers()).listing(endpoint)
    own = {name: each.context_window for name, each in settings.models.items()}
    return [
        ModelInfo(f"{provider}/{name}", own.get(name) or settings.context_window or window)
        for name, window in sorted(windows.items())
    ]


def _key_source(models: Models, provider: str, environment: Environment | None) -> str | None:
    try:
        return models.endpoint(provider, "", environment).key_source
    except ArbiterError:
        return None


def _is_set_up(models: Models, provider: str, environment: Environment | None) -> bool:
    if provider in models.config.settings.providers or models.default(environment).startswith(f"{provider}/"):
        return True
    if provider != "ollama":
        return bool(_key_source(models, provider, environment))
    import shutil

    path = (environment or os.environ).get("PATH")
    return bool(variable(environment, "OLLAMA_HOST") or shutil.which("ollama", path=path))


def _write_default(path: Path, model_id: str) -> None:
    """Keep the file's comments, its mode, and a link to it."""
    import tomlkit

    path = path.resolve()
    try:
        exists = path.exists()
        document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if exists else "")
        document["model"] = model_id
        mode = stat.S_IMODE(path.stat().st_mode) if exists else 0o600
        write_atomically(path, tomlkit.dumps(document).encode(), mode)
    except (OSError, ValueError) as error:
        raise ArbiterError(Code.SETTINGS, f"Cannot change {path}: {error}") from None
