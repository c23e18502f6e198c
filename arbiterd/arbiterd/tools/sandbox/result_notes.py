"""The lines under a command's output, which tell the model how it failed and what it could not see."""

import asyncio
import os
import re

from arbiterd.tools import processes
from arbiterd.tools.base import ToolResult
from arbiterd.tools.files import tmp_paths
from arbiterd.tools.jobs.job import Job
from arbiterd.tools.sandbox.commands import CommandResult, CommandRunner

_SCANNED_CHARS = 2000  # The notes depend on this much of the end of the output.
_BLOCKED = (
    r"(?i)read-only file|permission denied|no such file|unreachable|resolve|resolution|connect|resource busy"
)
_PATH_HINTS = (
    "PATH is that of the client that sent the message.",
    "PATH is the daemon's, as no client sent one. Give the program's whole path, or set PATH for the daemon.",
)
_NO_WORKSPACE = (
    "\n[This conversation has no workspace, so this ran in an empty folder that is now gone.{kept} "
    "To work on files, tell the user to choose a folder with /workspace PATH.]"
)
_STOOD_IN = (
    "[The command saw only a stand-in for {paths}, which may hold secrets. To use it, ask to `read` it.]"
)
_HINT = "It ran in a sandbox. If that is why, ask for more with `network`, `read` or `write`."
_READ_ONLY_HINT = "It ran with `read_only`, so only /tmp was writable."
_GIT_SETTINGS = r"\.git/(config|hooks)\S*: (Device or resource busy|Read-only)"
_GIT_SETTINGS_HINT = "Git's settings and hooks are read-only, unless you ask to `write` .git."
_FOR_PLAN = "[Your permissions are `plan`, so this ran with the workspace read-only.]"
_LEFT_RUNNING = (
    "[What this command left running was killed as it ended. To keep a program running, use `background`.]"
)
_ON_THE_HOST = "[With `network`, a job uses the host's ports. Only a command with `network` can reach them.]"


async def with_notes(
    command: str, runner: CommandRunner, result: CommandResult, left_running: bool, for_plan: bool
) -> ToolResult:
    """`for_plan` is set if the command ran read-only because of the permissions, and not by its own choice."""
    assert runner.scratch
    failed = bool(result.stopped or result.code)
    scanned, real_tmp = f"{command}\n{result.output[-_SCANNED_CHARS:]}", runner.real_tmp_grants
    notes = [_failure_note(result, runner), *_unreachable_jobs(runner, scanned)] if failed else []
    if for_plan:
        notes.append(_FOR_PLAN)
    if left_running:
        notes.append(_LEFT_RUNNING)
    if result.not_utf8:
        notes.append(processes.NOT_UTF8_NOTE)
    if runner.bubblewrap and (real_tmp or tmp_paths.is_mentioned(scanned, result.cwd)):
        note = tmp_paths.command_note(runner.scratch, real_tmp)
        if _is_first_time(runner, note) or failed:
            notes.append(note)
    if named := [each for each in result.stood_in if failed or os.path.basename(each) in scanned]:
        notes.append(_STOOD_IN.format(paths=", ".join(named[:5])))
    if not runner.workspace:
        kept = await asyncio.to_thread(runner.scratch.leftovers, result.cwd)
        notes.append(_NO_WORKSPACE.format(kept=f" Its files were moved to {kept}." if kept else ""))
    if not notes:
        return ToolResult(result.output)
    return ToolResult("\n".join([result.output.removesuffix("\n"), *notes]).lstrip("\n"), failed=failed)


def for_job(runner: CommandRunner, job: Job) -> list[str]:
    """Return the notes on a job that has just been started."""
    if job.failed and (hint := _sandbox_hint(runner, job.output.text)):
        return [f"[{hint}]"]
    return [_ON_THE_HOST] if runner.bubblewrap and runner.network and not job.ended else []


def _is_first_time(runner: CommandRunner, note: str) -> bool:
    """Return whether the agent has yet to be given a note in this turn."""
    given: set[str] = runner.turn_cache.once("given notes", set)
    is_new = note not in given
    given.add(note)
    return is_new


def _failure_note(result: CommandResult, runner: CommandRunner) -> str:
    note = result.stopped or f"Exit code {result.code if result.code > 0 else 128 - result.code}."
    if result.code == 127:
        note += f" {_PATH_HINTS[runner.sender is None]}"
    if hint := _sandbox_hint(runner, result.output):
        note += f" {hint}"
    return f"[{note}]"


def _sandbox_hint(runner: CommandRunner, output: str) -> str | None:
    ending = output[-_SCANNED_CHARS:]
    if not (runner.bubblewrap and re.search(_BLOCKED, ending)):
        return None
    if runner.read_only:
        return _READ_ONLY_HINT
    return _GIT_SETTINGS_HINT if re.search(_GIT_SETTINGS, ending) else _HINT


def _unreachable_jobs(runner: CommandRunner, scanned: str) -> list[str]:
    """Say how to reach each job whose port a failed command named, if that command was in another network."""
    notes = []
    for job in runner.host.jobs.running(runner.conversation_id or 0) if runner.bubblewrap else ():
        if job.command is None or not any(re.search(rf"\b{port}\b", scanned) for port in job.ports):
            continue
        if job.command.private_network is None:
            advice = None if runner.network else "with `network`"
        elif runner.network:
            advice = "without `network`"
        else:
            advice = None if runner.reaches_jobs else "without `read_only`"
        if advice:
            notes.append(f"[Only a command {advice} can reach that port of job {job.id}.]")
    return notes
