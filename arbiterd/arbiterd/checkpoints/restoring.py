"""Restores files to how they were before an entry, and undoes such a restore."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from arbiter_protocol.errors import conflict
from arbiter_protocol.methods.agents import LostCommits, RestoredFiles
from arbiter_protocol.types import Conversation
from arbiterd.checkpoints import history, snapshots, versions
from arbiterd.checkpoints.planning import (
    CHANGED_BY_SOMEONE,
    Change,
    Period,
    RestorePlan,
    describe_error,
    make_plan,
)
from arbiterd.checkpoints.service import Checkpoints
from arbiterd.checkpoints.snapshots import SnapshotStore
from arbiterd.checkpoints.versions import SavedVersion
from arbiterd.git.listings import as_text
from arbiterd.store.conversations import entries
from arbiterd.store.store import Store
from arbiterd.store.tools import checkpoints, edits

_NO_COPY = "its copy is missing"
_WRITES_AT_ONCE = 8  # The disk serves the syncs that wait together with one flush.


class Restorer:
    """Restores the files of one conversation. `is_running` says whether it has a turn under way."""

    def __init__(
        self, db: Store, service: Checkpoints, conversation: Conversation, is_running: Callable[[], bool]
    ) -> None:
        self._db = db
        self._service = service
        self._conversation = conversation
        self._is_running = is_running

    async def restore(
        self, since: int, use_checkpoints: bool, between_turns: bool, dry_run: bool
    ) -> RestoredFiles:
        conversation_id, result = self._conversation.id, RestoredFiles([], [])
        position = (await self._db.read(entries.get, conversation_id, since)).position
        async with self._service.lock(conversation_id):
            edited = await self._db.read(edits.since, conversation_id, position)
            periods = await self._periods(position, result) if use_checkpoints else []
            turns = [each for each in periods if not each.between_turns]
            await _compare_commits(turns, result)
            plan = await make_plan(edited, turns)
            if len(turns) < len(periods):
                wider, usual = await make_plan(edited, periods), set(plan.changes)
                result.between_turns = [as_text(each.path) for each in wider.changes if each not in usual]
                plan = wider if between_turns else plan
            if not dry_run and (edited or plan.changes):
                self.require_idle()
                await self._record(plan)
                await self._apply(conversation_id, plan)
        return _described(plan, result) if use_checkpoints else _described_briefly(plan)

    async def revert(self, changes: list[Change]) -> RestoredFiles:
        """Make changes whose versions are in the conversation's stores. The caller holds its lock."""
        self.require_idle()
        restore_id = await self._record(plan := RestorePlan(changes), is_revert=True)
        await self._apply(self._conversation.id, plan)
        if restore_id and not plan.changes:
            await self._db.write(checkpoints.forget_restore, restore_id)
        return _described(plan, RestoredFiles([], []))

    async def undo_last_revert(self) -> RestoredFiles:
        if (last := await self._db.read(checkpoints.last_revert, self._conversation.id)) is None:
            raise conflict("No revert is left to undo in this conversation.")
        return await self._undo(*last, dry_run=False)

    async def undo_last_restore(self, dry_run: bool) -> RestoredFiles:
        if (last := await self._db.read(checkpoints.last_restore, self._conversation.cwd)) is None:
            raise conflict("No restore of files is left to undo in this workspace.")
        return await self._undo(*last, dry_run=dry_run)

    async def _undo(self, restore_id: int, owner_id: int, recorded: bytes, dry_run: bool) -> RestoredFiles:
        async with self._service.lock(owner_id):
            plan = await asyncio.to_thread(_plan_reversal, recorded)
            if not dry_run:
                self.require_idle()
                planned = len(plan.changes)
                await self._apply(owner_id, plan)
                # After a failure, such as a full disk, it can be tried again.
                if len(plan.changes) == planned:
                    await self._db.write(checkpoints.forget_restore, restore_id)
        return _described(plan, RestoredFiles([], []))

    def require_idle(self) -> None:
        if self._is_running():
            raise conflict("A turn is running. Cancel it, or wait, before restoring files.")

    async def _periods(self, position: int, result: RestoredFiles) -> list[Period]:
        """Return the checkpoints from a position on, and the times after them in which a job ran."""
        if not self._is_running():
            await self._service.finish_all(self._conversation.id)
        periods, found = [], await self._db.read(checkpoints.since, self._conversation.id, position)
        for number, each in enumerate(found, 1):
            store = self._service.store(each.store)
            try:
                before = await store.load(each.before)
                after = await store.load(each.after or await self._service.snapshot_now(each))
                others = await self._db.read(checkpoints.edited_by_others, each.id)
                periods.append(Period(store, each.position, before, after, others))
                if after.job_running:
                    following = next(
                        (later.before for later in found[number:] if later.store == each.store), None
                    )
                    end = await store.load(following or await self._service.snapshot_now(each))
                    others = await self._db.read(checkpoints.edited_by_others, each.id, afterwards=True)
                    periods.append(Period(store, each.position, after, end, others, between_turns=True))
            except FileNotFoundError:
                result.notes = [f"Checkpoints are missing from {store.folder}, so commands are not undone."]
        return periods

    async def _record(self, plan: RestorePlan, is_revert: bool = False) -> int | None:
        """Store what the plan replaces. A checkpoint has its own versions, but not those that only edits made."""
        for change in plan.changes:
            if change.old and change.old.store is None:
                found = await asyncio.to_thread(_load_if_version, change.path, change.old)
                if found is not None:
                    await self._db.write(edits.keep_version, self._conversation.id, change.old.digest, found)
        if not plan.changes:
            return None
        recorded = await asyncio.to_thread(_encode, plan.changes)
        return await self._db.write(checkpoints.add_restore, self._conversation.id, recorded, is_revert)

    async def _apply(self, owner_id: int, plan: RestorePlan) -> None:
        """Make the changes, and move those that fail to `skipped`. Deletions come first, to make way."""
        pending = {each.path for each in plan.changes}
        workspace = await asyncio.to_thread(os.path.realpath, self._conversation.cwd or "/")
        rows = await self._db.read(checkpoints.stores_of, owner_id)

        def apply_each(changes: list[Change], contents: Mapping[str, bytes]) -> None:
            # Deletions have no contents. They go one at a time, since each may remove a folder that it empties.
            with ThreadPoolExecutor(_WRITES_AT_ONCE if contents else 1) as threads:
                reasons = threads.map(lambda each: _apply_one(each, contents, workspace), changes)
                for each, reason in zip(changes, reasons, strict=True):
                    pending.discard(each.path)
                    if reason:
                        plan.skipped[each.path] = reason

        wanted: dict[str | None, dict[str, list[Change]]] = defaultdict(lambda: defaultdict(list))
        for change in plan.changes:
            if change.new:
                wanted[change.new.store][change.new.digest].append(change)
        await asyncio.to_thread(apply_each, [each for each in plan.changes if not each.new], {})
        for digest, changes in wanted[None].items():
            if (data := await self._db.read(edits.version, digest)) is not None:
                await asyncio.to_thread(apply_each, changes, {digest: data})
        for row in (each for each in rows if each.name in wanted):
            async for blobs in self._service.store(row).read_blobs(wanted[row.name]):
                await asyncio.to_thread(
                    apply_each, [each for blob in blobs for each in wanted[row.name][blob]], blobs
                )
        plan.skipped |= dict.fromkeys(pending, _NO_COPY)
        plan.changes = [each for each in plan.changes if each.path not in plan.skipped]
        await asyncio.to_thread(versions.sync_folders, [each.path for each in plan.changes])


async def _compare_commits(turns: list[Period], result: RestoredFiles) -> None:
    """Add to the result the commits that existed before these turns and are gone, and whether HEAD has moved."""
    earlier: dict[tuple[SnapshotStore, str], list[history.Refs]] = defaultdict(list)
    for each in turns:
        for folder, refs in each.before.refs.items():
            earlier[each.store, os.path.normpath(os.path.join(each.store.top, folder))].append(refs)
    for (store, top), all_refs in earlier.items():
        comparison = await history.compare(store, top, all_refs)
        if comparison.names:
            names = list(map(as_text, comparison.names))
            result.lost.append(LostCommits(as_text(top), names, as_text(comparison.command)))
        elif comparison.head_moved:
            result.notes.append(f"HEAD has moved in {as_text(top)}. Commits and branches stay as they are.")


def _load_if_version(path: str, version: SavedVersion) -> bytes | None:
    found = versions.load(path)
    return found.data if found and found.is_version(version) else None


def _apply_one(change: Change, contents: Mapping[str, bytes], workspace: str) -> str | None:
    """Make one change, or return why it was not made."""
    try:
        if not versions.matches(now := versions.load(change.path), change.old):
            return CHANGED_BY_SOMEONE
        if change.new:
            versions.write(change.path, contents[change.new.digest], change.new, now)
        else:
            versions.remove(change.path)
            if change.old and change.old.store:
                versions.remove_empty_folders(change.path, workspace)
    except OSError as error:
        return describe_error(error)
    return None


def _encode(changes: list[Change]) -> bytes:
    return snapshots.encode(
        [(each.path, each.old and vars(each.old), each.new and vars(each.new)) for each in changes]
    )


def _plan_reversal(recorded: bytes) -> RestorePlan:
    plan = RestorePlan()
    for path, *pair in snapshots.decode(recorded):
        replaced, restored = (each and SavedVersion(**each) for each in pair)
        try:
            if versions.matches(now := versions.load(path), restored):
                plan.changes.append(Change(path, restored, replaced))
            elif not versions.matches(now, replaced):
                plan.skipped[path] = CHANGED_BY_SOMEONE
        except OSError as error:
            plan.skipped[path] = describe_error(error)
    return plan


def _described_briefly(plan: RestorePlan) -> RestoredFiles:
    return RestoredFiles([as_text(each.path) for each in plan.changes], sorted(map(as_text, plan.skipped)))


def _described(plan: RestorePlan, result: RestoredFiles) -> RestoredFiles:
    brief = _described_briefly(plan)
    result.restored, result.skipped = brief.restored, brief.skipped
    result.deleted = [as_text(each.path) for each in plan.changes if not each.new]
    result.unknown = [as_text(each.path) for each in plan.changes if each.path in plan.unknown]
    result.reasons = {as_text(path): reason for path, reason in plan.skipped.items()}
    return result
