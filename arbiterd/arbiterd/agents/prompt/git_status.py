"""The notes that name the branch and the changed files."""

import asyncio
import os
import time

from arbiter_protocol.limits import MIB
from arbiter_protocol.types import TaskSummary
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.agents.prompt.system import WORKSPACE_TOOLS
from arbiterd.git import commands
from arbiterd.git.repository import Repository
from arbiterd.records import Notes, Record

_SECONDS = 0.3
_REST_SECONDS = 300  # A repository in which git was too slow is left alone for this long.
_LARGEST_INDEX_BYTES = 2 * MIB  # This is about 20,000 files, for which every turn would wait 50 ms.
_MOST_FILES = 20
_LINE_CHARS = 200
_UNKNOWN = "Run git status if you need the changed files."
_NOT_KEPT_UP = "This is not kept up to date, so run git status when it matters."
_slow_until: dict[str, float] = {}


async def git_status(agent: PreparedAgent, entry: Record) -> Notes:
    """Git takes longer than all the rest of a turn, so a message waits for it only if the model has no list.

    Otherwise the list is renewed with a turn's first tool result. The model knows what its later calls change.
    """
    context, known = agent.tool_context, agent.context.notes
    if not (context.workspace and agent.model.takes_tools) or WORKSPACE_TOOLS.isdisjoint(agent.tools):
        return {}
    if (conversation := agent.conversation.conversation).task:
        return {"git": _about_task(conversation.branch, conversation.task)}
    if not (found := context.instruction_folders and context.instruction_folders.checkout):
        return {"git": "The workspace is not in a git repository."}
    if (files := f"changed files {found.top}") in known:
        on_same_branch = known.get("git") == _about_branch(conversation.branch)
        if files in context.turn_cache or (entry.role == "user" and on_same_branch):
            return {}
    context.turn_cache[files] = True
    return {"git": _about_branch(await asyncio.to_thread(found.branch)), files: await _changed_files(found)}


def _about_branch(branch: str | None) -> str:
    return f"Git is on the branch {branch}." if branch else "Git's HEAD is detached."


def _about_task(branch: str | None, task: TaskSummary) -> str:
    """Git never opens a task's repository outside the sandbox, so this comes from what is stored."""
    text = (
        f"This is a task: the workspace is a checkout of your own, on the branch {branch}. You may commit there "
        "unasked. Do not push. The user lands your work, committed or not."
    )
    return f"{text} It lands on {task.target}, which you can merge with git." if task.target else text


def _is_large(found: Repository) -> bool:
    try:
        return os.path.getsize(f"{found.git_dir}/index") > _LARGEST_INDEX_BYTES
    except OSError:
        return False


async def _changed_files(found: Repository) -> str:
    started = time.monotonic()
    if started < _slow_until.get(found.top, 0) or await asyncio.to_thread(_is_large, found):
        return _UNKNOWN
    try:
        settings = {"core.quotePath": "false"}
        status = await commands.run(found, "status", "--porcelain", seconds=_SECONDS, settings=settings)
    except commands.GitError:
        if time.monotonic() - started > _SECONDS / 2:
            _slow_until[found.top] = started + _REST_SECONDS
        return _UNKNOWN
    _slow_until.pop(found.top, None)
    if not (lines := status.output.splitlines()):
        return f"No file has uncommitted changes now. {_NOT_KEPT_UP}"
    shown = [each[:_LINE_CHARS].decode(errors="replace") for each in lines[:_MOST_FILES]]
    if len(lines) > _MOST_FILES:
        shown.append(f"There are {len(lines) - _MOST_FILES:,} more.")
    return "\n".join(["Uncommitted now, from the repository's top:", *shown, _NOT_KEPT_UP])
