"""This module keeps the full-text indexes up with messages, titles and memory entries, a batch at a time.

Each tenant has its own FTS5 table for each collection, so that nobody's words change another's ranks or speed. A
table holds no text. Its rowids put shorter rows first: BM25 favours those, so a search that cannot read every match
reads the likeliest ones, whatever their age.
"""

from collections import defaultdict
from typing import Literal

from arbiterd.store.engine import meta
from arbiterd.store.engine.batches import Batch, bytes_in
from arbiterd.store.engine.connection import Db
from arbiterd.store.search import merging
from arbiterd.store.search.words import indexable
from arbiterd.system import long_text

Collection = Literal["messages", "titles", "memories"]
COLLECTIONS: tuple[Collection, ...] = ("messages", "titles", "memories")
IDS = 2**40  # A rowid modulo this is the id of its message, conversation or memory entry.

_TEXTS = ("content", "title", "tags", "source")
_OPTIONS = "content = '', tokenize = 'porter unicode61 remove_diacritics 2'"
_COLUMNS = "id, tenant_id, " + ", ".join(f"CAST({each} AS BLOB)" for each in _TEXTS)
_AS_TEXTS = ", ".join("CAST(? AS TEXT)" for _ in _TEXTS)
_OLD_INDEXES = {  # These are the indexes of 0.1.0, with their large tables and the bytes in a row of each.
    "entries_fts": {"data": "length(block)", "docsize": "16"},
    "memory_index": {"data": "length(block)", "content": bytes_in("c0", "c1", "c4")},
}


class _Row:
    """A row to add to an index, or with the command `delete` to take out. `cursor` is its place in the backlog."""

    def __init__(self, cursor: int, command: str | None, id_: int, tenant_id: int, *texts: bytes) -> None:
        self.cursor, self.command, self.tenant_id = cursor, command, tenant_id
        self.texts = [long_text.decode(each, "replace") for each in texts]
        self.size = sum(map(len, texts))
        self.rowid = (self.size**2).bit_length() * IDS + id_


def table_name(collection: Collection, tenant_id: int) -> str:
    return f"{collection}_index_{tenant_id}"


def table_exists(db: Db, name: str) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None


def backlog(db: Db, collection: Collection, max_rows: int = 1) -> Batch:
    """Measure what is not indexed yet, up to one full batch of at most `max_rows`."""
    batch, size = Batch(max_rows), bytes_in(*_TEXTS)
    batch.take(db.execute(f"SELECT id, {size} FROM index_changes WHERE collection = ?", (collection,)))
    done = meta.get(db, f"indexed {collection}")
    batch.take(db.execute(f"SELECT id, {size} FROM {collection}_to_index WHERE id > ?", (done,)))
    return batch


def index_some(db: Db, collection: Collection) -> bool:
    """Index one batch of the backlog, and return whether more remains."""
    if not apply_changes(db, collection):
        new = f"SELECT id, NULL, {_COLUMNS} FROM {collection}_to_index WHERE id > ? ORDER BY id"
        if last := _write_batch(db, collection, new, meta.get(db, f"indexed {collection}")):
            meta.put(db, f"indexed {collection}", last)
    return backlog(db, collection).rows > 0


def apply_changes(db: Db, collection: Collection) -> bool:
    """Apply one batch of deletions and edits, or do the merging that is owed first. Return whether there was any."""
    if merging.catch_up(db):
        return True
    changes = f"SELECT rowid, command, {_COLUMNS} FROM index_changes WHERE collection = ? ORDER BY rowid"
    if last := _write_batch(db, collection, changes, collection):
        db.execute("DELETE FROM index_changes WHERE collection = ? AND rowid <= ?", (collection, last))
    return bool(last)


def holds_deleted_words(db: Db) -> bool:
    changed = db.execute("SELECT 1 FROM index_changes LIMIT 1").fetchone()
    return bool(changed) or merging.is_due(db) or any(table_exists(db, name) for name in _OLD_INDEXES)


def drop_some_of_old_indexes(db: Db) -> bool:
    """Delete one batch of the indexes that 0.1.0 made, and return whether there was any."""
    for name, parts in _OLD_INDEXES.items():
        if table_exists(db, name):
            batch = Batch(max_rows=5000)
            for part, size in parts.items():  # Dropping a table needs its first ten rows.
                batch.delete(db, f"{name}_{part}", "rowid > 10", size)
            if not batch.full:
                db.execute(f"DROP TABLE {name}")
            return True
    return False


def _write_batch(db: Db, collection: Collection, query: str, value: object) -> int:
    """Add or delete a batch of the rows that a query selects. Return the `cursor` of the last, or 0."""
    selected = (_Row(*row) for row in db.execute(query, (value,)))
    taken = Batch().take((row, row.size) for row in selected)
    by_table = defaultdict(list)
    for row in sorted(taken, key=lambda row: row.rowid):  # FTS5 writes a segment whenever the rowid falls.
        if row.size:
            by_table[table_name(collection, row.tenant_id)].append(row)
    for table, rows in by_table.items():
        if not table_exists(db, table):
            db.execute(f"CREATE VIRTUAL TABLE {table} USING fts5 ({', '.join(_TEXTS)}, {_OPTIONS})")
            # FTS5 would merge inside the write of a large row and treble its time. `merging.py` does it in steps.
            db.execute(f"INSERT INTO {table} ({table}, rank) VALUES ('automerge', 0)")
        db.executemany(
            f"INSERT INTO {table} ({table}, rowid, {', '.join(_TEXTS)}) VALUES (?, ?, {_AS_TEXTS})",
            ((row.command, row.rowid, *map(long_text.encode, map(indexable, row.texts))) for row in rows),
        )
        merging.note_written(db, table, sum(row.size for row in rows))
        if any(row.command == "delete" for row in rows):
            merging.ask(db, table)
    return taken[-1].cursor if taken else 0
