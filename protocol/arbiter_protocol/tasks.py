"""Every background task has a name and an owner."""

import asyncio
import logging
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


class Tasks:
    """The owner of some tasks. It keeps them alive, logs the ones that fail, and cancels them all on `close`."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(
        self, name: str, work: Coroutine[Any, Any, T], expected: tuple[type[Exception], ...] = ()
    ) -> asyncio.Task[T]:
        """Start a task. An `expected` error is not logged, since whoever waits for the task reports it."""
        task = asyncio.get_running_loop().create_task(work, name=name)
        self._running.add(task)
        task.add_done_callback(partial(self._finished, expected))
        return task

    async def close(self) -> None:
        running = self._running - {asyncio.current_task()}
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    def _finished(self, expected: tuple[type[Exception], ...], task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, expected):
            log.error("%s failed", task.get_name(), exc_info=error)
