"""Waits for a program that `subprocess.Popen` started, and uses its pipes, without blocking the event loop.

The event loop's own subprocesses are slower to start, since uvloop copies the whole daemon for each one.
"""

import asyncio
import contextlib
import os
import subprocess
import threading
from collections.abc import Callable
from typing import IO, Any

_READ_BYTES = 64 * 1024


def watch_exit(process: subprocess.Popen[bytes]) -> asyncio.Future[int]:
    """Return a future of the program's exit code. Wait for it in a way that cannot cancel it."""
    loop = asyncio.get_running_loop()
    code: asyncio.Future[int] = loop.create_future()

    def wait() -> None:
        loop.call_soon_threadsafe(code.set_result, process.wait())

    threading.Thread(target=wait, name=f"wait for {process.pid}", daemon=True).start()
    return code


async def read(pipe: int, until: asyncio.Future[Any] | None = None) -> bytes:
    """Return more of a pipe's bytes, or nothing at its end.

    Once `until` is done, the bytes that have arrived count as all of them. The pipe must then be non-blocking.
    """
    loop = asyncio.get_running_loop()
    await _wait_until_ready(pipe, loop.add_reader, loop.remove_reader, until)
    with contextlib.suppress(BlockingIOError):
        return os.read(pipe, _READ_BYTES)
    return b""


async def write_and_close(pipe: IO[bytes], data: bytes) -> None:
    """Give a program its input. It is no error if the program ends before it has read it all."""
    loop, rest = asyncio.get_running_loop(), memoryview(data)
    with pipe, contextlib.suppress(BrokenPipeError):
        os.set_blocking(pipe.fileno(), False)
        while rest := rest[os.write(pipe.fileno(), rest) :]:
            await _wait_until_ready(pipe.fileno(), loop.add_writer, loop.remove_writer)


async def _wait_until_ready(
    pipe: int,
    watch: Callable[..., object],
    forget: Callable[[int], object],
    until: asyncio.Future[Any] | None = None,
) -> None:
    ready = asyncio.Event()

    def wake(*_: object) -> None:
        ready.set()

    watch(pipe, wake)
    if until:
        until.add_done_callback(wake)
    try:
        await ready.wait()
    finally:
        forget(pipe)
        if until:
            until.remove_done_callback(wake)
