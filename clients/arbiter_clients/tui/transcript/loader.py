"""The loader fetches what a viewport is about to show, and drops what it has left behind."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable

from arbiter_clients.client import Client
from arbiter_clients.connection.target import Unreachable
from arbiter_clients.display import tool_calls
from arbiter_clients.tui.transcript.items import TranscriptItem
from arbiter_clients.tui.transcript.viewport import ScrollAnchor, Viewport
from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import EntryPage, GetEntry, History
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import Entry

_PAGE_ENTRIES = 100
_FIRST_SEARCH_PAGE = 50
_PREFETCH_ENTRIES = 5  # The next page is fetched this many entries before it is needed.


class HistoryLoader:
    """A loader runs one fetch at a time. `pending_scroll` counts the lines of scrolling that wait for a page."""

    def __init__(self, client: Client, viewport: Viewport, replay: bool, changed: Callable[[], None]) -> None:
        self.pending_scroll = 0
        self.shows_history = replay
        self.failed = False  # A failure stops `look_ahead` until the user scrolls or the client reconnects.
        self._client = client
        self._viewport = viewport
        self._window = viewport.window
        self._id = self._window.mirror.conversation_id
        self._changed = changed
        self._tasks = Tasks()
        self._running: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None

    def cancel(self) -> None:
        if self._running:
            self._running.cancel()
        self._running, self.pending_scroll = None, 0

    def look_ahead(self, shown: list[TranscriptItem]) -> None:
        """Drop distant entries, and start the next fetch that the items on screen need."""
        if self._running or self.failed:
            return
        window = self._window
        first, last = self._viewport.visible_ids(shown)
        window.trim(first, last)
        if clipped := next((item for item in shown if item.wants_rest(self._viewport.unfolded)), None):
            self._start(lambda: self._load_rest(clipped))
        elif uncut := next((item for item in shown if item.needs_cutting), None):
            self._start(lambda: self._cut(uncut))
        elif window.older and self.shows_history and window.index_of(first) < _PREFETCH_ENTRIES:
            self._start(self._load_older)
        elif window.newer and window.index_of(last) >= len(window.entries) - _PREFETCH_ENTRIES:
            self._start(self._load_newer)
        else:
            self.pending_scroll = 0

    def to_first(self) -> None:
        self.cancel()
        self.shows_history = True
        self._start(self._load_first_page)

    async def around(self, entry_id: int) -> TranscriptItem | None:
        """Return the item of an entry, and move the window there if need be."""
        self.cancel()
        if not self._window.get(entry_id):
            older, newer = await asyncio.gather(self._page(before=entry_id), self._page(after=entry_id - 1))
            if not newer.entries or newer.entries[0].id != entry_id:
                return None
            self.cancel()
            self.shows_history = True
            self._window.replace(older.entries + newer.entries, older.more, newer.more)
        return self._window.get(entry_id)

    async def whole(self, entry: Entry) -> Entry:
        return await self._client.call(GetEntry(self._id, entry.id)) if entry.clipped else entry

    async def matching(self, query: str, start: int | None, backwards: bool) -> AsyncGenerator[Entry]:
        """Yield the whole entries beyond the id `start` whose text or calls hold the query, in any letter case."""
        wanted, limit, more = query.lower(), _FIRST_SEARCH_PAGE, True
        while more:
            before, after = (start, None) if backwards else (None, start or 0)
            page = await self._page(before, after, limit)
            for entry in reversed(page.entries) if backwards else page.entries:
                whole = await self.whole(entry)
                texts = (whole.text, whole.reasoning, whole.diff, *map(tool_calls.subject, whole.tool_calls))
                if any(wanted in text.lower() for text in texts):
                    yield whole
                start = entry.id
            limit, more = limits.PAGE_ITEMS, page.more

    async def fill(self, item: TranscriptItem, entry: Entry) -> None:
        """Give an item its whole entry."""
        item.entry = entry
        self._changed()
        await self._cut(item)

    async def _cut(self, item: TranscriptItem) -> None:
        while item.needs_cutting:
            item.cut_more()
            await asyncio.sleep(0)

    def _start(self, fetch: Callable[[], Awaitable[None]]) -> None:
        self._running = self._tasks.spawn("load history", self._report_errors(fetch))
        self._running.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if task is self._running:
            self._running = None
            self.failed = self.failed or task.cancelled() or task.exception() is not None
            if self.pending_scroll:
                self.pending_scroll = self._viewport.scroll(self.pending_scroll)
            self._changed()

    async def _report_errors(self, fetch: Callable[[], Awaitable[None]]) -> None:
        try:
            await fetch()
        except (ArbiterError, Unreachable) as error:
            self.failed = True
            self._window.add_note(f"Cannot load the history: {error}", "error")

    async def _page(
        self, before: int | None = None, after: int | None = None, limit: int = _PAGE_ENTRIES
    ) -> EntryPage:
        return await self._client.call(History(self._id, before=before, after=after, limit=limit))

    async def _load_first_page(self) -> None:
        page = await self._page(after=0)
        self._window.replace(page.entries, False, page.more)
        for item in self._window.items()[:1]:
            self._viewport.reveal(ScrollAnchor(item), 0)

    async def _load_older(self) -> None:
        page = await self._page(before=self._window.first_id)
        self._window.prepend(page.entries, page.more)

    async def _load_newer(self) -> None:
        page = await self._page(after=self._window.last_id)
        self._window.append(page.entries, page.more)

    async def _load_rest(self, item: TranscriptItem) -> None:
        await self.fill(item, await self.whole(item.entry))
