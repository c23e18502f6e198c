"""Copies a conversation's first entries into a new one, in steps short enough to hold nobody up."""

from dataclasses import dataclass, replace

from arbiter_protocol.types import Conversation
from arbiterd.store import conversations, edits, entries
from arbiterd.store.connection import Db
from arbiterd.store.conversations import Shelf

_BATCH_ENTRIES = 2000
_COPIED = "position, agent, role, status, created_at, details, text, spaced"


@dataclass(frozen=True)
class Forking:
    """How far a fork has come. `done` is the new conversation, once it is whole."""

    source: int
    target: int
    last_id: int
    copied_to: int = 0
    done: Conversation | None = None


def begin(db: Db, tenant_id: int, source: int, before: int | None) -> Forking:
    conversations.require(db, tenant_id, source)
    if before is not None:
        entries.get(db, source, before)
    parent = conversations.get(db, source)
    fork = conversations.create(
        db,
        tenant_id,
        title=f"{parent.title.removesuffix(' (fork)')} (fork)",
        cwd=parent.cwd,
        folder_id=parent.folder_id,
        agent=parent.agent,
        model=parent.model,
        shelf=Shelf.BUILDING,
    )
    last = next(entries.walk(db, source, before=before), None)
    return advance(db, tenant_id, Forking(source, fork.id, last.id if last else 0))


def abandon(db: Db, at: Forking) -> None:
    """Leave an unfinished copy to be erased."""
    db.execute(
        "UPDATE threads SET shelf = ? WHERE conversation_id = ? AND shelf = ?",
        (Shelf.ERASING, at.target, Shelf.BUILDING),
    )


def advance(db: Db, tenant_id: int, at: Forking) -> Forking:
    conversations.require(db, tenant_id, at.source)
    [(end, count, messages)] = db.execute(
        """SELECT coalesce(max(id), ?3), count(*), total(role IN ('user', 'assistant')) FROM
           (SELECT id, role FROM entries WHERE conversation_id = ?1 AND id > ?2 AND id <= ?3 ORDER BY id LIMIT ?4)""",
        (at.source, at.copied_to, at.last_id, _BATCH_ENTRIES),
    )
    span = "conversation_id = ?2 AND id > ?3 AND id <= ?4"
    values = (at.target, at.source, at.copied_to, end)
    db.execute(
        f"INSERT INTO entries (conversation_id, {_COPIED}) SELECT ?1, {_COPIED} FROM entries WHERE {span} ORDER BY id",
        values,
    )
    db.execute(
        f"""INSERT OR IGNORE INTO attachments SELECT ?1, sha256, data FROM attachments
            WHERE conversation_id = ?2 AND EXISTS (SELECT 1 FROM entries WHERE {span} AND instr(details, sha256))""",
        values,
    )
    db.execute(
        """UPDATE threads SET entry_count = entry_count + ?, message_count = message_count + ?
           WHERE conversation_id = ?""",
        (count, int(messages), at.target),
    )
    if end < at.last_id:
        return replace(at, copied_to=end)
    edits.inherit(db, at.source, at.target)
    conversations.update_thread(db, at.target, shelf=Shelf.LISTED)
    return replace(at, done=conversations.get(db, at.target))
