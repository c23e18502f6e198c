"""Every durable change to one conversation.

A transaction lives for one write job. It decides from the database alone, so changes are ordered by the writer and
cannot race. It lists its changes; once they are on disk, the loaded conversation publishes them.
`turns/states.py` has the states of a turn and their invariants.
"""

import time

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from arbiter_protocol import events, limits, reducer
from arbiter_protocol.errors import ArbiterError, Code, conflict
from arbiter_protocol.events import Event
from arbiter_protocol.methods.conversations import Update
from arbiter_protocol.methods.turns import Answer
from arbiter_protocol.types import UNTITLED, Approval, ApprovalAnswer, ContextUse, Conversation, Mode, Status
from arbiterd.records import Notes, Record, TurnOptions, TurnToRun, record
from arbiterd.store.automation import todos
from arbiterd.store.conversations import conversations, entries, folders, inbox, user_shell
from arbiterd.store.engine.connection import Db
from arbiterd.store.tools.rules import RuleScope
from arbiterd.store.turns import approvals, partials, queue, states, turns

CommittedChange = Event | Record | TurnToRun

_NOT_AN_ANSWER = "The user wrote this before they saw your question. Ask again if you still need the answer."


class ConversationTransaction:
    """The changes that one write job makes to one conversation."""

    def __init__(self, db: Db, tenant_id: int, conversation_id: int, may_start: bool = True) -> None:
        conversations.require(db, tenant_id, conversation_id)
        self.db = db
        self.id = conversation_id
        self.tenant_id = tenant_id
        self._may_start = may_start
        self._changes: list[CommittedChange] = []
        self._queue_changes: set[int] = set()  # These turns joined or left the queue, or changed in it.

    def close(self) -> list[CommittedChange]:
        """Return the changes, led by the conversation's row as it now is."""
        turns.update_conversation_state(self.db, self.id)
        inbox.follow_approvals(self.db, self.id)
        summary: list[CommittedChange] = [events.Updated(conversations.get(self.db, self.id))]
        if self._queue_changes:
            summary.append(queue.change_event(self.db, self.id, self._queue_changes))
        return summary + self._changes

    # Entries

    def append(self, *records: Record) -> None:
        for each in records:
            if reducer.ends_streams(each):
                partials.discard(self.db, self.id, each.agent, each.call_id or "")
        if records:
            briefed = [
                self._with_todo_briefing(each) if each.role in ("user", "summary") else each
                for each in records
            ]
            stored = entries.append(
                self.db, self.id, briefed, conversations.top_rank(self.db, self.tenant_id)
            )
            self._changes += [entries.with_attached_text(self.db, self.id, each) for each in stored]

    def reset(self, marker: Record) -> None:
        if self._has_turn("running"):
            raise conflict("A turn is running. Cancel it, or wait, before a reset.")
        self.append(marker)
        self.measure(marker.agent, None)
        inbox.remove(self.db, self.id)

    def _with_todo_briefing(self, entry: Record) -> Record:
        return replace(entry, briefing=todos.briefing(self.db, self.tenant_id, self.id))

    def measure(self, agent: str, use: ContextUse | None) -> None:
        [(stored,)] = self.db.execute(
            """UPDATE threads SET context_json = json_patch(context_json, ?) WHERE conversation_id = ?
               RETURNING context_json""",
            (msgspec.json.encode({agent: use}).decode(), self.id),
        )
        self._changes.append(events.ContextChanged(msgspec.json.decode(stored, type=dict[str, ContextUse])))

    # Input

    def send(
        self, agent: str, text: str, options: TurnOptions, mode: Mode = "queue", key: str | None = None
    ) -> int:
        if key is not None and (earlier := turns.with_key(self.db, self.id, key)):
            return earlier
        self._require_not_in_trash()
        at_once = self._may_start and not self._has_turn("running") and not self._has_turn("queued")
        return self._accept(agent, text, options, mode, key, at_once)

    def edit(self, turn_id: int, text: str | None, mode: Mode | None) -> None:
        if turns.get(self.db, self.id, turn_id).state not in states.WAITING:
            raise conflict(f"Turn {turn_id} has left the queue.")
        turns.edit(self.db, turn_id, text, mode)
        self._queue_grew(turn_id)

    def withdraw(self, turn_id: int) -> int | None:
        """Take input out of the queue. If it is running instead, returns the turn that it is part of."""
        state = turns.get(self.db, self.id, turn_id).state
        if state in states.WAITING:
            self._end(turn_id, "interrupted", "Withdrawn from the queue.")
            self._queue_changes.add(turn_id)
        return turns.running(self.db, self.id)[0].turn_id if state == "running" else None

    def take_steering(self, agent: str) -> None:
        """Let the steering input for this agent join its running turn."""
        while taken := turns.take_next(self.db, self.id, steering=agent):
            self._prompt(*taken, steered=True)
            self._queue_changes.add(taken[0].turn_id)

    def continue_(self) -> list[int]:
        """Go on with paused work, then with held input. With neither, go on from the last reply."""
        self._require_not_in_trash()
        turn_ids = turns.move(self.db, self.id, "held", "queued")
        self._queue_changes.update(turn_ids)
        if self._has_turn("running"):
            if not turn_ids:
                raise conflict("A turn is running, and no input is held.")
            return turn_ids
        [(paused,)] = self.db.execute("SELECT paused FROM threads WHERE conversation_id = ?", (self.id,))
        if paused or not turn_ids:
            turn_ids.insert(0, self._continue_last_turn())
        self._start_next()
        return turn_ids

    def _continue_last_turn(self) -> int:
        prompts = (each for each in entries.walk(self.db, self.id) if each.role == "user" and not each.depth)
        if (last := next(prompts, None)) is None:
            raise conflict("There is nothing to continue.")
        options = replace(turns.options_of(self.db, last.turn_id), attachments=(), handover=None)
        return self._accept(last.agent, "", options, "queue", None, self._may_start)

    def _accept(
        self, agent: str, text: str, options: TurnOptions, mode: Mode, key: str | None, at_once: bool
    ) -> int:
        turn_id = turns.add(self.db, self.id, agent, options, mode, key, None if at_once else text)
        if at_once:
            self._begin(TurnToRun(turn_id, agent, options), text)
        else:
            self._queue_grew(turn_id)
        return turn_id

    def _queue_grew(self, turn_id: int) -> None:
        length, text_bytes = queue.size(self.db, self.id)
        if length > limits.QUEUE_DEPTH:
            raise ArbiterError(
                Code.LIMIT, f"{limits.QUEUE_DEPTH} inputs are queued already; wait, or remove some."
            )
        if text_bytes > limits.QUEUE_BYTES:
            most = limits.QUEUE_BYTES // limits.MIB
            raise ArbiterError(Code.LIMIT, f"The queue holds at most {most} MiB; wait, or remove some input.")
        self._queue_changes.add(turn_id)

    # Turns

    def _start_next(self, notes: Notes | None = None) -> None:
        free = self._may_start and not self._has_turn("running")
        if free and (taken := turns.take_next(self.db, self.id)):
            self._queue_changes.add(taken[0].turn_id)
            self._begin(*taken, notes)

    def finish(
        self,
        turn_id: int,
        status: Status,
        error: str | None = None,
        *,
        pause: bool = False,
        reply: Record | None = None,
    ) -> None:
        """End a turn, unless it has ended, and start the next. A pause holds the queue instead."""
        running = turns.running(self.db, self.id)
        if turn_id not in [each.turn_id for each in running]:
            return
        if status != "complete":
            self._close_leftovers(running, status)
        if error:
            self.append(record(running[0].agent, "notice", error, status=status, turn_id=turn_id))
        for each in running:
            self._end(each.turn_id, status, error)
        conversations.update(self.db, self.id, unseen=True, paused=pause, last_status=status)
        question = reply.question if reply else None
        said = question.text if question else reply.text if reply else ""
        inbox.put(self.db, self.id, inbox.kind_after(status, error, asked=bool(question)), error or said)
        if pause:
            self.hold()
        self._start_next({"question": _NOT_AN_ANSWER} if question else None)

    def hold(self) -> None:
        self._queue_changes.update(turns.move(self.db, self.id, "queued", "held"))

    def abandon(self, why: str) -> None:
        """End whatever was running when the daemon stopped, and hold the queue."""
        self.hold()
        if running := turns.running(self.db, self.id):
            self.finish(running[0].turn_id, "interrupted", why)

    def resume_after_restart(self) -> None:
        """Resume whatever was running when the daemon was restarted."""
        running = turns.running(self.db, self.id)
        if running and conversations.get(self.db, self.id).deleted:
            self.finish(running[0].turn_id, "interrupted")
        elif running:
            turn = replace(running[0], resumed=True)
            self._close_leftovers(running, "interrupted", resuming=True)
            self._changes += [self._resumed(running), turn]
        self._start_next()

    def _resumed(self, running: list[TurnToRun]) -> events.TurnStarted:
        """Announce a turn again, with the time and the tokens that its stored entries show."""
        event = events.TurnStarted(running[0].turn_id, running[0].agent, int(time.time()))
        turn_ids = [each.turn_id for each in running]
        for entry in entries.walk(self.db, self.id):
            if entry.turn_id and entry.turn_id not in turn_ids:
                break
            if entry.usage:
                event.input_tokens += entry.usage.input_tokens
                event.output_tokens += entry.usage.output_tokens
            if entry.turn_id:
                event.started_at = entry.created_at
                if entry.turn_id == event.turn_id and entry.role == "user" and not entry.depth:
                    break
        return event

    def close_open_calls(self) -> None:
        if running := turns.running(self.db, self.id):
            self._close_leftovers(running, "interrupted")

    # The user's own commands

    def start_shell(self, agent: str, command: str) -> None:
        self._require_not_in_trash()
        user_shell.begin(self.db, self.id, agent, command)
        self._changes.append(events.ShellStarted(command))

    def end_shell(self, status: Status, output: str | None, remarks: list[str]) -> None:
        self.append(*user_shell.end(self.db, self.id, status, output, remarks))

    # Approvals

    def ask(self, approval: Approval, scope: RuleScope) -> approvals.Stored:
        """Ask about a call, unless it was answered before a restart."""
        if earlier := approvals.answered(self.db, self.id, approval):
            return earlier
        approval_id = approvals.add(self.db, self.id, approval, scope)
        self._changes.append(events.ApprovalAsked(replace(approval, id=approval_id, conversation_id=self.id)))
        return approvals.Stored(approval_id)

    def answer(self, params: Answer, answer: ApprovalAnswer) -> None:
        self._decide(params.approval_id, answer.decision, answer.by, answer.reason)
        if answer.decision == "allow":
            approvals.take_offers(self.db, self.tenant_id, self.id, params)

    def _decide(self, approval_id: int, decision: str, by: str, reason: str = "") -> None:
        approvals.decide(self.db, approval_id, decision, by, reason)
        self._changes.append(events.ApprovalSettled(approval_id, decision, by))

    # The conversation

    def update(self, params: Update) -> Conversation:
        stored_as_given = ("archived", "model", "effort", "permissions")
        columns = {name: value for name in stored_as_given if (value := getattr(params, name)) is not UNSET}
        if params.title is not UNSET:
            columns |= {"title": " ".join(params.title.split()), "titled": True}
        if params.cwd is not UNSET:
            columns |= {"cwd": params.cwd or "", "project": None, "branch": None}
        if params.archived is True:
            self.dismiss()
        if params.folder_id is not UNSET:
            folders.require(self.db, self.tenant_id, params.folder_id)
            columns["folder_id"] = params.folder_id or 0
        conversations.update(self.db, self.id, **columns)
        return conversations.get(self.db, self.id)

    def set_project(self, workspace: str, project: str, branch: str | None) -> None:
        """Store what was found out about a workspace, unless the conversation has left it since."""
        if conversations.get(self.db, self.id).cwd == workspace:
            conversations.update(self.db, self.id, project=project, branch=branch)

    def report_failure(self, notice: Record) -> None:
        """Add a notice about work that failed outside a turn, and put it in the inbox unless more waits there."""
        self.append(notice)
        if not self._has_turn("running") and conversations.get(self.db, self.id).inbox != "question":
            conversations.update(self.db, self.id, unseen=True)
            inbox.put(self.db, self.id, "failed", notice.text)

    def mark_seen(self) -> None:
        conversations.update(self.db, self.id, unseen=False)
        inbox.remove(self.db, self.id, keep_question=True)

    def dismiss(self) -> None:
        self.mark_seen()
        inbox.remove(self.db, self.id)

    def trash(self, deleted: bool) -> None:
        conversations.update(self.db, self.id, deleted_at=int(time.time()) if deleted else 0)
        if deleted:
            self.hold()

    def suggest_title(self, title: str | None) -> None:
        """Make the title final, unless the user has already set one."""
        query = "UPDATE conversations SET title = coalesce(?, title), titled = 1 WHERE id = ? AND NOT titled"
        self.db.execute(query, (title, self.id))

    def _require_not_in_trash(self) -> None:
        [(visibility,)] = self.db.execute("SELECT shelf FROM threads WHERE conversation_id = ?", (self.id,))
        if visibility != conversations.Visibility.LISTED:
            raise conflict(f"Conversation {self.id} is in the trash; restore it first.")

    def _has_turn(self, state: states.OpenState) -> bool:
        return turns.any_in_state(self.db, self.id, state)

    def _begin(self, turn: TurnToRun, text: str, notes: Notes | None = None) -> None:
        inbox.remove(self.db, self.id)
        self._changes.append(events.TurnStarted(turn.turn_id, turn.agent, int(time.time())))
        self.db.execute("UPDATE threads SET paused = 0 WHERE conversation_id = ? AND paused", (self.id,))
        if text or turn.options.attachments:
            self._prompt(turn, text, notes=notes)
            self.db.execute(
                "UPDATE conversations SET title = ? WHERE id = ? AND title = ? AND NOT titled",
                (conversations.title_from(text), self.id, UNTITLED),
            )
        self._changes.append(turn)

    def _prompt(self, turn: TurnToRun, text: str, steered: bool = False, notes: Notes | None = None) -> None:
        prompt = record(turn.agent, "user", text, turn_id=turn.turn_id, steered=steered, notes=notes)
        prompt.attachments = turn.options.attachments
        self.append(prompt)

    def _end(self, turn_id: int, status: Status, error: str | None) -> None:
        turns.end(self.db, turn_id, status, error)
        self._changes.append(events.TurnFinished(turn_id, status, error))

    def _close_leftovers(self, running: list[TurnToRun], status: Status, resuming: bool = False) -> None:
        for approval_id in approvals.waiting(self.db, self.id):
            self._decide(approval_id, "withdrawn", "the end of its turn")
        self.append(
            *partials.leftovers(self.db, self.id, [each.turn_id for each in running], status, resuming)
        )
        partials.clear(self.db, self.id)
