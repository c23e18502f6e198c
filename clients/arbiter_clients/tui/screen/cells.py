"""These functions measure, wrap and cut styled text by terminal cells."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import urwid
import wcwidth
from urwid.util import apply_target_encoding

from arbiter_clients.display.text import printable
from arbiter_clients.display.text import width_of as width_of

Span = tuple[str, str]  # A span is a style from the theme, or "", and its text.
Row = list[Span]
Line = tuple[Span, ...]  # A line is a finished row, which is safe to display.

_TAB = "    "
# A zero-width joiner belongs only between these characters: Arabic and Indic letters, and emoji.
_JOINABLE = "[\u0600-\u0dff\u2100-\u2bff\ufe0f\U0001f000-\U0001faff]"
_STRAY_JOINER = f"(?<!{_JOINABLE})\u200d|\u200d(?!{_JOINABLE})"  # Such a joiner would hide the next cell.


def text_of(row: Row) -> str:
    return "".join(text for _, text in row)


def displayable(text: str) -> str:
    text = printable(text).replace("\t", _TAB)
    return re.sub(_STRAY_JOINER, "\u200c", text) if "\u200d" in text else text


def lines(spans: Iterable[Span]) -> list[Row]:
    """Make spans safe to display, and split them at newlines."""
    found: list[Row] = [[]]
    for style, text in spans:
        for number, part in enumerate(displayable(text).split("\n")):
            if number:
                found.append([])
            if part:
                found[-1].append((style, part))
    return found


def fitting(text: str, start: int, width: int) -> int:
    """Return the end of the longest run of whole characters from `start` that fits the width."""
    ahead = text[start : start + width + 1]
    if ahead.isascii() and "\t" not in ahead:
        return min(len(text), start + width)
    for cluster in wcwidth.iter_graphemes(text, start):
        width -= len(_TAB) if cluster == "\t" else width_of(cluster)
        if width < 0:
            break
        start += len(cluster)
    return start


def breaks(text: str, width: int, words: bool = True) -> Iterator[int]:
    """Yield where each row of a line starts, and then where the line ends. A row holds at least one character."""
    start = 0
    yield start
    while (end := fitting(text, start, width)) < len(text):
        if end == start:
            end += len(next(wcwidth.iter_graphemes(text, start)))
        elif words and text[end] == " ":
            end += 1
        elif words and width_of(text[end]) < 2 and (space := text.rfind(" ", start, end)) > start:
            end = space + 1
        if end == len(text):
            break
        yield (start := end)
    yield len(text)


def cut(row: Row, start: int, end: int) -> Row:
    """Keep the characters from `start` to `end`."""
    kept = []
    for style, text in row:
        if end <= 0:
            break
        if part := text[max(0, start) : end]:
            kept.append((style, part))
        start, end = start - len(text), end - len(text)
    return kept


def wrap(spans: Iterable[Span], width: int, words: bool = True) -> list[Row]:
    return [
        cut(line, start, end)
        for line in lines(spans)
        for start, end in pairwise(breaks(text_of(line), max(1, width), words))
    ]


def shorten(row: Row, width: int) -> Row:
    text = text_of(row)
    if fitting(text, 0, max(0, width)) == len(text):
        return row
    return [*cut(row, 0, fitting(text, 0, max(0, width - 1))), ("dim", "…")]


def shorten_path(path: str, width: int) -> str:
    """Shorten a path from its start, since its end tells it from the others."""
    if width_of(path) <= width:
        return path
    return "…" + path[len(path) - fitting(path[::-1], 0, max(0, width - 1)) :]


def pad(row: Row, width: int) -> Row:
    """Cut or pad a row to exactly this width."""
    text = text_of(row)
    end = fitting(text, 0, width)
    return [*cut(row, 0, end), ("", " " * (width - width_of(text[:end])))]


def prefixed(gutter: Row, rows: list[Row], first: Row | None = None) -> list[Row]:
    return [[*(gutter if number or first is None else first), *row] for number, row in enumerate(rows)]


def highlighted(row: Row, pattern: re.Pattern[str], style: str) -> Row:
    text, at, result = text_of(row), 0, []
    for found in pattern.finditer(text):
        result += [*cut(row, at, found.start()), (style, found[0])]
        at = found.end()
    return result + cut(row, at, len(text))


def canvas(rows: Iterable[Iterable[Span]], width: int, cursor: tuple[int, int] | None = None) -> urwid.Canvas:
    encoded = [_encoded(tuple(row), width) for row in rows]
    texts, styles, charsets = ([each[part] for each in encoded] for part in range(3))
    return urwid.TextCanvas(texts, styles, charsets, cursor, width, check_width=False)


@lru_cache(1024)
def _encoded(row: Line, width: int) -> tuple[Any, ...]:
    """Return a row's bytes, and its runs of styles and of character sets."""
    parts = [(style, *apply_target_encoding(text)) for style, text in pad(list(row), width) if text]
    styles = [(style or None, len(data)) for style, data, _ in parts]
    return b"".join(data for _, data, _ in parts), styles, [run for _, _, runs in parts for run in runs]
