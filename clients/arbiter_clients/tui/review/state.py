"""A review holds the diff on show, the user's place in it, and the comment that is being written."""

from collections.abc import Container

from msgspec.structs import replace

from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.editor.editor import Editor
from arbiter_clients.tui.review import view
from arbiter_clients.tui.review.comments import UnsentComments, new_comment
from arbiter_clients.tui.review.document import (
    CodeLine,
    FileLink,
    Item,
    Position,
    ReviewDocument,
    StrayComment,
)
from arbiter_clients.tui.review.viewport import ReviewViewport
from arbiter_protocol.methods.diffs import (
    COMMENT_CHARS,
    MOST_COMMENTS,
    Diff,
    DiffComment,
    DiffFile,
    DiffTurn,
    GetDiff,
)

_ROWS_ABOVE_A_CHANGE = 4


class Review:
    """`turn` is None while all turns are shown. `selection_start` is set while lines are being selected."""

    def __init__(self, context: TuiContext, conversation_id: int, turn: DiffTurn | None) -> None:
        self.conversation_id = conversation_id
        self.turn = turn
        self.is_loaded = False
        self.viewport = ReviewViewport(ReviewDocument(Diff([], "")), view.item_rows)
        self.comments = UnsentComments(context, conversation_id)
        self.selection_start: Position | None = None
        self.writing: DiffComment | None = None
        self.editor = Editor(self._typed, [])
        self._context = context

    @property
    def document(self) -> ReviewDocument:
        return self.viewport.document

    @property
    def item(self) -> Item:
        return self.document.item(self.viewport.cursor)

    @property
    def file(self) -> DiffFile | None:
        item = self.item
        return item.file if isinstance(item, FileLink) else self.document.file(self.viewport.cursor[0])

    @property
    def selection(self) -> tuple[Position, Position]:
        cursor = self.viewport.cursor
        return min(cursor, self.selection_start or cursor), max(cursor, self.selection_start or cursor)

    @property
    def is_commenting(self) -> bool:
        """This is true while lines are being selected for a comment, or the comment is being written."""
        return self.is_loaded and bool(self.selection_start or self.writing)

    async def fetch(self, turn: DiffTurn | None) -> Diff:
        diff = await self._context.client.call(GetDiff(self.conversation_id, turn.turn_id if turn else None))
        await self.comments.load()
        return diff

    def show_diff(self, diff: Diff, turn: DiffTurn | None) -> None:
        """If the diff is of the same turns as the one on show, the cursor stays near its line."""
        if diff != self.document.diff or turn != self.turn:
            same_diff, self.turn = self.is_loaded and turn == self.turn, turn
            self._show(ReviewDocument(diff, self.document.lists_files))
            if not same_diff:
                self._go_to_start()
        elif list(self.comments.by_key.values()) != self.document.comments:
            self._show(self.document)
        self.is_loaded = True

    def _go_to_start(self) -> None:
        """The cursor starts on the first file, unless the summary has something to show."""
        has_summary = len(self.document.items(0)) > 1
        self.viewport.go_to((0 if has_summary else 1, 0))

    def _show(self, document: ReviewDocument) -> None:
        """Show a document with the present comments, and find the cursor's line again."""
        viewport, (section, index) = self.viewport, self.viewport.cursor
        row, file = viewport.cursor_row, self.document.file(section)
        above = self.document.items(section)[index::-1]
        line = next((each.line for each in above if isinstance(each, CodeLine) and each.line.number), None)
        document.show_comments(self.comments.by_key.values())
        viewport.document, self.selection_start = document, None
        paths = [each.path for each in document.diff.files]
        if file and file.path not in paths:
            index = 0
        elif file:
            section = paths.index(file.path) + 1
            distances = [
                (
                    each.line.text != line.text,
                    abs(each.line.number - line.number),
                    each.line.kind != line.kind,
                    at,
                )
                for at, each in enumerate(document.items(section))
                if line and isinstance(each, CodeLine)
            ]
            index = min(distances)[-1] if distances else index
        viewport.go_to((section, index), row)

    def fit(self, width: int, height: int, lists_files: bool) -> None:
        self.viewport.resize(width, height)
        if lists_files != self.document.lists_files:
            row = self.viewport.cursor_row
            self.document.list_files(lists_files)
            self.viewport.go_to(self.viewport.cursor, row)

    def go_to_file(self, names: Container[str]) -> None:
        """Go to the first file that has one of these names, if any has."""
        files = enumerate(self.document.diff.files, 1)
        if section := next((at for at, each in files if each.path in names), None):
            self.viewport.go_to((section, 0))

    def next_file(self, step: int) -> None:
        section, index = self.viewport.cursor
        if step > 0 or not index:
            section += step
        if 0 <= section < len(self.document):
            self.viewport.go_to((section, 0))

    def next_change(self, step: int) -> None:
        position = self.document.beside(self.viewport.cursor, step)
        while position and not self._starts_a_change(position):
            position = self.document.beside(position, step)
        if position:
            self.viewport.go_to(position, _ROWS_ABOVE_A_CHANGE)

    def _starts_a_change(self, position: Position) -> bool:
        items, index = self.document.items(position[0]), position[1]
        return _is_change(items[index]) and not _is_change(items[index - 1])

    def next_comment(self) -> None:
        paths = {each.path for each in self.comments.by_key.values()}
        sections = [0, *(at for at, each in enumerate(self.document.diff.files, 1) if each.path in paths)]
        found = [
            (section, index)
            for section in sections
            for index, each in enumerate(self.document.items(section))
            if _comment_of(each)
        ]
        if found:
            later = [each for each in found if each > self.viewport.cursor]
            self.viewport.go_to((later or found)[0], self.viewport.height // 2)

    def toggle_selection(self) -> None:
        self.selection_start = None if self.selection_start else self.viewport.cursor

    def start_comment(self) -> None:
        """Edit the comment under the cursor, or start one on the selected lines, the cursor's line or its file."""
        first, last = self.selection
        comment = None if self.selection_start else _comment_of(self.item)
        if first[0] != last[0]:
            self._context.flash("A comment is about one file. Select lines in only one.", "warning")
            return
        if comment is None and len(self.comments.by_key) >= MOST_COMMENTS:
            self._context.flash(f"Send the {MOST_COMMENTS} comments before you add more.", "warning")
            return
        if comment is None and (file := self.file):
            items = self.document.items(first[0])[first[1] : last[1] + 1]
            lines = [each.line for each in items if isinstance(each, CodeLine) and each.line.number]
            comment = new_comment(file.path, lines)
        if comment is None:
            self._context.flash("Move to a line of a file to comment on it.", "warning")
            return
        self.editor = Editor(self._typed, [])
        self.editor.set_text(comment.text)
        self.writing = comment

    def finish_comment(self) -> None:
        self.writing, self.viewport.cursor = None, self.selection[1]
        self._show(self.document)
        if (below := self.document.beside(self.viewport.cursor, 1)) and _comment_of(
            self.document.item(below)
        ):
            self.viewport.move(1)

    def delete_comment(self) -> None:
        if comment := _comment_of(self.item):
            self.comments.set(replace(comment, text=""))
            self._show(self.document)

    def _typed(self) -> None:
        if len(self.editor.text) > COMMENT_CHARS:
            self.editor.act("undo")
            self._context.flash(f"A comment holds at most {COMMENT_CHARS:,} characters.", "warning")
        elif self.writing:
            self.comments.set(replace(self.writing, text=self.editor.text))


def _is_change(item: Item) -> bool:
    return isinstance(item, CodeLine) and item.line.kind in ("+", "-")


def _comment_of(item: Item) -> DiffComment | None:
    if isinstance(item, StrayComment):
        return item.comment
    return item if isinstance(item, DiffComment) else None
