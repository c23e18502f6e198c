"""Which rows of the window are on screen."""

from itertools import islice

from arbiter_clients.tui.transcript.cells import Row
from arbiter_clients.tui.transcript.items import Item
from arbiter_clients.tui.transcript.page import Anchor, Page, Spot
from arbiter_clients.tui.transcript.window import Window


class Viewport:
    """`top` holds the first row in place. While it is None, the view follows the end."""

    def __init__(self, window: Window, size: tuple[int, int]) -> None:
        self.window = window
        self.width, self.height = size
        self.top: Anchor | None = None
        self.unfolded = False

    def page(self) -> Page:
        return Page(self.window.items(), self.width, self.unfolded)

    def rows(self) -> list[tuple[Item, Spot, Row]]:
        page = self.page()
        found = islice(page.down(self._first(page)), self.height)
        return [(page.items[spot.item], spot, row) for spot, row in found]

    def hides_end(self) -> bool:
        page = self.page()
        return self.window.newer or (self.top is not None and not self._reaches_end(page, self._first(page)))

    def seen(self) -> tuple[int, int]:
        """The ids of the first and last entries on screen."""
        ids = [item.entry.id for item, _, _ in self.rows() if item.entry.id]
        if ids:
            return ids[0], ids[-1]
        nearest = getattr(self.top and self.top.item, "after", None) or self.window.last_id
        return nearest, nearest

    def scroll(self, lines: int) -> int:
        """Down, or up if negative. Returns the lines that lie beyond the window."""
        page = self.page()
        first = self._first(page)
        if lines < 0:
            passed = list(islice(page.up(first), -lines))
            self._hold(page, passed[-1] if passed else first)
            return lines + len(passed)
        ahead = [spot for spot, _ in islice(page.down(first), lines + self.height)]
        moved = max(0, len(ahead) - self.height)
        self._hold(page, ahead[moved] if ahead else first)
        return lines - moved

    def reveal(self, anchor: Anchor, above: int) -> None:
        """Show a place, with some rows above it."""
        page = self.page()
        if spot := page.locate(anchor):
            self._hold(page, [spot, *islice(page.up(spot), above)][-1])

    def refold(self, item: Item | None) -> None:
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
            self.top = (
                top._replace(piece=pieces.index(before[0])) if before[0] in pieces else Anchor(top.item)
            )

    def _last_screen(self, page: Page) -> Spot:
        return [Spot(0), *islice(page.up(page.end), self.height)][-1]

    def _reaches_end(self, page: Page, spot: Spot) -> bool:
        return next(islice(page.down(spot), self.height, None), None) is None

    def _first(self, page: Page) -> Spot:
        spot = page.locate(self.top) if self.top else None
        if spot is None:
            self.top = None
        return self._last_screen(page) if spot is None or self._reaches_end(page, spot) else spot

    def _hold(self, page: Page, spot: Spot) -> None:
        follows = not page.items or (self._reaches_end(page, spot) and not self.window.newer)
        self.top = None if follows else page.anchor(spot)
