"""Reads turns, the queue and approvals. `ledger` changes them."""

import msgspec

from arbiter_protocol import limits
from arbiter_protocol.errors import not_found
from arbiter_protocol.events import Snapshot
from arbiter_protocol.methods.turns import TurnState
from arbiter_protocol.types import ContextUse, Queued
from arbiterd.store import conversations, entries
from arbiterd.store.connection import Db

# SQLite uses a partial index only for a query that repeats its condition.
OPEN = "turns INDEXED BY turns_open WHERE state IN ('queued', 'held', 'running')"
TAIL_ENTRIES = 50


def queue(db: Db, conversation_id: int) -> list[Queued]:
    """The waiting input. Texts are clipped so that the whole queue fits one event."""
    waiting = f"FROM {OPEN} AND conversation_id = ?1 AND state != 'running'"
    [(count,)] = db.execute(f"SELECT count(*) {waiting}", (conversation_id,))
    most = min(limits.CLIP_CHARS, limits.CLIP_CHARS * 2 // (count or 1))
    rows = db.execute(f"SELECT id, text, agent, mode, state {waiting} ORDER BY id", (conversation_id,))
    return [
        Queued(turn_id, text[:most], agent, mode, state == "held", len(text) > most)
        for turn_id, text, agent, mode, state in rows
    ]


def get(db: Db, conversation_id: int, turn_id: int) -> TurnState:
    query = "SELECT id, state, error, text FROM turns WHERE id = ? AND conversation_id = ?"
    for row in db.execute(query, (turn_id, conversation_id)):
        return TurnState(*row)
    raise not_found("turn", f"{turn_id} in conversation {conversation_id}")


def unsettled(db: Db) -> list[tuple[int, int]]:
    """The tenant and id of each conversation with input queued or a turn running."""
    return db.execute(
        f"""SELECT tenant_id, conversation_id FROM threads
            WHERE conversation_id IN (SELECT conversation_id FROM {OPEN} AND state != 'held')"""
    ).fetchall()


def approval_home(db: Db, tenant_id: int, approval_id: int) -> int:
    """The conversation that an approval belongs to."""
    query = "SELECT conversation_id FROM approvals JOIN threads USING (conversation_id) WHERE id = ? AND tenant_id = ?"
    for (conversation_id,) in db.execute(query, (approval_id, tenant_id)):
        return int(conversation_id)
    raise not_found("approval", approval_id)


def load(db: Db, conversation_id: int) -> tuple[int, Snapshot] | None:
    """The tenant and state of a conversation with no turn running."""
    if (tenant_id := conversations.tenant_of(db, conversation_id)) is None:
        return None
    tail = entries.history(db, conversation_id, TAIL_ENTRIES)
    [(context, draft)] = db.execute(
        "SELECT context_json, text FROM threads LEFT JOIN drafts USING (conversation_id) WHERE conversation_id = ?",
        (conversation_id,),
    )
    return tenant_id, Snapshot(
        conversations.get(db, conversation_id),
        tail.entries,
        tail.more,
        queue=queue(db, conversation_id),
        draft=draft or "",
        context=msgspec.json.decode(context, type=dict[str, ContextUse]),
        conversation_id=conversation_id,
    )


def save_draft(db: Db, conversation_id: int, text: str) -> None:
    db.execute("DELETE FROM drafts WHERE conversation_id = ?", (conversation_id,))
    if text and conversations.tenant_of(db, conversation_id):
        db.execute("INSERT INTO drafts VALUES (?, ?)", (conversation_id, text))
