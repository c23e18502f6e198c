"""Reads pi's session files: a header, then lines that form a tree through `id` and `parentId`."""

import re
from collections.abc import Iterator
from typing import Any

from arbiter_protocol.types import DEFAULT_AGENT
from arbiterd.records import Record, record
from arbiterd.transfer.importing.model import Conversations, ImportedConversation
from arbiterd.transfer.importing.readers import common
from arbiterd.transfer.importing.source import SkippedMessage, Source
from arbiterd.transfer.importing.values import as_dict, as_keyword, as_str, as_time, digest, text_of

_MESSAGE_KINDS = ("message", "custom_message", "compaction", "branch_summary")
_SKILL = re.compile(r'<skill name="([^"]+)" location="[^"]+">\n.*?\n</skill>(.*)', re.DOTALL)
_FILE = re.compile(r'<file name="([^"]+)">\n?(.*?)\n?</file>\n?', re.DOTALL)


def recognises(outline: Any) -> bool:
    line = as_dict(outline)
    return (line.get("type") == "session" and "cwd" in line) or line.keys() >= {"type", "parentId", "message"}


def read(source: Source) -> Conversations:
    header: dict[str, Any] = {}
    title, parents, lines = "", dict[str, str](), dict[str, int]()
    for number, line in source.lines(quietly=True):
        header = header or (line if line.get("type") == "session" else {})
        if line.get("type") == "session_info":
            title = as_str(line.get("name"))
        if "parentId" in line:  # The first version of the format has no branches.
            key = as_str(line.get("id"))
            parents[key], lines[key] = as_str(line["parentId"]) or "root", number
    conversation = ImportedConversation(
        [f"pi:{digest(header.get('id') or source.path)}"],
        title,
        cwd=as_str(header.get("cwd")),
        created_at=as_time(header.get("timestamp")),
    )
    yield conversation, common.join_replies(_records(source, common.abandoned(parents, lines)))


def _records(source: Source, abandoned: set[str]) -> Iterator[Record]:
    positions = common.Positions()
    for index, (number, line) in enumerate(source.lines()):
        # The first version of the format has no ids, and refers to a line by its index.
        positions.note_id(as_str(line.get("id")) or str(index))
        first_kept = as_str(line.get("firstKeptEntryId")) or str(line.get("firstKeptEntryIndex", ""))
        with source.reading(f"line {number}"):
            if (kind := as_keyword(line.get("type"))) not in _MESSAGE_KINDS:
                continue
            if line.get("id") in abandoned:
                raise SkippedMessage(common.ABANDONED)
            if kind in ("compaction", "branch_summary"):
                role = "summary" if kind == "compaction" else "notice"
                made = [record(DEFAULT_AGENT, role, text_of(line["summary"]))]
            else:
                made = _message(line["message"] if kind == "message" else line | {"role": "custom"})
            yield from positions.numbered(common.dated(made, line.get("timestamp")), first_kept)


def _message(message: dict[str, Any]) -> list[Record]:
    role, blocks = as_keyword(message["role"]), common.blocks(message.get("content") or [])
    text = text_of(common.of_type(blocks, "text"))
    if role == "assistant":
        return _reply(message, blocks)
    if role == "toolresult":
        return [common.tool_result(message.get("toolCallId"), text_of(blocks), message.get("isError"))]
    if role == "bashexecution":
        return [common.shell_line(message.get("command"), message.get("output"))]
    if role == "user":
        entry = record(DEFAULT_AGENT, "user", _as_typed(text))
        for each in common.of_type(blocks, "image"):
            common.attach_or_name(entry, each.get("mimeType"), each.get("data"))
        return [entry]
    if not message.get("display"):
        raise SkippedMessage(common.INJECTED)
    return [record(DEFAULT_AGENT, "notice", text)]


def _as_typed(text: str) -> str:
    """pi expands a skill in place, and puts the files that were named on its command line before the prompt."""
    if skill := _SKILL.match(text):
        return f"/skill:{skill[1]} {skill[2].strip()}".rstrip()
    files, at = [], 0
    while file := _FILE.match(text, at):
        files.append(common.quoted_file(file[1], file[2]))
        at = file.end()
    return "\n\n".join(filter(None, [text[at:], *files]))


def _reply(message: dict[str, Any], blocks: list[dict[str, Any]]) -> list[Record]:
    entry = common.reply_from_blocks(message.get("model"), blocks, "toolCall", "arguments")
    used = as_dict(message.get("usage"))
    entry.usage = common.usage_with_cache_added(
        *map(used.get, ("input", "output", "cacheRead", "cacheWrite"))
    )
    return [entry, record(DEFAULT_AGENT, "notice", as_str(message.get("errorMessage")))]
