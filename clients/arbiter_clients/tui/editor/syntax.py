"""These functions read the `!` that starts a shell command, and the `@` that mentions a file."""

import re
from typing import NamedTuple

from arbiter_protocol.methods.mentions import MOST_MENTIONS, PATH_CHARS, QUERY_CHARS

# A mention starts a word, so an e-mail address is not one. Its path may be in double quotes.
_MENTION = r'(?<![^\s(])@(?:"(?P<quoted>(?:[^"\\\n]|\\.)*+)"?)?(?P<plain>[^\s"]*+)'
_CODE = r"(?s:```.*?(?:```|\Z))|`[^`\n]*`|@[\w.]++\s*\n\s*(?:async|def|class)\b"


class Mention(NamedTuple):
    """`start` is the place of the mention's `@`."""

    start: int
    path: str


def is_shell_command(typed: str) -> bool:
    return typed.startswith("!")


def escaped(message: str) -> str:
    """Return what to type to send a message, even one that starts with `!`."""
    return f"\\{message}" if re.match(r"\\*!", message) else message


def unescaped(typed: str) -> str:
    return typed[1:] if re.match(r"\\+!", typed) else typed


def mentions(text: str) -> list[str]:
    """Return the paths that a text mentions outside its code."""
    paths = map(_path, re.finditer(_MENTION, _without_code(text)))
    return list(dict.fromkeys(each for each in paths if 0 < len(each) <= PATH_CHARS))[:MOST_MENTIONS]


def possible_mentions(text: str) -> set[str]:
    """Return every path after an `@`, even between backticks, where an edit could turn it into a mention."""
    forms = (text, text.replace("`", " ")) if "@" in text else ()
    return {_path(each) for form in forms for each in re.finditer(_MENTION, form)}


def mention_at(text: str, position: int) -> Mention | None:
    """Return the mention that holds the character before `position`, with its whole path."""
    for found in re.finditer(_MENTION, _without_code(text)):
        if found.start() < position <= found.end():
            return Mention(found.start(), _path(found))
    return None


def open_mention(before_cursor: str) -> Mention | None:
    """Return the mention that is being typed, with its path so far."""
    if is_shell_command(before_cursor):
        return None
    line_start = max(before_cursor.rfind("\n") + 1, len(before_cursor) - QUERY_CHARS)
    for found in re.compile(_MENTION).finditer(before_cursor, line_start):
        in_code = before_cursor.count("`", 0, found.start()) % 2
        if found.end() == len(before_cursor) and not in_code:
            return Mention(found.start(), _path(found))
    return None


def as_mention(path: str) -> str:
    if not re.search(r'[\s"]', path):
        return f"@{path}"
    return '@"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", path))


def _without_code(text: str) -> str:
    """Replace code with spaces, so that the rest stays in its place."""
    return re.sub(_CODE, lambda code: " " * len(code[0]), text)


def _path(mention: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", mention["quoted"] or "") + mention["plain"]
