"""`running` starts the child process, and stops it afterwards."""

import asyncio
import contextlib
import re
import shutil
import signal
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass

from arbiter_protocol.tasks import Tasks
from arbiterd.providers.local.reports import (
    CannotServe,
    DownloadFailed,
    LoadProgress,
    ModelToServe,
    Ready,
    Report,
)
from arbiterd.settings.tables import LocalSettings
from arbiterd.system import children

_PASSED_PREFIXES = ("HF_", "OMP_", "GGML_", "CUDA_", "HIP_", "VK_")
_GRACE_SECONDS = 1
_LOG_PREFIX = re.compile(r"^[\d.]+ [EW] ")


@dataclass
class ModelProcess:
    """This child process serves an embedded model on `socket`."""

    child: children.Child
    socket: str
    stderr_tail: deque[str]
    stderr_reader: asyncio.Task[None]

    async def ready(self, progress: Callable[[str], None]) -> Ready:
        async for report in self.child.messages(Report):
            if isinstance(report, Ready):
                return report
            if not isinstance(report, LoadProgress):
                raise (DownloadFailed if report.in_download else CannotServe)(report.message)
            progress(report.text)
        raise CannotServe(await self.ending())

    async def ending(self) -> str:
        """Wait for the process to end, and say why it did."""
        code = await self.child.process.wait()
        await asyncio.wait([self.stderr_reader])
        if code == -signal.SIGKILL:
            return "Its process was killed, perhaps for lack of memory. Lower `context_window` under [local]."
        cause = "; ".join(list(self.stderr_tail)[:2])  # Later lines only pass the failure up.
        return f"llama.cpp stopped: {cause or f'exit code {code}'}."


@contextlib.asynccontextmanager
async def running(
    name: str, settings: LocalSettings, secrets: Collection[str]
) -> AsyncIterator[ModelProcess]:
    # The path of TMPDIR may be too long for a socket.
    folder = tempfile.mkdtemp(prefix="arbiter-model-", dir="/tmp")
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        wanted = ModelToServe(name, f"{folder}/llama.sock", settings)
        variables = children.environment(proxies=True, prefixes=_PASSED_PREFIXES, withheld=secrets)
        child = await children.Child.start("arbiterd.providers.local.child", variables, capture_stderr=True)
        tasks, stderr_tail = Tasks(), deque[str](maxlen=20)
        stack.push_async_callback(tasks.close)
        stack.push_async_callback(child.stop, _GRACE_SECONDS)
        child.send(wanted)
        stderr_reader = tasks.spawn("model log", _read_stderr(child.process, stderr_tail))
        yield ModelProcess(child, wanted.socket, stderr_tail, stderr_reader)


async def _read_stderr(process: asyncio.subprocess.Process, stderr_tail: deque[str]) -> None:
    assert process.stderr
    unfinished = b""  # llama.cpp writes a line in several pieces.
    while (data := await process.stderr.read(65536)) or unfinished:
        *lines, unfinished = (unfinished[:1000] + (data or b"\n")).split(b"\n")
        texts = (_LOG_PREFIX.sub("", line.decode(errors="replace")).strip()[:300] for line in lines)
        stderr_tail.extend(filter(None, texts))
