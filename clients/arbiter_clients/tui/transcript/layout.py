"""A piece's rows at one width."""

import re
from functools import lru_cache

from arbiter_clients.tui.transcript import cells, markdown
from arbiter_clients.tui.transcript.cells import Row
from arbiter_clients.tui.transcript.pieces import Piece

_CACHED_PIECES = 1024
_TAIL_ROWS = 4
_ROOM_FOR_TEXT = 8  # Gutters give way to leave this much.
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[mK]")


@lru_cache(_CACHED_PIECES)
def rows(piece: Piece, width: int) -> list[Row]:
    """The result is shared, so must not be changed."""
    gutter = list(piece.gutter)
    margin = cells.width_of(cells.text_of(gutter))
    if width - margin < _ROOM_FOR_TEXT:
        gutter, margin = [], 0
    indent = min(piece.indent, (width - margin) // 2)
    body = _body(piece, width - margin - indent)
    if indent:
        body = cells.behind([("", " " * indent)], body, first=cells.pad(list(piece.spans), indent))
    return cells.behind(gutter, [[], *body] if piece.gap else body)


def _body(piece: Piece, width: int) -> list[Row]:
    text = piece.text.removesuffix("\n").removesuffix("\r")
    match piece.kind:
        case "markdown":
            return markdown.render(piece.text, width)
        case "code":
            return markdown.code_rows(piece.text or "\n" * piece.opens, piece.style, width)
        case "output":
            return cells.wrap([(piece.style, _as_printed(text))], width, words=False)
        case "tail":
            return cells.wrap([(piece.style, _as_printed(text).strip("\n"))], width)[-_TAIL_ROWS:]
        case "rule":
            return cells.wrap([(piece.style, f"── {text} ──")], width)
        case "line" if piece.spans:
            after = cells.shown(piece.text) if width > 3 * len(piece.text) else ""
            return [[*cells.shorten(cells.lines(piece.spans)[0], width - len(after)), ("dim", after)]]
        case "line":
            return []
    return cells.wrap([(piece.style, text)], width)


def _as_printed(output: str) -> str:
    """A program's output without its colours, and with only the last state of each progress bar."""
    lines = _COLOUR_CODES.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
