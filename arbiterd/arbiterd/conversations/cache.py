"""The conversations in memory: loaded on demand, and evicted when idle and over budget."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from arbiter_protocol import events, limits, paths
from arbiter_protocol.errors import ArbiterError, Code, not_found
from arbiter_protocol.stop_reasons import STOPPED_WITH_DAEMON
from arbiter_protocol.types import Conversation, ShellJob
from arbiterd.conversations.loaded import ConversationDeps, LoadedConversation
from arbiterd.conversations.user_shell import DAEMON_STOPPED
from arbiterd.git.repository import project_and_branch
from arbiterd.store import erasing, forks, snapshots
from arbiterd.store.conversations import user_shell
from arbiterd.store.transaction import ConversationTransaction
from arbiterd.store.turns import turns

_SWEEP_SECONDS = 0.5
_ERASED_AT_ONCE_BYTES = 32 * limits.MIB  # A larger database takes long enough to be erased in the background.
_STOPPED = f"{STOPPED_WITH_DAEMON} Use /continue to go on."


class ConversationCache:
    """The loaded conversations of all tenants."""

    def __init__(self, deps: ConversationDeps) -> None:
        self.loaded: dict[int, LoadedConversation] = {}  # The least recently used comes first.
        self._deps = deps
        self._store = deps.store
        self._loading: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._sweep_due = False
        self._store.writer.on_error = self._storage_changed
        self._jobs = deps.services.toolbox.host.jobs
        self._jobs.on_change = self._job_changed

    async def get(self, tenant_id: int, conversation_id: int) -> LoadedConversation:
        """Return the conversation, which stays in memory at least until the caller next waits.

        Callers get it in the order they asked, so input sent while it loads keeps its order.
        """
        if conversation_id in self._loading or conversation_id not in self.loaded:
            async with self._loading.setdefault(conversation_id, asyncio.Lock()):
                if conversation_id not in self.loaded:
                    await self._load(conversation_id)
        loaded = self.loaded[conversation_id] = self.loaded.pop(conversation_id)
        if loaded.tenant_id != tenant_id:
            raise not_found("conversation", conversation_id)
        return loaded

    def of_tenant(self, tenant_id: int) -> list[LoadedConversation]:
        return [each for each in self.loaded.values() if each.tenant_id == tenant_id]

    def count_running(self) -> int:
        return sum(each.state.turn is not None for each in self.loaded.values())

    def count_dirty(self) -> int:
        return sum(each.dirty for each in self.loaded.values())

    def announce(self, tenant_id: int, conversation: Conversation) -> Conversation:
        self._deps.watchers.announce(tenant_id, events.ConversationChanged(conversation))
        return conversation

    async def refresh(self, tenant_id: int, wanted: Callable[[Conversation], bool]) -> None:
        """Have loaded conversations read their rows again, after a write that bypassed them."""
        for loading in list(self._loading.values()):
            async with loading:
                pass
        stale = [each for each in self.of_tenant(tenant_id) if wanted(each.conversation)]
        commits = [each.commit(lambda transaction: None) for each in stale]
        await asyncio.gather(*commits, return_exceptions=True)

    async def fork(
        self, tenant_id: int, conversation_id: int, before: int | None, hidden: bool = False
    ) -> Conversation:
        """Copy a conversation. The caller lists a `hidden` copy once it has finished it."""
        progress = await self._store.write_batch(forks.begin, tenant_id, conversation_id, before, hidden)
        try:
            while progress.done is None:
                progress = await self._store.write_batch(forks.advance, tenant_id, progress)
        except BaseException:
            self._store.writer.submit(
                partial(forks.abandon, conversation_id=progress.target),
                retry_until_saved=True,
                background=True,
            )
            self._deps.eraser.erase()
            raise
        await self._deps.indexer.index_soon()
        return progress.done if hidden else self.announce(tenant_id, progress.done)

    async def purge(self, tenant_id: int, conversation_id: int) -> list[str]:
        loaded = await self.get(tenant_id, conversation_id)
        with loaded.keep_loaded():
            await loaded.hold_and_cancel()
            await self._jobs.purge(conversation_id)
            await self._deps.flusher.submit_all()  # Unsaved input history is purged too.
            copies = await self._store.write(erasing.begin, conversation_id)
            await loaded.close()
        self.loaded.pop(conversation_id, None)
        loaded.purged()
        self._deps.watchers.announce(tenant_id, events.ConversationPurged(conversation_id))
        timeout = 2 if self._store.size() < _ERASED_AT_ONCE_BYTES else 0
        erased = self._deps.eraser.erase()
        erased.add_done_callback(lambda _: self._deps.watchers.announce(tenant_id, events.Stale("inputs")))
        await asyncio.wait([erased], timeout=timeout)
        return copies + await asyncio.to_thread(_erase_unsent, conversation_id)

    async def recover(self, restarted: bool) -> None:
        """Resume the last daemon's open turns after a restart, and otherwise end them."""
        unfinished = await self._store.read(turns.unfinished_conversations)
        with_commands = await self._store.read(user_shell.conversations_with_a_command)
        for tenant_id, conversation_id in with_commands:
            (await self.get(tenant_id, conversation_id)).commit_in_background(_interrupt_shell)
        change = ConversationTransaction.resume_after_restart if restarted else _abandon
        for tenant_id, conversation_id in unfinished:
            (await self.get(tenant_id, conversation_id)).commit_in_background(change)
        if await self._store.read(erasing.is_due):
            self._store.write_in_background(erasing.abandon_builds)
            self._deps.eraser.erase()
        if unfinished or with_commands:
            with contextlib.suppress(ArbiterError):  # On a full disk, serve what there is.
                await self._store.drained()

    async def stop(self, restarting: bool) -> None:
        """End all work, and queue everything for the writer. A restart leaves the open turns open."""
        self._deps.stopping = True
        await asyncio.gather(*(each.close() for each in self.loaded.values()))
        for each in self.loaded.values():
            if not restarting and (each.conversation.state != "idle" or each.dirty):
                each.commit_in_background(_abandon)

    def sweep_soon(self) -> None:
        if not self._sweep_due:
            self._sweep_due = True
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweep_due = False
        idle = {key: loaded.footprint() for key, loaded in self.loaded.items() if not loaded.pinned}
        excess = sum(idle.values()) - self._deps.services.config.settings.cache_mib * 1024 * 1024
        for conversation_id, size in idle.items():
            if excess <= 0:
                break
            excess -= size
            del self.loaded[conversation_id]

    async def _load(self, conversation_id: int) -> None:
        found = await self._store.read(snapshots.load, conversation_id)
        if found is None:
            raise not_found("conversation", conversation_id)
        tenant_id, state = found
        project, branch = await project_and_branch(state.conversation.cwd)
        if self._deps.stopping:
            raise ArbiterError(Code.STOPPING, "The daemon is stopping.")
        state.storage_error = self._store.writer.error
        self.loaded[conversation_id] = LoadedConversation(self._deps, tenant_id, state, self.sweep_soon)
        self.loaded[conversation_id].save_project(state.conversation.cwd, project, branch)
        self.sweep_soon()

    def _job_changed(self, conversation_id: int, job: ShellJob, notice: str | None) -> None:
        if loaded := self.loaded.get(conversation_id):
            loaded.job_changed(job, notice)

    def _storage_changed(self, error: str | None) -> None:
        for loaded in self.loaded.values():
            loaded.storage_changed(error)


def _abandon(transaction: ConversationTransaction) -> None:
    transaction.abandon(_STOPPED)


def _interrupt_shell(transaction: ConversationTransaction) -> None:
    transaction.end_shell("interrupted", None, [DAEMON_STOPPED])


def _erase_unsent(conversation_id: int) -> list[str]:
    """Delete the text that terminals could not send, which would return as a draft. List the files that remain."""
    left = []
    for path in Path(paths.unsent_folder()).glob(f"{conversation_id}-*.txt"):
        try:
            path.unlink(missing_ok=True)
        except OSError:
            left.append(str(path))
    return left
