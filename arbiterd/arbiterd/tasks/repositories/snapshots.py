"""Copies a task's commits and working files into the project, and measures them."""

import asyncio
import contextlib
import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from arbiterd.git.commands import GitError
from arbiterd.git.listings import join_paths
from arbiterd.store.tasks import Changes, Task
from arbiterd.system import state_folders
from arbiterd.tasks.messages import readable
from arbiterd.tasks.repositories import branches, checkouts
from arbiterd.tasks.repositories.agent_repository import AgentRepository, RepositoryState
from arbiterd.tasks.repositories.branches import TaskRefs
from arbiterd.tasks.repositories.project import Project
from arbiterd.tools.secrets.files import is_secret


@dataclass(frozen=True)
class TaskSnapshot:
    """A task's work, all of which is in the project by now, and what of its checkout is not.

    `secrets` are the new or changed files that may hold secrets. `nested` are the new repositories inside it.
    `changes` counts the work that has not landed.
    """

    refs: TaskRefs
    state: RepositoryState = field(default_factory=RepositoryState)
    secrets: Sequence[str] = ()
    nested: Sequence[str] = ()
    changes: Changes = field(default_factory=Changes)


def working_files(project: Project, task: Task) -> Project:
    return project.with_files(task.checkout, checkouts.index_of(task.checkout))


def has_checkout(task: Task) -> bool:
    """Return whether the checkout is on disk. An empty folder counts as deleted. It blocks: use a thread."""
    return task.ready and os.path.isdir(task.checkout) and bool(os.listdir(task.checkout))


async def take(agent: AgentRepository, refs: TaskRefs) -> TaskSnapshot:
    """Bring the task's refs and branch up to date. If the checkout is gone, they already hold all that is left."""
    is_on_disk = await asyncio.to_thread(has_checkout, agent.task)
    snapshot = await _copy_to_project(agent, refs) if is_on_disk else TaskSnapshot(refs)
    base = await base_commit(agent.project, agent.task, snapshot)
    return replace(snapshot, changes=await _count_changes(agent.project, base, snapshot.refs.files))


async def _copy_to_project(agent: AgentRepository, refs: TaskRefs) -> TaskSnapshot:
    project, task = agent.project, agent.task
    state = RepositoryState()
    if os.path.exists(f"{task.checkout}/.git/HEAD"):
        state = await agent.state()
    head = state.head or refs.head
    if head != refs.head or state.merging:
        await agent.fetch([head, *state.merging], refs.head)
    files, secrets, nested = await _store_files(working_files(project, task), head)
    if (head, files) != (refs.head, refs.files):
        await branches.write_refs(project, task, head=head, files=files)
    if head != refs.published and await branches.publish(project, task, refs, head):
        refs = replace(refs, published=head)
    return TaskSnapshot(replace(refs, head=head, files=files), state, secrets, nested)


async def commit_all(project: Project, snapshot: TaskSnapshot, message: str) -> str:
    """Return a commit of all the work, which is the task's last one if nothing was left uncommitted.

    An uncommitted merge does not become a second parent. The files lack its changes to ignored files, secrets and
    submodules, and its conflicts may be unresolved, so such a commit would undo the work that was being merged.
    """
    refs = snapshot.refs
    if refs.files == await project.tree_of(refs.head):
        return refs.head
    return await project.commit(refs.files, [refs.head], message)


async def base_commit(project: Project, task: Task, snapshot: TaskSnapshot) -> str:
    """Return the newest commit that the task has from the project. All that differs from it is the task's work."""
    refs = snapshot.refs
    theirs = list(filter(None, (refs.start, refs.target, await project.tip(task.target))))
    ours = next(iter(snapshot.state.merging), refs.head)
    return (await project.git("merge-base", ours, *theirs, ok=(0, 1))).text or refs.start


async def _count_changes(project: Project, base: str, files: str) -> Changes:
    """Count the changed lines. A renamed file is listed under both its names."""
    fields = (await project.git("diff-tree", "-r", "-z", "--numstat", "--find-renames", base, files)).fields

    def count() -> Changes:
        added, removed, paths, rest = 0, 0, [], iter(fields)
        for line in rest:
            more, fewer, path = line.split("\t", 2)
            if more != "-":  # A binary file has no lines.
                added, removed = added + int(more), removed + int(fewer)
            paths += [path] if path else [next(rest), next(rest)]
        return Changes(added, removed, tuple(sorted(map(readable, paths))))

    return await asyncio.to_thread(count)


async def ignored_files(project: Project, task: Task) -> list[str]:
    """List the checkout's ignored files. A folder that holds nothing else is given once, with a slash."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory", "-z")
    return (await working_files(project, task).git("ls-files", *options)).fields


async def _store_files(working: Project, head: str) -> tuple[str, list[str], list[str]]:
    """Return the tree of the working files, and the secrets and nested repositories that it leaves out.

    The index of the last snapshot is reused, unless git may now ignore other files. That happens when an ignore
    file changes, or a file stops being tracked.
    """
    index = Path(str(working.index))
    is_reused = await asyncio.to_thread(_begin_index_update, index) == head
    if not is_reused:
        await working.git("read-tree", "--reset", head)
    modified, untracked = await asyncio.gather(
        working.git("ls-files", "-z", "--modified"),
        working.git("ls-files", "-z", "--others", "--exclude-standard"),
    )
    top, warnings = working.repository.top, untracked.errors
    kinds = await asyncio.to_thread(_sort_by_kind, top, [*modified.fields, *untracked.fields])
    if is_reused and any(os.path.basename(each) == ".gitignore" for each in (*kinds["file"], *kinds["gone"])):
        return await _store_files(working, head)
    for option, names in (("--force-remove", kinds["gone"]), ("--add", kinds["file"])):
        if names:
            updated = await working.git(
                "update-index", option, "--replace", "-z", "--stdin", stdin=join_paths(names)
            )
            warnings += f"\n{updated.errors}"
    if skipped := re.search(r"(?m)(could not open directory|^Ignoring path).*", warnings):
        raise GitError(f"git cannot store all the files of {top}: {skipped[0]}")
    if not kinds["gone"]:
        await asyncio.to_thread(index.with_name("head").write_text, head)
    return (await working.git("write-tree")).text, kinds["secret"], kinds["nested"]


def _begin_index_update(index: Path) -> str | None:
    """Return the commit that an index was built from. That record is removed, in case the update does not finish."""
    state_folders.create(index.parent)
    index.with_suffix(".lock").unlink(missing_ok=True)  # The task's lock is held, so a crash left this.
    with contextlib.suppress(FileNotFoundError):
        head = index.with_name("head").read_text()
        index.with_name("head").unlink()
        return head
    return None


def _sort_by_kind(top: str, paths: Sequence[str]) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {"file": [], "gone": [], "secret": [], "nested": []}
    for path in paths:
        kinds[_kind(f"{top}/{path.removesuffix('/')}")].append(path.removesuffix("/"))
    return kinds


def _kind(path: str) -> str:
    mode, folder = 0, os.path.dirname(path)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if os.path.realpath(folder) == folder:
            mode = os.lstat(path).st_mode
    if stat.S_ISDIR(mode) and os.path.lexists(f"{path}/.git"):
        return "nested"
    if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
        return "gone"
    return "secret" if is_secret(path) else "file"
