"""Looks for text in a whole conversation, a page of history at a time."""

import re
from collections.abc import AsyncIterator

from arbiter_clients.client import Client
from arbiter_clients.tui.transcript import cells, layout
from arbiter_clients.tui.transcript.pieces import Piece
from arbiter_protocol import limits
from arbiter_protocol.methods.conversations import GetEntry, History
from arbiter_protocol.types import Entry

_FIRST_PAGE = 50


async def matching(
    client: Client, conversation_id: int, query: str, start: int | None, backwards: bool
) -> AsyncIterator[Entry]:
    """The entries beyond the id `start` that hold the query, in any letter case. They come unclipped."""
    wanted, limit, more = query.lower(), _FIRST_PAGE, True
    while more:
        before, after = (start, None) if backwards else (None, start or 0)
        page = await client.call(History(conversation_id, before=before, after=after, limit=limit))
        for entry in reversed(page.entries) if backwards else page.entries:
            whole = await client.call(GetEntry(conversation_id, entry.id)) if entry.clipped else entry
            if any(wanted in text.lower() for text in (whole.text, whole.reasoning, whole.diff)):
                yield whole
            start = entry.id
        limit, more = limits.PAGE_ITEMS, page.more


def next_row(
    pieces: list[Piece], pattern: re.Pattern[str], width: int, start: tuple[int, int] | None, backwards: bool
) -> tuple[int, int] | None:
    """The piece and row of the nearest match beyond `start`. One that wraps counts as its piece's first row."""
    order = range(len(pieces) - 1, -1, -1) if backwards else range(len(pieces))
    for index in order[order.index(start[0]) :] if start and start[0] in order else order:
        if pieces[index].kind != "line" and pattern.search(pieces[index].text):
            texts = map(cells.text_of, layout.rows(pieces[index], width))
            places = [(index, row) for row, text in enumerate(texts) if pattern.search(text)] or [(index, 0)]
            places = [each for each in places if not start or (each < start if backwards else each > start)]
            if places:
                return places[-1] if backwards else places[0]
    return None
