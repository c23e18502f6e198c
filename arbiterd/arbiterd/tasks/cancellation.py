"""Lets the user cancel a task's start or landing while it waits or runs a command, and at no other step."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from arbiter_protocol.errors import conflict


class Cancellation:
    """A request takes effect inside `allowed`: at once, or when that is next entered. `message` is its error."""

    def __init__(self, message: str = "It was cancelled.") -> None:
        self._message = message
        self._is_requested = False
        self._deadline: asyncio.Timeout | None = None

    def request(self) -> None:
        if self._deadline and not self._is_requested:
            self._deadline.reschedule(0)
        self._is_requested = True

    @contextlib.asynccontextmanager
    async def allowed(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(0 if self._is_requested else None) as self._deadline:
                yield
        except TimeoutError:
            if not self._is_requested:
                raise
        finally:
            self._deadline = None
        self.raise_if_requested()

    def raise_if_requested(self) -> None:
        if self._is_requested:
            raise conflict(self._message)
