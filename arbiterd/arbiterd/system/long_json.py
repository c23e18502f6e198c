"""Parses a request of many megabytes in a thread and in pieces, so that other clients are answered meanwhile."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import orjson

from arbiter_protocol import framing
from arbiterd.system.long_text import LONG, join

_PIECE_BYTES = 65_536
_LONGEST_CHARACTER = len(rb"\ud83c\udf89")
# The end of a match is neither inside an escape, nor between the halves of a surrogate pair.
_PAST_ANY_ESCAPE = re.compile(rb"[^\\]{6}|[^\\](?=\\u(?![dD][c-fC-F]))")
# Each level reads its bytes again, and each member costs a call, so JSON past these limits is parsed whole.
_MOST_LEVELS = 8
_MOST_MEMBERS = 1000


async def loads(data: framing.Line) -> Any:
    """Return what `framing.loads` does. Short data is parsed at once, with no other task running in between."""
    return framing.loads(data) if len(data) <= LONG else await asyncio.to_thread(_loads_in_pieces, data)


def _loads_in_pieces(data: framing.Line) -> Any:
    with contextlib.suppress(ValueError):
        return _document(data)
    return _document(b"".join([framing.without_half_pairs(each) for each in _cut_between_escapes(data)]))


def _cut_between_escapes(data: framing.Line) -> Iterator[framing.Line]:
    start = 0
    while start < len(data):
        found = _PAST_ANY_ESCAPE.search(data, start + _PIECE_BYTES)
        end = found.end() if found else len(data)
        yield data[start:end]
        start = end


def _document(data: framing.Line) -> Any:
    try:
        return _value(memoryview(msgspec.json.decode(data, type=msgspec.Raw)), _MOST_LEVELS)
    except RecursionError:
        raise ValueError("The JSON is nested too deeply.") from None


def _value(data: memoryview, levels: int) -> Any:
    if len(data) <= LONG or not levels:
        return orjson.loads(data)
    opening = chr(data[0])
    if opening == '"':
        return _string(data[1:-1])
    if opening == "{":
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        if len(fields) <= _MOST_MEMBERS:
            return {name: _value(memoryview(each), levels - 1) for name, each in fields.items()}
    if opening == "[":
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
        if len(items) <= _MOST_MEMBERS:
            return [_value(memoryview(each), levels - 1) for each in items]
    return orjson.loads(data)


def _string(content: memoryview) -> str:
    parts = []
    while content:
        part, size = _first_piece(content)
        parts.append(part)
        content = content[size:]
    return join(parts)


def _first_piece(content: memoryview) -> tuple[str, int]:
    """Return a string's first characters and their size. A cut inside a character does not parse, so it moves on."""
    for size in range(_PIECE_BYTES, _PIECE_BYTES + _LONGEST_CHARACTER):
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(b'"%b"' % bytes(content[:size])), size
    raise ValueError("The string is not valid JSON.")
