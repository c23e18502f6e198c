"""Waiting on conditions."""

import asyncio
import inspect
import time

PATIENCE = 30


def wait_until(condition, describe=lambda: "the condition never held", seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.01)
    return result


async def eventually(condition, seconds=PATIENCE):
    """Like `wait_until`, but lets the event loop run. The condition may be async."""
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)
