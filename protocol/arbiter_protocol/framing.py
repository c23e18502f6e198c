"""Each line on the wire holds one JSON text. This module splits and parses lines, and does no I/O."""

import re
from typing import Any

# A long line stays in the buffer that it was collected in, since copying megabytes would hold up the reader.
Line = bytes | bytearray

_HALF_PAIR = rb"(?i)\\ud(?:[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f][0-9a-f]{2})"


def loads(text: Line) -> Any:
    """Parse JSON, reading an escape for half a surrogate pair as U+FFFD."""
    import orjson  # Clients need only `Lines`, and this import would slow down each one-shot command.

    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.loads(without_half_pairs(text))


def without_half_pairs(text: Line) -> bytes:
    # With escaped backslashes spelled another way, every backslash starts an escape.
    return re.sub(_HALF_PAIR, "\ufffd".encode(), text.replace(rb"\\", rb"\u005c"))


class Lines:
    """A splitter of a byte stream at newlines. It holds at most `limit` bytes of one line."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start = bytearray()
        self._skipping = False

    @property
    def held(self) -> int:
        """Count the bytes of the line that has not ended."""
        return len(self._start)

    def skip(self) -> None:
        """Drop the line that has not ended, and the rest of it when that comes."""
        self._skipping = True
        self._start.clear()

    def feed(self, data: bytes) -> list[Line | None]:
        """Return the lines that `data` completes. None stands for one over the limit, as soon as that is known."""
        *ends, rest = data.split(b"\n")
        lines: list[Line | None] = []
        for end in ends:
            if self._skipping:
                self._skipping = False
            elif len(self._start) + len(end) > self._limit:
                lines.append(None)
            elif self._start:
                self._start += end
                lines.append(self._start)
            else:
                lines.append(end)
            self._start = bytearray()
        if not self._skipping:
            self._start += rest
            if len(self._start) > self._limit:
                self.skip()
                lines.append(None)
        return lines
