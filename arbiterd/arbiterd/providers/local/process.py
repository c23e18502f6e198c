"""One run of the child process."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass

import msgspec

from arbiter_protocol.tasks import Tasks
from arbiterd.children import python
from arbiterd.providers.local.reports import Order, Progress, Ready, Report, Unavailable, Unusable
from arbiterd.settings.local import LocalSettings

# A list of what to pass on, since no list of what to hold back could name every key.
_PASSED = ("HOME", "PATH", "LANG", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "REQUESTS_CA_BUNDLE")
_PASSED_PREFIXES = ("HF_", "LC_", "PYTHON", "SSL_CERT_", "OMP_", "GGML_", "CUDA_", "HIP_", "VK_")
_GRACE_SECONDS = 1
_LOG_PREFIX = re.compile(r"^[\d.]+ [EW] ")


@dataclass
class Child:
    process: asyncio.subprocess.Process
    socket: str
    last_words: deque[str]
    listener: asyncio.Task[None]

    async def ready(self, progress: Callable[[str], None]) -> Ready:
        assert self.process.stdout
        async for line in self.process.stdout:
            report = msgspec.json.Decoder(Report).decode(line)
            if isinstance(report, Ready):
                return report
            if not isinstance(report, Progress):
                raise (Unavailable if report.in_download else Unusable)(report.message)
            progress(report.text)
        raise Unusable(await self.ending())

    async def ending(self) -> str:
        """Waits for the process to end, and says why it did."""
        code = await self.process.wait()
        await asyncio.wait([self.listener])
        if code == -signal.SIGKILL:
            return "Its process was killed, perhaps for lack of memory. Lower `context_window` under [local]."
        cause = "; ".join(list(self.last_words)[:2])  # Later lines only pass the failure up.
        return f"llama.cpp stopped: {cause or f'exit code {code}'}."


@contextlib.asynccontextmanager
async def running(name: str, settings: LocalSettings, secrets: Collection[str]) -> AsyncIterator[Child]:
    # Not TMPDIR, whose path may be too long for a socket.
    folder = tempfile.mkdtemp(prefix="arbiter-model-", dir="/tmp")
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        order = Order(name, f"{folder}/llama.sock", settings)
        process = await asyncio.create_subprocess_exec(
            *python("arbiterd.providers.local.child"),
            msgspec.json.encode(order).decode(),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=_environment(secrets),
            start_new_session=True,
        )
        tasks, last_words = Tasks(), deque[str](maxlen=20)
        stack.push_async_callback(tasks.close)
        stack.push_async_callback(_stop, process)
        yield Child(process, order.socket, last_words, tasks.spawn("model log", _listen(process, last_words)))


def _environment(secrets: Collection[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED or name.startswith(_PASSED_PREFIXES) or name.upper().endswith("_PROXY")
        if name not in secrets
    }


async def _listen(process: asyncio.subprocess.Process, last_words: deque[str]) -> None:
    assert process.stderr
    while data := await process.stderr.read(65536):
        lines = [
            _LOG_PREFIX.sub("", line).strip()[:300] for line in data.decode(errors="replace").splitlines()
        ]
        last_words.extend(filter(None, lines))


async def _stop(process: asyncio.subprocess.Process) -> None:
    assert process.stdin
    process.stdin.close()
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
    finally:
        if process.returncode is None:
            process.kill()
    await process.wait()
