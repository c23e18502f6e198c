"""A transcript lets the user scroll, select, search and copy one conversation."""

import re
from collections.abc import Callable
from contextlib import aclosing

from arbiter_clients.client import Client
from arbiter_clients.connection.mirror import Mirror
from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.widgets import StyledText
from arbiter_clients.tui.transcript import layout
from arbiter_clients.tui.transcript.items import NoteKind, TranscriptItem
from arbiter_clients.tui.transcript.loader import HistoryLoader
from arbiter_clients.tui.transcript.pieces import SplitText, code_blocks
from arbiter_clients.tui.transcript.viewport import ScrollAnchor, Viewport
from arbiter_clients.tui.transcript.window import EntryWindow
from arbiter_protocol import events
from arbiter_protocol.types import Entry

_MARGINS_FROM = 12  # In a narrower pane, text takes the whole width.
_TRIM_EVERY = 100  # A hidden pane is never painted, so it is trimmed after this many new entries.


class Transcript:
    """A transcript shows one conversation. Without `replay`, it starts empty until the user scrolls up."""

    def __init__(self, client: Client, mirror: Mirror, replay: bool, redraw: Callable[[], None]) -> None:
        self._client = client
        self._redraw = redraw
        self._window = EntryWindow(mirror, replay)
        self._viewport = Viewport(self._window)
        self._loader = HistoryLoader(client, self._viewport, replay, self._changed)
        self._selected: TranscriptItem | None = None
        self._query = ""
        self._match: ScrollAnchor | None = None
        self._streamed = False
        self._size = (0, 0)
        self._widget: StyledText | None = None
        self._newly_shown: list[TranscriptItem] | None = None

    @property
    def following(self) -> bool:
        """The view is following while it moves with new text."""
        return self._viewport.top is None

    def reopen(self, mirror: Mirror) -> "Transcript":
        """Close this transcript, and return a fresh one of the same size."""
        self.close()
        fresh = Transcript(self._client, mirror, True, self._redraw)
        fresh._viewport.width, fresh._viewport.height = self._viewport.width, self._viewport.height
        self._redraw()
        return fresh

    def close(self) -> None:
        self._loader.cancel()

    def on_event(self, event: events.Event) -> None:
        window = self._window
        if isinstance(event, events.Delta | events.Progress | events.ShellOutput):
            self._streamed = True
            self._redraw()
            return
        if isinstance(event, events.Snapshot):
            self._loader.failed = False
            if not window.newer:
                window.catch_up()
            if window.newer and self.following:
                self._load_end()
        elif isinstance(event, events.EntryAdded) and not window.newer:
            window.append([event.entry])
            if len(window.entries) % _TRIM_EVERY == 0 and not self._loader.busy:
                window.trim(*self._viewport.visible_ids())
        if isinstance(event, events.EntryAdded | events.TurnFinished):
            window.place_notes()
        self._changed()

    def take_streamed(self) -> None:
        """Have the next frame show the text that has streamed in since the last call."""
        if self._streamed:
            self._streamed, self._widget = False, None

    def layout(self, width: int, height: int) -> StyledText:
        if self._widget and self._size == (width, height):
            return self._widget
        viewport, margins = self._viewport, width >= _MARGINS_FROM
        viewport.width, viewport.height = max(1, width - 2 if margins else width), max(1, height)
        shown, rows = viewport.rows(), []
        for item, position, row in shown:
            if self._query:
                row = cells.highlighted(row, self._pattern, "match")
            margin = ("warning", "┃") if item is self._selected and position.piece else ("", " ")
            rows.append([margin, *row] if margins else row)
        if margins and viewport.hides_end():
            rows += [[] for _ in range(viewport.height - len(rows))]
            rows[-1] = [*cells.pad(rows[-1], width - 1), ("accent", "↓")]
        self._size, self._newly_shown = (width, height), [item for item, _, _ in shown]
        self._widget = StyledText(rows)
        return self._widget

    def after_paint(self) -> None:
        """Fetch what the rows on screen lack, and what lies just beyond them."""
        shown, self._newly_shown = self._newly_shown, None
        if shown is not None:
            self._loader.look_ahead(shown)

    def note(self, text: str, kind: NoteKind = "info") -> None:
        """Add text to this pane alone."""
        self._window.add_note(text, kind)
        self._changed()

    def scroll(self, lines: int) -> None:
        """Scroll down, or up if `lines` is negative."""
        loader = self._loader
        loader.failed = False
        loader.shows_history |= lines < 0
        beyond = self._viewport.scroll(lines)
        loader.pending_scroll = loader.pending_scroll + beyond if beyond else 0
        self._changed()

    def page(self, direction: int) -> None:
        self.scroll(direction * max(1, self._viewport.height - 2))

    def to_top(self) -> None:
        self._loader.to_first()

    def to_bottom(self) -> None:
        """Follow the end again, and drop the selection and the highlights of `find`."""
        self._loader.cancel()
        self._viewport.top, self._selected, self._match, self._query = None, None, None, ""
        if self._window.newer:
            self._load_end()
        self._changed()

    def toggle_folds(self) -> None:
        """Fold or unfold the selected entry, or else all reasoning, tool output and summaries."""
        self._viewport.refold(self._selected)
        self._changed()

    def select(self, step: int) -> None:
        """Select the next entry, or the one before if `step` is negative. A step past the end selects none."""
        viewport, rows = self._viewport, self._viewport.rows()
        items = [item for item in self._window.items() if item.entry.id]
        if self._selected in items:
            at = max(0, items.index(self._selected) + step)
            self._selected = items[at] if at < len(items) else items[-1] if self._window.newer else None
        else:
            shown = [item for item, position, _ in rows if item.entry.id and position.piece]
            self._selected = (shown or items)[-1] if items else None
        self._loader.shows_history |= step < 0
        starting_on_screen = [item for item, position, _ in rows if position[1:] == (1, 0)]
        if self._selected and self._selected not in starting_on_screen:
            viewport.reveal(ScrollAnchor(self._selected), 0 if step < 0 else viewport.height // 2)
        self._changed()

    def selected_entry(self) -> Entry | None:
        return self._selected.entry if self._selected else None

    async def jump(self, entry_id: int) -> bool:
        """Show and select an entry. Return whether the conversation has it."""
        if item := await self._loader.around(entry_id):
            later = self._window.entries[self._window.index_of(entry_id) :]
            self._selected = next((each for each in later if each.visible), item)
            self._viewport.reveal(ScrollAnchor(self._selected), 2)
            self._changed()
        return item is not None

    async def find(self, query: str, backwards: bool = True) -> bool:
        """Go to the next match in the whole history, wrapping around. An empty query repeats the last one."""
        if query and query != self._query:
            self._query, self._match = query, None
        if not (query := self._query):
            return False
        start = None if backwards else self._viewport.visible_ids()[0] - 1
        if (last := self._match) and last.item in self._window.entries:
            if self._show_match(last.item, (last.piece, last.row), backwards):
                return True
            start = last.item.entry.id
        for origin in dict.fromkeys((start, None)):
            async with aclosing(self._loader.matching(query, origin, backwards)) as entries:
                async for entry in entries:
                    if self._query != query:  # The user has started something else.
                        return True
                    if item := await self._loader.around(entry.id):
                        await self._loader.fill(item, entry)
                        folded = (
                            entry.role in ("tool", "summary", "shell")
                            or query.lower() in entry.reasoning.lower()
                        )
                        item.open = folded or item.open
                        return self._show_match(item, None, backwards) or await self.jump(entry.id)
        self._changed()
        return False

    async def copy_text(self, code_block: int = 0) -> str | None:
        """Return the selected entry or else the last reply. `code_block` picks a block, counted from the end."""
        entries = self._window.mirror.state.entries
        replies = [each for each in entries if each.role == "assistant" and each.text]
        if not self._selected and not replies:
            return None
        entry = await self._loader.whole(self._selected.entry if self._selected else replies[-1])
        if not code_block:
            return entry.text
        blocks = [entry.diff] if entry.diff else code_blocks(SplitText("markdown").update(entry.text))
        return blocks[-code_block] if 0 < code_block <= len(blocks) else None

    @property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(re.escape(self._query), re.IGNORECASE)

    def _load_end(self) -> None:
        self._loader.cancel()
        self._window.replace(self._window.mirror.state.entries, self._window.mirror.state.more, False)

    def _show_match(self, item: TranscriptItem, start: tuple[int, int] | None, backwards: bool) -> bool:
        viewport = self._viewport
        pieces = item.pieces(viewport.unfolded)
        place = layout.next_match(pieces, self._pattern, viewport.width, start, backwards)
        if place or not start:
            self._selected, self._match = item, ScrollAnchor(item, *(place or (0, 0)), viewport.width)
            viewport.reveal(self._match, viewport.height // 3)
            self._changed()
        return place is not None

    def _changed(self) -> None:
        self._widget = None
        self._redraw()
