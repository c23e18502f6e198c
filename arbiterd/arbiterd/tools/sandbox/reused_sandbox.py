"""Runs a turn's commands one after another in one sandbox, since making a sandbox takes longer than most commands.

A shell waits in the sandbox, and starts each command as a new process. The sandbox is used again only if the last
command left nothing running, a new sandbox would have the same layout, and its mounts are all still in place.
"""

import asyncio
import contextlib
import os
import shlex
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from arbiter_protocol.tasks import Tasks
from arbiterd.tools import process_tree, processes
from arbiterd.tools.sandbox.commands import CommandResult, CommandRunner, RunningCommand

# The shell's standard output is a socket, from which it also reads what to run.
_SHELL = ("/bin/sh", "-c", "exec /bin/sh -s <&1")
# Opening /dev/stderr anew keeps one command's flags, such as O_NONBLOCK, from the next.
# In a sandbox, `kill -0 -1` sends no signal, and succeeds if any other process is left there.
_RUN = """{program} </dev/null >/dev/stderr 2>&1; code=$?
if kill -0 -1 2>/dev/null; then echo left running; exit $code; else echo $code; fi
"""
_LEFT_RUNNING = b"left running\n"


class ReusedSandbox:
    """At most one open sandbox, which is replaced when it no longer fits. It runs one command at a time."""

    def __init__(self) -> None:
        self._resources = contextlib.AsyncExitStack()
        self._tasks = Tasks()
        self._shell: _Shell | None = None

    async def run(
        self, runner: CommandRunner, program: Sequence[str], seconds: float, show: Callable[[str], None]
    ) -> tuple[CommandResult, bool]:
        """Return the result, and whether processes that the program left running were killed."""
        keep = False
        try:
            fits = await asyncio.to_thread(self._shell.fits, runner) if self._shell else False
            if not (self._shell and fits):
                await self.aclose()
                self._shell = await self._open(runner)
            reply = self._tasks.spawn("run a command", self._shell.run(program))
            command = _CommandInShell(self._shell.started.running, reply)
            result = await processes.finish(command, seconds, show)
            keep = command.ended_cleanly and command.all_read
            return self._shell.started.result_of(result), command.left_running
        finally:
            if not keep:
                await self.aclose()

    async def aclose(self) -> None:
        self._shell = None
        await self._resources.aclose()

    async def _open(self, runner: CommandRunner) -> "_Shell":
        ours, theirs = socket.socketpair()
        self._resources.enter_context(ours).setblocking(False)
        self._resources.push_async_callback(self._tasks.close)
        with theirs, theirs.makefile("wb") as output:
            started = await self._resources.enter_async_context(runner.start(_SHELL, stdout=output))
        return _Shell(started, ours)


class _Shell:
    """The shell that waits in an open sandbox."""

    def __init__(self, started: RunningCommand, connection: socket.socket) -> None:
        self.started = started
        self._connection = connection
        self._first_mounts: bytes | None = None

    def fits(self, runner: CommandRunner) -> bool:
        """Return whether this sandbox gives just the access that a new one would. It blocks.

        Linux removes a mount when the file under it is replaced, as when git rewrites its settings outside.
        """
        same_layout = runner.layout_now(self.started.cwd) == self.started.layout
        return same_layout and bool(self._first_mounts) and self._mounts() == self._first_mounts

    async def run(self, program: Sequence[str]) -> bytes:
        """Return the shell's reply once the program has ended, or nothing if the sandbox has."""
        if self._first_mounts is None:
            await self._ask("echo ready\n")
            self._first_mounts = await asyncio.to_thread(self._mounts)
        return await self._ask(_RUN.format(program=shlex.join(program)))

    async def _ask(self, script: str) -> bytes:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(ConnectionError):
            await loop.sock_sendall(self._connection, os.fsencode(script))
            return await loop.sock_recv(self._connection, len(_LEFT_RUNNING))
        return b""

    def _mounts(self) -> bytes:
        """Return Linux's list of the sandbox's mounts, or nothing if it cannot be read."""
        with contextlib.suppress(OSError, ValueError):
            [inside] = process_tree.children(self.started.running.pid)
            return Path(f"/proc/{inside}/mountinfo").read_bytes()
        return b""


class _CommandInShell:
    """One program that the shell runs, as a `processes.StartedProgram`."""

    def __init__(self, sandbox: processes.RunningProcess, reply: asyncio.Task[bytes]) -> None:
        self._sandbox = sandbox
        self._reply = reply
        self.all_read = False

    @property
    def ended_cleanly(self) -> bool:
        return self._reply.done() and self._reply.result().strip().isdigit()

    @property
    def left_running(self) -> bool:
        return self._reply.result() == _LEFT_RUNNING

    async def read(self) -> bytes:
        data = await self._sandbox.read(until=self._reply)
        self.all_read = not data
        return data

    async def wait(self) -> int:
        reply = await self._reply
        return int(reply) if self.ended_cleanly else await self._sandbox.wait()

    async def kill(self) -> int:
        if not self.ended_cleanly:
            await self._sandbox.kill()
        return await self.wait()
