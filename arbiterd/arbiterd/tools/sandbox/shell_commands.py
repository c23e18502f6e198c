"""Runs a line of bash, either to its end or as a background job."""

import asyncio
import contextlib
import os
import shutil
import stat
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial

from arbiterd.tools import process_tree
from arbiterd.tools.base import ToolContext
from arbiterd.tools.jobs.job import Job, JobCommand
from arbiterd.tools.sandbox.commands import CommandResult, CommandRunner, RunningCommand
from arbiterd.tools.sandbox.reused_sandbox import ReusedSandbox
from arbiterd.tools.sandbox.sandbox import Sandbox
from arbiterd.tools.secrets.known_values import KnownValues
from arbiterd.tools.turn_cache import TurnCache

# This script keeps a sandbox open for a server that has detached. It outlasts a request to stop, so that it can too.
_WAIT_FOR_ALL = 'trap : TERM; "$@"; code=$?; while kill -0 -1 2>/dev/null; do sleep 0.3; done; exit $code'
_POLL_SECONDS = 0.5
_BASH = shutil.which("bash", path=f"/usr/local/bin:{os.defpath}") or "/bin/sh"


def in_bash(line: str) -> list[str]:
    return [_BASH, "-c", line]


async def run_line(
    context: ToolContext, runner: CommandRunner, line: str, seconds: float, show: Callable[[str], None]
) -> tuple[CommandResult, bool]:
    """Return the result, and whether processes that the line left running were killed."""
    if runner.bubblewrap:
        # More access than usual is approved for one command, so its sandbox must end with it.
        has_more = runner.network or runner.read or runner.write or runner.history or runner.joins_jobs
        if has_more or not runner.workspace:
            async with contextlib.aclosing(ReusedSandbox()) as sandbox:
                return await sandbox.run(runner, in_bash(line), seconds, show)
        return await _turn_sandbox(context, runner.read_only).run(runner, in_bash(line), seconds, show)
    left_running = False

    async def look() -> None:
        nonlocal left_running
        left_running = await command.running.group_is_busy()

    async with runner.start(in_bash(line)) as command:
        result = await command.finish(seconds, show, before_kill=look)
    return result, left_running and not result.stopped


def _turn_sandbox(context: ToolContext, read_only: bool) -> ReusedSandbox:
    def create() -> ReusedSandbox:
        context.cleanups.push_async_callback((sandbox := ReusedSandbox()).aclose)
        return sandbox

    return context.turn_cache.once((ReusedSandbox, read_only), create)


async def start_job(runner: CommandRunner, line: str, masked_values: KnownValues) -> Job:
    @contextlib.asynccontextmanager
    async def starting() -> AsyncIterator[JobCommand]:
        wrapper = ["/bin/sh", "-c", _WAIT_FOR_ALL, "sh"] if runner.bubblewrap else []
        async with runner.start([*wrapper, *in_bash(line)], background=True) as command:
            sandbox = await asyncio.to_thread(runner.sandbox, command.cwd) if command.layout else None
            secrets = partial(asyncio.to_thread, _visible_secrets, sandbox, command.running.pid)
            yield JobCommand(
                command.running, command.private_network, partial(_wait, command), secrets, masked_values
            )

    assert runner.conversation_id is not None
    return await runner.host.jobs.start(runner.conversation_id, line, starting())


async def _wait(command: RunningCommand) -> None:
    await command.running.wait()
    while not command.layout and await command.running.group_is_busy():
        await asyncio.sleep(_POLL_SECONDS)


def _visible_secrets(sandbox: Sandbox | None, leader: int) -> list[str]:
    """Return what a new sandbox would cover, and the running one shows. It blocks.

    That is a new file, or one that was replaced, since a cover stays with the file that it was put over.
    """
    if sandbox is None:
        return []
    inside = [
        pid for pid, name in process_tree.started_by(leader).items() if name == "bwrap" and pid != leader
    ]
    inside = list(filter(_has_started_its_command, inside))
    secrets = replace(sandbox, turn_cache=TurnCache()).layout().covered
    return [each for each in secrets if any(_is_shown(each, f"/proc/{pid}/root{each}") for pid in inside)]


def _has_started_its_command(bubblewrap: int) -> bool:
    """Until it has, bubblewrap itself still sees all the host's files."""
    with contextlib.suppress(OSError):
        return bool(process_tree.children(bubblewrap))
    return True


def _is_shown(real: str, in_sandbox: str) -> bool:
    """A socket does not count, since jobs often make their own, and neither does what the user cannot read."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ProcessLookupError):
        if os.access(real, os.R_OK) and not stat.S_ISSOCK(os.stat(real).st_mode):
            return os.path.samefile(real, in_sandbox)
    return False
