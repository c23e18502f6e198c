"""What schedules and loops share: they send a turn as any client would, and wait for its end."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.method import Method
from arbiter_protocol.methods.outcomes import AwaitOutcome, TurnOutcome
from arbiter_protocol.methods.turns import Send
from arbiterd.callers import Caller

T = TypeVar("T")

REFUSED = "refused"
_RETRY_SECONDS = 2


class Call(Protocol):
    def __call__(self, caller: Caller, params: Method[T], /) -> Awaitable[T]: ...


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Outwait a full disk. If the daemon is stopping, wait to be cancelled: the next one settles the work."""
    while True:
        try:
            return await attempt()
        except ArbiterError as error:
            if error.code not in (Code.STORAGE, Code.STOPPING):
                raise
        await asyncio.sleep(_RETRY_SECONDS)


async def run_turn(call: Call, caller: Caller, send: Send) -> TurnOutcome:
    """`send` has a key, so this also takes up a turn that an earlier daemon sent."""
    try:
        turn_id = (await patiently(lambda: call(caller, send))).turn_id
        return await patiently(lambda: call(caller, AwaitOutcome(send.conversation_id, turn_id)))
    except ArbiterError as error:
        return TurnOutcome(REFUSED, error.message)
