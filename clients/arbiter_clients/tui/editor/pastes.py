"""A long paste is folded: the buffer holds a short label in its place, and the editor's text holds it whole."""

import re
from collections.abc import Callable
from itertools import count

LABEL_SPACE = "\ufdd0"  # This noncharacter is drawn as a space. It keeps a label apart from any real text.
LABEL = re.compile(rf"\[Pasted{LABEL_SPACE}text \d+: [\d,]+ \w+\]")
LABEL_CHARS = 64  # No label is longer.

_FOLDED_LINES, _FOLDED_CHARS = 10, 1000  # A paste with more of either is folded.
_REMEMBERED = 20


def is_long_or_several_lines(text: str) -> bool:
    return "\n" in text or len(text) > _FOLDED_CHARS


class Pastes:
    """This class remembers the pastes of one editor that are long, or have several lines."""

    def __init__(self) -> None:
        # The key is what the buffer was given: a label, or a short paste itself.
        self._texts: dict[str, str] = {}
        self._numbers = count(1)

    def add(self, text: str) -> str:
        """Return what the buffer should hold for a paste."""
        lines = text.rstrip("\n").count("\n") + 1
        if lines > _FOLDED_LINES or len(text) > _FOLDED_CHARS:
            size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
            shown = f"[Pasted{LABEL_SPACE}text {next(self._numbers)}: {size}]"
            self._texts[shown] = text
            return shown
        if lines > 1:
            self._texts[text] = text
        return text

    def forget_unused(self, is_used: Callable[[str], bool], keep: int = _REMEMBERED) -> None:
        """The latest `keep` stay, so that they fold again when they come back from the history."""
        for shown in list(self._texts)[: max(0, len(self._texts) - keep)]:
            if not is_used(shown):
                del self._texts[shown]

    def unfolded(self, shown: str) -> str:
        return LABEL.sub(lambda label: self._texts.get(label[0], label[0]), shown)

    def folded(self, text: str) -> str:
        for shown, pasted in self._longest_first():
            text = text.replace(pasted, shown)
        return text

    def without_pastes(self, shown: str) -> str:
        """Return the part of a buffer that was typed. A paste is still found after its ends were stripped."""
        shown = LABEL.sub("\n", shown)
        for _, pasted in self._longest_first():
            stripped = pasted.strip()
            shown = shown.replace(stripped if is_long_or_several_lines(stripped) else pasted, "\n")
        return shown

    def _longest_first(self) -> list[tuple[str, str]]:
        return sorted(self._texts.items(), key=lambda pair: -len(pair[1]))
