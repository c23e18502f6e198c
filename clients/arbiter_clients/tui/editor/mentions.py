"""Decides which `@` mentions in an input the user wrote, so that a paste never sends a file."""

import contextlib
from collections.abc import Iterator

from arbiter_clients.tui.editor import syntax
from arbiter_clients.tui.editor.buffer import EditBuffer
from arbiter_clients.tui.editor.pastes import Pastes, is_long_or_several_lines


class InputMentions:
    """The paths after each `@` in a buffer, except in pastes that are long or have several lines.

    A draft or a line of the history does not say which of its parts were pasted. A mention in one is doubtful if it
    may name a file outside the workspace, until the user types it again.
    """

    def __init__(self, buffer: EditBuffer, pastes: Pastes) -> None:
        self._buffer = buffer
        self._pastes = pastes
        self._doubtful: set[str] = set()
        self._trusted_earlier: set[str] = set()  # These were trusted in a text that has been replaced.
        self._just_trusted: syntax.Mention | None = None  # The last typing took this out of `_doubtful`.

    def trusted(self) -> list[str]:
        return [each for each in self._all() if each not in self._doubtful]

    def doubtful(self) -> list[str]:
        return [each for each in self._all() if each in self._doubtful]

    @contextlib.contextmanager
    def replacing_text(self) -> Iterator[None]:
        """Wrap a change that replaces the whole text, as with a draft or a line of the history."""
        self._trusted_earlier.update(self.trusted())
        self._just_trusted = None
        yield
        if is_long_or_several_lines(shown := self._buffer.text):
            found = syntax.possible_mentions(self._pastes.without_pastes(shown))
            self._doubtful |= set(filter(_may_leave_workspace, found)) - self._trusted_earlier

    def trust_added_since(self, earlier_text: str) -> None:
        self._doubtful -= set(self._all()) - syntax.possible_mentions(earlier_text)

    def trust_at(self, position: int) -> None:
        """Trust the mention that the user is writing. A pasted path that it matched on the way is doubted again."""
        previous, self._just_trusted = self._just_trusted, None
        mention = syntax.mention_at(self._buffer.text, position) if previous or self._doubtful else None
        if not mention:
            return
        if previous and previous.start == mention.start and previous.path in self._all():
            self._doubtful.add(previous.path)
        if mention.path in self._doubtful:
            self._doubtful.remove(mention.path)
            self._just_trusted = mention

    def _all(self) -> list[str]:
        shown = self._buffer.text
        return syntax.mentions(self._pastes.without_pastes(shown)) if "@" in shown else []


def _may_leave_workspace(path: str) -> bool:
    return path.startswith(("/", "~")) or ".." in path.split("/")
