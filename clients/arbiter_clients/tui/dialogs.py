"""Floating windows. One at a time hears the keys, and each ends with an answer or with None."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from arbiter_clients.tui.composer import Field
from arbiter_clients.tui.drawing import Area, Sheet, Target, window_start
from arbiter_clients.tui.transcript import cells
from arbiter_clients.tui.transcript.cells import Row, Span

T = TypeVar("T")


class Dialog(Generic[T]):
    """With a `field`, typing goes there. Actions are named as in the key table."""

    field: Field | None = None
    places: tuple[str, ...] = ("list",)
    expected = True  # Whether it opened as the direct result of the user's last key.

    def __init__(self, title: str) -> None:
        self.title = title
        self.on_finish: Callable[[], None] = lambda: None
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def finish(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)
            self.on_finish()

    def act(self, action: str) -> None:
        if action == "list_close":
            self.finish(None)

    def type(self, text: str) -> bool:
        """Returns whether the text was taken."""
        if self.field:
            self.field.editor.insert(text)
        return self.field is not None

    def draw(self, sheet: Sheet) -> None:
        raise NotImplementedError

    def frame(
        self, sheet: Sheet, width: int, height: int, hint: str, at: tuple[int, int] | None = None
    ) -> Area:
        """Draw a box around this much room, or as much as there is, and return the room."""
        screen = sheet.area
        width, height = min(width + 4, screen.width), min(height + 2, screen.height)
        x, y = at or ((screen.width - width) // 2, (screen.height - height) // 3)
        box = Area(min(x, screen.width - width), max(0, min(y, screen.height - height)), width, height)
        sheet.fade()
        sheet.erase(box)
        sheet.targets[:] = [Target(screen, partial(self.finish, None)), Target(box, lambda: None)]
        edge = "border.focus"
        for row, ends, words in ((0, "╭╮", ("bold", f" {self.title} ")), (height - 1, "╰╯", ("dim", hint))):
            if row or ends == "╭╮":
                sheet.write(
                    box.row(row), (edge, f"{ends[0]}─"), words, right=[(edge, ends[1])], fill=(edge, "─")
                )
        for side in {box.x, box.x + max(0, width - 1)}:
            sheet.rule(Area(side, box.y + 1, min(1, width), max(0, height - 2)), edge)
        return box.inset(2, 2, 1, 1)


class ListDialog(Dialog[T]):
    """A dialog with a selection among `count` rows."""

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self.index = self._start = 0
        self._shown = 1

    @property
    def count(self) -> int:
        raise NotImplementedError

    def accept(self) -> None:
        raise NotImplementedError

    def act(self, action: str) -> None:
        steps = {"list_up": -1, "list_down": 1, "list_page_up": -self._shown, "list_page_down": self._shown}
        if step := (steps | {"list_first": -self.count, "list_last": self.count}).get(action):
            self.move(step)
        elif action == "list_accept" and self.count:
            self.accept()
        else:
            super().act(action)

    def move(self, step: int) -> None:
        self.index = max(0, min(self.count - 1, self.index + step))

    def rows(self, sheet: Sheet, area: Area, each: int = 1) -> list[tuple[int, Area]]:
        """The index and place of the rows in view, which are `each` lines high. A click accepts one."""
        self._shown = max(1, area.height // each)
        self.move(0)
        self._start = window_start(self._start, self.index, self.count, self._shown)
        sheet.targets.append(Target(area, wheel=self.move))
        places = []
        for offset, index in enumerate(range(self._start, min(self.count, self._start + self._shown))):
            place = area.inset(top=offset * each)
            places.append((index, place._replace(height=min(each, place.height))))
            sheet.targets.append(Target(places[-1][1], partial(self.click, index, self.accept)))
        return places

    def click(self, index: int, then: Callable[[], object]) -> None:
        if index < self.count:
            self.index = index
            then()

    def look(self, index: int) -> str:
        return "selected" if index == self.index else ""


class Menu(ListDialog[str]):
    """A few options by their keys, under an optional text. The answer is the key."""

    def __init__(
        self, title: str, options: dict[str, str], text: str = "", at: tuple[int, int] | None = None
    ) -> None:
        super().__init__(title)
        self._options = list(options.items())
        self._text = text
        self._at = at

    @property
    def count(self) -> int:
        return len(self._options)

    def accept(self) -> None:
        self.finish(self._options[self.index][0])

    def type(self, text: str) -> bool:
        if known := text.lower() in dict(self._options):
            self.finish(text.lower())
        return known

    def shortcut(self, key: str) -> str:
        return key

    @property
    def hint(self) -> str:
        return ""

    def draw(self, sheet: Sheet) -> None:
        width = max(16, len(self.hint), *(cells.width_of(label) + 5 for _, label in self._options))
        width = min(sheet.cols() - 4, max(width, min(72, len(self._text))))
        text = [*cells.wrap([("", self._text)], width), []] if self._text else []
        inner = self.frame(sheet, width, len(text) + self.count, self.hint, self._at)
        top, options = inner.take_bottom(self.count)
        if len(text) > top.height > 1:
            text[top.height - 1 :] = [[("dim", f"… and {len(text) - top.height} more lines")]]
        sheet.lines(top, text)
        for index, row in self.rows(sheet, options):
            key, label = self._options[index]
            sheet.write(row, ("accent", f" {self.shortcut(key)}  "), ("", label), over=self.look(index))


class Picker(ListDialog[int]):
    """Options filtered as you type. What follows a tab or a newline in one is its description."""

    places = ("list", "input")

    def __init__(self, title: str, options: list[str]) -> None:
        super().__init__(title)
        self.field = Field(self._filter)
        self._options = options
        self._matches = list(range(len(options)))
        self._tall = any("\n" in each for each in options)
        self._foot_rows = 3 * any("\t" in each for each in options)
        self._column = min(34, max((each.find("\t") for each in options), default=0) + 2)
        self._width = max([len(title) + 2, 40, *(len(each) + self._column for each in options)])

    @property
    def count(self) -> int:
        return len(self._matches)

    def accept(self) -> None:
        self.finish(self._matches[self.index])

    def draw(self, sheet: Sheet) -> None:
        assert self.field
        each = 3 if self._tall else 1
        height = min(len(self._options) * each + 2 + self._foot_rows, max(8, sheet.rows() - 6))
        place = f" {self.index + 1} of {self.count} " if self.count else " No match "
        inner = self.frame(sheet, min(self._width, 110, max(56, sheet.cols() - 12)), height, place)
        self.field.draw(sheet, inner.row(0), True, "Type to filter")
        body, foot = inner.inset(top=2).take_bottom(self._foot_rows * (inner.height > 10))
        if self.count:  # A description is often too long for its row.
            about = self._options[self._matches[self.index]].partition("\t")[2]
            sheet.lines(foot.inset(left=1, top=1), cells.wrap([("", about)], foot.width - 1))
        for index, area in self.rows(sheet, body, each):
            head, _, detail = self._options[self._matches[index]].partition("\n")
            sheet.write(area.row(0), *self._columns(head), over=self.look(index))
            sheet.lines(area.inset(left=2, top=1), self._detail(detail, area.width - 2))

    def _columns(self, head: str) -> list[Span]:
        name, _, about = head.partition("\t")
        return [("", f" {name}"), ("dim", " " * max(2, self._column - len(name)) + about if about else "")]

    def _detail(self, detail: str, width: int) -> list[Row]:
        return cells.wrap([("dim", detail[:1000])], width)

    def _filter(self) -> None:
        assert self.field
        words = self.field.text.casefold().split()
        folded = map(str.casefold, self._options)
        self._matches = [index for index, each in enumerate(folded) if all(word in each for word in words)]
        self.index = 0


class Prompt(Dialog[str]):
    """Asks for text."""

    places = ("input", "list")

    def __init__(self, title: str, text: str = "", rows: int = 1) -> None:
        super().__init__(title)
        self.field = Field(lambda: None)
        self.field.editor.set_text(text)
        self._rows = rows

    def act(self, action: str) -> None:
        assert self.field
        if action == "list_accept":
            self.finish(self.field.text.strip())
        super().act(action)

    def draw(self, sheet: Sheet) -> None:
        assert self.field
        self.field.draw(sheet, self.frame(sheet, 64, self._rows, ""), True)
