"""This module runs one of the daemon's own modules as a child process.

The two sides exchange frames on the child's standard input and output: four bytes of length, then JSON. A child
exits when its input closes, so it never outlives the daemon. `Child` is the daemon's side, and `Parent` the child's.
"""

import asyncio
import contextlib
import os
import site
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# Variables are passed on by name, because no list of what to hold back could name every key.
_PASSED = ("HOME", "PATH", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "REQUESTS_CA_BUNDLE")
_PASSED_PREFIXES = ("LC_", "PYTHON", "SSL_CERT_")
_LENGTH_BYTES = 4


def command(module: str) -> tuple[str, ...]:
    """Return the command that runs one of our modules. It imports nothing from the folder that it starts in."""
    own_site = [] if site.getusersitepackages() in sys.path else ["-s"]
    return sys.executable, "-P", *own_site, "-Wignore", "-m", module


def environment(
    *, proxies: bool = False, prefixes: tuple[str, ...] = (), withheld: Collection[str] = ()
) -> dict[str, str]:
    """Return the daemon's variables that any child needs, and those that start with one of `prefixes`."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED
        or name.startswith(_PASSED_PREFIXES + prefixes)
        or (proxies and name.upper().endswith("_PROXY"))
        if name not in withheld
    }


def _frame(message: object) -> tuple[bytes, bytes]:
    data = msgspec.json.encode(message)
    return len(data).to_bytes(_LENGTH_BYTES), data  # Joining them would copy a whole image.


class Child:
    """A running child process, as the daemon sees it."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self._input, self._output = process.stdin, process.stdout

    @classmethod
    async def start(
        cls, module: str, variables: dict[str, str] | None = None, *, capture_stderr: bool = False
    ) -> "Child":
        process = await asyncio.create_subprocess_exec(
            *command(module),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE if capture_stderr else None,
            env=environment() if variables is None else variables,
            start_new_session=True,
        )
        return cls(process)

    def send(self, message: object) -> None:
        if not self._input.is_closing():
            self._input.writelines(_frame(message))

    async def messages(self, kind: Any) -> AsyncIterator[Any]:
        """Yield each message, decoded as the type `kind`, until the child closes its output."""
        decode = msgspec.json.Decoder(kind).decode
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = int.from_bytes(await self._output.readexactly(_LENGTH_BYTES))
                yield decode(await self._output.readexactly(length))

    async def stop(self, grace_seconds: float) -> None:
        """Close the child's input, and kill it if it has not exited after `grace_seconds`."""
        self._input.close()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.process.wait(), grace_seconds)
        finally:
            if self.process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    self.process.kill()
        await self.process.wait()

    async def kill(self) -> None:
        """End the child at once. Its unread messages are discarded, which lets their pipe close."""
        await self.stop(grace_seconds=0)
        await self._output.read()


class OnDemandChild:
    """A child that answers one message at a time. It starts with the first, and again after any failure."""

    def __init__(self, module: str, answer_seconds: float) -> None:
        self._module = module
        self._answer_seconds = answer_seconds
        self._child: Child | None = None

    async def ask(self, message: object, kind: Any) -> Any:
        """Return the answer. This raises `OSError` if the child is too slow or has gone."""
        try:
            async with asyncio.timeout(self._answer_seconds):
                if self._child is None or self._child.process.returncode is not None:
                    self._child = await Child.start(self._module)
                self._child.send(message)
                async for answer in self._child.messages(kind):
                    return answer
                raise ChildProcessError(f"{self._module} ended without an answer.")
        except BaseException:
            await self.aclose()  # Otherwise a late answer would be taken for that of the next message.
            raise

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.kill()


class Parent:
    """The daemon, as a child process sees it. Every method blocks."""

    def __init__(self) -> None:
        # Reads are not buffered, so that a thread that waits for input holds no lock when Python exits.
        self._input = open(0, "rb", buffering=0, closefd=False)  # noqa: SIM115
        self._output = open(os.dup(1), "wb")  # noqa: SIM115
        os.dup2(2, 1)  # Whatever a library prints goes to stderr, where it cannot break a frame.

    def send(self, message: object) -> None:
        """Write a message. It is dropped if the daemon has gone, which the end of the input reports too."""
        with contextlib.suppress(BrokenPipeError):
            self._output.writelines(_frame(message))
            self._output.flush()

    def messages(self, kind: type[T]) -> Iterator[T]:
        """Yield each message from the daemon, until the input closes."""
        with contextlib.suppress(EOFError):
            while True:
                length = int.from_bytes(self._read(_LENGTH_BYTES))
                yield msgspec.json.decode(self._read(length), type=kind)

    def when_gone(self, action: Callable[[], object] = lambda: os._exit(1)) -> None:
        """Call `action` on another thread once the input closes. No more messages can be read after this."""

        def wait() -> None:
            self._input.read()
            action()

        threading.Thread(target=wait, daemon=True).start()

    def _read(self, length: int) -> bytearray:
        data = bytearray()
        while len(data) < length:
            if not (more := self._input.read(length - len(data))):
                raise EOFError
            data += more
        return data
