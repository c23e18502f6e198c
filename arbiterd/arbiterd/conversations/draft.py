"""Holds what is being typed in a conversation, which every window shares."""

import weakref
from collections.abc import Callable

from arbiter_protocol import events
from arbiterd.conversations.flusher import Flusher
from arbiterd.conversations.publisher import EventPublisher
from arbiterd.system.long_text import skip_blanks


class Draft:
    """A change is published at once, and handed to `save` at the next flush."""

    def __init__(self, publisher: EventPublisher, flusher: Flusher, save: Callable[[str], object]) -> None:
        self.dirty = False
        self._publisher = publisher
        self._flusher = flusher
        self._save = save
        self._author: weakref.ref[object] | None = None

    @property
    def _text(self) -> str:
        return self._publisher.state.draft

    def set(self, text: str, author: object) -> None:
        self._author = weakref.ref(author)
        if text != self._text:
            self.dirty = True
            self._flusher.at_next_autosave(self)
            self._publisher.publish(events.DraftChanged(text))

    def clear_if_sent(self, sent: str, author: object) -> None:
        """Clear the draft if this message is it. Someone else's message that only starts alike is not."""
        draft, start = self._text.strip(), skip_blanks(sent)
        if not self._text or not sent.startswith(draft, start):
            return
        own = self._author is not None and self._author() is author
        if own or skip_blanks(sent, start + len(draft)) == len(sent):
            self.set("", author)
            self.flush()

    def flush(self) -> None:
        if self.dirty:
            self.dirty = False
            self._flusher.forget(self)
            self._save(self._text)
