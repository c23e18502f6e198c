"""The editor shows a buffer with its completions, and does the editing actions of the key table."""

import os
from collections.abc import Callable, Sequence
from itertools import islice

from arbiter_clients.client import Client
from arbiter_clients.display.text import one_line, printable
from arbiter_clients.tui.editor import completion, syntax, wrapping
from arbiter_clients.tui.editor.buffer import EditBuffer
from arbiter_clients.tui.editor.history import HistoryBrowser
from arbiter_clients.tui.editor.mentions import InputMentions
from arbiter_clients.tui.editor.pastes import LABEL, LABEL_CHARS, LABEL_SPACE, Pastes
from arbiter_clients.tui.editor.popup import CompletionPopup
from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Row
from arbiter_clients.tui.screen.widgets import StyledText, styled
from arbiter_protocol.methods.skills import SkillInfo

_POPUP_ROWS = 10
_PROMPT_FROM = 8  # In a narrower input, text takes the whole width.


class Editor:
    """An editor is a text input that calls `on_change` after each change. `history` may be shared."""

    def __init__(self, on_change: Callable[[], None], history: list[str]) -> None:
        self._on_change = on_change
        self._buffer = EditBuffer()
        self.history = HistoryBrowser(history)
        self.popup: CompletionPopup | None = None  # Any change closes it.
        self.typing = False  # The last change was typed, and was not pasted or recalled.
        self._pastes = Pastes()
        self.mentions = InputMentions(self._buffer, self._pastes)
        self._text = ""
        self._width = 77
        self._top = 0
        self._goal = (-1, 0)  # Moving up or down from this cursor aims for this column.

    @property
    def text(self) -> str:
        """The text has every paste whole, although the buffer may hold it folded."""
        return self._text

    @property
    def before_cursor(self) -> str:
        """This text is as it is shown, with its pastes folded."""
        return self._buffer.text[: self._buffer.cursor]

    @property
    def cursor(self) -> int:
        """This is the place of the cursor in `text`."""
        return len(self._pastes.unfolded(self.before_cursor))

    @property
    def has_folded_paste(self) -> bool:
        return LABEL.search(self._buffer.text) is not None

    def set_text(self, text: str) -> None:
        """Replace the text, with the cursor at its end. It can be undone."""
        self.history.reset()
        self._change(lambda: self._put(text))

    def set_edited_text(self, text: str) -> None:
        """Take the text back from the user's own editor, and trust the mentions that were added there."""
        before = self.text
        self.set_text(text)
        self.mentions.trust_added_since(before)

    def insert(self, text: str) -> None:
        """Insert typed text at the cursor, and trust the mention that it is part of."""
        self._change(lambda: self._buffer.insert(_with_newlines(text)), typing=len(text) == 1)
        self.mentions.trust_at(self._buffer.cursor)

    def paste(self, text: str) -> None:
        """Insert text, folded if it is long. A leading `!` is escaped, so that no paste becomes a command."""
        escape = "\\" if not self._buffer.cursor and syntax.escaped(text) != text else ""
        shown = self.remember_paste(text)
        self._change(lambda: self._buffer.insert(escape + shown))

    def remember_paste(self, text: str) -> str:
        """Treat this text as a paste whenever it appears here. Return what is shown for it."""
        self._pastes.forget_unused(self._buffer.can_reach)
        return self._pastes.add(_with_newlines(text))

    def act(self, action: str) -> None:
        """Do an editing action of the key table, or any other method of `EditBuffer`."""
        own: dict[str, Callable[[], None]] = {
            "previous_line": lambda: self._move_by_row(-1),
            "next_line": lambda: self._move_by_row(1),
            "previous_history": lambda: self._put(self.history.step(self.text, 1)),
            "next_history": lambda: self._put(self.history.step(self.text, -1)),
            "reverse_search_history": lambda: self._put(self.history.search(self.text)),
            "fold_paste": self._fold_or_unfold,
            "kill_buffer": self._cut_all,
        }
        self._change(
            own.get(action) or getattr(self._buffer, action), typing=action == "backward_delete_char"
        )

    async def complete(
        self, client: Client, cwd: str, skills: Sequence[SkillInfo] = (), step: int = 1
    ) -> None:
        """Complete as far as is certain and list the choices. A further call steps through them."""
        if self.popup and self.popup.cycles:
            self.move_choice(step)
            return
        typed = self.before_cursor
        found = await completion.candidates(client, cwd, typed, skills)
        if found and typed == self.before_cursor:
            shared = os.path.commonprefix([each.text for each in found])  # noqa: RUF071
            if len(found) == 1 or shared.lower().startswith(typed[found[0].start :].lower()):
                self._take(found[0].start, shared)
            self.popup = CompletionPopup(found, cycles=True) if len(found) > 1 else None

    def move_choice(self, step: int) -> None:
        if popup := self.popup:
            popup.move(step)
            if popup.cycles and (choice := popup.choice):
                self._take(choice.start, choice.text)
                self.popup = popup

    def take_choice(self) -> None:
        if choice := self.popup and self.popup.choice:
            self._take(choice.start, choice.text, typing=True)

    def dismiss(self) -> None:
        """Close the popup."""
        self._change(lambda: None)

    def forget(self, erased: set[str]) -> None:
        """Leave no way back to lines that were erased from the history."""
        self._change(lambda: self._put(self.history.forget(self.text, erased)))
        self._buffer.forget_past()
        self._pastes.forget_unused(self._buffer.can_reach, keep=0)

    def layout(self, width: int, max_rows: int, placeholder: str = "", focus: bool = True) -> StyledText:
        """Return the rows around the cursor, below as much of the popup as fits within `max_rows`."""
        text, margin = self._buffer.text, 2 if width >= _PROMPT_FROM else 0
        self._width = max(1, width - margin - 1)
        shown = self.popup.rows(width, max(0, min(_POPUP_ROWS, max_rows - 1))) if self.popup and focus else []
        rows = self._in_view(max(1, max_rows - len(shown)))
        y = len(shown) + next(n for n, row in enumerate(rows) if row.last >= self._buffer.cursor)
        x = max(0, min(width - 1, margin + self._column(rows[y - len(shown)])))
        for row in rows:
            hides_more = row.start > 0 if row is rows[0] else row is rows[-1] and row.end < len(text)
            prompt = ("dim", "⋮ ") if hides_more else ("", "  ")
            if not row.start:
                prompt = ("accent" if focus else "dim", "› ")
            shown.append([prompt, *self._styled(row)] if margin else self._styled(row))
        if not text:
            shown[-1].append(("dim", one_line(placeholder)))
        return styled(*map(tuple, shown), cursor=(x, y))

    def _in_view(self, height: int) -> list[wrapping.WrappedRow]:
        """Return the rows around the cursor, scrolled no further than needed."""
        above = list(islice(wrapping.before(self._buffer.text, self._buffer.cursor, self._width), height - 1))
        below = list(islice(wrapping.after(self._buffer.text, self._buffer.cursor, self._width), height))
        kept = max(sum(each.last >= self._top for each in above), height - len(below))
        rows = [*reversed(above[:kept]), *below][:height]
        self._top = rows[0].start
        return rows

    def _styled(self, row: wrapping.WrappedRow) -> Row:
        text, at, spans = self._buffer.text, row.start, []
        for label in LABEL.finditer(text, max(0, row.start - LABEL_CHARS), row.end + LABEL_CHARS):
            start, end = max(label.start(), row.start), min(label.end(), row.end)
            if start < end:
                spans += [("", text[at:start]), ("accent", text[start:end].replace(LABEL_SPACE, " "))]
                at = end
        return [(style, cells.displayable(part)) for style, part in (*spans, ("", text[at : row.end]))]

    def _column(self, row: wrapping.WrappedRow) -> int:
        return cells.width_of(cells.displayable(self._buffer.text[row.start : self._buffer.cursor]))

    def _move_by_row(self, step: int) -> None:
        current, *below = islice(wrapping.after(self._buffer.text, self._buffer.cursor, self._width), 2)
        target = next(
            iter(below) if step > 0 else wrapping.before(self._buffer.text, self._buffer.cursor, self._width),
            None,
        )
        if target is None:
            self._put(self.history.step(self.text, -step))
            return
        column = self._goal[1] if self._goal[0] == self._buffer.cursor else self._column(current)
        line = printable(self._buffer.text[target.start : target.last])
        at = target.start + cells.fitting(line, 0, column)
        self._buffer.cursor = self._buffer.outside_label(at, forward=step > 0)
        self._goal = (self._buffer.cursor, column)

    def _take(self, start: int, text: str, typing: bool = False) -> None:
        start = self._buffer.outside_label(start, forward=True)
        self._change(lambda: self._buffer.replace(start, self._buffer.cursor, text, "complete"), typing)
        self.mentions.trust_at(start + len(text.rstrip()))

    def _put(self, text: str) -> None:
        if text != self.text:
            with self.mentions.replacing_text():
                self._buffer.replace(0, len(self._buffer.text), self._pastes.folded(_with_newlines(text)))

    def _fold_or_unfold(self) -> None:
        shown, before = self._buffer.text, self.before_cursor
        change = self._pastes.unfolded if self.has_folded_paste else self._pastes.folded
        if (changed := change(shown)) != shown:
            self._buffer.replace(0, len(shown), changed)
            if changed.startswith(before := change(before)):
                self._buffer.cursor = len(before)

    def _cut_all(self) -> None:
        self._buffer.kill_buffer()
        self.history.reset()

    def _change(self, change: Callable[[], None], typing: bool = False) -> None:
        before = self._buffer.text
        change()
        self.popup, self.typing = None, typing
        if self._buffer.text != before:
            self._text = self._pastes.unfolded(self._buffer.text)
            self._on_change()


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
