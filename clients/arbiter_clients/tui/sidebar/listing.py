"""The sidebar and the navigator share this list of conversations, and the marks of their states."""

import asyncio
from bisect import insort
from collections.abc import Callable

from msgspec.structs import replace

from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.screen.cells import Span
from arbiter_protocol import events, limits
from arbiter_protocol.methods.conversations import List
from arbiter_protocol.types import Conversation

MARKS: dict[str, Span] = {
    "running": ("accent", "◐"),
    "approval": ("warning", "!"),
    "question": ("warning", "?"),
    "paused": ("warning", "‖"),
    "done": ("success", "✓"),
    "interrupted": ("warning", "■"),
    "failed": ("error", "✗"),
}


def state_mark(conversation: Conversation, is_watched: Callable[[int], bool]) -> Span:
    """Return the mark for what a conversation is doing, or for how its turn ended if nobody saw that."""
    state = "question" if conversation.inbox == "question" else conversation.state
    if state == "idle" and conversation.unseen and not is_watched(conversation.id):
        ending = "failed" if conversation.inbox == "failed" else conversation.last_status
        state = ending if ending in ("failed", "interrupted") else "done"
    return MARKS.get(state, ("", " "))


def _sort_key(conversation: Conversation) -> tuple[int, int]:
    return -conversation.rank, -conversation.id


class ConversationList:
    """This list is fetched a page at a time, and is then kept current by events.

    `items` is always the start of what the query matches, with no gaps. `more` says that it may go on.
    """

    def __init__(self, context: TuiContext, query: List, changed: Callable[[], None]) -> None:
        self.items: list[Conversation] = []
        self.more = True
        self._context = context
        self._query = query
        self._changed = changed
        self._cursor: str | None = None
        self._last_key: tuple[int, int] | None = None  # This is the sort key at the end of the last page.
        self._fetching = asyncio.Lock()
        self._late_events: list[events.HomeEvent] = []  # These events came while a page was on its way.

    @property
    def wants_page(self) -> bool:
        return self.more and not self._fetching.locked()

    async def fetch(self) -> None:
        """Add the next page."""
        if self.wants_page:
            await self._load(replace(self._query, cursor=self._cursor))

    def fetch_in_background(self) -> None:
        if self.wants_page and self._context.client.connected:
            self._context.spawn("page", self.fetch(), quiet=True)

    async def refresh(self) -> None:
        """Fetch the items anew, after events were missed. The old ones stay until then."""
        limit = min(limits.PAGE_ITEMS, max(len(self.items), self._query.limit))
        await self._load(replace(self._query, limit=limit))

    def on_event(self, event: events.HomeEvent) -> None:
        if self._fetching.locked():
            self._late_events.append(event)
        if self._apply(event):
            self._changed()

    async def _load(self, query: List) -> None:
        async with self._fetching:
            self._late_events = []
            page = await self._context.client.call(query)
        self.items = (self.items if query.cursor else []) + page.conversations
        self._cursor, self.more = page.cursor, page.cursor is not None
        self._last_key = _sort_key(page.conversations[-1]) if page.conversations else None
        for event in self._late_events:
            self._apply(event)
        self._changed()

    def _apply(self, event: events.HomeEvent) -> bool:
        """Return whether anything changed."""
        if isinstance(event, events.ConversationPurged):
            return self._remove(event.conversation_id)
        if not isinstance(event, events.ConversationChanged):
            return False
        removed = self._remove(event.conversation.id)
        if belongs := self._belongs(event.conversation):
            insort(self.items, event.conversation, key=_sort_key)
        return removed or belongs

    def _remove(self, conversation_id: int) -> bool:
        before, self.items = self.items, [each for each in self.items if each.id != conversation_id]
        return len(self.items) < len(before)

    def _belongs(self, conversation: Conversation) -> bool:
        query = self._query
        return (
            conversation.deleted == query.deleted
            and query.folder_id in (None, conversation.folder_id or 0)
            and (query.title or "").casefold() in conversation.title.casefold()
            and (not self.more or (self._last_key is not None and _sort_key(conversation) <= self._last_key))
        )
