"""Tables that fit the width: cells wrap, and where columns would be too narrow, rows become records."""

from itertools import zip_longest

from arbiter_clients.tui.transcript import cells
from arbiter_clients.tui.transcript.cells import Row

_GAP = 2
_NARROWEST = 8


def render(grid: list[list[Row]], aligns: list[str], width: int) -> list[Row]:
    """The first line of `grid` is the header."""
    wanted = [max(1, *map(_width, column)) for column in zip(*grid, strict=True)]
    room = width - _GAP * (len(wanted) - 1)
    if sum(min(each, _NARROWEST) for each in wanted) > room:
        return _records(grid, width)
    widths = _shared(wanted, room)
    rows: list[Row] = []
    for number, line in enumerate(grid):
        wrapped = [cells.wrap(cell, each) for cell, each in zip(line, widths, strict=True)]
        for parts in zip_longest(*wrapped):
            placed = zip(parts, widths, aligns, strict=True)
            rows.append([span for part, each, align in placed for span in _aligned(part or [], each, align)])
        if not number:
            rows.append([("border", (" " * _GAP).join("─" * each for each in widths))])
    return rows


def _width(cell: Row) -> int:
    return cells.width_of(cells.shown(cells.text_of(cell)))


def _shared(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get what they want, and the others share the rest."""
    widths = list(wanted)
    for done, column in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[column] = min(wanted[column], room // (len(wanted) - done))
        room -= widths[column]
    return widths


def _aligned(part: Row, width: int, align: str) -> Row:
    spare = max(0, width - _width(part))
    before = {"right": spare, "center": spare // 2}.get(align, 0)
    return cells.pad([("", " " * before), *part], width + _GAP)


def _records(grid: list[list[Row]], width: int) -> list[Row]:
    rows: list[Row] = []
    for line in grid[1:] or [[[] for _ in grid[0]]]:
        rows.append([])
        for name, cell in zip(grid[0], line, strict=True):
            rows += cells.wrap([*name, ("dim", ": "), *cell], width)
    return rows[1:]
