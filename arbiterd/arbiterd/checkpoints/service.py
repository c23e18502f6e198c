"""Begins and finishes checkpoints, copies them for forks, and erases them with their conversations."""

import asyncio
import contextlib
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.types import Conversation
from arbiterd.checkpoints import FAILURES, history, scanning
from arbiterd.checkpoints.base_index import BaseIndex
from arbiterd.checkpoints.concurrency import run_together
from arbiterd.checkpoints.snapshots import CheckoutSnapshot, SnapshotStore
from arbiterd.git import commands
from arbiterd.git import repository as repositories
from arbiterd.git.repository import Repository
from arbiterd.store.engine.connection import MEMORY
from arbiterd.store.tools import checkpoints
from arbiterd.store.tools.checkpoints import Checkpoint, StoreRow
from arbiterd.system import state_folders
from arbiterd.tools.host import Host

log = logging.getLogger(__name__)

_STOPPING_SECONDS = 3.0


class Checkpoints:
    """The checkpoints of one home. They are kept in the home itself, which no tool can reach."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._db = host.store
        self.root = Path(os.path.realpath(host.config.home), "checkpoints")
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def store(self, row: StoreRow) -> SnapshotStore:
        return SnapshotStore.of(self.root, row)

    def lock(self, key: object) -> asyncio.Lock:
        """Return the lock of a conversation's id or of a shared folder. A conversation's is taken first."""
        return self._locks.setdefault(key, asyncio.Lock())

    def diff_folder(self, conversation_id: int) -> Path:
        """Return where a conversation's diff is made, while its lock is held. A crash may leave the folder."""
        return self.root / f"{conversation_id}-diff"

    async def store_for(self, conversation: Conversation, like: SnapshotStore) -> SnapshotStore:
        """Return a conversation's store for the checkout of another, and make it if need be. Hold the lock."""
        project = conversation.project or like.top
        store = self.store(await self._db.write(checkpoints.assign_store, conversation.id, like.top, project))
        if not await asyncio.to_thread((store.folder / "HEAD").exists):
            await asyncio.to_thread(store.create, (await like.git("rev-parse", "--show-object-format")).text)
        return store

    async def begin(
        self, conversation_id: int, turn_id: int, workspace: str, project: str, on_first: Callable[[], None]
    ) -> CheckoutSnapshot | None:
        """Save the files and commits of the checkout around a workspace. Returns None outside git.

        This ends any unfinished checkpoint. `on_first` is called before the slow work of a checkout's first checkpoint.
        """
        repository = await asyncio.to_thread(
            lambda: repositories.find(workspace) if commands.program() else None
        )
        if repository is None:
            return None
        async with self.lock(conversation_id):
            rows = await self._db.read(checkpoints.stores_of, conversation_id)
            row = next((each for each in rows if each.top == repository.top), None) or await self._db.write(
                checkpoints.assign_store, conversation_id, repository.top, project or workspace
            )
            if not await asyncio.to_thread(BaseIndex(store := self.store(row)).exists):
                on_first()
            snapshot = await self._files_and_commits(store, repository)
            name = await store.save(snapshot)
            for each in await self._db.read(checkpoints.unfinished, conversation_id):
                after = name if each.store == row else await self.snapshot_now(each)
                await self._db.write(checkpoints.finish, each.id, after)
            await self._db.write(checkpoints.begin, conversation_id, turn_id, row, name)
            return snapshot

    async def _files_and_commits(self, store: SnapshotStore, repository: Repository) -> CheckoutSnapshot:
        refs = {"": await history.read_refs(repository)}
        is_first = not await asyncio.to_thread(scanning.is_started, store)
        await asyncio.to_thread(store.remove_leftovers)
        if is_first:
            await self._start(store, repository, refs[""])
        else:
            await history.save(store, repository, refs[""], store.folder)
        snapshot, nested = await scanning.scan(store, repository, await self._hidden())
        for folder in nested:
            if inner := await asyncio.to_thread(history.find_at, f"{store.top}/{folder}"):
                with contextlib.suppress(commands.GitError):  # A project may keep a broken one, as a sample.
                    inner_refs = await history.read_refs(inner)
                    await self._save_history(store, inner, inner_refs, is_first)
                    refs[folder] = inner_refs
        return replace(snapshot, refs=refs)

    async def _start(self, store: SnapshotStore, repository: Repository, refs: history.Refs) -> None:
        """Make a store. The first in a large checkout takes seconds to copy the history and to read the files."""
        object_format = (await commands.run(repository, "rev-parse", "--show-object-format")).text
        await asyncio.to_thread(store.create, object_format)
        base, head = BaseIndex(store), refs.get("HEAD")
        async with self.lock(store.history):
            is_updated = await run_together(
                base.update(repository, head, object_format),
                history.save(store, repository, refs, store.history),
            )
            if head and is_updated:
                await asyncio.to_thread(base.note_commit, head)
            await scanning.start(store, base, head)

    async def _save_history(
        self, store: SnapshotStore, repository: Repository, refs: history.Refs, shared: bool
    ) -> None:
        async with self.lock(store.history) if shared else contextlib.nullcontext():
            await history.save(store, repository, refs, store.history if shared else store.folder)

    async def _hidden(self) -> tuple[str, ...]:
        return await asyncio.to_thread(lambda: self._host.hidden)

    async def finish(self, conversation_id: int, only: int | None = None) -> None:
        """Take the second snapshot of a conversation's unfinished checkpoint."""
        async with self.lock(conversation_id):
            await self.finish_all(conversation_id, only)

    async def finish_all(self, conversation_id: int, only: int | None = None) -> None:
        """Do as `finish` does, for a caller that holds the conversation's lock."""
        for each in await self._db.read(checkpoints.unfinished, conversation_id):
            if only in (None, each.id):
                after = await self.snapshot_now(
                    each, job_running=bool(self._host.jobs.running(conversation_id))
                )
                await self._db.write(checkpoints.finish, each.id, after)

    async def snapshot_now(self, checkpoint: Checkpoint, job_running: bool = False) -> str:
        """Save a checkpoint's files as they are now, and name the snapshot. Hold the conversation's lock."""
        store = self.store(checkpoint.store)
        if not await asyncio.to_thread(scanning.is_started, store):  # The database came from another home.
            return checkpoint.before
        await asyncio.to_thread(store.remove_leftovers)
        repository = await asyncio.to_thread(history.find_at, store.top)
        snapshot, _ = await scanning.scan(store, repository, await self._hidden())
        return await store.save(replace(snapshot, job_running=job_running))

    async def copy(self, source_id: int, fork_id: int, checkout: str | None = None) -> None:
        """Give a fork a copy of the checkpoints that its entries speak of. A task's fork has its own `checkout`."""
        by_store: dict[StoreRow, list[Checkpoint]] = defaultdict(list)
        async with (
            self.lock(source_id),
            self.lock(fork_id),
            _logged(f"Conversation {fork_id} lacks checkpoints"),
        ):
            for each in await self._db.read(checkpoints.to_inherit, source_id, fork_id):
                by_store[each.store].append(replace(each, after=each.after or await self.snapshot_now(each)))
            for row, copied in by_store.items():
                own = await self._db.write(
                    checkpoints.assign_store, fork_id, checkout or row.top, row.project, row.history
                )
                await _copy_snapshots(self.store(row), self.store(own), copied)
                await self._db.write(checkpoints.inherit, fork_id, own, copied)

    async def erase(self, conversation_id: int) -> list[str]:
        """Erase a purged conversation's stores, and any history that no other uses. Returns what is left."""
        left = []
        async with self.lock(conversation_id), self.lock(self.root):
            await asyncio.to_thread(shutil.rmtree, self.diff_folder(conversation_id), ignore_errors=True)
            for row in await self._db.read(checkpoints.stores_of, conversation_id):
                kept = await self._erase_store(row)
                if not kept:
                    await self._db.write(checkpoints.forget_store, row)
                left += kept
        return left

    async def _erase_store(self, row: StoreRow) -> list[str]:
        store = self.store(row)
        async with self.lock(store.history):
            others = await self._db.write(checkpoints.leave_history, row)
            doomed = [store.folder] if others else [store.folder, store.history]
            if store.top not in others:
                doomed.append(BaseIndex(store).folder)
            return [str(each) for each in doomed if not await asyncio.to_thread(state_folders.erase, each)]

    async def recover(self, unfinished: list[tuple[int, int]]) -> None:
        """Finish these checkpoints, and the purges, that an earlier daemon left."""
        await self._finish_each(unfinished)
        for conversation_id in await self._db.read(checkpoints.conversations_with_stores, only_purged=True):
            await self.erase(conversation_id)

    async def close(self) -> None:
        """Finish the checkpoints of the stopped turns, so that later changes are not taken for theirs."""
        with contextlib.suppress(TimeoutError, ArbiterError):
            async with asyncio.timeout(_STOPPING_SECONDS):
                await self._finish_each(await self._db.read(checkpoints.all_unfinished))
        if self._db.path == MEMORY:  # The conversations end with the daemon.
            for each in await self._db.read(checkpoints.conversations_with_stores, only_purged=False):
                await self.erase(each)

    async def _finish_each(self, unfinished: list[tuple[int, int]]) -> None:
        for conversation_id, checkpoint_id in unfinished:
            async with _logged(f"A checkpoint of conversation {conversation_id} is still unfinished"):
                await self.finish(conversation_id, only=checkpoint_id)


@contextlib.asynccontextmanager
async def _logged(problem: str) -> AsyncIterator[None]:
    try:
        yield
    except FAILURES as error:
        log.warning("%s: %s", problem, error)


async def _copy_snapshots(source: SnapshotStore, target: SnapshotStore, copied: list[Checkpoint]) -> None:
    """Copy only what these checkpoints need, so that a purge of the source leaves nothing of its later turns."""
    names = {name for each in copied for name in (each.before, each.after) if name}
    snapshots = [await source.load(name) for name in names]
    await asyncio.to_thread(target.create, (await source.git("rev-parse", "--show-object-format")).text)
    commits = {each for snapshot in snapshots for refs in snapshot.refs.values() for each in refs.values()}
    shared = await asyncio.to_thread(history.saved_ids, source.history)
    wanted = [*{each.tree for each in snapshots}, *(commits - shared), *(f"^{each}" for each in shared)]
    await source.pack(wanted, target.folder, "--local")
    for each in snapshots:
        await target.save(each)
