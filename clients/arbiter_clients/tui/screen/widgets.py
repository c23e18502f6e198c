"""These helpers build urwid widgets from styled text.

Each part of the screen has a `layout` method that returns widgets for its present state and sends no call. The
helpers return the same widget for the same arguments, so urwid renders again only what has changed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import urwid

from arbiter_clients.display.text import printable
from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Line, Row, Span

Sized = tuple[int, urwid.Widget]  # A container gives this many rows or columns to the widget.

BLANK = urwid.SolidFill()
LEFT_BUTTON = 1
WHEEL_LINES = {4: -3, 5: 3}  # Each wheel button scrolls by this many lines.
_SPACES = str.maketrans("\n\t", "  ")
_CHARS_PER_CELL = 16  # No joined emoji has more characters, so text beyond that need not be measured.


@lru_cache(1024)
def line(width: int, *left: Span, right: Line = (), fill: Span = ("", " "), style: str = "") -> Line:
    """Fit text to one line, with `right` at its far end. A `style` replaces the style of every span."""
    tail, room = _fit(right, width)
    head, room = _fit(left, room)
    return tuple((style or own, text) for own, text in (*head, (fill[0], fill[1] * room), *tail))


def lines(width: int, rows: Iterable[Row], indent: int = 0) -> list[Line]:
    """Fit wrapped rows to a width. A space that hangs past the edge is dropped without an ellipsis."""
    trimmed = (cells.cut(row, 0, len(cells.text_of(row).rstrip(" "))) for row in rows)
    return [line(width, ("", " " * indent), *row) for row in trimmed]


def _fit(spans: Line, room: int) -> tuple[Row, int]:
    """Return the spans cut to fit, and the room that is left."""
    if room <= 0:
        return [], 0
    most = (room + 1) * _CHARS_PER_CELL
    kept = cells.shorten([(style, printable(text[:most]).translate(_SPACES)) for style, text in spans], room)
    return kept, max(0, room - cells.width_of(cells.text_of(kept)))


class StyledText(urwid.Widget):
    """This widget shows lines that are already wrapped and safe to display."""

    _sizing = frozenset([urwid.BOX, urwid.FLOW])

    def __init__(self, content: Sequence[Sequence[Span]], cursor: tuple[int, int] | None = None) -> None:
        super().__init__()
        self.height = len(content)
        self._content = content
        self._cursor = cursor

    def rows(self, size: tuple[int], focus: bool = False) -> int:
        return self.height

    def render(self, size: Any, focus: bool = False) -> urwid.Canvas:
        width, height = size if len(size) == 2 else (size[0], self.height)
        content = [*self._content[:height], *(() for _ in range(height - self.height))]
        return cells.canvas(content, width, self._cursor if focus else None)


@lru_cache(256)
def styled(*content: Line, cursor: tuple[int, int] | None = None) -> StyledText:
    return StyledText(content, cursor)


def pile(*parts: Sized, focus: int = 0) -> urwid.Widget:
    return _container(urwid.Pile, parts, focus)


def columns(*parts: Sized, focus: int = 0) -> urwid.Widget:
    return _container(urwid.Columns, parts, focus)


frame = lru_cache(4)(urwid.Frame)
_build = lru_cache(64)(lambda kind, parts: kind(parts))


def _container(kind: type, parts: tuple[Sized, ...], focus: int) -> urwid.Widget:
    container: urwid.Pile | urwid.Columns = _build(kind, parts)
    container.focus_position = focus
    return container


class WidgetWrapper(urwid.WidgetPlaceholder[urwid.Widget]):
    """A wrapper lasts from frame to frame, while the widget inside it changes."""

    def around(self, widget: urwid.Widget) -> urwid.Widget:
        if widget is not self.original_widget:
            self.original_widget = widget
        return self


class MouseArea(WidgetWrapper):
    """This wrapper reports clicks, and any turn of the wheel that the widget inside does not take."""

    def __init__(self, on_wheel: Callable[[int], object], on_click: Callable[[], None] | None = None) -> None:
        super().__init__(BLANK)
        self._on_wheel, self._on_click = on_wheel, on_click

    def mouse_event(self, size: Any, event: str, button: int, col: int, row: int, focus: bool) -> bool:
        taken = self.original_widget.mouse_event(size, event, button, col, row, focus)
        if button in WHEEL_LINES and not taken:
            self._on_wheel(WHEEL_LINES[button])
        elif button == LEFT_BUTTON and self._on_click:
            self._on_click()
        return True


class _ListRow(StyledText):
    """A click on this row moves the focus of its list there."""

    _selectable = True

    def mouse_event(self, size: Any, event: str, button: int, col: int, row: int, focus: bool) -> bool:
        return True


_list_row = lru_cache(256)(_ListRow)


class _RowWalker(urwid.ListWalker[int, _ListRow]):
    """This walker builds a row only when its list asks for it."""

    def __init__(self) -> None:
        self.focus = self.count = 0
        self.draw: Callable[[int], Sequence[Line]] = lambda index: []
        self.drawn: dict[int, tuple[Line, ...]] = {}

    def __getitem__(self, index: int) -> _ListRow:
        if not 0 <= index < self.count:
            raise IndexError(index)
        if index not in self.drawn:
            self.drawn[index] = tuple(self.draw(index))
        return _list_row(self.drawn[index])

    def next_position(self, index: int) -> int:
        return index + 1

    def prev_position(self, index: int) -> int:
        return index - 1

    def set_focus(self, index: int) -> None:
        self.focus = index


class LazyList(urwid.ListBox[int]):
    """This list of any length builds only its visible rows. `on_click` gets a row's index and a column."""

    def __init__(self, on_click: Callable[[int, int], object], on_wheel: Callable[[int], object]) -> None:
        self._rows = _RowWalker()
        super().__init__(self._rows)
        self._on_click, self._on_wheel = on_click, on_wheel
        self._size = (1, 1)

    def layout(
        self, size: tuple[int, int], count: int, draw: Callable[[int], Sequence[Line]], reveal: int | None
    ) -> "LazyList":
        """`draw` returns the lines of a row. The list scrolls no further than it must to show row `reveal`."""
        self._size, rows = (max(1, size[0]), max(1, size[1])), self._rows
        if count != rows.count or any(tuple(draw(index)) != old for index, old in rows.drawn.items()):
            rows.count, rows.focus, rows.drawn = count, max(0, min(rows.focus, count - 1)), {}
            self._invalidate()
        rows.draw = draw
        if reveal is not None and reveal < count and reveal != rows.focus:
            self.set_focus(reveal, "above" if reveal > rows.focus else "below")
            self._invalidate()
        return self

    @property
    def first_visible(self) -> int:
        middle, above, _ = self.calculate_visible(self._size)
        return self._rows.focus - len(above.fill) if middle and above else 0

    def scroll(self, rows: int) -> None:
        if count := self._rows.count:
            self._rows.drawn = {}
            self.change_focus(self._size, max(0, min(count - 1, self.first_visible + rows)))

    def mouse_event(self, size: Any, event: str, button: int, col: int, row: int, focus: bool) -> bool:
        if button in WHEEL_LINES:
            self._on_wheel(WHEEL_LINES[button])
        elif super().mouse_event(size, event, button, col, row, focus):
            self._on_click(self._rows.focus, col)
        return True
