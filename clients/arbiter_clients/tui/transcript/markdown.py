"""These functions turn Markdown and code into styled rows. They import the parser on first use."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Row
from arbiter_clients.tui.screen.highlighting import highlight
from arbiter_clients.tui.transcript import tables

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.tree import SyntaxTreeNode as Node

_CODE_GUTTER: Row = [("border", "│ ")]
_MOST_NESTING = 40
_MARKUP = re.compile(r"[*_`~\[<|\\&]|^[ \t]|^[-+#>=]|^\d+[.)]", re.MULTILINE)
_TABLE = re.compile(r"(?P<before>(?:(?:#|\*\*|[^\W\d])[^|\n]*+\n)*+)(?P<head>[^|\n]*+\|.*+\n[-|: ]++\r?\n)")
_TABLE_LINES = 8
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_BREAK = re.compile(r"<br ?/?> *\n?", re.IGNORECASE)
_BOXES = {"[ ] ": "☐ ", "[x] ": "✓ ", "[X] ": "✓ "}
_EMPHASIS = {"strong": "bold", "em": "italic", "s": "struck", "link": "link", "image": "link"}


def render(text: str, width: int) -> list[Row]:
    """Text is shown as it was written if it nests too deeply for the width, or if a table would lose a cell."""
    if table := _long_table(text, width):
        return table
    if _MARKUP.search(text) and (tree := _parse(text, min(_MOST_NESTING, width // 2))):
        return _blocks(tree, width)
    return cells.wrap([("", text.rstrip())], width)


def _parse(text: str, levels: int) -> "Node | None":
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(text)
    deepest = max((each.level for token in tokens for each in (token, *(token.children or ()))), default=0)
    lines = re.split(r"\r\n?|\n", text)
    table_lines = (lines[slice(*token.map)] for token in tokens if token.type == "table_open" and token.map)
    return None if deepest >= levels or any(map(_has_extra_cells, table_lines)) else SyntaxTreeNode(tokens)


def _has_extra_cells(table_lines: list[str]) -> bool:
    """The parser drops the cells beyond the last column. A `|` in a cell's text or code makes such a cell."""
    inner = (line.lstrip("> \t").rstrip().removeprefix("|").removesuffix("|") for line in table_lines)
    _, rule, *body = map(_CELL_BORDER.split, inner)
    return any(cell.strip() for row in body for cell in row[len(rule) :])


def _long_table(text: str, width: int) -> list[Row] | None:
    """Parse a table a few lines at a time, so that only the last few are parsed again as it grows."""
    if not (found := _TABLE.match(text)):
        return None
    lines = text[found.end() :].split("\n")
    if len(lines) <= _TABLE_LINES:
        return None
    parts = []
    for at in range(0, len(lines), _TABLE_LINES):
        if not (part := _lone_table(found["head"] + "\n".join(lines[at : at + _TABLE_LINES]))):
            return None
        parts.append(part)
    grid = [parts[0].grid[0], *(line for part in parts for line in part.grid[1:])]
    before = render(found["before"], width) if found["before"] else []
    return before + tables.render(tables.MarkdownTable(grid, parts[0].aligns), width)


@lru_cache(256)
def _lone_table(text: str) -> tables.MarkdownTable | None:
    tree = _parse(text, _MOST_NESTING)
    return _table(tree.children[0]) if tree and [each.type for each in tree.children] == ["table"] else None


def _table(node: "Node") -> tables.MarkdownTable:
    lines = [line.children for section in node.children for line in section.children]
    grid = [tuple(tuple(_inline(c, "bold" if c.type == "th" else "")) for c in line) for line in lines]
    aligns = (str(cell.attrs.get("style", "")).removeprefix("text-align:") for cell in lines[0])
    return tables.MarkdownTable(grid, tuple(aligns))


def code_rows(code: str, language: str, width: int) -> list[Row]:
    spans = highlight(code.removesuffix("\n").removesuffix("\r"), language)
    return cells.prefixed(_CODE_GUTTER, cells.wrap(spans, width - 2, words=False)) if code else []


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A definition of a link is in another piece than its use, so both stay as they were written.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _MOST_NESTING + 1})
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]  # An address is not percent-encoded.
    parser.inline.ruler.push("br", _break)
    return parser.enable(["table", "strikethrough"]).disable("reference")


def _break(state: "StateInline", silent: bool) -> bool:
    """`<br>` is the one tag that is obeyed, since a table's cell has no other way to break a line."""
    if not (found := _BREAK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = found.end()
    return True


def _blocks(parent: "Node", width: int) -> list[Row]:
    rows: list[Row] = []
    for node in parent.children:
        if rows and parent.type == "blockquote":
            rows.append([])
        rows += _block(node, width)
    return rows


def _block(node: "Node", width: int) -> list[Row]:
    match node.type:
        case "heading":
            return cells.wrap(_inline(node, "heading" if node.tag in ("h1", "h2") else "bold"), width)
        case "bullet_list" | "ordered_list":
            return _list(node, width)
        case "blockquote":
            return cells.prefixed([("border", "▎ ")], _blocks(node, width - 2) or [[]])
        case "fence" | "code_block":
            return code_rows(node.content, node.info.strip().partition(" ")[0], width)
        case "hr":
            return [[("border", "─" * width)]]
        case "table":
            return tables.render(_table(node), width)
    return cells.wrap(_inline(node, ""), width)


def _list(node: "Node", width: int) -> list[Row]:
    """An item keeps the number that was written, since it may refer to an item of an earlier list.

    If all the items have the same number, they are counted up from it.
    """
    rows: list[Row] = []
    is_counted = len({each.info for each in node.children}) == 1
    for count, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        box, number = _take_box(item), count if is_counted else item.info
        marker = f"{number}. {box}" if node.type == "ordered_list" else box or "• "
        inside = _blocks(item, width - len(marker)) or [[]]
        rows += cells.prefixed([("", " " * len(marker))], inside, first=[("accent", marker)])
    return rows


def _take_box(item: "Node") -> str:
    """Remove the `[ ]` or `[x]` that starts a task, and return its mark."""
    first = item
    while first.children and first.type in ("list_item", "paragraph", "inline"):
        first = first.children[0]
    if first.type != "text" or not first.token or not (box := _BOXES.get(first.content[:4])):
        return ""
    first.token.content = first.content[4:]
    return box


def _inline(parent: "Node", style: str) -> Row:
    spans: Row = []
    for node in parent.children:
        if node.type in ("text", "text_special", "code_inline"):
            spans.append(("code" if node.type == "code_inline" else style, node.content))
        elif node.type in ("softbreak", "hardbreak"):
            spans.append(("", "\n"))
        else:
            inner = _EMPHASIS.get(node.type, style)
            words = _inline(node, "bold.italic" if {style, inner} == {"bold", "italic"} else inner)
            spans += words
            address = node.attrs.get("href") or node.attrs.get("src")
            if address and node.markup != "autolink" and address != cells.text_of(words):
                spans.append(("dim", f" ({address})"))
    return spans
