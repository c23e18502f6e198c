"""A pane follows one conversation, sends what is typed in it, and runs slash commands."""

import asyncio
import os
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from arbiter_clients.client import asked_for
from arbiter_clients.commands import table
from arbiter_clients.commands.builtin.chat import named, start, users_folder
from arbiter_clients.commands.frontend import CANCELLED_BEFORE_SENDING
from arbiter_clients.connection.mirror import Mirror
from arbiter_clients.connection.target import Unreachable
from arbiter_clients.tui.catalog import FallbackModel
from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.dialogs.base import Dialog
from arbiter_clients.tui.dialogs.help import HelpDialog
from arbiter_clients.tui.dialogs.simple import PickerDialog
from arbiter_clients.tui.editor import syntax
from arbiter_clients.tui.login import log_in
from arbiter_clients.tui.panes.approval import ApprovalCard, current_card
from arbiter_clients.tui.panes.composer import Composer
from arbiter_clients.tui.panes.question import QuestionDialog
from arbiter_clients.tui.panes.search import SearchDialog
from arbiter_clients.tui.panes.workspaces import from_home, same_project
from arbiter_clients.tui.screen.widgets import MouseArea
from arbiter_clients.tui.transcript.transcript import Transcript
from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, invalid
from arbiter_protocol.methods.conversations import MarkSeen
from arbiter_protocol.methods.mentions import ReadMentions
from arbiter_protocol.methods.shell import RunShell
from arbiter_protocol.methods.tasks import LANDING
from arbiter_protocol.methods.turns import Send, Upload
from arbiter_protocol.types import Approval, Conversation, Mode

T = TypeVar("T")

_MAYBE_PASTED = "Not attached, since the `@` may have come from a paste: {}. Type it again to send the file."
_DECISIONS = {"allow": "Allowed", "deny": "Denied"}

# These are the paths after each `@` in the input that the current task submitted. A slash command may send it on.
_typed_mentions: ContextVar[tuple[str, ...]] = ContextVar("typed_mentions", default=())


class PaneOwner(Protocol):
    """A pane needs this much of the `PaneTree` that holds it."""

    @property
    def focused(self) -> "Pane": ...

    @property
    def all(self) -> "list[Pane]": ...

    def focus(self, pane: "Pane") -> None: ...

    def is_watched(self, conversation_id: int) -> bool: ...

    def save(self) -> None: ...

    async def replacement_for(self, deleted_id: int) -> int: ...


class Pane:
    """A pane has a transcript and an input, and addresses one agent. It is the `Frontend` of slash commands."""

    def __init__(self, context: TuiContext, owner: PaneOwner, mirror: Mirror, agent: str, replay: bool):
        self.context = context
        self.client = context.client
        self.owner = owner
        self.agent = agent
        self.mirror = mirror
        self.transcript = Transcript(self.client, mirror, replay, context.redraw)
        self.composer = Composer(context, mirror, not self._draft_is_in_another_pane(), self._start_login)
        self.mouse_area = MouseArea(lambda lines: self.transcript.scroll(lines), lambda: owner.focus(self))
        self.uploads: list[Upload] = []
        self.running_commands: list[str] = []
        self.starting_task: int | None = None  # One of those commands is starting this task.
        self.stopped_task: int | None = None  # The user stopped this one, perhaps after its set-up had ended.
        self._closed = False
        self._deferred_output: list[str] | None = None  # Output waits here during `_replace_deleted`.
        self._fallback_model = FallbackModel()
        self._dialogs: list[Dialog[Any]] = []
        self._marked_seen: Conversation | None = None
        self._sending = asyncio.Lock()
        self._opening = asyncio.Lock()
        self._listen()

    @property
    def state(self) -> events.Snapshot:
        return self.mirror.state

    @property
    def conversation_id(self) -> int:
        return self.mirror.conversation_id

    @property
    def model(self) -> str:
        return self._fallback_model.resolve(self._chosen_model, self.state.context.get(self.agent))

    @property
    def running(self) -> bool:
        return self.state.turn is not None

    @property
    def landing(self) -> bool:
        return (self.state.activity or "").startswith(LANDING)

    @property
    def can_stop(self) -> bool:
        return bool(self.running or self.landing or self.state.shell or self.starting_task)

    @property
    def approval(self) -> Approval | None:
        """Return the approval that the last frame showed."""
        return self.card.approval if self.card and self.card.legible else None

    def close(self) -> None:
        self._closed = True
        self._leave()

    def page(self, direction: int) -> None:
        """An approval lies below the transcript, so it is paged only while the transcript is at its end."""
        if not (self.card and self.transcript.following and self.card.page(direction)):
            self.transcript.page(direction)

    async def find(self, query: str = "", backwards: bool = True) -> None:
        if not await self.transcript.find(query, backwards):
            self.context.flash("No match in this conversation.", "warning")

    async def complete(self, step: int) -> None:
        """Paths in a built-in command start at the terminal's folder, and all others at the workspace."""
        text = self.composer.text
        typed_here = (table.is_command(text) and table.find(text)) or not self.client.target.local
        await self.composer.suggestions.complete("" if typed_here else self._cwd, step)

    def after_paint(self) -> None:
        self.transcript.after_paint()
        self._fallback_model.observe(self._chosen_model, self.state.context.get(self.agent))
        conversation = self.state.conversation
        is_new = conversation.unseen and conversation is not self._marked_seen
        if is_new and self.owner.is_watched(conversation.id):
            self._marked_seen = conversation
            self.context.spawn("seen", self.client.call(MarkSeen(conversation.id)), quiet=True)

    async def submit(self, mode: Mode = "queue") -> None:
        text = self.composer.text
        _typed_mentions.set(tuple(self.composer.editor.mentions.trusted()))
        if doubtful := self.composer.editor.mentions.doubtful():
            self.transcript.note(_MAYBE_PASTED.format(", ".join(doubtful)), "warning")
        if syntax.is_shell_command(text):
            if text[1:].strip() and await self._confirm_workspace():
                await self._run_shell(self.composer.take())
        elif table.is_unfinished(text):
            self.composer.editor.insert("\n")
        elif table.is_command(text):
            found = table.find(text)
            if not (found and found[0].starts_work) or await self._confirm_workspace():
                await self.run_command(self.composer.take())
        elif (text.strip() or self.uploads) and await self._confirm_workspace():
            await self.send(syntax.unescaped(self.composer.take()), mode=mode)

    async def run_command(self, line: str) -> None:
        """Run a slash command. It goes back in the input if it fails with several lines, or is mistyped with text."""
        self.running_commands.append(line)
        conversation_id, cwd = self.conversation_id, self._cwd
        try:
            await table.run(self, line)
        except (ArbiterError, Unreachable) as error:
            mistyped = isinstance(error, table.UnknownCommand) and " " in line.strip()
            if (mistyped or "\n" in line) and not self.composer.text:
                self.composer.give_back(line)
            raise
        finally:
            self.running_commands.remove(line)
            if not self.running_commands:
                self.starting_task = self.stopped_task = None
            self.context.end_progress()
        if self.conversation_id == conversation_id and self._cwd != cwd:  # The user chose this workspace.
            self.context.accepted_workspaces.add(self._cwd)
        self.context.spawn("catalog", self.context.catalog.refresh(), quiet=True)

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """Open a dialog about this conversation. It closes with no answer if the pane leaves the conversation."""
        self._dialogs.append(dialog)
        try:
            return await self.context.ask(dialog)
        finally:
            self._dialogs.remove(dialog)

    def address_last_agent(self) -> None:
        asked = [each.agent for each in self.state.entries if each.role == "user" and not each.depth]
        agent = asked[-1] if asked else self.state.conversation.agent
        self.use(agent if agent in self.context.catalog.agents else self.agent)

    # The public methods from here on are those of `Frontend` and `TerminalFrontend`.

    def show(self, text: str) -> None:
        if self._deferred_output is not None:
            self._deferred_output.append(text)
            return
        self.transcript.to_bottom()
        self.transcript.note(text)

    async def confirm(self, question: str) -> bool | None:
        """The question is expected if the user has typed nothing since the key that led to it."""
        editor = self.owner.focused.composer.editor
        dialog = QuestionDialog(self.context, editor, "Confirm", {"n": "No", "y": "Yes"}, question)
        if self.context.input.awaited is asyncio.current_task():
            dialog.expected = dialog.selecting = True
        answer = await self.context.ask(dialog)
        return None if answer is None else answer == "y"

    async def choose(self, title: str, options: list[str]) -> int | None:
        return await self.ask(PickerDialog(title, options))

    async def search(self, text: str = "") -> None:
        if hit := await self.context.ask(SearchDialog(self.context, self.state.conversation.project, text)):
            self.owner.focus(self)
            await self.switch(hit.conversation_id, hit.entry_id)

    async def switch(self, conversation_id: int, entry_id: int | None = None) -> None:
        if conversation_id != self.conversation_id:
            await self._open(conversation_id, keep_input=False)
        else:
            self.transcript = self.transcript.reopen(self.mirror)
        if entry_id is not None:
            await self.transcript.jump(entry_id)

    def use(self, agent: str) -> None:
        self.agent = agent
        self.owner.save()
        self.context.redraw()

    def fill(self, text: str) -> None:
        self.composer.give_back(syntax.escaped(text))

    def attach(self, upload: Upload) -> None:
        self.uploads.append(upload)
        self.context.redraw()

    def take_uploads(self) -> list[Upload]:
        uploads, self.uploads = self.uploads, []
        return uploads

    def set_starting_task(self, task_id: int) -> None:
        self.starting_task = task_id

    async def send(self, text: str, agent: str | None = None, mode: Mode = "queue") -> None:
        if not await self._confirm_workspace():
            self.fill(text)
            return
        uploads = self.take_uploads()
        await self.send_request(
            Send(self.conversation_id, text, agent or self.agent, mode=mode, attachments=uploads)
        )

    async def send_request(self, request: Send) -> None:
        """The text stays in `composer.sending` until the daemon has it. If refused, it goes back in the input."""
        uploads = request.attachments
        self.composer.sending.append(typed := syntax.escaped(request.text))
        if request.conversation_id == self.conversation_id:
            self.transcript.to_bottom()
        try:
            async with self._sending:
                request.attachments = await self._with_mentioned_files(request)
                if request.conversation_id == self.stopped_task:
                    raise invalid(CANCELLED_BEFORE_SENDING)
                await self.client.call(request)
        except (ArbiterError, Unreachable):
            self.composer.sending.remove(typed)
            self.composer.give_back(typed)
            self.uploads[:0] = uploads
            raise
        self.composer.sending.remove(typed)

    async def show_help(self) -> None:
        connected = self.client.connected
        skills = await table.runnable_skills(self.client, self.conversation_id) if connected else []
        dialog = HelpDialog(self.context.keymap, skills)
        self.fill(dialog.typed_for(await self.context.ask(dialog)))

    def _start_login(self, typed: str) -> None:
        """Further keys wait for the dialog, even while the daemon is out of reach."""
        self.context.input.hold(self.context.spawn("login", log_in(self.context, self, typed)))

    @property
    def _chosen_model(self) -> str:
        return self.state.conversation.model or self.context.catalog.model_of(self.agent)

    async def _run_shell(self, typed: str) -> None:
        self.transcript.to_bottom()
        try:
            with asked_for():
                await self.client.call(RunShell(self.conversation_id, typed[1:], self.agent))
        except (ArbiterError, Unreachable):
            self.composer.give_back(typed)
            raise

    async def _with_mentioned_files(self, request: Send) -> list[Upload]:
        """Return the message's attachments and the files that it mentions. Say which of those were left out."""
        attached = {each.name for each in request.attachments}
        paths = [each for each in _typed_mentions.get() if each not in attached]
        if not (paths and "@" in request.text):
            return request.attachments
        with asked_for():
            read = await self.client.call(ReadMentions(request.conversation_id, paths, request.agent))
        for warning in read.warnings:
            self.transcript.note(warning, "warning")
        if read.missing:
            self.context.flash(f"@{read.missing[0]} names no file, so it was sent as text.", "warning")
        return [*request.attachments, *(each for each in read.attachments if each.name not in attached)]

    async def _confirm_workspace(self) -> bool:
        """Ask before the first message to a workspace in another project. Return whether to send."""
        cwd, here = users_folder(self.state.conversation), self.context.folder
        if not here or cwd in self.context.accepted_workspaces:
            return True
        choice: str | None = "there"
        if not await asyncio.to_thread(same_project, cwd, here):
            labels = {"here": "Start a new conversation here", "there": "Go on there"}
            text = f"This conversation works in {from_home(cwd)}\nYou are in {from_home(here)}"
            question = QuestionDialog(self.context, self.composer.editor, "Another project", labels, text)
            question.selecting = True
            choice = await self.ask(question)
        if choice == "there":
            self.context.accepted_workspaces.add(cwd)
        elif choice == "here":
            typed = self.composer.text
            self.composer.editor.set_text("")  # The text must not stay behind as a draft.
            try:
                await start(self)
            finally:
                self.composer.give_back(typed)
        return choice is not None

    def _draft_is_in_another_pane(self) -> bool:
        others = (each for each in self.owner.all if each is not self)
        return any(each.mirror is self.mirror and each.composer.text for each in others)

    async def _open(self, conversation_id: int, keep_input: bool) -> None:
        """Show another conversation. If this fails, the pane stays as it was."""
        async with self._opening:
            mirror = await self.client.attach(conversation_id)
            if self._closed:
                await self.client.detach(mirror)
                return
            self._leave()
            self.mirror, self.transcript = mirror, self.transcript.reopen(mirror)
            self.composer.follow(mirror, load=not self._draft_is_in_another_pane(), keep=keep_input)
            self._listen()
            self.address_last_agent()

    def _listen(self) -> None:
        self.card: ApprovalCard | None = None
        self.workspace_gone = False
        self._cwd, self._deleted = "", self.state.conversation.deleted
        self.mirror.listeners.append(self._on_event)
        self._catch_up()

    def _close_dialogs(self) -> None:
        for dialog in self._dialogs:
            dialog.finish(None)

    def _leave(self) -> None:
        self._close_dialogs()
        self.composer.save()
        self.transcript.close()
        self.mirror.listeners.remove(self._on_event)
        self.context.spawn("detach", self.client.detach(self.mirror), quiet=True)

    def _on_event(self, event: events.Event) -> None:
        self.transcript.on_event(event)
        if isinstance(event, events.Delta | events.Progress | events.ShellOutput):
            return
        if isinstance(event, events.ApprovalSettled) and event.decision in _DECISIONS:
            if event.by != self.context.identity:
                self.context.flash(f"{_DECISIONS[event.decision]} by {event.by}.")
        elif isinstance(event, events.DraftChanged):
            self.composer.on_draft_changed(fill=not self._draft_is_in_another_pane())
        elif isinstance(event, events.ContextChanged):
            use = event.context.get(self.agent)
            if use and use.model != self.model:  # Another client changed the model.
                self.context.spawn("catalog", self.context.catalog.refresh(), quiet=True)
        elif isinstance(event, events.Snapshot):
            self.composer.save()  # A daemon that was killed has lost the latest draft.
        elif isinstance(event, events.Purged):
            self._close_dialogs()  # They may show what was erased.
        conversation, purged = self.state.conversation, isinstance(event, events.Purged)
        if purged or (conversation.deleted and not self._deleted):
            self._deferred_output = self._deferred_output or []
            self.context.run(self._replace_deleted(conversation, purged))
        self._deleted = conversation.deleted
        self._catch_up()

    def _catch_up(self) -> None:
        self.card = current_card(self.card, self.state.approvals, self.context.keymap)
        if self.state.conversation.cwd != self._cwd or self.workspace_gone:
            self._cwd = self.state.conversation.cwd
            self.context.spawn("workspace", self._check_workspace())
        self.context.redraw()

    async def _check_workspace(self) -> None:
        if self.state.conversation.task:  # Its next turn brings a checkout back.
            self.workspace_gone = False
        elif self.client.target.local:
            cwd = self._cwd
            gone = bool(cwd) and not await asyncio.to_thread(os.path.isdir, cwd)
            self.workspace_gone = gone if cwd == self._cwd else self.workspace_gone

    async def _replace_deleted(self, deleted: Conversation, purged: bool) -> None:
        """Leave a conversation that was deleted, here or elsewhere. What is being typed comes along."""
        try:
            replacement = await self.owner.replacement_for(deleted.id)
            if self.conversation_id == deleted.id:
                await self._open(replacement, keep_input=True)
                self.context.flash(f"{named(deleted)} was {'erased' if purged else 'moved to the trash'}.")
        finally:
            deferred, self._deferred_output = self._deferred_output, None
            for text in deferred or []:
                self.show(text)
