"""This module stores the entries of the memory graph."""

import time
from collections.abc import Iterable

import msgspec
import orjson

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods.memory import AddMemory, MemoryEntry, MemoryPage, SearchMemory, UpdateMemory
from arbiterd.store.conversations import conversations
from arbiterd.store.engine import rows
from arbiterd.store.engine.connection import Db
from arbiterd.store.search import index, merging

_SELECT = """SELECT id, tenant_id, type, title, content, source, tags, created_at, updated_at,
    coalesce(valid_from, created_at), valid_to, nullif(conversation_id, 0), artifact_id FROM memory_entries"""
_CLOCK_SKEW = 300
_ADOPTED_INDEX = "memory_entries_fts"  # A file from the C++ Arbiter has this index too.


def get(db: Db, tenant_id: int, entry_id: int) -> MemoryEntry:
    row = rows.owned(db, _SELECT, "memory entry", tenant_id, entry_id)
    entry = MemoryEntry(*row)
    entry.tags = _tags_of(row[6])
    return entry


def valid(db: Db, tenant_id: int, entry_id: int) -> MemoryEntry:
    entry = get(db, tenant_id, entry_id)
    if entry.valid_to is not None:
        raise ArbiterError(Code.NOT_FOUND, f"Memory entry {entry_id} is no longer valid.")
    return entry


def add(db: Db, tenant_id: int, new: AddMemory) -> MemoryEntry:
    if new.conversation_id:
        conversations.require(db, tenant_id, new.conversation_id)
    _correct_future_times(db, tenant_id)
    when = _past(new.created_at, "created_at")
    entry_id = rows.insert(
        db,
        "memory_entries",
        tenant_id=tenant_id,
        type=new.type,
        title=rows.one_line(new.title, "title"),
        content=new.content,
        source=new.source,
        tags=_stored(new.tags),
        created_at=when,
        updated_at=when,
        valid_from=when,
        conversation_id=new.conversation_id or None,
    )
    return get(db, tenant_id, entry_id)


def update(db: Db, tenant_id: int, change: UpdateMemory) -> MemoryEntry:
    _correct_future_times(db, tenant_id)
    rows.update(
        db,
        "memory_entries",
        valid(db, tenant_id, change.entry_id).id,
        type=change.type,
        title=change.title and rows.one_line(change.title, "title"),
        content=change.content,
        source=change.source,
        tags=None if change.tags is None else _stored(change.tags),
        updated_at=int(time.time()),
    )
    return get(db, tenant_id, change.entry_id)


def invalidate(db: Db, tenant_id: int, entry_id: int, when: int | None) -> MemoryEntry:
    _correct_future_times(db, tenant_id)
    entry = valid(db, tenant_id, entry_id)
    if when is not None and when < entry.valid_from:
        raise invalid(f"Memory entry {entry_id} began at {entry.valid_from}, so it cannot end at {when}.")
    rows.update(db, "memory_entries", entry_id, valid_to=max(_past(when, "when"), entry.valid_from))
    return get(db, tenant_id, entry_id)


def delete(db: Db, tenant_id: int, entry_id: int) -> None:
    db.execute("DELETE FROM memory_entries WHERE id = ?", (get(db, tenant_id, entry_id).id,))
    if index.table_exists(db, _ADOPTED_INDEX):
        merging.ask(db, _ADOPTED_INDEX)


def search(db: Db, tenant_id: int, query: SearchMemory) -> MemoryPage:
    from arbiterd.store.search import memories

    if query.conversation_id:
        conversations.require(db, tenant_id, query.conversation_id)
    asks = bool(query.q.strip())
    ids, truncated = memories.search(db, tenant_id, query) if asks else (_newest(db, tenant_id, query), False)
    found, more = page(db, tenant_id, ids, query.limit)
    indexing = asks and index.backlog(db, "memories").rows > 0
    return MemoryPage(found, len(found), more, truncated, indexing)


def page(db: Db, tenant_id: int, ids: Iterable[int], limit: int) -> tuple[list[MemoryEntry], bool]:
    """Return the first entries that fit one page, and whether any were left over."""
    found: list[MemoryEntry] = []
    room = limits.PAGE_CHARS
    for entry_id in ids:
        if len(found) == limit or room < 0:
            return found, True
        found.append(get(db, tenant_id, entry_id))
        room -= len(found[-1].content)
    return found, False


def of_types(types: Iterable[str]) -> dict[str, object]:
    return {"type IN (SELECT value FROM json_each(?))": _stored(types) if types else None}


def _newest(db: Db, tenant_id: int, query: SearchMemory) -> list[int]:
    from arbiterd.store.search import memories

    where, values = rows.where(
        {
            **memories.filters(tenant_id, query),
            "instr(lower(tags), lower(?))": query.tag and orjson.dumps(query.tag).decode(),
            **of_types(query.type),
        }
    )
    found = db.execute(
        f"""SELECT id FROM memory_entries INDEXED BY memory_entries_listed WHERE {where}
            ORDER BY updated_at DESC, id DESC LIMIT ?""",
        (*values, query.limit + 1),
    )
    return [entry_id for (entry_id,) in found]


def _correct_future_times(db: Db, tenant_id: int) -> None:
    """Move the times that a fast clock wrote to just before now, in their order, so that later changes list first."""
    db.execute(
        """UPDATE memory_entries
           SET updated_at = corrected, created_at = min(created_at, corrected),
               valid_from = min(valid_from, corrected), valid_to = min(valid_to, :now)
           FROM (
               SELECT id, max(
                   :now - dense_rank() OVER (ORDER BY updated_at DESC),
                   (SELECT coalesce(max(updated_at), 0) FROM memory_entries
                    WHERE tenant_id = :tenant AND updated_at <= :now)
               ) AS corrected
               FROM memory_entries WHERE tenant_id = :tenant AND updated_at > :now
           ) AS future WHERE memory_entries.id = future.id""",
        {"tenant": tenant_id, "now": int(time.time())},
    )


def _tags_of(stored: str) -> list[str]:
    try:
        return msgspec.json.decode(stored, type=list[str])
    except msgspec.DecodeError:
        return []


def _stored(tags: Iterable[str]) -> str:
    return orjson.dumps(list(dict.fromkeys(tags))).decode()


def _past(when: int | None, field: str) -> int:
    now = int(time.time())
    if when is not None and when > now + _CLOCK_SKEW:
        raise invalid(f"`{field}` is in the future. Times are Unix seconds.")
    return now if when is None else min(when, now)
