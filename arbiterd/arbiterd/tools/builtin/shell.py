"""The shell tool."""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import Struct

from arbiterd.tools import command_rules
from arbiterd.tools.base import ApprovalRequest, PreparedCall, ToolContext, ToolError, ToolResult, tool
from arbiterd.tools.files import tmp_paths
from arbiterd.tools.files.resolving import ResolvedPath
from arbiterd.tools.jobs import reports
from arbiterd.tools.processes import COMMAND_BYTES, LONGEST_SECONDS
from arbiterd.tools.secrets.files import is_secret

if TYPE_CHECKING:
    from arbiterd.tools.sandbox.commands import CommandRunner

_JOB_START_SECONDS = 2
_TRACKED_SECRET = "Git tracks a likely secret here, which a command can read. Its values are masked."
_UNREAD_SECRETS = "Git may track secrets here, which a command can read and which cannot be masked. {problem}"


class ShellArguments(Struct):
    """Run a bash command in the workspace. `timeout` is in seconds. /tmp lasts. Servers need `background`.
    Set `read_only` if it only looks: it then needs no approval.
    Only if needed, ask for `network`, or to `read` or `write` secrets or paths outside the workspace."""

    command: str
    timeout: float = 0
    read_only: bool = False
    background: bool = False
    network: bool = False
    read: list[str] = []
    write: list[str] = []


@tool("shell", ShellArguments, family="exec")
async def shell(arguments: ShellArguments, context: ToolContext) -> PreparedCall:
    from arbiterd.tools.sandbox import result_notes
    from arbiterd.tools.sandbox.commands import prepare_runner
    from arbiterd.tools.sandbox.shell_commands import run_line, start_job

    command = arguments.command
    if not command.strip() or "\0" in command or len(command.encode()) > COMMAND_BYTES:
        raise ToolError(
            f"`command` must be text of 1 to {COMMAND_BYTES:,} bytes. Put a long script in a file."
        )
    if not 0 <= arguments.timeout <= LONGEST_SECONDS:
        raise ToolError(f"`timeout` is in seconds, up to {LONGEST_SECONDS:,}.")
    for_plan = context.permissions == "plan" and not (arguments.read_only or arguments.write)
    # Nothing keeps an unconfined command read-only, so it is asked about like any other.
    read_only = (arguments.read_only or for_plan) and bool(
        (await asyncio.to_thread(context.host.sandbox_program))[0]
    )
    runner = await prepare_runner(
        context,
        network=arguments.network,
        read_only=read_only,
        read=arguments.read,
        write=arguments.write,
        commits=command_rules.changes_git_history(command),
    )

    async def run(show: Callable[[str], None]) -> ToolResult:
        seconds = arguments.timeout or context.settings.timeout_seconds
        result, left_running = await run_line(context, runner, command, seconds, show)
        return await result_notes.with_notes(command, runner, result, left_running, for_plan)

    async def run_in_background(show: Callable[[str], None]) -> ToolResult:
        job = await start_job(runner, command, (await context.tracked_secrets()).possible)
        await reports.wait(job, context.agent, arguments.timeout or _JOB_START_SECONDS, show, for_port=True)
        text = await reports.report(job, context.agent, context.max_result_chars)
        if job.ended:
            context.host.jobs.mark_told(job.conversation_id, job.id)
        return ToolResult("\n".join([text, *result_notes.for_job(runner, job)]), failed=job.failed)

    request = _approval(command, runner, arguments.background, lambda: context.permissions == "auto")
    return PreparedCall(
        run_in_background if arguments.background else run, await _needed_approval(command, context, request)
    )


def _described(grant: ResolvedPath) -> str:
    path = f"{grant.path} (in your real /tmp)" if grant.scratch else grant.path
    return f"{path} (may hold secrets)" if grant.secret else path


async def _needed_approval(
    command: str, context: ToolContext, request: ApprovalRequest
) -> ApprovalRequest | None:
    """A read-only command needs no approval if it asks for nothing more, and git tracks no secret.

    Masking is enough for `auto`, unless the command names a secret, which it may print in another form.
    """
    if not request.undoable:
        return request
    secrets = await context.tracked_secrets()
    if secrets.problem:
        return replace(request, warning=_UNREAD_SECRETS.format(problem=secrets.problem), undoable=False)
    if secrets.in_index:
        names_secret = await asyncio.to_thread(_names_secret_file, command, context.workspace)
        if request.read_only or names_secret:
            return replace(request, warning=_TRACKED_SECRET, undoable=not names_secret)
    return None if request.read_only else request


def _names_secret_file(command: str, workspace: str) -> bool:
    paths = {os.path.normpath(os.path.join(workspace, word)) for word in re.findall(r"[\w./-]+", command)}
    return any(os.path.lexists(path) and is_secret(path) for path in paths)


def _approval(
    command: str, runner: "CommandRunner", background: bool, is_auto: Callable[[], bool]
) -> ApprovalRequest:
    read, write, networked = runner.read, runner.write, runner.network and runner.bubblewrap
    where = runner.workspace or "an empty temporary folder"
    names = (
        ("shell+git",) if runner.history else ("shell+network",) if networked else ("shell", "shell+network")
    )
    storable = not (read or write or (networked and runner.history))
    how = " in the background," if background else ""

    def covers(rule: str, pattern: str) -> bool:
        if rule not in names or not storable:
            return False
        if pattern:
            return command_rules.matches(pattern, command)
        return not runner.history or is_auto() or command_rules.only_commits(command)

    if not runner.bubblewrap:
        warning = f"This runs unconfined, as {runner.why_unconfined}: it can read, change and reach all that you can."
        return ApprovalRequest(
            f"Run{how} unconfined in {where}", command, "bash", warning, covers=covers, each_time=True
        )
    if runner.scratch and not runner.real_tmp_grants and tmp_paths.is_mentioned(command, runner.workspace):
        where += f", with /tmp kept in {runner.scratch.tmp}"
    extras = ["use the network"] if networked else []
    for verb, targets in (("read", read), ("write", write)):
        extras += [f"{verb} {_described(each)}" for each in targets]
    pattern = command_rules.propose(command, exact=bool(networked)) if storable else None
    always = f"{names[0]}:{pattern}" if pattern else None
    if runner.history:
        extras.append(f"change the history in {runner.history}, but not git's hooks or settings")
        always = names[0] if covers(names[0], "") else always
    return ApprovalRequest(
        f"Run{how} {'read-only' if runner.read_only else 'sandboxed'} in {where}",
        command,
        "bash",
        f"It may also {', '.join(extras)}." if extras else None,
        always,
        covers,
        shows_secrets=any(each.secret for each in read),
        # A job can open ports, so it never counts as read-only.
        read_only=runner.read_only and not (networked or background),
        undoable=not extras,
    )
