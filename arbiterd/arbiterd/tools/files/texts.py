"""Changes a file's text so that every byte outside the change stays, and shows the change as a diff."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, islice
from typing import Any

from arbiterd.system.text import is_utf8
from arbiterd.tools.base import ToolError
from arbiterd.tools.files.nearest import nearest_lines
from arbiterd.tools.secrets.masking import MASK, mask, secrets_in

_BOM = "\ufeff"
_MASK_IS_NOT_TEXT = (
    f"{MASK} only stands for a value, so the file was left alone. Use edit on the text around it, which keeps "
    "the value, or read the file with `unmask`, which asks the user."
)
_QUOTED_CHARS = 4000
_NAMED_LINES = 10
_MOST_PAIRS = 10_000_000  # difflib compares at most this many pairs of lines.


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def lines(text: str) -> list[str]:
    """Split at newlines alone, as git and grep do."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _match_line_endings(original: str, text: str) -> str:
    """Return the text with the line endings that most of `original` has."""
    if "\n" not in original:
        return text
    text = text.replace("\r\n", "\n")
    return text.replace("\n", "\r\n") if 2 * original.count("\r\n") > original.count("\n") else text


def _refuse_second_encoding(before: str, new: str) -> None:
    """Only ASCII may go into a file that is not UTF-8. This also keeps out the marks that `read` shows."""
    if not new.isascii() and not is_utf8(encode(before)):
        raise ToolError(
            "The file is not UTF-8, so this would damage its text, and it was left alone. Use edit with "
            "only ASCII in `old` and `new`, which keeps every other byte, or use iconv in the shell."
        )


def refuse_new_masks(before: str, after: str) -> None:
    """A file may mention the mask, as documentation does, but no change may add one."""
    if after.count(MASK) > before.count(MASK):
        raise ToolError(_MASK_IS_NOT_TEXT)


def rewritten(before: str, text: str) -> str:
    if not before:
        return text
    text = _match_line_endings(before, text.removeprefix(_BOM))
    _refuse_second_encoding(before, text)
    return _BOM + text if before.startswith(_BOM) else text


def replaced(before: str, old: str, new: str, every: bool, most_chars: int, *, quote: bool = True) -> str:
    """With `quote`, the error for an `old` that is nearly right shows the file's own text."""
    if not old:
        raise ToolError("`old` is empty. Quote the text to replace, or use write for a whole file.")
    _refuse_second_encoding(before, new)
    pattern = re.escape(old.replace("\r\n", "\n")).replace("\\\n", "\r?\n")
    found = re.findall(pattern, before)
    if not found:
        _refuse_second_encoding(before, old)
        if MASK in old:
            raise ToolError(_MASK_IS_NOT_TEXT)
        raise ToolError(f"`old` is not in the file. {_nearest_match(before, old, quote)}")
    if len(found) > 1 and not every:
        starts = (each.start() for each in islice(re.finditer(pattern, before), _NAMED_LINES))
        numbers = ", ".join(str(before.count("\n", 0, each) + 1) for each in starts)
        where = f"at lines {numbers}{' and more' if len(found) > _NAMED_LINES else ''}"
        raise ToolError(
            f"`old` is in the file {len(found)} times, {where}. Quote more around it, or set `all`."
        )
    if len(found) * (len(new) - len(old)) > most_chars:
        raise ToolError("The file would grow too large.")
    replacements = {each: _match_line_endings(each if "\n" in each else before, new) for each in set(found)}
    return re.sub(pattern, lambda match: replacements[match[0]], before)


def _nearest_match(before: str, old: str, quote: bool) -> str:
    shown = lines(mask(before).removeprefix(_BOM).replace("\r\n", "\n"))
    if not quote or (place := nearest_lines(shown, lines(old))) is None:
        return "Copy it exactly, spaces included."
    text = encode("".join(shown[place.start : place.stop])).decode(errors="replace")
    where = f"The nearest match is at line {place.start + 1}"
    if "".join(old.split()) in "".join(text.split()):
        where += ", and differs only in tabs or spaces"
    return f"{where}:\n{text[:_QUOTED_CHARS]}"


class _Matcher(SequenceMatcher[str]):
    """Leaves out the common start and end, and settles for a longer diff where the best would take long."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.old, self.new = old, new

    def get_opcodes(self) -> list[Any]:
        old, new = self.old, self.new
        shorter = min(len(old), len(new))
        head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
        tail = next((n for n in range(shorter - head) if old[~n] != new[~n]), shorter - head)
        old_end, new_end = len(old) - tail, len(new) - tail
        middle = _compare(old[head:old_end], new[head:new_end])
        return [
            *([("equal", 0, head, 0, head)] if head else []),
            *((tag, *(head + each for each in span)) for tag, *span in middle),
            *([("equal", old_end, len(old), new_end, len(new))] if tail else []),
        ]


def _compare(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    if len(old) * len(new) <= _MOST_PAIRS:
        yield from SequenceMatcher(None, old, new).get_opcodes()
    elif len(old) == len(new):
        for same, run in groupby(range(len(old)), lambda n: old[n] == new[n]):
            numbers = list(run)
            yield "equal" if same else "replace", numbers[0], numbers[-1] + 1, numbers[0], numbers[-1] + 1
    else:
        yield "replace", 0, len(old), 0, len(new)


def diff(name: str, before: str | None, after: str) -> str:
    """Return a unified diff. `before` is None for a new file.

    The secrets that the file already held are masked. What the change brings in is shown, so that it can be judged.
    """
    old, new, name = lines(before or ""), lines(after), name.lstrip("/")
    shown_old, shown_new = old, new
    if before and (secrets := secrets_in(before)):
        shown_old, shown_new = lines(mask(before)), lines(mask(after, only=secrets))
    out = ["--- /dev/null\n" if before is None else f"--- a/{name}\n", f"+++ b/{name}\n"]
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        out.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@\n")
        for tag, old_start, old_end, new_start, new_end in hunk:
            out += [(" " if tag == "equal" else "-") + line for line in shown_old[old_start:old_end]]
            out += [] if tag == "equal" else ["+" + line for line in shown_new[new_start:new_end]]
    text = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in out)
    return encode(text).decode("utf-8", "replace")


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"
