"""Entries are appended, and read back a page at a time."""

import codecs
import contextlib
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code, invalid, not_found
from arbiter_protocol.methods.conversations import EntryPage
from arbiter_protocol.methods.turns import Upload
from arbiter_protocol.types import MESSAGE_ROLES, Attachment
from arbiterd.attachments import describe, image_type
from arbiterd.excerpts import for_model
from arbiterd.records import Notes, Record, page, without_notes_tags
from arbiterd.store.engine.connection import Db
from arbiterd.system import long_text
from arbiterd.system.text import encoding_note

# `details` is the record as JSON, less the fields that have a column.
_IN_COLUMNS = b'{"id":0,"agent":"","role":"","text":"","status":"complete"'
_COLUMNS = "id, agent, role, text, status, created_at, turn_id, position, details"
# The text goes in and out as bytes, since the sqlite3 module would convert megabytes in one call.
# Even copying a long text holds the interpreter's lock, so that is read and written through SQLite's blob handles.
_TEXT_OR_NULL_IF_LONG = f"iif(length(CAST(text AS BLOB)) <= {long_text.LONG}, CAST(text AS BLOB), NULL)"
_SELECTED = _COLUMNS.replace("text", _TEXT_OR_NULL_IF_LONG)
_decode = msgspec.json.Decoder(Record).decode
_LAST_ID = 2**62


def _details(entry: Record) -> str | None:
    rest = replace(entry, id=0, agent="", role="", text="", status="complete", created_at=0)
    rest.turn_id, rest.position, rest.files, rest.left_out = None, 0, None, None
    rest.text_with_files, rest.files_chars = None, 0
    fields = msgspec.json.encode(rest)[len(_IN_COLUMNS) + 1 :]
    return "{" + fields.decode() if fields else None


def _read_long(db: Db, table: str, column: str, rowid: int) -> bytes:
    with db.blobopen(table, column, rowid, readonly=True) as blob:
        return blob.read()


def _record(db: Db, row: Any) -> Record:
    text = long_text.decode(_read_long(db, "entries", "text", row[0]) if row[3] is None else row[3])
    if row[8] is None:
        return Record(row[0], row[1], row[2], text, row[4], row[5], row[6], position=row[7])
    found = _decode(b"%s,%s" % (_IN_COLUMNS, row[8][1:].encode()))
    found.id, found.agent, found.role = row[:3]
    found.text, found.status = text, row[4]
    found.created_at, found.turn_id, found.position = row[5:8]
    return found


def append(db: Db, conversation_id: int, records: Sequence[Record], rank: int | None = None) -> list[Record]:
    """Store records and update the conversation's totals. Return the records with their ids and positions.

    `rank` also moves the conversation up the list.
    """
    usages = [each.usage for each in records if each.usage]
    [(last,)] = db.execute(
        """UPDATE threads SET entry_count = entry_count + ?, message_count = message_count + ?,
           cost = cost + ?, rank = coalesce(?, rank) WHERE conversation_id = ? RETURNING entry_count""",
        (
            len(records),
            sum(each.role in MESSAGE_ROLES for each in records),
            sum(usage.cost or 0 for usage in usages),
            rank,
            conversation_id,
        ),
    )
    if usages:
        db.execute(
            """UPDATE conversations SET total_tokens = total_tokens + ?,
               updated_at = coalesce(? / 1000000, updated_at) WHERE id = ?""",
            (sum(usage.input_tokens + usage.output_tokens for usage in usages), rank, conversation_id),
        )
    now, first = int(time.time()), last - len(records) + 1
    return [_insert(db, conversation_id, each, first + n, now) for n, each in enumerate(records)]


def _insert(db: Db, conversation_id: int, entry: Record, position: int, now: int) -> Record:
    created_at, text = entry.created_at or now, long_text.encode(entry.text)
    is_long = len(text) > long_text.LONG
    row = (entry.agent, entry.role, len(text) if is_long else text, entry.status, created_at, entry.turn_id)
    cursor = db.execute(
        f"""INSERT INTO entries (conversation_id, {_COLUMNS})
            VALUES (?, NULL, ?, ?, CAST({"zeroblob(?)" if is_long else "?"} AS TEXT), ?, ?, ?, ?, ?)""",
        (conversation_id, *row, position, _details(entry)),
    )
    if is_long:
        with db.blobopen("entries", "text", cursor.lastrowid or 0) as blob:
            blob.write(text)
    if entry.files:
        add_files(db, conversation_id, entry.files)
    return replace(entry, id=cursor.lastrowid, position=position, created_at=created_at)


def add_notes(db: Db, entry_id: int, notes: Notes) -> None:
    """Add to an entry's notes. This is the only change that a stored entry ever gets."""
    query = "UPDATE entries SET details = json_patch(coalesce(details, '{}'), ?) WHERE id = ?"
    db.execute(query, (msgspec.json.encode({"notes": notes}).decode(), entry_id))


def walk(
    db: Db,
    conversation_id: int,
    *,
    agent: str | None = None,
    before: int | None = None,
    after: int | None = None,
    newest_first: bool = True,
) -> Iterator[Record]:
    """Iterate lazily over the records between two ids."""
    rows = db.execute(
        f"""SELECT {_SELECTED} FROM entries WHERE conversation_id = :id {"AND agent = :agent" if agent else ""}
            AND id < :before AND id > :after ORDER BY id {"DESC" if newest_first else ""}""",
        {"id": conversation_id, "agent": agent, "before": _LAST_ID if before is None else before}
        | {"after": after or 0},
    )
    return map(partial(_record, db), rows)


def history(
    db: Db,
    conversation_id: int,
    limit: int,
    *,
    agent: str | None = None,
    before: int | None = None,
    after: int | None = None,
) -> EntryPage:
    backwards = after is None
    records = walk(db, conversation_id, agent=agent, before=before, after=after, newest_first=backwards)
    entries, more = page(map(Record.clip, records), limit)
    return EntryPage(entries[::-1] if backwards else entries, more)


def get(db: Db, conversation_id: int, entry_id: int) -> Record:
    for found in walk(db, conversation_id, before=entry_id + 1, after=entry_id - 1):
        return found
    raise not_found("entry", f"{entry_id} in conversation {conversation_id}")


def in_view(db: Db, conversation_id: int, agent: str) -> list[Record]:
    """Return the agent's records that still count after its last reset or summary, oldest first.

    Each is cut down to what a model sees as it is read, so that long outputs are never in memory together.
    """
    found: list[Record] = []
    trims: list[Record] = []
    summary = None
    for each in walk(db, conversation_id, agent=agent):
        if summary and each.position < summary.first_kept:
            if each.position < min(summary.pinned, default=summary.first_kept):
                break
            if each.role in ("user", "assistant", "tool") and each.position not in summary.pinned:
                continue
        if each.role == "shell":  # A model gets it as a note.
            continue
        found.append(with_attached_text(db, conversation_id, for_model(each, trims)))
        if each.role == "reset":
            break
        if each.role == "trim":
            trims.append(each)
        if each.role == "summary" and summary is None:
            summary = each
    return found[::-1]


def agents_named(db: Db, conversation_id: int, prefix: str) -> set[str]:
    """Return the agents that have entries, and whose names start with the prefix."""
    query = (
        "SELECT DISTINCT agent FROM entries WHERE conversation_id = ?1 AND agent >= ?2 AND agent < ?2 || '~'"
    )
    return {agent for (agent,) in db.execute(query, (conversation_id, prefix))}


def agents_given(db: Db, conversation_id: int, task: str, after: int) -> list[str]:
    """Return the agents that were given a task after an entry, latest first."""
    query = """SELECT agent FROM entries WHERE conversation_id = ? AND id > ? AND role = 'user' AND text = ?
               ORDER BY id DESC"""
    return [agent for (agent,) in db.execute(query, (conversation_id, after, task))]


def add_files(db: Db, conversation_id: int, files: dict[str, bytes]) -> None:
    rows = [(conversation_id, sha256, data) for sha256, data in files.items()]
    db.executemany("INSERT OR IGNORE INTO attachments VALUES (?, ?, ?)", rows)


def add_upload(db: Db, conversation_id: int, upload: Upload) -> Attachment:
    """Check and store a prompt's file. In a write job, hashing holds up no client and input keeps its order."""
    if len(upload.data) > limits.ATTACHMENT_BYTES:
        raise ArbiterError(Code.LIMIT, f"{upload.name} is over {limits.ATTACHMENT_BYTES // limits.MIB} MiB.")
    if not image_type(upload.data) and b"\0" in upload.data:
        raise invalid(f"{upload.name} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image.")
    attachment = describe(upload.name, upload.data)
    add_files(db, conversation_id, {attachment.sha256: upload.data})
    return attachment


def file(db: Db, conversation_id: int, sha256: str) -> bytes:
    query = "SELECT rowid, iif(length(data) <= ?, data, NULL) FROM attachments WHERE conversation_id = ? AND sha256 = ?"
    for rowid, data in db.execute(query, (long_text.LONG, conversation_id, sha256)):
        return _read_long(db, "attachments", "data", rowid) if data is None else bytes(data)
    raise not_found("attachment", sha256)


def with_files(db: Db, conversation_id: int, entry: Record) -> Record:
    """Load an entry's attachments. An imported entry may name a file that is missing, which is skipped."""
    if entry.attachments:
        entry.files = {}
        for each in entry.attachments:
            with contextlib.suppress(ArbiterError):
                entry.files[each.sha256] = file(db, conversation_id, each.sha256)
    return entry


def with_attached_text(db: Db, conversation_id: int, entry: Record) -> Record:
    """Set an entry's `text_with_files`, and return it. On the store's thread, a large file holds up no client."""
    parts = []
    for each in (each for each in entry.attachments if not each.media_type.startswith("image/")):
        try:
            data = file(db, conversation_id, each.sha256)
        except ArbiterError:
            parts.append(f"[{each.name} was attached, but is not available]\n\n")
            continue
        content = long_text.decode(without_notes_tags(data).removeprefix(codecs.BOM_UTF8), "replace")
        note = encoding_note(data) if "\ufffd" in content else ""
        parts += [f'<file name="{each.name}">\n{note}', content, "\n</file>\n\n"]
    entry.text_with_files = long_text.join([*parts, entry.text]) if parts else None
    entry.files_chars = sum(map(len, parts))
    return entry
