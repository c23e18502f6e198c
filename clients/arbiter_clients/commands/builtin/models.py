"""Declares `/model`, `/effort` and `/logout`."""

from typing import get_args

from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import UsageError, command
from arbiter_clients.display.text import count
from arbiter_clients.operations.models import set_default_model
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods.conversations import Get, Update
from arbiter_protocol.methods.models import (
    DescribeModel,
    GetModel,
    ListModels,
    ListProviders,
    Login,
    ModelInfo,
)
from arbiter_protocol.types import Effort


@command("model", "[MODEL]", completes="model")
async def model(frontend: Frontend, rest: str) -> None:
    """Switch this conversation to PROVIDER/MODEL. Without one, or with part of a name, pick from a list."""
    conversation_id = frontend.conversation_id
    if chosen := await _pick(frontend, rest):
        info = await frontend.client.call(DescribeModel(chosen, ask_server=True))
        await frontend.client.call(Update(conversation_id, model=chosen))
        frontend.show(f"This conversation now uses {info.id}. {info.note}".rstrip())


@command("model default", "[MODEL]", completes="model")
async def model_default(frontend: Frontend, rest: str) -> None:
    """Choose the model of every conversation that has none of its own."""
    if chosen := await _pick(frontend, rest):
        frontend.show(await frontend.client.run_in_thread(lambda call: set_default_model(call, chosen)))


@command("model reset")
async def model_reset(frontend: Frontend, rest: str) -> None:
    """Let this conversation follow its agent's model, or the default, again."""
    if rest:
        raise UsageError
    await frontend.client.call(Update(frontend.conversation_id, model=None))
    default = (await frontend.client.call(GetModel())).model
    frontend.show(f"This conversation now uses its agent's model, or else {default}.")


@command("effort", "[LEVEL]")
async def effort(frontend: Frontend, rest: str) -> None:
    """Choose how hard the model thinks here: default, none, minimal, low, medium, high, xhigh or max."""
    conversation_id = frontend.conversation_id
    levels: dict[str, Effort | None] = {"default": None} | {each: each for each in get_args(Effort)}
    if not (name := rest.lower()):
        now = (await frontend.client.call(Get(conversation_id))).effort or "default"
        if (picked := await frontend.choose(f"Reasoning effort, now {now}", list(levels))) is None:
            return
        name = list(levels)[picked]
    if name not in levels:
        raise invalid(f"The effort is one of: {', '.join(levels)}.")
    await frontend.client.call(Update(conversation_id, effort=levels[name]))
    frontend.show(describe_effort(levels[name]))


def describe_effort(level: Effort | None) -> str:
    return f"Reasoning effort: {level or 'as configured for the model'}."


@command("logout", "[PROVIDER]")
async def logout(frontend: Frontend, rest: str) -> None:
    """Forget a key that /login stored."""
    stored = [each.name for each in (await frontend.client.call(ListProviders())).providers if each.stored]
    if not stored:
        raise invalid("No key is stored.")
    if not rest:
        if (picked := await frontend.choose("Forget which key?", stored)) is None:
            return
        rest = stored[picked]
    if rest not in stored:
        raise invalid(f"Keys are stored only for: {', '.join(stored)}.")
    other = (await frontend.client.call(Login(rest, None))).key_source
    frontend.show(f"Forgot the key for {rest}." + (f" The one from {other} is still used." if other else ""))


async def _pick(frontend: Frontend, wanted: str) -> str | None:
    if wanted and ("/" in wanted.rstrip("/") or await _is_alias(frontend, wanted)):
        return wanted
    client = frontend.client
    listed = await client.call(ListModels())
    for problem in listed.problems:
        frontend.show(problem)
    words = wanted.lower().split()
    found = [each for each in listed.models if all(word in each.id.lower() for word in words)]
    if not found:
        raise invalid(f'No listed model matches "{wanted}". Write PROVIDER/MODEL, or /model for the list.')
    current = (await client.call(Get(frontend.conversation_id))).model or (
        await client.call(GetModel())
    ).model
    picked = await frontend.choose(f"Model (now {current})", [_label(each) for each in found])
    return None if picked is None else found[picked].id


async def _is_alias(frontend: Frontend, name: str) -> bool:
    """A rule such as `"*" = "openrouter/*"` would match any word, so only a name that is replaced whole counts."""
    try:
        return not (await frontend.client.call(DescribeModel(name))).id.endswith(f"/{name}")
    except ArbiterError as error:
        if error.code != Code.MODEL:
            raise
        return False


def _label(info: ModelInfo) -> str:
    return "  ".join(filter(None, [info.id, count(info.window) if info.window else "", info.note]))
