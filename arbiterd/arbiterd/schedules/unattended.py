"""What schedules and loops share: they send a turn as any client would, and wait for its end."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.method import Method
from arbiter_protocol.methods.turns import Send
from arbiterd.callers import Caller
from arbiterd.store.outcomes import Outcome

T = TypeVar("T")

REFUSED = "refused"
_RETRY_SECONDS = 2


class Host(Protocol):
    """The daemon, as unattended work sees it."""

    async def call(self, caller: Caller, params: Method[T]) -> T: ...

    async def outcome(self, caller: Caller, conversation_id: int, turn_id: int) -> Outcome: ...

    async def lacks_prices(self, caller: Caller, conversation_id: int, agent: str) -> bool: ...


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Outwait a full disk. If the daemon is stopping, wait to be cancelled: the next one settles the work."""
    while True:
        try:
            return await attempt()
        except ArbiterError as error:
            if error.code not in (Code.STORAGE, Code.STOPPING):
                raise
        await asyncio.sleep(_RETRY_SECONDS)


async def run_turn(host: Host, caller: Caller, send: Send) -> Outcome:
    """`send` has a key, so this also takes up a turn that an earlier daemon sent."""
    try:
        turn_id = (await patiently(lambda: host.call(caller, send))).turn_id
        return await patiently(lambda: host.outcome(caller, send.conversation_id, turn_id))
    except ArbiterError as error:
        return Outcome(REFUSED, error.message)
