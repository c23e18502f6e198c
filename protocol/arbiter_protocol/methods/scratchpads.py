"""Scratchpads: notes of one agent in one conversation. With no `agent`, the one that a whole tenant shares."""

from msgspec import Struct

from arbiter_protocol.method import Method, method
from arbiter_protocol.types import Empty, Id, Name


class PadSize(Struct):
    """`kind` is `agent` or `shared`, and `size` is in bytes."""

    agent_id: str
    kind: str
    size: int


class Pad(PadSize):
    """`content` is the notes, oldest first, each under a line `<!-- TIME -->`."""

    content: str
    exists: bool


class Pads(Struct):
    """By agent, over all conversations."""

    tenant_id: int
    entries: list[PadSize]
    count: int


@method("scratchpad.list", repeatable=True)
class ListPads(Method[Pads]):
    """Who has notes."""


@method("scratchpad.read", repeatable=True)
class ReadPad(Method[Pad]):
    """The notes that a conversation sees or, with none named, the newest notes of all."""

    agent: Name | None = None
    conversation_id: Id | None = None


@method("scratchpad.write")
class WritePad(Method[Empty]):
    """Add a note. With no conversation, every conversation sees it."""

    text: str
    agent: Name | None = None
    conversation_id: Id | None = None


@method("scratchpad.clear", repeatable=True)
class ClearPad(Method[Pad]):
    """Erase the notes made in a conversation or, with none named, all. Returns what is left to see there."""

    agent: Name | None = None
    conversation_id: Id | None = None
