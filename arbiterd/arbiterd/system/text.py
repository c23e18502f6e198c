"""Checks text, and prepares it for messages."""

import re
from collections.abc import Callable, Sequence


def encodable(text: str) -> str:
    """Put `?` for each character that UTF-8 cannot hold, as in a file's name that is not UTF-8."""
    return text.encode(errors="replace").decode()


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def encoding_note(data: bytes) -> str:
    """Return a warning for a model if the file is not UTF-8, and otherwise an empty string."""
    if is_utf8(data):
        return ""
    return "[This file is not UTF-8. Each \ufffd stands for bytes in another encoding.]\n"


def first_few(names: Sequence[str], most: int, show: Callable[[str], str] = str) -> str:
    """Return text such as `a, b and 3 more`."""
    shown = ", ".join(map(show, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def code_fence(code: str) -> str:
    """Return a Markdown fence that nothing in the code can close."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
