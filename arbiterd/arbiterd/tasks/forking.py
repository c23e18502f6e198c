"""Finds the commit and the files that a task had before one of its entries. Its checkpoints hold them."""

import asyncio
import tempfile
from pathlib import Path

from arbiter_protocol.errors import conflict
from arbiterd.checkpoints import selection
from arbiterd.checkpoints.scanning import IgnoredPaths
from arbiterd.checkpoints.service import Checkpoints
from arbiterd.checkpoints.snapshots import CheckoutSnapshot, SnapshotStore, borrowing
from arbiterd.git.listings import join_lines, join_paths
from arbiterd.store.conversations import entries
from arbiterd.store.tools import checkpoints
from arbiterd.system import state_folders
from arbiterd.tasks.messages import listed
from arbiterd.tasks.open_task import OpenTask
from arbiterd.tasks.repositories import checkouts, snapshots
from arbiterd.tasks.repositories.branches import TaskRefs
from arbiterd.tasks.repositories.project import Project
from arbiterd.tasks.repositories.snapshots import TaskSnapshot
from arbiterd.tasks.starting import StartingPoint


async def starting_point(source: OpenTask, service: Checkpoints, before: int | None) -> StartingPoint:
    """Return the commit and files for a fork that ends before the entry `before`, or at the end if that is None.

    The first checkpoint after the entry has the files as they stood. With none, no turn has changed them since.
    """
    project, task, db = source.project, source.task, source.records.store
    now, later = (await source.snapshot()).refs, []
    if before is not None:
        position = (await db.read(entries.get, task.id, before)).position
        later = await db.read(checkpoints.since, task.id, position)
    if not later:
        return StartingPoint(project, task.target, TaskRefs(now.start, now.head, now.files), is_fork=True)
    store = service.store(later[0].store)
    try:
        saved = await store.load(later[0].before)
    except FileNotFoundError:
        problem = f"Checkpoints are missing from {store.folder}, so the task can be forked only from its end."
        raise conflict(problem) from None
    head = saved.refs[""].get("HEAD", now.start)
    await _copy_commit(store, project, head, known=now.head)
    files = await _copy_files(store, saved, source, head)
    start = await snapshots.base_commit(
        project, task, TaskSnapshot(TaskRefs(now.start, head, files, now.target))
    )
    lacking = sorted(path for path, (reason, *_) in saved.unsaved.items() if reason != selection.SECRET)
    remarks = (
        [f"No copy was kept of {listed(lacking)}, so only committed versions are here."] if lacking else []
    )
    return StartingPoint(project, task.target, TaskRefs(start, head, files), remarks, is_fork=True)


async def _copy_commit(store: SnapshotStore, project: Project, commit: str, known: str) -> None:
    """Copy a commit from the checkpoints if the project lacks it, as when the agent amended it within one turn."""
    if not await project.resolve(f"{commit}^{{commit}}"):
        pack = await store.git(
            *("pack-objects", "--quiet", "--revs", "--stdout"),
            stdin=join_lines([commit, f"^{known}"]),
            variables=borrowing(project.repository.common_dir),
        )
        await project.git("unpack-objects", "-q", "--strict", stdin=pack.output)


async def _copy_files(store: SnapshotStore, saved: CheckoutSnapshot, source: OpenTask, head: str) -> str:
    """Return a snapshot's files as a tree in the project.

    A snapshot holds exact bytes, and the project may convert line endings or use LFS. So the files that differ from
    the commit are written to a temporary folder, where the project's git reads them.
    """
    [changes] = await store.tree_differences([(await source.project.tree_of(head), saved.tree)])
    submodules = [path for path, (old, _) in changes.items() if old and old.is_submodule]
    skipped = IgnoredPaths([*saved.unsaved, *submodules, *filter(None, saved.refs)])
    written = [path for path, (_, new) in changes.items() if new and path not in skipped]
    removed = [path for path, (_, new) in changes.items() if not new and path not in skipped]
    private = Path(checkouts.index_of(source.task.checkout)).parent
    await asyncio.to_thread(state_folders.create, private)
    folder = await asyncio.to_thread(tempfile.mkdtemp, dir=private)
    try:
        await asyncio.to_thread(Path(folder, "files").mkdir)
        index = {"GIT_INDEX_FILE": f"{folder}/saved-index"}
        await store.git("read-tree", saved.tree, variables=index, settings={"core.splitIndex": "false"})
        options = (f"--prefix={folder}/files/", "-z", "--stdin")
        await store.git("checkout-index", *options, stdin=join_paths(written), variables=index)
        copy = source.project.with_files(f"{folder}/files", f"{folder}/index")
        await copy.git("read-tree", head)
        for option, paths in (("--force-remove", removed), ("--add", written)):
            await copy.git("update-index", option, "--replace", "-z", "--stdin", stdin=join_paths(paths))
        return (await copy.git("write-tree")).text
    finally:
        await asyncio.to_thread(state_folders.erase, Path(folder))
