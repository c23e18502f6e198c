"""The `/diff` view is a dialog that takes the whole screen."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import urwid

from arbiter_clients.connection.target import Unreachable
from arbiter_clients.display.text import counted, one_line
from arbiter_clients.tui.dialogs.base import Dialog
from arbiter_clients.tui.dialogs.simple import MenuDialog, PickerDialog
from arbiter_clients.tui.keys.table import BINDINGS
from arbiter_clients.tui.panes.pane import Pane
from arbiter_clients.tui.review.document import FileLink
from arbiter_clients.tui.review.screen import ReviewScreen
from arbiter_clients.tui.review.state import Review
from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, invalid
from arbiter_protocol.methods.diffs import DiffTurn, ListDiffTurns, RevertFile, UndoRevert

T = TypeVar("T")

_REFRESH_SECONDS = 0.5  # While a turn runs, the diff is fetched again at most this often.


async def show_diff(pane: Pane, only_last_turn: bool) -> None:
    turn = None
    if only_last_turn:
        if not (turns := (await pane.client.call(ListDiffTurns(pane.conversation_id))).turns):
            raise invalid("No turn has changed a file.")
        turn = turns[-1]
    dialog, mirror = ReviewDialog(pane, turn), pane.mirror
    mirror.listeners.append(dialog.on_event)
    pane.context.run(dialog.open())
    try:
        await pane.ask(dialog)
    except asyncio.CancelledError:  # The terminal is closing.
        dialog.review.comments.keep_as_draft()
        raise
    finally:
        mirror.listeners.remove(dialog.on_event)
    dialog.review.comments.close()
    if count := len(dialog.review.comments.by_key):
        words, key = counted(count, "comment is", "comments are"), pane.context.keymap.label("diff")
        where = "" if pane.mirror is mirror else f" in conversation {mirror.conversation_id}"
        pane.context.flash(f"{words} not sent yet. {key}{where} opens the diff again.")


class ReviewDialog(Dialog[None]):
    """This dialog turns keys into changes to a `Review`, and keeps its diff current."""

    def __init__(self, pane: Pane, turn: DiffTurn | None) -> None:
        super().__init__("Changes")
        self.review = Review(pane.context, pane.conversation_id, turn)
        self._pane = pane
        self._context = pane.context
        self._screen = ReviewScreen(pane.context, pane.mirror, self.review)
        self._loading = asyncio.Lock()
        self._refresh_is_due = False
        self._take_keys()

    async def open(self) -> None:
        try:
            await self._load(self.review.turn)
        except (ArbiterError, Unreachable):
            self.finish(None)
            raise

    def on_event(self, event: events.Event) -> None:
        is_result = isinstance(event, events.EntryAdded) and event.entry.role in ("tool", "notice")
        may_have_changed = is_result or isinstance(event, events.TurnFinished | events.Snapshot)
        if may_have_changed and not self._refresh_is_due:
            self._refresh_is_due = True
            self._context.spawn("refresh the diff", self._refresh_soon(), quiet=True)

    def layout(self, below: urwid.Widget, cols: int, rows: int) -> urwid.Widget:
        return self._screen.layout(cols, rows)

    def act(self, action: str) -> None:
        if self.review.writing:
            if action in ("list_accept", "list_close"):
                self.review.finish_comment()
        elif (perform := self._actions().get(action)) and asyncio.iscoroutine(work := perform()):
            self._context.run(work)
        self._take_keys()

    def _take_keys(self) -> None:
        is_writing = self.review.writing is not None
        self.field = self.review.editor if is_writing else None
        self.places = ("input", "list") if is_writing else ("diff", "list")

    def _actions(self) -> dict[str, Callable[[], object]]:
        review, viewport = self.review, self.review.viewport
        page = max(1, viewport.height - 2)
        return {
            "list_up": lambda: viewport.move(-1),
            "list_down": lambda: viewport.move(1),
            "list_page_up": lambda: viewport.scroll(-page),
            "list_page_down": lambda: viewport.scroll(page),
            "list_first": lambda: viewport.go_to((0, 0)),
            "list_last": viewport.go_to_end,
            "list_accept": self._accept,
            "list_close": lambda: review.toggle_selection() if review.selection_start else self.finish(None),
            "diff_close": lambda: self.finish(None),
            "diff_page_down": lambda: viewport.scroll(page),
            "diff_next_file": lambda: review.next_file(1),
            "diff_previous_file": lambda: review.next_file(-1),
            "diff_next_change": lambda: review.next_change(1),
            "diff_previous_change": lambda: review.next_change(-1),
            "diff_files": self._pick_file,
            "diff_turns": self._pick_turn,
            "diff_select": review.toggle_selection,
            "diff_comment": review.start_comment,
            "diff_next_comment": review.next_comment,
            "diff_delete_comment": review.delete_comment,
            "diff_send": self._send,
            "diff_land": self._land,
            "diff_revert": self._revert,
            "diff_undo_revert": self._undo_revert,
            "diff_refresh": self._refresh,
            "diff_help": self._list_keys,
        }

    def _accept(self) -> None:
        if isinstance(item := self.review.item, FileLink):
            self.review.viewport.go_to((item.section, 0))
        else:
            self.review.start_comment()

    async def _load(self, turn: DiffTurn | None) -> None:
        self.review.selection_start = None
        async with self._loading:
            await self._fetch_and_show(turn)

    async def _refresh(self) -> None:
        self.review.selection_start = None
        async with self._loading:
            await self._fetch_and_show(self.review.turn)

    async def _refresh_soon(self) -> None:
        await asyncio.sleep(_REFRESH_SECONDS)
        async with self._loading:
            self._refresh_is_due = False
            if not self.answer.done():
                await self._fetch_and_show(self.review.turn)

    async def _fetch_and_show(self, turn: DiffTurn | None) -> None:
        """The lines must not move under a selection, or under a comment that is being written."""
        diff = await self.review.fetch(turn)
        while self.review.is_commenting and not self.answer.done():
            await asyncio.sleep(_REFRESH_SECONDS)
        self.review.show_diff(diff, turn)

    async def _ask(self, dialog: Dialog[T]) -> T | None:
        """Open a dialog over the diff, unless the diff has closed meanwhile."""
        return None if self.answer.done() else await self._pane.ask(dialog)

    async def _pick_file(self) -> None:
        files = self.review.document.diff.files
        options = [f"{one_line(each.path)}  +{each.added:,} −{each.removed:,}" for each in files]
        if (picked := await self._ask(PickerDialog("Files", options))) is not None:
            self.review.go_to_file([files[picked].path])

    async def _pick_turn(self) -> None:
        turns = (await self._context.client.call(ListDiffTurns(self.review.conversation_id))).turns[::-1]
        options = ["All changes", *(one_line(each.prompt) for each in turns)]
        if (picked := await self._ask(PickerDialog("Show one turn, newest first", options))) is not None:
            await self._load(turns[picked - 1] if picked else None)

    async def _send(self) -> None:
        await self.review.comments.send(self._pane.agent)
        self._pane.transcript.to_bottom()
        self.finish(None)

    async def _land(self) -> None:
        if self.answer.done():  # The pane left the conversation just after the key was pressed.
            return
        if not self._pane.state.conversation.task:
            raise invalid("Only a task can be landed. These changes are already in your workspace.")
        if self.review.comments.by_key:
            raise invalid("Send your comments or delete them, and then land.")
        self._pane.transcript.to_bottom()
        self.finish(None)
        await self._pane.run_command("/land")

    async def _revert(self) -> None:
        if (file := self.review.file) is None:
            raise invalid("Move to a file first.")
        call, turn = self._context.client.call, self.review.turn
        target = (self.review.conversation_id, file.path, turn.turn_id if turn else None)
        await call(RevertFile(*target, dry_run=True))
        if self._context.input.awaited is not asyncio.current_task() or self.review.writing:
            # A question that opened now could be answered by a key that was meant for something else.
            key = self._context.keymap.label("diff_revert")
            self._context.flash(f"Nothing was reverted. After {key}, wait for the question.", "warning")
            return
        undo = f"{self._context.keymap.label('diff_undo_revert')} undoes this."
        question = f"Revert {'this turn’s' if turn else 'the'} changes to {one_line(file.path)}?"
        if file.status == "added":
            question += " That deletes it."
        menu = MenuDialog("Revert", {"n": "No", "y": "Yes"}, f"{question}\nThe agent is told, and {undo}")
        if await self._ask(menu) == "y":
            await call(RevertFile(*target))
            await self._refresh()
            self._context.flash(f"Reverted {file.path}. {undo}")

    async def _undo_revert(self) -> None:
        paths = (await self._context.client.call(UndoRevert(self.review.conversation_id))).paths
        await self._refresh()
        self.review.go_to_file(paths)
        self._context.flash(
            f"Undid the revert of {' and '.join(paths)}." if paths else "That was already undone."
        )

    async def _list_keys(self) -> None:
        keys = self._context.keymap.keys
        rows = [
            f"{', '.join(keys(name))}\t{each.help}" for name, each in BINDINGS.items() if each.place == "diff"
        ]
        await self._ask(PickerDialog("Keys", rows))
