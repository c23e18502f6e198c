"""One call on megabytes of text holds the interpreter's lock, and so stalls every client, even from a thread.

These functions work a piece at a time, so that the event loop can run while another thread calls them.
"""

import codecs
import ctypes
import re
from collections.abc import Iterator, Sequence

from arbiter_protocol.limits import MIB

LONG = MIB  # Work on more characters or bytes than this is noticeable.
_PIECE_CHARS = 65_536  # The search index depends on this size: see `store/search/words.py`.
_NOT_BLANK = re.compile(r"\S")

_Size, _Address = ctypes.c_ssize_t, ctypes.c_void_p
_new_string = ctypes.PYFUNCTYPE(ctypes.py_object, _Size, ctypes.c_uint32)(("PyUnicode_New", ctypes.pythonapi))
_copy_characters = ctypes.PYFUNCTYPE(_Size, _Address, _Size, ctypes.py_object, _Size, _Size)(
    ("PyUnicode_CopyCharacters", ctypes.pythonapi)
)


def pieces(text: str) -> Iterator[str]:
    """Cut a text up, so that other threads can run between the calls on its pieces."""
    return (text[at : at + _PIECE_CHARS] for at in range(0, len(text), _PIECE_CHARS))


def is_blank(text: str) -> bool:
    """Unlike `strip`, this copies nothing."""
    return not text or text.isspace()


def skip_blanks(text: str, start: int = 0) -> int:
    """Return the index of the first character from `start` on that is not white space, or the text's length."""
    found = _NOT_BLANK.search(text, start)
    return found.start() if found else len(text)


def encode(text: str) -> bytes:
    if len(text) <= LONG:
        return text.encode()
    return b"".join([each.encode() for each in pieces(text)])  # Joining bytes releases the lock.


def decode(data: bytes, errors: str = "strict") -> str:
    if len(data) <= LONG:
        return data.decode(errors=errors)
    chunks = (data[at : at + _PIECE_CHARS] for at in range(0, len(data), _PIECE_CHARS))
    return join(list(codecs.iterdecode(chunks, "utf-8", errors)))


def join(parts: Sequence[str]) -> str:
    """Return `"".join(parts)`.

    One emoji makes Python keep four bytes for each character, so 30 MB of text fills 120 MB of new memory. Only
    Python's C API can fill a string in several steps.
    """
    length = sum(map(len, parts))
    if length <= LONG:
        return "".join(parts)
    widest = max(_character_limit(piece) for part in parts for piece in pieces(part))
    joined: str = _new_string(length, widest)
    at = 0
    for part in parts:
        for piece in pieces(part):
            # Python refuses to fill a string that has a second reference, so this passes only its address.
            at += _copy_characters(id(joined), at, piece, 0, len(piece))
    return joined


def _character_limit(text: str) -> int:
    """Return the highest code point of the narrowest of Python's four kinds of string that can hold the text."""
    if text.isascii():
        return 0x7F
    if len(text.encode("latin-1", "ignore")) == len(text):
        return 0xFF
    return 0xFFFF if len(text.encode("utf-16-le", "surrogatepass")) == 2 * len(text) else 0x10FFFF
