"""Runs a reply's tool calls: prepare, ask if need be, record the start, run, record the result."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import orjson

from arbiter_protocol import framing
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.types import Approval, ToolCall
from arbiterd.agents.seat import Seat
from arbiterd.records import TurnOptions
from arbiterd.tools import rules
from arbiterd.tools.base import Ask, Outcome, ToolError

log = logging.getLogger(__name__)

DETAIL_BYTES = 800_000
_ARGUMENT_BYTES = 200_000


async def run_calls(seat: Seat, calls: Sequence[ToolCall], options: TurnOptions) -> None:
    """Calls run in order, except that neighbours which may run together do."""

    def concurrent(call: ToolCall) -> bool:
        return call.name in seat.tools and seat.tools[call.name].concurrent

    for together, neighbours in groupby(calls, concurrent):
        if together:
            async with asyncio.TaskGroup() as group:
                for call in neighbours:
                    group.create_task(_answer(seat, call, options), name=f"tool {call.name}")
        else:
            for call in neighbours:
                await _answer(seat, call, options)


async def _answer(seat: Seat, call: ToolCall, options: TurnOptions) -> None:
    try:
        outcome = await _run(seat, call, options)
    except OSError as error:
        said = f"{error.strerror}: {error.filename}" if error.filename else str(error)
        outcome = Outcome(said, failed=True)
    except (ToolError, ArbiterError) as error:
        outcome = Outcome(str(error), failed=True)
    except Exception:
        log.exception("The tool %s failed", call.name)
        outcome = Outcome(f"{call.name} failed unexpectedly; the daemon's log has the details.", failed=True)
    text = outcome.text.encode(errors="replace").decode()  # File names and headers need not be UTF-8.
    entry = seat.entry("tool", text, call_id=call.id, tool=call.name, path=outcome.path, diff=outcome.diff)
    entry.status = "failed" if outcome.failed else "complete"
    entry.model_chars = seat.scope.room
    await seat.thread.append(entry)


async def _run(seat: Seat, call: ToolCall, options: TurnOptions) -> Outcome:
    if call.name not in seat.tools:
        raise ToolError(
            f"There is no tool {call.name!r} for you. Yours are: {', '.join(seat.tools) or 'none'}."
        )
    arguments = _arguments(call)
    action = await seat.tools[call.name].prepare(arguments, seat.scope)
    if action.ask and not await _is_allowed(seat, call, action.ask, options):
        await _approve(seat, call, arguments, action.ask)
    await seat.thread.start_tool(seat.agent.id, call.id)
    return await action.run(lambda text: seat.thread.stream("output", seat.agent.id, call.id, text))


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = framing.loads(call.arguments.encode() or b"{}")
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object.")
    return arguments


async def _is_allowed(seat: Seat, call: ToolCall, ask: Ask, options: TurnOptions) -> bool:
    if rules.covered(options.allow, call.name, ask):
        return True
    return not ask.each_time and rules.covered(await rules.standing(seat.scope), call.name, ask)


async def _approve(seat: Seat, call: ToolCall, arguments: dict[str, Any], ask: Ask) -> None:
    if len(orjson.dumps(ask.detail)) > DETAIL_BYTES:
        raise ToolError("This is too large to show to the user for approval. Do it in smaller steps.")
    if len(call.arguments.encode()) > _ARGUMENT_BYTES:
        arguments = {key: value for key, value in list(arguments.items())[:100] if len(f"{key}{value}") < 500}
    approval = Approval(0, call.name, arguments, agent=seat.agent.id, call_id=call.id, summary=ask.summary)
    approval.detail, approval.syntax = ask.detail, ask.syntax
    approval.warning, approval.always = ask.warning, ask.always
    verdict = await seat.thread.ask(approval)
    if not verdict.allowed:
        raise ToolError("The user denied this call. Do not try it another way; ask what they want instead.")
    if verdict.always and ask.always:
        await rules.remember(seat.scope, ask.always)
