"""Runs the steps of a checkpoint that do not depend on each other at the same time."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def run_together(main: Coroutine[Any, Any, T], *others: Coroutine[Any, Any, object]) -> T:
    """Return the result of `main` once all have ended. The first to fail cancels the rest, and its error is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(main)
            for each in others:
                group.create_task(each)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return task.result()
