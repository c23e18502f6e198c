"""A list of conversations that is fetched a page at a time and then kept current by events."""

from bisect import insort
from collections.abc import Callable

from msgspec.structs import replace

from arbiter_clients.client import Client
from arbiter_protocol import events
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
        self._overtaking: list[events.HomeEvent] | None = None  # Heard while a page is on its way.

    @property
    def wants_page(self) -> bool:
        return self.more and self._overtaking is None

    async def fetch(self) -> None:
        """Add the next page."""
        if not self.wants_page:
            return
        heard = self._overtaking = []
        try:
            page = await self._client.call(replace(self._query, cursor=self._cursor))
        finally:
            self._overtaking = None
        self._cursor, self.more = page.cursor, page.cursor is not None
        self._edge = _place(page.conversations[-1]) if page.conversations else self._edge
        self.items += page.conversations
        for event in heard:
            self.hear(event)
        self._changed()

    def hear(self, event: events.HomeEvent) -> None:
        if isinstance(event, events.ConversationChanged):
            self._remove(event.conversation.id)
            if self._belongs(event.conversation):
                insort(self.items, event.conversation, key=_place)
        elif isinstance(event, events.ConversationPurged):
            self._remove(event.conversation_id)
        else:
            return
        if self._overtaking is not None:
            self._overtaking.append(event)
        self._changed()

    def _remove(self, conversation_id: int) -> None:
        self.items = [each for each in self.items if each.id != conversation_id]

    def _belongs(self, conversation: Conversation) -> bool:
        query = self._query
        return (
            conversation.deleted == query.deleted
            and query.folder_id in (None, conversation.folder_id or 0)
            and (query.title or "").casefold() in conversation.title.casefold()
            and (not self.more or (self._edge is not None and _place(conversation) <= self._edge))
        )
