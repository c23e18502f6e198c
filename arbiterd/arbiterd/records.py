"""Entries and turns as the daemon holds them: what clients see, and what only models need."""

from collections.abc import Iterable
from typing import Any, AnyStr

from msgspec import Struct
from msgspec.structs import astuple, replace

from arbiter_protocol import limits
from arbiter_protocol.types import Attachment, Entry

# This holds what a model is told beside an entry, by topic. See `agents/prompt/notes.py`.
Notes = dict[str, str]
NOTES_TAG = "arbiter-notes"


def without_notes_tags(text: AnyStr) -> AnyStr:
    """Rename the tag that marks Arbiter's notes, so that a file or a tool's output cannot pass for them."""
    for start in ("<", "</"):
        old, new = f"{start}{NOTES_TAG}", f"{start}quoted-{NOTES_TAG}"
        text = text.replace(old, new) if isinstance(text, str) else text.replace(old.encode(), new.encode())
    return text


class ProviderState(Struct, omit_defaults=True):
    """State that only `provider` can read, such as signed reasoning. Its adapter defines `data`."""

    provider: str
    model: str
    data: Any


class LeftOut(Struct):
    """The size of what is missing from the middle of a tool's output. `not_kept` of those were never stored."""

    chars: int
    not_kept: int


class Record(Entry, omit_defaults=True):
    """An entry in full. Records refer to each other by `position`, which a fork or an export keeps."""

    position: int = 0
    native: ProviderState | None = None
    asked_at: int = 0  # A reply's request included the entries up to this position.
    briefing: str = ""  # This is sent to the model ahead of a prompt or summary.
    notes: Notes | None = None
    steered: bool = False  # The prompt joined a running turn.
    model_chars: int = 0  # A model sees this much of a tool result or, after a trim, of earlier results.
    first_kept: int = 0  # A summary or trim leaves the entries from this position on alone.
    pinned: tuple[int, ...] = ()  # A summary keeps these earlier prompts word for word.
    drops_native: bool = False  # After this notice, earlier provider state is not sent again.
    drops_images: bool = False  # This trim takes the images of earlier entries, and none of their text.
    images_dropped: bool = False  # A trim has taken this entry's images. It is never stored.
    files: dict[str, bytes] | None = None  # The attachments' bytes, by hash, are stored apart.
    text_with_files: str | None = None  # A model gets this in place of `text`. It is never stored.
    files_chars: int = 0  # Files make up this much of the start of `text_with_files`. It is never stored.
    left_out: LeftOut | None = None  # This is set if `text` is an excerpt. It is never stored.

    def whole(self) -> Entry:
        return Entry(*astuple(self)[:_PUBLIC_FIELDS])

    def clip(self) -> Entry:
        entry, most = self.whole(), limits.CLIP_CHARS
        if weight(entry) <= most:
            return entry
        share = most // (len(entry.tool_calls) or 1)
        clipped = replace(
            entry,
            text=entry.text[:most],
            reasoning=entry.reasoning[:most],
            diff=entry.diff[:most],
            tool_calls=tuple(replace(call, arguments=call.arguments[:share]) for call in entry.tool_calls),
        )
        clipped.clipped = weight(clipped) < weight(entry)
        return clipped


_PUBLIC_FIELDS = len(Entry.__struct_fields__)


def record(agent: str, role: str, text: str, **fields: Any) -> Record:
    """Make a record that is not stored yet, and so has no id."""
    return Record(0, agent, role, text, fields.pop("status", "complete"), **fields)


def weight(entry: Entry) -> int:
    """Count the characters that an entry holds."""
    size = len(entry.text) + len(entry.reasoning) + len(entry.diff)
    return size + sum(len(call.arguments) for call in entry.tool_calls) if entry.tool_calls else size


def page(entries: Iterable[Entry], limit: int) -> tuple[list[Entry], bool]:
    """Return the first entries that fit one page, and whether any were left over."""
    taken: list[Entry] = []
    room = limits.PAGE_CHARS
    for entry in entries:
        room -= weight(entry)
        if len(taken) == limit or (taken and room < 0):
            return taken, True
        taken.append(entry)
    return taken, False


class Handover(Struct, omit_defaults=True):
    """What a turn keeps over a restart. `environment` is the part of its sender's that holds no secret."""

    environment: dict[str, str] | None = None
    spent: float = 0
    steps: int = 0


class TurnOptions(Struct, omit_defaults=True):
    """What a sender asked of one turn."""

    model: str | None = None
    allow: tuple[str, ...] = ()
    max_cost: float | None = None
    attachments: tuple[Attachment, ...] = ()
    handover: Handover | None = None


class TurnToRun(Struct):
    """A turn to run. `resumed` means that an earlier daemon began it."""

    turn_id: int
    agent: str
    options: TurnOptions
    resumed: bool = False
