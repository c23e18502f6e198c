"""Takes snapshots. A store has its own index, so only the files that changed since its last snapshot are read."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from arbiterd.checkpoints.base_index import BaseIndex
from arbiterd.checkpoints.concurrency import run_together
from arbiterd.checkpoints.selection import Selection, select
from arbiterd.checkpoints.snapshots import CheckoutSnapshot, SnapshotStore, borrowing, decode, encode
from arbiterd.git import commands
from arbiterd.git.commands import GitError
from arbiterd.git.listings import join_paths, split_paths
from arbiterd.git.repository import Repository
from arbiterd.system.files import write_atomically
from arbiterd.system.paths import under, within
from arbiterd.tools.files import disk

_ATTEMPTS = 3
_DEEPEST_REPOSITORY = 8
_STATUS = ("status", "--porcelain", "-z", "--untracked-files=all", "--ignored=matching", "--no-renames")


@dataclass
class ScanState:
    """What one snapshot passes on to the next, besides the index.

    `base` is the tree that the index began with, and `nested` lists the repositories inside the checkout.
    `added` lists the files that the user's index has and `base` lacks, and `user_index` is that index's version.
    `is_new` is set until the first snapshot.
    """

    base: str
    modes: dict[str, int] = field(default_factory=dict)
    unsaved: dict[str, list[Any]] = field(default_factory=dict)
    nested: list[str] = field(default_factory=list)
    excludes_file: str | None = None
    added: list[str] = field(default_factory=list)
    user_index: list[int] = field(default_factory=list)
    is_new: bool = False


@dataclass
class _Status:
    """How a checkout differs from the store's index. `removed` lists the files that the index no longer has."""

    changed: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)


def is_started(store: SnapshotStore) -> bool:
    return (store.folder / "state").exists()


async def start(store: SnapshotStore, base: BaseIndex, head: str | None) -> None:
    """Give a store its own copy of the base index, once the history has `head`."""
    tree = head or (await store.git("mktree")).text

    def write() -> None:
        base.copy_to(store.folder)
        if head:
            write_atomically(store.folder / "HEAD", f"{head}\n".encode())
        write_atomically(store.folder / "state", encode(vars(ScanState(tree, base.modes(), is_new=True))))

    await asyncio.to_thread(write)


async def scan(
    store: SnapshotStore, repository: Repository | None, hidden: Sequence[str]
) -> tuple[CheckoutSnapshot, list[str]]:
    """Save a checkout's files. Returns their snapshot, and the folders of the repositories inside the checkout.

    `repository` is None if the checkout has lost its `.git`. Nothing under `hidden` is saved.
    """
    stored = await asyncio.to_thread((store.folder / "state").read_bytes)
    if not await asyncio.to_thread(os.path.isdir, store.top):
        return CheckoutSnapshot((await store.git("mktree")).text), []
    state, attempts = ScanState(**await asyncio.to_thread(decode, stored)), _ATTEMPTS
    if repository:
        await _read_ignore_rules(store, repository, state)
    inside = [
        os.path.relpath(each, store.top) for each in hidden if within(each, store.top) and each != store.top
    ]
    while True:
        try:
            snapshot = await _scan_once(store, repository, state, inside)
            break
        except GitError:  # Git gives up if a file changes while it is read.
            if not (attempts := attempts - 1):
                raise
    if (data := await asyncio.to_thread(encode, vars(state))) != stored:
        await asyncio.to_thread(write_atomically, store.folder / "state", data)
    return snapshot, state.nested


async def _read_ignore_rules(store: SnapshotStore, repository: Repository, state: ScanState) -> None:
    def copy_exclude() -> None:
        rules, own = disk.load(f"{repository.common_dir}/info/exclude"), store.folder / "info/exclude"
        data = rules.data if rules else b""
        if not own.exists() or own.read_bytes() != data:
            write_atomically(own, data)

    with contextlib.suppress(OSError, GitError):  # A damaged repository keeps the rules that it last had.
        await asyncio.to_thread(copy_exclude)
        setting = await commands.run(repository, "config", "--type=path", "core.excludesFile", ok=(0, 1))
        state.excludes_file = setting.text or None


async def _scan_once(
    store: SnapshotStore, repository: Repository | None, state: ScanState, hidden: list[str]
) -> CheckoutSnapshot:
    status = await run_together(
        _status(store, state), _read_added_files(store, repository, state), _read_modes(store, state)
    )
    for _ in range(_DEEPEST_REPOSITORY):
        if not (nested := [each for each in status.repositories if not under(each, hidden)]):
            break
        state.nested = sorted({*state.nested, *nested})
        await _look_inside(store, nested, state.base)
        status = await _status(store, state)

    def choose() -> Selection:
        # A file that the user's git tracks is saved even if it matches an ignore rule.
        ignored = IgnoredPaths(status.ignored)
        tracked = [*status.changed, *(each for each in (*status.removed, *state.added) if each in ignored)]
        found = select(store.top, (each for each in (*tracked, *status.untracked) if not under(each, hidden)))
        found.limit_total(set(tracked), state.unsaved)
        return found

    found = await asyncio.to_thread(choose)
    dropped = list({*found.gone, *found.unsaved}.intersection(status.changed))  # The index lacks the others.
    for paths, options in ((dropped, ("--force-remove",)), (found.saved, ("--add", "--remove", "--replace"))):
        if paths:
            await store.git(
                "update-index", *options, "-z", "--stdin", stdin=join_paths(paths), in_checkout=True
            )
    tree = (await store.git("write-tree")).text
    state.modes, state.unsaved = await asyncio.to_thread(found.updated_modes, state.modes), found.unsaved
    state.is_new = False
    return CheckoutSnapshot(tree, [*status.ignored, *hidden], found.unsaved, state.modes)


async def _status(store: SnapshotStore, state: ScanState) -> _Status:
    settings = {"core.excludesFile": state.excludes_file} if state.excludes_file else {}
    # With this, git notes that a file is unchanged though its time is new, and so reads it only once.
    # The first snapshot goes without, since `_read_modes` is looking for those same files.
    variables = {} if state.is_new else {"GIT_OPTIONAL_LOCKS": "1"}
    listed = await store.git(*_STATUS, variables=variables, settings=settings, in_checkout=True)

    def parse() -> _Status:
        status = _Status()
        for line in split_paths(listed.output):
            code, path = line[:2], line[3:]
            if code == "!!":
                status.ignored.append(path)
            elif path.endswith("/"):
                status.repositories.append(path.removesuffix("/"))
            elif code == "??":
                status.untracked.append(path)
            elif code == "D ":
                status.removed.append(path)
            elif code[1] != " ":
                status.changed.append(path)
        return status

    return await asyncio.to_thread(parse)


async def _look_inside(store: SnapshotStore, repositories: list[str], any_id: str) -> None:
    """Git treats a repository as a plain folder once the index has a file in it. This one then shows as deleted."""
    entries = (f"100644 {any_id}\t{each}/.arbiter-placeholder" for each in repositories)
    await store.git("update-index", "--replace", "-z", "--index-info", stdin=join_paths(entries))


async def _read_modes(store: SnapshotStore, state: ScanState) -> None:
    """Find the permissions that have changed since the base index was built, which `git status` does not show."""
    if not state.is_new:
        return
    # One thread is enough, since `git status` takes longer.
    settings = {"core.preloadIndex": "false"}
    listed = await store.git("diff-files", "--name-only", "-z", settings=settings, in_checkout=True)

    def read() -> dict[str, int]:
        touched = select(store.top, listed.fields)
        BaseIndex(store).note_touched(touched.saved)
        return touched.updated_modes(state.modes)

    state.modes = await asyncio.to_thread(read)


async def _read_added_files(store: SnapshotStore, repository: Repository | None, state: ScanState) -> None:
    if repository is None:
        return
    with contextlib.suppress(OSError, GitError):  # A repository may have no index yet, or a damaged one.
        status = await asyncio.to_thread(os.stat, f"{repository.git_dir}/index")
        if (version := [status.st_ino, status.st_size, status.st_mtime_ns]) != state.user_index:
            arguments = ("--cached", "--name-only", "-z", "--no-renames", "--diff-filter=A", state.base, "--")
            added = await commands.run(
                repository, "diff-index", *arguments, variables=borrowing(store.history)
            )
            state.added, state.user_index = split_paths(added.output), version


class IgnoredPaths:
    """The paths that a snapshot's `ignored` names, with all that lies below them."""

    def __init__(self, ignored: list[str]) -> None:
        self._paths = {each.removesuffix("/") for each in ignored}

    def __contains__(self, path: str) -> bool:
        while path and path not in self._paths:
            path = os.path.dirname(path)
        return bool(path)
