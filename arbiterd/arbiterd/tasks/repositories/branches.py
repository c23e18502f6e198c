"""A task's branch and private refs in the user's repository. The refs keep what the task needs from `git gc`."""

import asyncio
import itertools
import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path

from arbiterd.git.commands import GitError
from arbiterd.store.tasks import Task
from arbiterd.tasks.repositories.project import Project

_NAME_CHARS = 40
_STALE_LOCK_SECONDS = 2


@dataclass(frozen=True)
class TaskRefs:
    """What the project last learnt of a task.

    `start` is the commit that it began from, `head` its last commit, and `files` the tree of its working files.
    `target` is the commit of its target that it was last shown. `published` is where Arbiter last put its branch.
    """

    start: str
    head: str
    files: str
    target: str | None = None
    published: str | None = None


def short_name(text: str) -> str:
    """Turn the first words of a title or prompt into a name that is fit for a branch and a folder."""
    plain = "".join(
        each for each in unicodedata.normalize("NFKD", text[:500]) if not unicodedata.combining(each)
    )
    name = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", plain).lower()))
    if len(name) > _NAME_CHARS:
        name = name[: _NAME_CHARS + 1].rpartition("-")[0] or name[:_NAME_CHARS]
    return name


async def unused_name(project: Project, wanted: str, reserved: Collection[str] = ()) -> str:
    """Return a branch name, with a number added if need be, that clashes with no other."""
    taken = {each.removeprefix("refs/heads/") for each in await project.refs("refs/heads")} | set(reserved)
    if wanted.partition("/")[0] in taken:  # Git cannot have both `a` and `a/b`.
        wanted = wanted.replace("/", "-")
    taken |= {os.path.dirname(each) for each in taken}
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)


def _prefix(task: Task) -> str:
    return f"refs/arbiter/tasks/{task.checkout.rpartition('-')[2]}/"


async def read_refs(project: Project, task: Task) -> TaskRefs | None:
    names = {_prefix(task) + each.name: each.name for each in fields(TaskRefs)}
    found = {names[ref]: value for ref, value in (await project.refs(*names)).items()}
    return TaskRefs(**found) if {"start", "head", "files"} <= found.keys() else None


async def write_refs(project: Project, task: Task, **values: str) -> None:
    await _update(project, task, [f"update {_prefix(task)}{name} {value}" for name, value in values.items()])


async def publish(project: Project, task: Task, refs: TaskRefs, commit: str) -> bool:
    """Move the task's branch to a commit, unless the user has it checked out or has added to it."""
    if (now := await project.tip(task.branch)) == commit:
        return True
    if now and now != refs.published and not await project.contains(commit, now):
        return False
    if await project.checked_out_in(task.branch):
        return False
    branch = f"refs/heads/{task.branch}"
    move = f"update {branch} {commit} {now}" if now else f"create {branch} {commit}"
    await _update(project, task, [move, f"update {_prefix(task)}published {commit}"])
    return True


async def delete_refs(project: Project, task: Task, *, with_branch: bool) -> None:
    """Delete the private refs. A branch that the user has moved or checked out always stays."""
    found = await project.refs(_prefix(task))
    lines = [f"delete {name}" for name in found]
    published = found.get(f"{_prefix(task)}published")
    is_ours = with_branch and published and published == await project.tip(task.branch)
    if is_ours and not await project.checked_out_in(task.branch):
        lines.append(f"delete refs/heads/{task.branch} {published}")
    await _update(project, task, lines)


async def _update(project: Project, task: Task, instructions: list[str]) -> None:
    """Update a task's refs. If a git that was killed has left them locked, unlock them and try again."""
    try:
        await project.update_refs(instructions)
    except GitError:
        if not await asyncio.to_thread(_lock_files, project, task):
            raise
        await asyncio.sleep(_STALE_LOCK_SECONDS)  # A git that still runs removes its own locks meanwhile.
        for lock in await asyncio.to_thread(_lock_files, project, task):
            await asyncio.to_thread(lock.unlink, missing_ok=True)
        await project.update_refs(instructions)


def _lock_files(project: Project, task: Task) -> list[Path]:
    """List the locks on a task's refs. The branch's lock is ours only if `published`, which moves with it, has one."""
    common_dir = project.repository.common_dir
    found = list(Path(common_dir, _prefix(task)).glob("*.lock"))
    if any(each.name == "published.lock" for each in found):
        found.insert(0, Path(common_dir, f"refs/heads/{task.branch}.lock"))
    return found
