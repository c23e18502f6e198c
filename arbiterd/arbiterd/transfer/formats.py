"""Tells a file's format from how it begins."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

from arbiter_protocol.limits import MIB
from arbiter_protocol.methods.transfer import NAVIGATOR_FILE
from arbiterd.transfer.cursor import Cursor, Damaged
from arbiterd.transfer.neutral import Found
from arbiterd.transfer.readers import chatgpt, claude_code, codex, llm, lossless, navigator, session
from arbiterd.transfer.source import Source, parse_line

_HEAD_CHARS = MIB // 4
_OUTLINE_DEPTH = 4


def reader_for(source: Source) -> Callable[[Source], Found] | None:
    """None for JSON that holds nothing. Raises ValueError, saying why, for a file of no known format."""
    with source.text() as stream:
        head = stream.read(_HEAD_CHARS)
    if head.startswith("SQLite format 3\0"):
        return llm.read
    outline: list[Any] = []
    problem = "not a format that Arbiter reads"
    try:
        _outline(Cursor(io.StringIO(head)), outline.append, _OUTLINE_DEPTH)
    except Damaged as error:
        if "\0" in head[:4]:
            problem = "not UTF-8 text"
        elif len(head) < _HEAD_CHARS:
            problem = f"not valid JSON ({error})" if head.strip() else "the file is empty"
    start = outline[0] if outline else None
    for document in (lossless, chatgpt):
        if document.recognises(start):
            return document.read  # type: ignore[no-any-return]
    if reader := _line_reader(start):
        return reader
    if session.recognises(start):
        return session.read
    if navigator.recognises(start) or (source.path.name == NAVIGATOR_FILE and isinstance(start, dict)):
        return navigator.read
    if reader := next(filter(None, (_line_reader(parse_line(line)) for line in head.split("\n"))), None):
        return reader
    if "".join(head.split()) in ("{}", "[]"):
        return None
    raise ValueError(problem)


def _line_reader(line: Any) -> Callable[[Source], Found] | None:
    if isinstance(line, dict) and codex.recognises(line):
        return codex.read
    return claude_code.read if isinstance(line, dict) and claude_code.recognises(line) else None


def _outline(cursor: Cursor, put: Callable[[Any], None], depth: int) -> None:
    """Build the value from the top down, so that the part before a cut is there to look at."""
    if depth and cursor.peek() == "[":
        put(items := list[Any]())
        for _ in cursor.items():
            _outline(cursor, items.append, depth - 1)
    elif depth and cursor.peek() == "{":
        put(members := dict[str, Any]())
        for key in cursor.members():
            members[key] = None
            _outline(cursor, partial(members.__setitem__, key), depth - 1)
    else:
        put(cursor.value())
