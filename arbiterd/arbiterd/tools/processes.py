"""Runs a program in a process group that ends with the call, and with the daemon however that dies."""

import asyncio
import codecs
import contextlib
import os
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Protocol

from arbiter_protocol.limits import LIVE_OUTPUT_CHARS, MIB
from arbiter_protocol.tasks import Tasks
from arbiterd.excerpts import KEPT_CHARS, join_ends, without_first_word
from arbiterd.system import subprocesses
from arbiterd.tools import process_tree

COMMAND_BYTES = 120_000  # Linux passes at most 128 KiB in one argument.
LONGEST_SECONDS = 86_400
OUTPUT_BYTES = 256 * MIB
DRAIN_SECONDS = 1.0
NOT_UTF8_NOTE = "[Some output was not UTF-8 and is shown as \ufffd. To see those bytes, use iconv or xxd.]"
_PACE_SECONDS = 0.03

# Standard input is a pipe that only the daemon holds open. A watcher kills the group when it closes.
# The program's own input is the file named in $0.
_DIE_WITH_DAEMON = """exec 3<&0 <"$0"
( (trap '' HUP INT TERM; read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & )
exec "$@" 3<&-"""

# This script runs beside the command, and acts when its input ends without a line, so also when the daemon dies.
_SWEEPER = """read _ && exit
for _ in 1 2 3 4 5; do
    pids=$(grep -ls "$1" /proc/[0-9]*/environ | cut -d/ -f3)
    [ "$pids" ] || exit
    kill -s KILL $pids
done"""


@dataclass(frozen=True)
class ProcessResult:
    """A finished program's output and exit code. `stopped` says why it was killed, if it was."""

    output: str
    code: int
    stopped: str | None = None
    not_utf8: bool = False


class Decoder:
    """Decodes UTF-8 that arrives in pieces. `replaced` says whether other bytes were replaced by U+FFFD."""

    def __init__(self) -> None:
        self.replaced = False
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def decode(self, data: bytes) -> str:
        """Empty data marks the end."""
        try:
            return self._decoder.decode(data, not data)
        except UnicodeDecodeError:
            self.replaced, self._decoder.errors = True, "replace"
            return self._decoder.decode(data, not data)


class _Output:
    """The start and the end of a stream of any length."""

    def __init__(self) -> None:
        self.size = 0
        self.decoder = Decoder()
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._head_free = self._tail_free = KEPT_CHARS // 2
        self._dropped = 0

    def add(self, data: bytes) -> str:
        self.size += len(data)
        text = self.decoder.decode(data)
        if start := text[: self._head_free]:
            self._head.append(start)
            self._head_free -= len(start)
        if rest := text[len(start) :]:
            self._tail.append(rest)
            self._tail_free -= len(rest)
        while self._tail_free < 0:
            oldest = self._tail.popleft()
            cut = min(len(oldest), -self._tail_free)
            if cut < len(oldest):
                self._tail.appendleft(oldest[cut:])
            self._tail_free += cut
            self._dropped += cut
        return text

    def __str__(self) -> str:
        return join_ends("".join(self._head), self._dropped, "".join(self._tail))


class _Throttle:
    """Shows the first text at once, and then joins what follows into one piece per interval."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._waiting = ""
        self._timer: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        self._waiting += text
        if len(self._waiting) > LIVE_OUTPUT_CHARS:
            self._waiting = without_first_word(self._waiting[-LIVE_OUTPUT_CHARS:])
        if not self._timer:
            self._flush()

    def close(self) -> None:
        """Drop the waiting text, since the result has it too."""
        if self._timer:
            self._timer.cancel()

    def _flush(self) -> None:
        text, self._waiting, self._timer = self._waiting, "", None
        if text:
            self._show(text)
            self._timer = asyncio.get_running_loop().call_later(_PACE_SECONDS, self._flush)


class StartedProgram(Protocol):
    """What `finish` needs of a started program. `RunningProcess` explains the methods."""

    async def read(self) -> bytes: ...

    async def wait(self) -> int: ...

    async def kill(self) -> int: ...


class RunningProcess:
    """A started program, which leads its own session."""

    def __init__(self, process: subprocess.Popen[bytes], output: int) -> None:
        self.pid = process.pid
        self._output = output
        os.set_blocking(output, False)
        self._killed = False
        self._exit = subprocesses.watch_exit(process)

    async def read(self, until: asyncio.Future[Any] | None = None) -> bytes:
        """Return more of its standard output and error, or nothing at their end.

        Once `until` is done, the output that has arrived counts as all of it.
        """
        return await subprocesses.read(self._output, until)

    async def wait(self) -> int:
        return await asyncio.shield(self._exit)

    async def kill(self) -> int:
        """Kill the group and return the exit code. Its watcher keeps the id from being reused until then."""
        if not self._killed:
            self._killed = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        return await self.wait()

    async def group_is_busy(self) -> bool:
        """Return whether anything besides the watcher still runs in the session."""
        return len(await asyncio.to_thread(process_tree.started_by, self.pid)) > 1


@contextlib.asynccontextmanager
async def start(
    command: Sequence[str],
    cwd: str,
    environment: Mapping[str, str],
    inherited: Sequence[int] = (),
    *,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
) -> AsyncIterator[RunningProcess]:
    """Start a program, and kill it on the way out. With a `stdout` file, its output is only its standard error."""
    async with contextlib.AsyncExitStack() as stack:
        input_path = os.devnull
        if stdin:
            input_file = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            await asyncio.to_thread(os.pwrite, input_file.fileno(), stdin, 0)
            input_path, inherited = f"/dev/fd/{input_file.fileno()}", [*inherited, input_file.fileno()]
        (watched, held), (source, sink) = os.pipe(), os.pipe()
        stack.callback(os.close, held)
        stack.callback(os.close, source)
        try:
            process = subprocess.Popen(  # This returns as soon as /bin/sh has started.
                ("/bin/sh", "-c", _DIE_WITH_DAEMON, input_path, *command),
                stdin=watched,
                stdout=stdout or sink,
                stderr=sink,
                cwd=cwd,
                env=environment,
                start_new_session=True,
                pass_fds=inherited,
            )
        finally:
            os.close(watched)
            os.close(sink)
        running = RunningProcess(process, source)
        stack.push_async_callback(running.kill)
        yield running


async def finish(
    running: StartedProgram,
    seconds: float,
    show: Callable[[str], None],
    before_kill: Callable[[], Awaitable[None]] | None = None,
) -> ProcessResult:
    """Collect a program's output until it exits or reaches a limit, and then kill whatever is left of it."""
    output, throttle, tasks = _Output(), _Throttle(show), Tasks()
    exited = tasks.spawn("wait for a command", running.wait())

    async def relay() -> None:
        while output.size <= OUTPUT_BYTES:
            data = await running.read()
            throttle.add(output.add(data))
            if not data:
                await asyncio.wait([exited])
                return

    try:
        relaying = tasks.spawn("relay output", relay())
        done, _ = await asyncio.wait([exited, relaying], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        stopped = None if done else f"Stopped at the time limit of {seconds:g} s."
        if output.size > OUTPUT_BYTES:
            stopped = f"Stopped after {OUTPUT_BYTES // MIB} MiB of output."
        if before_kill:
            await before_kill()
        code = await running.kill()
        # A process that left the group may hold the pipe.
        await asyncio.wait([relaying], timeout=DRAIN_SECONDS)
        return ProcessResult(str(output), code, stopped, output.decoder.replaced)
    finally:
        throttle.close()
        await tasks.close()


async def run(
    command: Sequence[str],
    cwd: str,
    environment: Mapping[str, str],
    seconds: float,
    *,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
) -> ProcessResult:
    """Run a program to its end. With a `stdout` file, the result's output is only its standard error."""
    async with start(command, cwd, environment, stdin=stdin, stdout=stdout) as running:
        return await finish(running, seconds, lambda text: None)


class OrphanReaper:
    """Kills, on exit, the processes that left a command's group, as those under `timeout` or `setsid` do.

    A sandbox does this by itself. Without one, give the command the variables in `mark`. This needs Linux.
    """

    def __init__(self) -> None:
        self.mark = {f"ARBITER_JOB_{os.urandom(12).hex()}": "1"}

    async def __aenter__(self) -> "OrphanReaper":
        self._sweeper = subprocess.Popen(  # This returns as soon as /bin/sh has started.
            ("/bin/sh", "-c", _SWEEPER, "sh", *self.mark),
            bufsize=0,
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        self._exit = subprocesses.watch_exit(self._sweeper)
        return self

    def spare(self) -> None:
        """For a command that ended by itself, and may have opened a browser or an editor on purpose."""
        assert self._sweeper.stdin
        with contextlib.suppress(BrokenPipeError):
            self._sweeper.stdin.write(b"\n")

    async def __aexit__(self, *error: object) -> None:
        assert self._sweeper.stdin
        self._sweeper.stdin.close()
        await asyncio.shield(self._exit)
