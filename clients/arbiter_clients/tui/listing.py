"""A list of conversations that is fetched a page at a time and then kept current by events."""

import asyncio
from bisect import insort
from collections.abc import Callable

from msgspec.structs import replace

from arbiter_clients.client import Client
from arbiter_protocol import events, limits
from arbiter_protocol.methods.conversations import List
from arbiter_protocol.types import Conversation


def _place(conversation: Conversation) -> tuple[int, int]:
    return -conversation.rank, -conversation.id


class Listing:
    """`items` is always a gapless start of what the query matches. `more` says that it may go on."""

    def __init__(self, client: Client, query: List, changed: Callable[[], None]) -> None:
        self.items: list[Conversation] = []
        self.more = True
        self._client = client
        self._query = query
        self._changed = changed
        self._cursor: str | None = None
        self._edge: tuple[int, int] | None = None
        self._fetching = asyncio.Lock()
        self._overtaking: list[events.HomeEvent] = []  # Heard while a page is on its way.

    @property
    def wants_page(self) -> bool:
        return self.more and not self._fetching.locked()

    async def fetch(self) -> None:
        """Add the next page."""
        if self.wants_page:
            await self._load(replace(self._query, cursor=self._cursor))

    async def refresh(self) -> None:
        """Fetch the items anew, after events were missed. The old ones stay until then."""
        await self._load(
            replace(self._query, limit=min(limits.PAGE_ITEMS, max(len(self.items), self._query.limit)))
        )

    def hear(self, event: events.HomeEvent) -> None:
        if self._fetching.locked():
            self._overtaking.append(event)
        if self._apply(event):
            self._changed()

    async def _load(self, query: List) -> None:
        async with self._fetching:
            self._overtaking = []
            page = await self._client.call(query)
        self.items = (self.items if query.cursor else []) + page.conversations
        self._cursor, self.more = page.cursor, page.cursor is not None
        self._edge = _place(page.conversations[-1]) if page.conversations else None
        for event in self._overtaking:
            self._apply(event)
        self._changed()

    def _apply(self, event: events.HomeEvent) -> bool:
        """Returns whether anything changed."""
        if isinstance(event, events.ConversationPurged):
            return self._remove(event.conversation_id)
        if not isinstance(event, events.ConversationChanged):
            return False
        removed = self._remove(event.conversation.id)
        if belongs := self._belongs(event.conversation):
            insort(self.items, event.conversation, key=_place)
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
            and (not self.more or (self._edge is not None and _place(conversation) <= self._edge))
        )
