"""A conversation in memory. Changes are committed first, and published once they are on disk."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from arbiter_protocol import events, reducer
from arbiter_protocol.events import Snapshot
from arbiter_protocol.methods.conversations import EntryPage
from arbiter_protocol.methods.turns import Send, TurnState
from arbiter_protocol.types import (
    Approval,
    ApprovalAnswer,
    ContextUse,
    Conversation,
    Permissions,
    ShellJob,
    Stream,
    StreamKind,
    Usage,
)
from arbiterd.agents.context import Context
from arbiterd.agents.interfaces import Services
from arbiterd.agents.loop import Sender
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.conversations.approvals import WaitingApprovals
from arbiterd.conversations.contexts import Contexts
from arbiterd.conversations.draft import Draft
from arbiterd.conversations.flusher import Flusher
from arbiterd.conversations.publisher import EventPublisher
from arbiterd.conversations.runner import Runner, log_fault
from arbiterd.conversations.streams import StreamBuffer
from arbiterd.conversations.subscribers import Subscriber, Watchers
from arbiterd.conversations.upkeep import Eraser, SearchIndexer
from arbiterd.conversations.user_shell import UserShell
from arbiterd.conversations.waits import Waits
from arbiterd.git.repository import project_and_branch
from arbiterd.hooks.notifications import NotificationHooks
from arbiterd.permissions.modes import Verdict
from arbiterd.records import Notes, Record, TurnOptions, TurnToRun, record
from arbiterd.store import snapshots
from arbiterd.store.conversations import entries, spending
from arbiterd.store.engine.connection import Db, Job
from arbiterd.store.store import Store
from arbiterd.store.tools.rules import RuleScope
from arbiterd.store.transaction import CommittedChange, ConversationTransaction
from arbiterd.store.turns import partials, turns

T = TypeVar("T")

_BASE_BYTES = 20_000
_ENTRY_BYTES = 600


@dataclass
class ConversationDeps:
    """The services that all conversations share. No turn starts once `stopping` is set."""

    store: Store
    flusher: Flusher
    indexer: SearchIndexer
    eraser: Eraser
    watchers: Watchers
    services: Services
    hooks: NotificationHooks
    # This gives the sender of a turn that an earlier daemon accepted.
    default_sender: Callable[[int], Sender]
    stopping: bool = False


class LoadedConversation:
    """One conversation in memory. Everything that reads or changes it goes through this class."""

    def __init__(
        self, deps: ConversationDeps, tenant_id: int, state: Snapshot, on_idle: Callable[[], None]
    ) -> None:
        self.id = state.conversation_id
        self.tenant_id = tenant_id
        self._publisher = EventPublisher(state)
        self._runner = Runner(self, deps.services, deps.default_sender(tenant_id), on_idle)
        self._deps = deps
        self._writes = self._holds = 0
        self.draft = Draft(self._publisher, deps.flusher, self._save_draft)
        self._streams = StreamBuffer(self._publisher.publish_stream, self._save_streams)
        self._contexts = Contexts(deps.store, self.id)
        self._waits = Waits(deps.store, tenant_id, self.id)
        self.approvals = WaitingApprovals(self)
        self.shell = UserShell(self, self._publisher.publish, deps.flusher)

    @property
    def state(self) -> Snapshot:
        return self._publisher.state

    @property
    def conversation(self) -> Conversation:
        return self.state.conversation

    @property
    def dirty(self) -> bool:
        return bool(self._writes or self.draft.dirty or self._streams.dirty)

    @property
    def pinned(self) -> bool:
        """A pinned conversation is in use, and is not evicted."""
        return bool(
            self._runner.busy
            or self._holds
            or self.dirty
            or self._publisher.subscribers
            or self.state.turn
            or self.state.jobs
            or self.state.shell
        )

    @contextlib.contextmanager
    def keep_loaded(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    async def close(self) -> None:
        """Stop all work, and leave a running turn as it stands on disk."""
        await self._runner.close()
        await self.shell.close()
        self.flush()

    async def hand_over(self) -> None:
        """Store what the next daemon needs to resume the open turns. Call this after `close`."""
        if by_turn := await self._runner.handovers():
            await self.commit(lambda transaction: turns.save_handovers(transaction.db, by_turn))

    def footprint(self) -> int:
        """Estimate the bytes of memory that the conversation holds."""
        tail = self._publisher.tail_chars + _ENTRY_BYTES * len(self.state.entries)
        return _BASE_BYTES + tail + self._contexts.footprint()

    # Saving

    def commit(
        self,
        change: Callable[[ConversationTransaction], T],
        *,
        retry_until_saved: bool = False,
        before_publish: Callable[[T], None] | None = None,
        before_turn: Callable[[], None] | None = None,
    ) -> asyncio.Future[T]:
        """Save a change, call `before_publish` with its result, then publish its events.

        If the change starts a turn, `before_turn` is called while the disk syncs. The commit may still fail.
        """
        changes: list[CommittedChange] = []
        loop = asyncio.get_running_loop()

        def job(db: Db) -> T:
            transaction = ConversationTransaction(
                db, self.tenant_id, self.id, may_start=not self._deps.stopping
            )
            result = change(transaction)
            changes[:] = transaction.close()
            if before_turn and isinstance(changes[-1], TurnToRun):
                loop.call_soon_threadsafe(before_turn)
            return result

        def then(result: T) -> None:
            if before_publish:
                before_publish(result)
            self._apply_all(changes)

        return self._submit(job, then, retry_until_saved)

    def commit_in_background(self, change: Callable[[ConversationTransaction], None]) -> asyncio.Future[None]:
        """Make a change that nobody waits for. It is dropped if the conversation is purged first."""
        commit = self.commit(change, retry_until_saved=True)
        commit.add_done_callback(log_fault)
        return commit

    def flush(self) -> None:
        self._streams.flush()
        self.draft.flush()

    def _save_draft(self, text: str) -> None:
        self._submit(lambda db: snapshots.save_draft(db, self.id, text), None, retry_until_saved=True)

    def _save_streams(self, streams: list[Stream], saved: Callable[[], None]) -> None:
        write = self._submit(
            lambda db: partials.save(db, self.id, streams), lambda _: saved(), retry_until_saved=True
        )
        write.add_done_callback(lambda _: saved())  # A write that raised must not hold text back for ever.

    def _submit(
        self, job: Job[T], then: Callable[[T], None] | None, retry_until_saved: bool
    ) -> asyncio.Future[T]:
        self._writes += 1
        return self._deps.store.writer.submit(
            job, then, retry_until_saved=retry_until_saved, settled=self._written
        )

    def _written(self) -> None:
        self._writes -= 1

    def _apply_all(self, changes: list[CommittedChange]) -> None:
        """A failure is raised only at the end, so that it cannot hide the start or the end of a turn."""
        failure = None
        for each in changes:
            try:
                self._apply(each)
            except Exception as error:
                failure = error
                self._contexts = Contexts(self._deps.store, self.id)  # A context may now lack an entry.
        if failure:
            raise failure

    def _apply(self, change: CommittedChange) -> None:
        match change:
            case Record():
                self._contexts.add(change)
                self._publish_with_hooks(events.EntryAdded(change.clip()))
            case TurnToRun():
                self._runner.start(change)
            case events.Updated():
                if change.conversation != (before := self.conversation):
                    self._publisher.publish(change)
                    self._waits.on_event(change)
                    self.approvals.settle_by_permissions()
                    self._deps.watchers.announce(
                        self.tenant_id, events.ConversationChanged(self.conversation)
                    )
                    if before.inbox or self.conversation.inbox:
                        self._announce_inbox()
            case _:
                self._publish_with_hooks(change)
                self._waits.on_event(change)
                # The next of several approvals may now be first, though the conversation's row is the same.
                if self.conversation.inbox and isinstance(change, events.ApprovalSettled | events.Purged):
                    self._announce_inbox()

    def _publish_with_hooks(self, event: events.Event) -> None:
        if (sender := self._runner.last_sender).owner:
            self._deps.hooks.on_event(self.state, event, sender.environment, self.add_notice)
        self._publisher.publish(event)

    def _announce_inbox(self) -> None:
        self._deps.watchers.announce(self.tenant_id, events.Stale("inbox"))

    def purged(self) -> None:
        self._apply(events.Purged())
        self._publisher.subscribers.clear()

    def job_changed(self, job: ShellJob, notice: str | None) -> None:
        self._publisher.publish(events.ShellJobChanged(job))
        if notice:
            self.add_notice(notice)

    def add_notice(self, text: str) -> None:
        entry = record(self.conversation.agent, "notice", text)
        self.commit_in_background(lambda transaction: transaction.append(entry))

    def storage_changed(self, error: str | None) -> None:
        self._publisher.publish(events.StorageChanged(error))

    # What clients ask for

    async def send(self, sender: Sender, agent: str, sent: Send, author: object) -> int:
        def change(transaction: ConversationTransaction) -> int:
            attachments = tuple(
                entries.add_upload(transaction.db, self.id, each) for each in sent.attachments
            )
            options = TurnOptions(sent.model, tuple(sent.allow), sent.max_cost, attachments)
            if sender.unattended and sender.environment is None:
                options.handover = turns.handover_for_next_round(transaction.db, self.id)
            return transaction.send(agent, sent.text, options, sent.mode, sent.key)

        def accepted(turn_id: int) -> None:
            self._runner.set_sender(sender, [turn_id])
            self.draft.clear_if_sent(sent.text, author)

        return await self.commit(
            change, before_publish=accepted, before_turn=partial(self._runner.read_ahead, sender)
        )

    async def continue_(self, sender: Sender) -> int:
        turn_ids = await self.commit(
            ConversationTransaction.continue_, before_publish=lambda ids: self._runner.set_sender(sender, ids)
        )
        return turn_ids[0]

    async def cancel(self, turn_id: int | None = None) -> None:
        """Stop the running turn, or withdraw queued input. This returns once the turn's end is queued for disk."""
        if turn_id is not None and turn_id != self._runner.turn_id:
            turn_id = await self.commit(partial(ConversationTransaction.withdraw, turn_id=turn_id))
            if turn_id is None:
                return
        elif self._runner.turn_id is None and self.dirty:  # A turn may be on its way to disk.
            await self.commit(lambda transaction: None)
        await self._runner.cancel(turn_id)

    async def hold_and_cancel(self) -> None:
        """Stop the user's command, and the running turn without starting the next."""
        await self.commit(ConversationTransaction.hold)
        await self.cancel()
        await self.shell.stop()

    async def reset(self, agent: str) -> None:
        marker = record(agent, "reset", f"Cleared what {agent} sees.")
        await self.commit(
            lambda transaction: transaction.reset(marker),
            before_publish=lambda _: self._runner.compactor(agent).cancel(),
        )

    async def prepare_agent(self, sender: Sender, agent: str | None) -> PreparedAgent:
        """Prepare an agent as its next turn would."""
        with self.keep_loaded():
            return await self._runner.prepare_agent(sender, agent or self.conversation.agent)

    async def compact(self, sender: Sender, agent: str | None, focus: str) -> int:
        with self.keep_loaded():
            prepared = await self.prepare_agent(sender, agent)
            return await self._runner.compactor(prepared.id).force(prepared, focus)

    async def older_entries(self, tail: int) -> EntryPage | None:
        """Read the entries that a snapshot of `tail` needs besides those in memory. Call `attach` straight after."""
        with self.keep_loaded():
            while self.state.more and tail > len(held := self.state.entries):
                older = await self._deps.store.read(
                    entries.history, self.id, tail - len(held), before=held[0].id
                )
                if self.state.entries[0] is held[0]:
                    return older
        return None

    def attach(self, subscriber: Subscriber, tail: int, older: EntryPage | None) -> None:
        self._publisher.subscribe(subscriber, tail, older)

    async def wait(self, turn_id: int) -> TurnState:
        def is_shown_running() -> bool:
            return bool(self._writes and self.state.turn and self.state.turn.turn_id == turn_id)

        with self.keep_loaded():
            return await self._waits.until_turn_stops(turn_id, is_shown_running)

    async def wait_for_answers(self) -> None:
        """Wait until no question is open, and no turn runs that might ask one."""
        with self.keep_loaded():
            await self._waits.until_update(
                lambda: not (self.conversation.inbox == "question" or self.state.turn)
            )

    def detach(self, subscriber: Subscriber) -> None:
        self._publisher.subscribers.pop(subscriber, None)
        self.flush()

    # What a turn asks for, as `TurnConversation` declares it

    async def context(self, agent: str) -> Context:
        return await self._contexts.get(agent)

    def release_context(self, agent: str) -> None:
        self._contexts.release(agent)

    async def append(
        self, entry: Record, use: ContextUse | None = None, completes: int | None = None
    ) -> None:
        def change(transaction: ConversationTransaction) -> None:
            transaction.append(entry)
            if use:
                transaction.measure(entry.agent, use)
            if completes is not None:
                transaction.finish(completes, "complete", reply=entry)

        if reducer.ends_streams(entry):
            self._streams.end(entry.agent, entry.call_id or "")
        await self.commit(change, retry_until_saved=True)

    async def add_notes(self, entry: Record, notes: Notes) -> None:
        context = await self.context(entry.agent)
        await self._submit(
            lambda db: entries.add_notes(db, entry.id, notes),
            lambda _: context.add_notes(entry.position, notes),
            retry_until_saved=True,
        )

    def spend(self, agent: str, model: str, usage: Usage) -> None:
        self.commit_in_background(
            lambda transaction: spending.add_side_call(transaction.db, self.id, agent, model, usage)
        )

    async def refresh_project(self) -> None:
        workspace = self.conversation.cwd
        with self.keep_loaded():
            if saving := self.save_project(workspace, *await project_and_branch(workspace)):
                await asyncio.shield(saving)

    def save_project(self, workspace: str, project: str, branch: str | None) -> asyncio.Future[None] | None:
        known = self.conversation
        if known.task or (project, branch) == (known.project, known.branch):  # A task keeps both for good.
            return None
        return self.commit_in_background(
            lambda transaction: transaction.set_project(workspace, project, branch)
        )

    async def take_steering(self, agent: str) -> None:
        if any(each.mode == "steer" and not each.held for each in self.state.queue):
            await self.commit(lambda transaction: transaction.take_steering(agent), retry_until_saved=True)

    async def start_tool(self, agent: str, call_id: str) -> None:
        started = Stream("output", agent, call_id, "")
        try:
            await self._submit(lambda db: partials.save(db, self.id, [started]), None, retry_until_saved=True)
        except asyncio.CancelledError:  # The tool has not run, so a restart may still run it.
            self._submit(
                lambda db: partials.discard(db, self.id, agent, call_id), None, retry_until_saved=True
            )
            raise
        self._publisher.publish(events.Progress("output", agent, call_id, ""))

    async def close_open_calls(self) -> None:
        await self.commit(ConversationTransaction.close_open_calls, retry_until_saved=True)

    async def ask(
        self, approval: Approval, scope: RuleScope, decide: Callable[[Permissions], Verdict]
    ) -> ApprovalAnswer:
        return await self.approvals.ask(approval, scope, decide)

    def stream(self, kind: StreamKind, agent: str, call_id: str, text: str) -> None:
        self._deps.flusher.soon(self._streams)
        self._streams.add(kind, agent, call_id, text)

    def streamed(self, agent: str) -> dict[str, str]:
        said = self._publisher.streamed(agent)
        for held in self._streams.held():
            if held.agent == agent and not held.call_id:
                said[held.kind] = said.get(held.kind, "") + held.text
        return said

    def retract(self, agent: str) -> None:
        self._streams.retract(agent)
        self._submit(lambda db: partials.discard(db, self.id, agent, ""), None, retry_until_saved=True)
        self._publisher.retract(agent)

    def activity(self, text: str | None) -> None:
        if text != self.state.activity:
            self._publisher.publish(events.Activity(text))
