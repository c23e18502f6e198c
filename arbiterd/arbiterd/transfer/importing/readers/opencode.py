"""Reads opencode's database, and what `opencode export` prints. Both hold messages that are made of parts."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from arbiter_protocol.types import DEFAULT_AGENT
from arbiterd.records import Record, record
from arbiterd.transfer.importing import database
from arbiterd.transfer.importing.model import Conversations, ImportedConversation
from arbiterd.transfer.importing.readers import common
from arbiterd.transfer.importing.source import SkippedMessage, Source, objects_with_list, whole_document
from arbiterd.transfer.importing.values import (
    as_dict,
    as_keyword,
    as_str,
    as_time,
    digest,
    parse_object,
    text_of,
)

TABLES = {"session", "message", "part"}
Fields = dict[str, Any]


def recognises(outline: Any) -> bool:
    return as_str(as_dict(as_dict(outline).get("info")).get("id")).startswith("ses_")


def read(source: Source) -> Conversations:
    for _, fields, messages in objects_with_list(source, whole_document, "messages"):
        yield _conversation(source, as_dict(fields.get("info")), messages)


def read_database(source: Source) -> Conversations:
    """The rows are put in the shape of an export."""
    with database.read_only(source) as db:
        db.row_factory = sqlite3.Row
        sessions = db.execute("SELECT * FROM session ORDER BY time_created, id").fetchall()
        has_newer_table = "session_message" in database.tables(db)
        for n, row in enumerate(map(dict, sessions)):
            source.done = lambda n=n: n / len(sessions)  # type: ignore[misc]
            times = {name: row.get(f"time_{name}") for name in ("created", "updated", "archived")}
            revert = parse_object(as_str(row.get("revert")))
            session = row | {"time": times, "parentID": row.get("parent_id"), "revert": revert}
            yield _conversation(source, session, _stored_messages(db, row["id"], has_newer_table))


def _stored_messages(
    db: sqlite3.Connection, session_id: str, has_newer_table: bool
) -> Iterator[Fields | None]:
    """Yield None for a row that is damaged."""
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for key, data in db.execute(query, (session_id,)):
        parts = db.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", (key,))
        info = parse_object(str(data))
        yield info and {"info": info | {"id": key}, "parts": [parse_object(str(part)) for (part,) in parts]}
    if has_newer_table:
        query = (
            "SELECT id, type, data FROM session_message WHERE session_id = ? AND type NOT LIKE '%-switched'"
        )
        for key, kind, data in db.execute(f"{query} ORDER BY seq", (session_id,)):
            info = parse_object(str(data))
            yield info and {"info": info | {"id": key, "role": kind}, "parts": info.get("content", [])}


def _conversation(
    source: Source, session: Fields, messages: Iterable[Any]
) -> tuple[ImportedConversation, Iterator[Record]]:
    times, title = as_dict(session.get("time")), as_str(session.get("title"))
    conversation = ImportedConversation(
        [f"opencode:{digest(session.get('id'))}"],
        "" if title.startswith("New session - ") else title,
        cwd=as_str(session.get("directory")),
        created_at=as_time(times.get("created")),
        updated_at=as_time(times.get("updated")),
        archived=bool(times.get("archived")),
    )
    return conversation, common.join_replies(_records(source, session, messages))


def _records(source: Source, session: Fields, messages: Iterable[Any]) -> Iterator[Record]:
    first_undone, undone = as_dict(session.get("revert")).get("messageID", ""), False
    positions, first_kept = common.Positions(), ""
    for n, message in enumerate(messages, 1):
        with source.reading(f"message {n} of {session.get('id')}"):
            info = message["info"]
            if session.get("parentID"):
                raise SkippedMessage(common.SUB_AGENT)
            if undone := undone or info.get("id") == first_undone:
                raise SkippedMessage(common.ABANDONED)
            positions.note_id(as_str(info.get("id")))
            # The summary is the reply to such a request.
            for request in common.of_type(message["parts"], "compaction"):
                first_kept = as_str(request.get("tail_start_id"))
            made = common.dated(_message(info, message["parts"]), as_dict(info.get("time")).get("created"))
            yield from positions.numbered(made, first_kept)


def _message(info: Fields, parts: list[Fields]) -> list[Record]:
    role, texts = as_keyword(info["role"]), common.of_type(parts, "text")
    text = text_of([info.get("text"), *(each for each in texts if not each.get("synthetic"))])
    if role == "compaction" or info.get("summary") is True:
        # The newer format keeps the messages that the summary does not cover as text, in `recent`.
        summary = [text or as_str(info["summary"]), as_str(info.get("recent"))]
        return [record(DEFAULT_AGENT, "summary", "\n\n".join(filter(None, summary)))]
    if role == "assistant":
        return _reply(info, parts, text)
    if role == "shell":
        return [common.shell_line(info.get("command"), info.get("output"))]
    entry = record(DEFAULT_AGENT, "user", text or text_of([each.get("prompt") for each in parts]))
    for file in [*common.of_type(parts, "file"), *info.get("files", ())]:
        data = as_str(file.get("url") or file.get("uri")).partition(";base64,")[2]
        common.attach_or_name(entry, file.get("mime"), data, file.get("filename") or file.get("name"))
    if role != "user" or (parts and not (entry.text or entry.attachments)):
        raise SkippedMessage(common.INJECTED)
    return [entry]


def _reply(info: Fields, parts: list[Fields], text: str) -> list[Record]:
    model = as_str(info.get("modelID") or as_dict(info.get("model")).get("id")) or None
    entry = record(
        DEFAULT_AGENT, "assistant", text, model=model, reasoning=text_of(common.of_type(parts, "reasoning"))
    )
    used = as_dict(info.get("tokens"))
    cache = as_dict(used.get("cache"))
    entry.usage = common.usage_with_cache_added(
        used.get("input"), used.get("output"), cache.get("read"), cache.get("write")
    )
    made = [entry]
    for part in common.of_type(parts, "tool"):
        state, key = part["state"], part.get("callID") or part.get("id")
        entry.tool_calls += (common.tool_call(key, part.get("tool") or part.get("name"), state.get("input")),)
        if state["status"] in ("completed", "error"):
            output = _error_text(state.get("error")) or text_of(state.get("output") or state.get("content"))
            made.append(common.tool_result(key, output, state["status"] == "error"))
    return [*made, record(DEFAULT_AGENT, "notice", _error_text(info.get("error")))]


def _error_text(error: object) -> str:
    details = as_dict(as_dict(error).get("data", error))
    return as_str(error) or as_str(details.get("message")) or (json.dumps(error) if error else "")
