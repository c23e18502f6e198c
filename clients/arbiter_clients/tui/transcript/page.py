"""Walks the rows of a list of items, laying out only the pieces that it passes."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from arbiter_clients.tui.transcript import cells, layout
from arbiter_clients.tui.transcript.cells import Row
from arbiter_clients.tui.transcript.items import Item


class Spot(NamedTuple):
    """A row of a piece of an item, each by its index."""

    item: int
    piece: int = 0
    row: int = 0


class Anchor(NamedTuple):
    """A place that outlasts changes to the list and the width. `row` counts rows at `width`."""

    item: Item
    piece: int = 0
    row: int = 0
    width: int = 0


class Page:
    def __init__(self, items: list[Item], width: int, unfolded: bool) -> None:
        self.items = items
        self.end = Spot(len(items))
        self._width = width
        self._unfolded = unfolded

    def anchor(self, spot: Spot) -> Anchor:
        return Anchor(self.items[spot.item], spot.piece, spot.row, self._width)

    def locate(self, anchor: Anchor) -> Spot | None:
        """None if the item is gone. At another width, the row that holds the same letters."""
        if anchor.item not in self.items:
            return None
        index, pieces = self.items.index(anchor.item), anchor.item.pieces(self._unfolded)
        if anchor.piece >= len(pieces):
            return Spot(index, max(0, len(pieces) - 1))
        piece, row = pieces[anchor.piece], anchor.row
        rows = layout.rows(piece, self._width)
        if row and anchor.width != self._width:
            passed = sum(map(_letters, layout.rows(piece, anchor.width)[:row]))
            row = next((n for n, total in enumerate(accumulate(map(_letters, rows))) if total > passed), row)
        return Spot(index, anchor.piece, max(0, min(row, len(rows) - 1)))

    def down(self, start: Spot) -> Iterator[tuple[Spot, Row]]:
        """The rows from `start` on."""
        _, piece, row = start
        for item in range(start.item, len(self.items)):
            pieces = self.items[item].pieces(self._unfolded)
            for at in range(piece, len(pieces)):
                rows = layout.rows(pieces[at], self._width)
                yield from ((Spot(item, at, n), rows[n]) for n in range(row, len(rows)))
                row = 0
            piece = 0

    def up(self, start: Spot) -> Iterator[Spot]:
        """The rows before `start`, nearest first."""
        for item in range(min(start.item, len(self.items) - 1), -1, -1):
            pieces = self.items[item].pieces(self._unfolded)
            last = min(start.piece, len(pieces) - 1) if item == start.item else len(pieces) - 1
            for at in range(last, -1, -1):
                rows = start.row if (item, at) == start[:2] else len(layout.rows(pieces[at], self._width))
                yield from (Spot(item, at, n) for n in range(rows - 1, -1, -1))


def _letters(row: Row) -> int:
    return sum(map(str.isalnum, cells.text_of(row)))
