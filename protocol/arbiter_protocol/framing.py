"""One JSON text per line. No I/O here."""

import re
from typing import Any

import orjson

_ESCAPES = rb"(?i)(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}"


def loads(text: bytes) -> Any:
    """Parse JSON, reading an escape for half a surrogate pair as U+FFFD."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.loads(re.sub(_ESCAPES, lambda match: match[1] or rb"\ufffd", text))


class Lines:
    """Splits a byte stream at newlines, holding at most `limit` bytes of one line."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start = bytearray()
        self._too_long = False

    def feed(self, data: bytes) -> list[bytes | None]:
        """The lines that `data` completes. None stands for one over the limit, as soon as that is known."""
        *ends, rest = data.split(b"\n")
        lines: list[bytes | None] = []
        for end in ends:
            if self._too_long:
                self._too_long = False
            elif len(self._start) + len(end) > self._limit:
                lines.append(None)
            else:
                lines.append(bytes(self._start) + end if self._start else end)
            self._start.clear()
        if not self._too_long:
            self._start += rest
            if len(self._start) > self._limit:
                self._too_long = True
                self._start.clear()
                lines.append(None)
        return lines
