"""Chooses where a task starts from, and fills its checkout."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from arbiter_protocol.errors import conflict, invalid
from arbiterd.git import commands
from arbiterd.store.tasks import Task
from arbiterd.system.text import encodable
from arbiterd.tasks.messages import listed
from arbiterd.tasks.project_commands import CommandFailed, ProjectCommands
from arbiterd.tasks.repositories import branches, checkouts
from arbiterd.tasks.repositories.branches import TaskRefs
from arbiterd.tasks.repositories.project import Project, operation_in_progress


@dataclass(frozen=True)
class StartingPoint:
    """What a new task begins with. `project` is opened at the user's checkout that the task was started in.

    `remarks` are for the user.
    """

    project: Project
    target: str | None
    refs: TaskRefs
    remarks: Sequence[str] = ()
    is_fork: bool = False


async def current_commit(folder: str) -> StartingPoint:
    """Start from the commit that the user has checked out in a folder."""
    if commands.program() is None:
        raise invalid("A task needs git, which is not installed.")
    if not folder:
        raise invalid(
            "A task needs a project. Start it in a git repository, or choose one with /workspace PATH."
        )
    if not await asyncio.to_thread(os.path.isdir, folder):
        raise invalid(f"A task needs a project, and there is no folder {folder}.")
    if (project := await Project.find(folder)) is None:
        raise invalid(f"A task needs a git repository, and {folder} is not in one. `git init` makes one.")
    repository = project.repository
    if encodable(repository.project) != repository.project:
        raise invalid(f"The path of the project, {listed([repository.project])}, is not UTF-8.")
    if await asyncio.to_thread(operation_in_progress, repository.git_dir) == "A rebase":
        raise conflict(
            f"A rebase is in progress in {repository.top}. Finish or abort it, then start the task."
        )
    if await asyncio.to_thread(os.path.exists, f"{project.objects}/info/alternates"):
        raise conflict(
            f"{repository.top} borrows objects from another repository, which a task could not read. Run "
            f"`git repack -a -d` there, and remove {project.objects}/info/alternates."
        )
    if (head := await project.resolve("HEAD^{commit}")) is None:
        raise invalid(f"{repository.top} has no commit yet, and a task starts from one. Commit first.")
    branch = (await project.git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).output.decode(errors="replace")
    target = branch.strip().removeprefix("refs/heads/") or None
    return StartingPoint(project, target, TaskRefs(head, head, await project.tree_of(head)))


async def left_behind(project: Project) -> list[str]:
    """Return a remark on the user's uncommitted changes, if there are any."""
    status = await project.git("status", "--porcelain", "--no-renames", "--untracked-files=normal", "-z")
    paths = [each[3:] for each in status.fields]
    return [f"Your uncommitted changes were left behind: {listed(paths)}."] if paths else []


async def fill_checkout(
    project: Project,
    task: Task,
    refs: TaskRefs,
    project_commands: ProjectCommands,
    progress: Callable[[str, int, int], None],
) -> list[str]:
    """Make a task's checkout, branch and refs, and set the checkout up. Returns remarks for the user."""
    progress("checkout", 0, 0)
    target = await project.tip(task.target)
    shown = {"target": target} if target else {}
    await branches.write_refs(project, task, start=refs.start, head=refs.head, files=refs.files, **shown)
    await branches.publish(project, task, refs, refs.head)
    other_refs = {f"refs/remotes/{task.target}": target} if target else {}
    empty = await checkouts.create(
        project, task.checkout, task.branch, refs.head, refs.files, other_refs, partial(progress, "checkout")
    )
    if project_commands.settings.setup:
        progress("setup", 0, 0)
    is_users_commit = refs.head == refs.start and refs.files == await project.tree_of(refs.head)
    try:
        remarks = await project_commands.set_up(task.checkout, has_agents_code=not is_users_commit)
    except CommandFailed as failure:
        raise conflict(str(failure)) from None
    if empty:
        remarks.append(f"These submodules are empty, as the project lacks their commits: {listed(empty)}.")
    return remarks
