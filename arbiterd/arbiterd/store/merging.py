"""A deleted word stays in an FTS5 index until every segment is merged. This does that in short steps."""

from arbiterd.store import meta
from arbiterd.store.connection import Db

_PAGES = 64
_DUE, _MERGING = 1, 2


def ask(db: Db, index: str) -> None:
    meta.put(db, f"scrub {index}", _DUE)


def is_due(db: Db, index: str) -> bool:
    return bool(meta.get(db, f"scrub {index}"))


def merge_some(db: Db, index: str) -> bool:
    """Returns whether more remains."""
    if not (stage := meta.get(db, flag := f"scrub {index}")):
        return False
    before = db.total_changes
    pages = -_PAGES if stage == _DUE else _PAGES  # A negative count starts a merge of all segments.
    db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", (pages,))
    if db.total_changes - before < 2:
        meta.clear(db, flag)
        return False
    meta.put(db, flag, _MERGING)
    return True
