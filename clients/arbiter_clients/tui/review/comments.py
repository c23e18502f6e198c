"""Comments are stored by the daemon as they are typed, so closing the view or the terminal loses none."""

import asyncio
import contextlib
import os
from collections.abc import Sequence

from arbiter_clients.connection.target import Unreachable
from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.diffs.parsing import DiffLine
from arbiter_clients.tui.panes import unsent
from arbiter_clients.tui.review.document import quotable
from arbiter_protocol.errors import ArbiterError, invalid
from arbiter_protocol.methods.diffs import QUOTE_CHARS, DiffComment, ListComments, SendComments, SetComment


def new_comment(path: str, lines: Sequence[DiffLine]) -> DiffComment:
    """Start a comment on some lines of code or, with none, on the whole file."""
    key = os.urandom(8).hex()
    if not lines:
        return DiffComment(key, path, "")
    is_old = lines[-1].kind == "-"
    numbers = [each.number for each in lines if (each.kind == "-") == is_old]
    quoted = [f"{each.kind}{quotable(each.text)}" for each in lines]
    if len(quote := "\n".join(quoted)) > QUOTE_CHARS:
        quote = f"{quote[: QUOTE_CHARS // 2]}\n…\n{quoted[-1]}"
    return DiffComment(key, path, "", numbers[0], numbers[-1], "old" if is_old else "new", quote)


class UnsentComments:
    """The comments of one conversation, by their keys."""

    def __init__(self, context: TuiContext, conversation_id: int) -> None:
        self.by_key: dict[str, DiffComment] = {}
        self._context = context
        self._conversation_id = conversation_id
        self._unsaved: dict[str, DiffComment] = {}
        self._saving: asyncio.Task[None] | None = None
        self._closed = False

    async def load(self) -> None:
        """Fetch the stored comments. They are ignored if a comment here changed meanwhile, or is not saved yet."""
        self._start_saving()
        before = dict(self.by_key)
        stored = (await self._context.client.call(ListComments(self._conversation_id))).comments
        if before == self.by_key and not self._unsaved:
            self.by_key = {each.key: each for each in stored}

    def set(self, comment: DiffComment) -> None:
        """A comment with a blank text is deleted."""
        self.by_key[comment.key] = self._unsaved[comment.key] = comment
        if not comment.text.strip():
            del self.by_key[comment.key]
        self._start_saving()

    def close(self) -> None:
        """Try once more to store what the daemon lacks. If that fails, it becomes a draft at the next launch."""
        self._closed = True
        self._start_saving()

    def _start_saving(self) -> None:
        if self._unsaved and (self._saving is None or self._saving.done()):
            self._saving = self._context.spawn("save comments", self._save(), saves=True)

    async def send(self, agent: str) -> None:
        if not self.by_key:
            raise invalid(
                f"There are no comments to send. {self._context.keymap.label('diff_comment')} writes one."
            )
        if self._saving:
            await asyncio.wait([self._saving])
        await self._save()
        await self._context.client.call(SendComments(self._conversation_id, agent))
        self.by_key = {}

    async def _save(self) -> None:
        try:
            while comment := next(iter(self._unsaved.values()), None):
                await self._context.client.call(SetComment(self._conversation_id, comment))
                if self._unsaved.get(comment.key) is comment:
                    del self._unsaved[comment.key]
        except (ArbiterError, Unreachable):
            if self._closed:
                self.keep_as_draft()
            raise
        except asyncio.CancelledError:  # The terminal is closing while the daemon is away.
            self.keep_as_draft()
            raise

    def keep_as_draft(self) -> None:
        """Write what the daemon lacks to a file, which the next launch puts in the input."""
        texts = [f"{each.place}\n{each.text}" for each in self._unsaved.values() if each.text.strip()]
        self._unsaved = {}
        if texts:
            with contextlib.suppress(OSError):
                unsent.keep(self._context.client.target, self._conversation_id, "\n\n".join(texts))
