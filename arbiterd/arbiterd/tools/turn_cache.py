"""Keeps what an agent's tools work out once a turn."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class TurnCache(dict[Hashable, Any]):
    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Return the result of `work`, which runs only the first time that a turn asks for `key`."""
        if key not in self:
            self[key] = work()
        found: T = self[key]
        return found

    async def once_async(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self:
            self[key] = await work()
        found: T = self[key]
        return found
