"""Takes a deleted entry's words out of the indexes, where they stay until every segment is merged."""

from arbiterd.store import meta
from arbiterd.store.connection import Db

_INDEXES = ("memory_index", "memory_entries_fts")  # The second is there in a file from the C++ Arbiter.
_MERGE_PAGES = 64
_DUE, _MERGING = 1, 2


def ask(db: Db) -> None:
    for (name,) in db.execute("SELECT name FROM sqlite_master WHERE name IN (?, ?)", _INDEXES).fetchall():
        meta.put(db, f"scrub {name}", _DUE)


def due(db: Db) -> list[str]:
    return [name for name in _INDEXES if meta.get(db, f"scrub {name}")]


def scrub_some(db: Db) -> bool:
    """Returns whether more remains."""
    for name in due(db)[:1]:
        flag, before = f"scrub {name}", db.total_changes
        pages = (
            -_MERGE_PAGES if meta.get(db, flag) == _DUE else _MERGE_PAGES
        )  # Negative starts a whole merge.
        db.execute(f"INSERT INTO {name} ({name}, rank) VALUES ('merge', ?)", (pages,))
        if db.total_changes - before < 2:
            meta.clear(db, flag)
        else:
            meta.put(db, flag, _MERGING)
    return bool(due(db))
