"""A conversation is a row of `conversations`, which the C++ Arbiter shares, and a row of our own `threads`."""

import time
from enum import IntEnum
from typing import Any

import msgspec

from arbiter_protocol.errors import invalid, not_found
from arbiter_protocol.methods.conversations import ConversationPage, List
from arbiter_protocol.types import DEFAULT_AGENT, UNTITLED, Conversation, TaskSummary
from arbiterd.store.conversations import folders
from arbiterd.store.engine import rows
from arbiterd.store.engine.connection import Db
from arbiterd.system.long_text import skip_blanks

TITLE_CHARS = 60


class Visibility(IntEnum):
    """The value of the column `threads.shelf`, so `shelf < 2` in a query means "not hidden".

    The last two are hidden, and are erased if they are found at start-up.
    """

    LISTED = 0
    TRASH = 1
    ERASING = 2
    BUILDING = 3


_SELECT = """
    SELECT c.id, c.title, nullif(t.folder_id, 0), c.origin, c.cwd, t.message_count, c.total_tokens,
           c.created_at, t.rank / 1000000, t.rank, t.cost, c.agent_id, t.model, t.state,
           t.unseen, c.titled, c.archived, t.shelf, t.last_status, t.permissions,
           coalesce(t.project, c.cwd), t.branch, t.effort, t.task, iif(t.shelf = 0, t.inbox, NULL)
    FROM threads t CROSS JOIN conversations c ON c.id = t.conversation_id
"""
_IN_THREADS = (
    *("model", "effort", "permissions", "project", "branch", "task"),
    *("rank", "cost", "paused", "unseen", "last_status", "inbox", "inbox_summary"),
)
_TASK_COLUMN = Conversation.__struct_fields__.index("task")


def _conversation(row: Any) -> Conversation:
    found = Conversation(*row)
    found.unseen, found.titled = row[14] != 0, row[15] != 0
    found.archived, found.deleted = row[16] != 0, row[17] != 0
    found.task = task_summary(row[_TASK_COLUMN])
    return found


def task_summary(stored: str | None) -> TaskSummary | None:
    return msgspec.json.decode(stored, type=TaskSummary) if stored else None


def rank_now() -> int:
    return time.time_ns() // 1000


def top_rank(db: Db, tenant_id: int) -> int:
    """Return the rank that puts a conversation first in its list.

    Ranks from a clock that was fast lie in the future, so they are moved to just before now, in their order.
    """
    now = rank_now()
    future = db.execute(
        """SELECT conversation_id FROM threads WHERE tenant_id = ? AND shelf IN (0, 1) AND rank >= ?
           ORDER BY rank DESC, conversation_id DESC""",
        (tenant_id, now),
    ).fetchall()
    for place, (conversation_id,) in enumerate(future, start=1):
        update(db, conversation_id, rank=now - place)
    return now


def future_ranks_by_tenant(db: Db) -> list[tuple[int, bool]]:
    """List each tenant's id, and whether any of its conversations is ranked in the future."""
    query = """SELECT id, EXISTS (SELECT 1 FROM threads WHERE tenant_id = tenants.id AND shelf IN (0, 1) AND rank > ?)
               FROM tenants"""
    return db.execute(query, (rank_now(),)).fetchall()


def title_from(text: str) -> str:
    """Make a title from a conversation's first message."""
    start = skip_blanks(text)
    return " ".join(text[start : start + TITLE_CHARS * 20].split())[:TITLE_CHARS] or UNTITLED


def get(db: Db, conversation_id: int) -> Conversation:
    row = db.execute(f"{_SELECT} WHERE t.conversation_id = ?", (conversation_id,)).fetchone()
    if row is None:
        raise not_found("conversation", conversation_id)
    return _conversation(row)


def tenant_of(db: Db, conversation_id: int) -> int | None:
    """Return the tenant's id, or None if the conversation is missing or hidden."""
    query = "SELECT tenant_id FROM threads WHERE conversation_id = ? AND shelf < 2"
    row = db.execute(query, (conversation_id,)).fetchone()
    return int(row[0]) if row else None


def require(db: Db, tenant_id: int, conversation_id: int) -> None:
    if tenant_of(db, conversation_id) != tenant_id:
        raise not_found("conversation", conversation_id)


def create(
    db: Db,
    /,
    tenant_id: int,
    *,
    title: str | None = None,
    cwd: str = "",
    folder_id: int | None = None,
    origin: str = "tui",
    agent: str = DEFAULT_AGENT,
    **columns: object,
) -> Conversation:
    """Add a conversation. `columns` are any others that `update` takes."""
    folders.require(db, tenant_id, folder_id)
    rank = top_rank(db, tenant_id)
    [(conversation_id,)] = db.execute(
        """INSERT INTO conversations
               (tenant_id, title, titled, agent_id, cwd, origin, folder_id, created_at, updated_at)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?8, ?8) RETURNING id""",
        (tenant_id, title or UNTITLED, bool(title), agent, cwd, origin, folder_id or 0, rank // 1_000_000),
    )
    update(db, conversation_id, rank=rank, **columns)
    return get(db, conversation_id)


def update(db: Db, conversation_id: int, **columns: object) -> None:
    """Set columns, in whichever of the two tables each one is."""
    in_threads = {name: columns.pop(name) for name in _IN_THREADS if name in columns}
    if "visibility" in columns:
        in_threads["shelf"] = columns.pop("visibility")
    rows.assign(db, "threads", conversation_id, in_threads)
    rows.assign(db, "conversations", conversation_id, columns)


def list_page(db: Db, tenant_id: int, query: List) -> ConversationPage:
    filters: dict[str, tuple[object, ...]] = {"t.tenant_id = ? AND t.shelf = ?": (tenant_id, query.deleted)}
    if query.cursor is not None:
        filters["(t.rank, t.conversation_id) < (?, ?)"] = _parse_cursor(query.cursor)
    if query.folder_id is not None:
        filters["t.folder_id = ?"] = (query.folder_id,)
    if query.before_updated_at is not None:
        filters["t.rank < ?"] = (query.before_updated_at * 1_000_000,)
    if query.busy:
        filters["t.state != 'idle'"] = ()
    if query.unfinished:
        filters["t.unseen AND t.last_status != 'complete'"] = ()
    if query.title:
        filters["instr(casefold(c.title), ?)"] = (query.title.casefold(),)
    fetched = db.execute(
        f"{_SELECT} WHERE {' AND '.join(filters)} ORDER BY t.rank DESC, t.conversation_id DESC LIMIT ?",
        [*(value for values in filters.values() for value in values), query.limit + 1],
    ).fetchall()
    found = [_conversation(row) for row in fetched[: query.limit]]
    return ConversationPage(found, f"{found[-1].rank}:{found[-1].id}" if len(fetched) > query.limit else None)


def _parse_cursor(cursor: str) -> tuple[int, int]:
    try:
        rank, conversation_id = (int(part[:18]) for part in cursor.split(":"))
    except ValueError:
        raise invalid("`cursor` is not one that conversation.list gave.") from None
    return rank, conversation_id
