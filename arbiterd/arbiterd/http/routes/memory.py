"""Scratchpads and the memory graph."""

from msgspec import Struct

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods import memory as m
from arbiter_protocol.methods.scratchpads import ListPads, Pad, ReadPad
from arbiterd.http.table import Exchange, direct, route

_ENTRY = "/v1/memory/entries/{entry_id}"
_FIELDS = "type title content source tags"
_FILTERS = "q type tag since before_updated_at as_of conversation_id graduated limit"
_OFF = ("false", "0", "off")  # Neither age nor a question's kind counts in a rank.
_NO_ARTIFACT = {"artifact_id": (None,)}


class Invalidated(Struct):
    """The entry no longer holds."""

    id: int
    invalidated: bool = True


direct(
    "POST /v1/memory/entries",
    m.AddMemory,
    f"{_FIELDS} conversation_id created_at supersedes_ids",
    status=201,
    only_as=_NO_ARTIFACT,
)
direct("GET /v1/memory/entries", m.SearchMemory, _FILTERS, only_as={"decay": _OFF, "intent": _OFF})
direct(f"PATCH {_ENTRY}", m.UpdateMemory, _FIELDS)
direct(f"DELETE {_ENTRY}", m.DeleteMemory)
direct("POST /v1/memory/relations", m.Link, "source_id target_id relation", status=201)
direct("GET /v1/memory/relations", m.ListRelations, "source_id target_id relation limit")
direct("DELETE /v1/memory/relations/{relation_id}", m.Unlink)
direct("GET /v1/memory/graph", m.GetGraph, "type after_id limit")
direct("GET /v1/memory", ListPads)


@route(f"GET {_ENTRY}")
async def get(exchange: Exchange, params: m.GetMemory) -> m.MemoryEntry:
    """One entry, while it is valid."""
    entry = await exchange.call(params)
    if entry.valid_to is not None:
        raise ArbiterError(
            Code.NOT_FOUND, f"Memory entry {entry.id} ended at {entry.valid_to}; search with `as_of`."
        )
    return entry


@route(f"POST {_ENTRY}/invalidate", "when")
async def invalidate(exchange: Exchange, params: m.InvalidateMemory) -> Invalidated:
    """End a valid entry, now or at the past time `when`."""
    return Invalidated((await exchange.call(params)).id)


@route("GET /v1/memory/{agent}", "conversation_id")
async def scratchpad(exchange: Exchange, params: ReadPad) -> Pad:
    """An agent's notes, or with `shared` the tenant's: those of every conversation, unless one is named."""
    return await exchange.call(
        ReadPad(None if params.agent == "shared" else params.agent, params.conversation_id)
    )
