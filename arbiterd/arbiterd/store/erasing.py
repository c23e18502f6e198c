"""Erases purged conversations a few milliseconds at a time, down to the bytes in the search index."""

import os

from arbiterd.store import conversations, merging
from arbiterd.store.connection import Db
from arbiterd.store.conversations import Shelf

_BATCH_ENTRIES = 300
_INDEX = "entries_fts"
_ON_SHELF = "SELECT conversation_id FROM threads WHERE tenant_id IN (SELECT id FROM tenants) AND shelf"


def begin(db: Db, conversation_id: int) -> list[str]:
    """Hide a conversation for good. Returns the files outside the database that may hold it."""
    conversations.update_thread(db, conversation_id, shelf=Shelf.ERASING)
    db.execute("DELETE FROM turns WHERE conversation_id = ?", (conversation_id,))
    rows = db.execute(
        "SELECT DISTINCT path FROM copies WHERE ? BETWEEN first_id AND last_id", (conversation_id,)
    )
    return [path for (path,) in rows if os.path.exists(path)]


def note_copy(db: Db, path: str, conversation_id: int | None = None) -> None:
    """Record that a file holds one conversation, or all that exist now."""
    db.execute(
        "INSERT INTO copies SELECT ?1, coalesce(?2, 0), coalesce(?2, max(id), 0) FROM conversations",
        (path, conversation_id),
    )


def is_due(db: Db) -> bool:
    return bool(merging.is_due(db, _INDEX) or db.execute(f"{_ON_SHELF} >= 2 LIMIT 1").fetchone())


def abandon_builds(db: Db) -> None:
    """At start-up: a fork or import that is still being built never will be."""
    db.execute(f"UPDATE threads SET shelf = 2 WHERE conversation_id IN ({_ON_SHELF} = 3)")


def erase_some(db: Db) -> bool:
    """Returns whether more remains."""
    if row := db.execute(f"{_ON_SHELF} = 2 LIMIT 1").fetchone():
        _delete_some(db, row[0])
        merging.ask(db, _INDEX)
        return True
    return merging.merge_some(db, _INDEX)


def _delete_some(db: Db, conversation_id: int) -> None:
    batch = "SELECT id FROM entries WHERE conversation_id = ? ORDER BY id LIMIT ?"
    values = (conversation_id, _BATCH_ENTRIES)
    db.execute(
        f"DELETE FROM input_history WHERE text IN (SELECT text FROM entries WHERE id IN ({batch}))", values
    )
    if db.execute(f"DELETE FROM entries WHERE id IN ({batch})", values).rowcount < _BATCH_ENTRIES:
        db.execute("DELETE FROM conversations WHERE id = ?", (conversation_id,))
