"""The viewport decides which rows are on screen, and lays out only the pieces that it passes."""

from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Row
from arbiter_clients.tui.transcript import layout
from arbiter_clients.tui.transcript.items import TranscriptItem, TranscriptNote
from arbiter_clients.tui.transcript.window import EntryWindow


class RowPosition(NamedTuple):
    """A position names a row of a piece of an item, each by its index."""

    item: int
    piece: int = 0
    row: int = 0


class ScrollAnchor(NamedTuple):
    """An anchor is a position that outlasts changes to the list and the width. `row` counts rows at `width`."""

    item: TranscriptItem
    piece: int = 0
    row: int = 0
    width: int = 0


def _letters(row: Row) -> int:
    return sum(map(str.isalnum, cells.text_of(row)))


class Viewport:
    """A viewport is the visible part of the entries. It starts at `top`, or follows the end if that is None."""

    def __init__(self, window: EntryWindow) -> None:
        self.window = window
        self.width, self.height = 78, 24
        self.top: ScrollAnchor | None = None
        self.unfolded = False
        self._items: list[TranscriptItem] = []  # Each public method reads these afresh from the window.

    def rows(self) -> list[tuple[TranscriptItem, RowPosition, Row]]:
        self._items = self.window.items()
        found = islice(self._down(self._first()), self.height)
        return [(self._items[position.item], position, row) for position, row in found]

    def hides_end(self) -> bool:
        self._items = self.window.items()
        return self.window.newer or not (self.top is None or self._reaches_end(self._first()))

    def visible_ids(self, shown: list[TranscriptItem] | None = None) -> tuple[int, int]:
        """Return the ids of the first and last entries on screen. Passing the `shown` items saves finding them."""
        ids = [item.entry.id for item in shown or [item for item, _, _ in self.rows()] if item.entry.id]
        if ids:
            return ids[0], ids[-1]
        item = self.top.item if self.top else None
        nearest = item.after if isinstance(item, TranscriptNote) and item.after else self.window.last_id
        return nearest, nearest

    def scroll(self, lines: int) -> int:
        """Scroll down, or up if `lines` is negative. Return the lines that lie beyond the window."""
        self._items = self.window.items()
        first = self._first()
        if lines < 0:
            passed = list(islice(self._up(first), -lines))
            self._set_top(passed[-1] if passed else first)
            return lines + len(passed)
        ahead = [position for position, _ in islice(self._down(first), lines + self.height)]
        moved = max(0, len(ahead) - self.height)
        self._set_top(ahead[moved] if ahead else first)
        return lines - moved

    def reveal(self, anchor: ScrollAnchor, above: int) -> None:
        """Show a place, with some rows above it."""
        self._items = self.window.items()
        if position := self._locate(anchor):
            self._set_top([position, *islice(self._up(position), above)][-1])

    def refold(self, item: TranscriptItem | None) -> None:
        """Fold or unfold one item or all, keeping the same text at the top."""
        top = self.top
        before = top.item.pieces(self.unfolded)[top.piece : top.piece + 1] if top else []
        if item:
            item.open = not item.is_open(self.unfolded)
        else:
            self.unfolded = not self.unfolded
            for each in self.window.items():
                each.open = None
        if top and before:
            pieces = top.item.pieces(self.unfolded)
            kept = before[0] in pieces
            self.top = top._replace(piece=pieces.index(before[0])) if kept else ScrollAnchor(top.item)

    def _last_screen(self) -> RowPosition:
        return [RowPosition(0), *islice(self._up(RowPosition(len(self._items))), self.height)][-1]

    def _reaches_end(self, position: RowPosition) -> bool:
        return next(islice(self._down(position), self.height, None), None) is None

    def _first(self) -> RowPosition:
        position = self._locate(self.top) if self.top else None
        if position is None:
            self.top = None
        return position if position and not self._reaches_end(position) else self._last_screen()

    def _set_top(self, position: RowPosition) -> None:
        follows = not self._items or (self._reaches_end(position) and not self.window.newer)
        self.top = None if follows else ScrollAnchor(self._items[position.item], *position[1:], self.width)

    def _locate(self, anchor: ScrollAnchor) -> RowPosition | None:
        """Return None if the item is gone. At another width, find the row that holds the same letters."""
        if anchor.item not in self._items:
            return None
        index, pieces = self._items.index(anchor.item), anchor.item.pieces(self.unfolded)
        if anchor.piece >= len(pieces):
            return RowPosition(index, max(0, len(pieces) - 1))
        piece, row = pieces[anchor.piece], anchor.row
        rows = layout.rows(piece, self.width)
        if row and anchor.width != self.width:
            passed = sum(map(_letters, layout.rows(piece, anchor.width)[:row]))
            row = next((n for n, total in enumerate(accumulate(map(_letters, rows))) if total > passed), row)
        return RowPosition(index, anchor.piece, max(0, min(row, len(rows) - 1)))

    def _down(self, start: RowPosition) -> Iterator[tuple[RowPosition, Row]]:
        """Yield the rows from `start` on."""
        _, piece, row = start
        for item in range(start.item, len(self._items)):
            pieces = self._items[item].pieces(self.unfolded)
            for at in range(piece, len(pieces)):
                rows = layout.rows(pieces[at], self.width)
                yield from ((RowPosition(item, at, n), rows[n]) for n in range(row, len(rows)))
                row = 0
            piece = 0

    def _up(self, start: RowPosition) -> Iterator[RowPosition]:
        """Yield the positions before `start`, nearest first."""
        for item in range(min(start.item, len(self._items) - 1), -1, -1):
            pieces = self._items[item].pieces(self.unfolded)
            last = min(start.piece, len(pieces) - 1) if item == start.item else len(pieces) - 1
            for at in range(last, -1, -1):
                rows = start.row if (item, at) == start[:2] else len(layout.rows(pieces[at], self.width))
                yield from (RowPosition(item, at, n) for n in range(rows - 1, -1, -1))
