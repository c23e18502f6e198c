"""The screen of a review has a header, the list of files beside the diff, the comment's input, and a status line."""

import os
from typing import Any

import urwid

from arbiter_clients.connection.mirror import Mirror
from arbiter_clients.display.text import counted
from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.keys.hints import hint_row
from arbiter_clients.tui.review import view
from arbiter_clients.tui.review.state import Review
from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Line
from arbiter_clients.tui.screen.widgets import (
    BLANK,
    WHEEL_LINES,
    LazyList,
    WidgetWrapper,
    columns,
    line,
    pile,
    styled,
)

_FILE_LIST_FROM_COLS = 110  # A narrower screen lists the files above the diff.
_INPUT_ROWS = 6
_HINTS = {
    "diff_help": "keys",
    "diff_close": "close",
    "diff_comment": "comment",
    "diff_send": "send",
    "diff_land": "land",
    "diff_next_file": "next file",
    "diff_turns": "turns",
    "diff_revert": "revert",
    "diff_select": "select",
    "diff_files": "find a file",
    "diff_next_change": "next change",
}
_SELECTING_HINTS = {"diff_comment": "comment on these lines", "list_close": "cancel"}
_WRITING_HINTS = {"list_accept": "done", "newline": "new line"}


class ReviewScreen:
    """This class lays a review out, and passes clicks and the wheel to it."""

    def __init__(self, context: TuiContext, mirror: Mirror, review: Review) -> None:
        self._context = context
        self._mirror = mirror
        self._review = review
        self._file_list = LazyList(self._click_file, lambda rows: self._file_list.scroll(rows))
        self._diff_area = _DiffArea(review)

    def layout(self, cols: int, rows: int) -> urwid.Widget:
        review = self._review
        editor = review.editor.layout(cols, _INPUT_ROWS, "Write a comment") if review.writing else None
        input_rows = max(0, min(editor.height + 1, rows - 3)) if editor else 0
        height = max(1, rows - 2 - input_rows)
        left = min(44, cols // 4) if cols >= _FILE_LIST_FROM_COLS else 0
        review.fit(max(1, cols - left - 2), height, lists_files=not left)
        body = self._diff_area.around(styled(*self._diff_lines(cols - left)))
        if left:
            border = styled(*[(("border", "│"),)] * height)
            body = columns(
                (left - 1, self._files(left - 1, height)), (1, border), (cols - left, body), focus=2
            )
        parts = [(1, styled(self._header(cols))), (height, body)]
        if editor and review.writing and input_rows > 1:
            title = ("bold", f" Comment on {review.writing.place} ")
            rule = ("border.focus", "─")
            parts += [(1, styled(line(cols, rule, title, fill=rule))), (input_rows - 1, editor)]
        return pile(*parts, (1, styled(self._status(cols))), focus=len(parts) - 1) if rows > 2 else BLANK

    def _header(self, width: int) -> Line:
        review, conversation = self._review, self._mirror.state.conversation
        files, section = review.document.diff.files, review.viewport.cursor[0]
        file = review.document.file(section)
        shown = f"One turn: {review.turn.prompt[: width // 6]}" if review.turn else "All changes"
        about = f"{conversation.title} [{conversation.id}]"
        if file and review.document.lists_files:  # Nothing else on a narrow screen names the file.
            about = os.path.basename(file.path)
        total = counted(len(files), "file")
        facts = [("", f" {section} of {total} " if section else f" {total} "), *view.counts(files)]
        if unsent := len(review.comments.by_key):
            facts.append(("accent", f"· {unsent} unsent "))
        if self._mirror.state.approvals:
            facts.append(("warning", "· an approval waits "))
        elif self._mirror.state.turn:
            facts.append(("accent", "· ◐ working "))
        return line(
            width,
            ("bold", f" {shown}"),
            ("dim", f" · {about}"),
            right=tuple(facts) if review.is_loaded else (),
        )

    def _diff_lines(self, width: int) -> list[Line]:
        review = self._review
        if not review.is_loaded:
            return [(("dim", " Comparing…"),)]
        first, last = review.selection
        lines = []
        for position, row in review.viewport.visible():
            mark = ("accent", "▶ " if position == review.viewport.cursor else "▌ ")
            lines.append(tuple(cells.pad([mark if first <= position <= last else ("", "  "), *row], width)))
        return lines

    def _files(self, width: int, height: int) -> urwid.Widget:
        review = self._review
        files, current = review.document.diff.files, review.viewport.cursor[0] - 1
        commented = {each.path for each in review.comments.by_key.values()}

        def draw(index: int) -> list[Line]:
            file = files[index]
            return [
                view.file_row(file, width, "selected" if index == current else "", file.path in commented)
            ]

        return self._file_list.layout((width, height), len(files), draw, max(0, current))

    def _status(self, width: int) -> Line:
        context, review = self._context, self._review
        if context.connection_problem:
            return line(width, ("", f" {context.connection_problem}"), style="match")
        if context.message:
            return line(width, ("", " "), context.message)
        words = _WRITING_HINTS if review.writing else _SELECTING_HINTS if review.selection_start else _HINTS
        if not self._mirror.state.conversation.task:
            words = {action: text for action, text in words.items() if action != "diff_land"}
        return line(width, *hint_row(context.keymap, words, width))

    def _click_file(self, index: int, column: int) -> None:
        if not self._review.writing:
            self._review.viewport.go_to((index + 1, 0))


class _DiffArea(WidgetWrapper):
    """A click in this area moves the cursor, and the wheel scrolls."""

    def __init__(self, review: Review) -> None:
        super().__init__(BLANK)
        self._review = review

    def mouse_event(self, size: Any, event: str, button: int, col: int, row: int, focus: bool) -> bool:
        viewport = self._review.viewport
        shown = [position for position, _ in viewport.visible()]
        if button in WHEEL_LINES:
            viewport.scroll(WHEEL_LINES[button])
        elif row < len(shown) and not self._review.writing:
            viewport.cursor = shown[row]
        return True
