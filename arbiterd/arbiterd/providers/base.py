"""These types hold a request and a reply in a form that belongs to no provider.

A request's items start with a prompt, never have two prompts in a row, and end with a prompt or with a round
that has results. Every call has its result, a valid and unique id, and a JSON object for arguments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.types import ToolCall, Usage
from arbiterd.records import ProviderState
from arbiterd.system import long_text


@dataclass(slots=True, frozen=True)
class Image:
    media_type: str
    data: bytes


@dataclass(slots=True, frozen=True)
class Result:
    call: ToolCall
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


@dataclass(slots=True, kw_only=True)
class _Item:
    position: int = 0  # This is the position of the entry that the item came from.
    size: int = 0  # The item costs about as much as this many bytes of text.
    encoded_for: str = field(default="", compare=False)
    encoded: bytes = field(default=b"", compare=False)


@dataclass(slots=True)
class Prompt(_Item):
    """A prompt is a user's message. It is never blank. `preface` has what the model reads first, such as notes."""

    message: str
    images: tuple[Image, ...] = ()
    preface: str = ""

    @property
    def text(self) -> str:
        """A message may be megabytes, so it is copied only here, on the thread that encodes the request."""
        return long_text.join((self.preface, self.message)) if self.preface else self.message


@dataclass(slots=True)
class Round(_Item):
    """A round is a reply with the result of each of its calls. It has results, or text that is not blank.

    `rebased` means that history before it has changed since, which voids state signed over that history.
    """

    text: str
    results: tuple[Result, ...] = ()
    reasoning: str = ""
    native: ProviderState | None = None
    rebased: bool = False
    images: tuple[Image, ...] = field(init=False)  # These are the images of all its results.

    def __post_init__(self) -> None:
        self.images = tuple(image for result in self.results for image in result.images)


Item = Prompt | Round


@dataclass(slots=True, frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(slots=True, frozen=True)
class Request:
    """Without an `effort`, the model's configured or default one applies.

    Requests with the same `cache_key` start with the same messages.
    """

    instructions: str
    items: Sequence[Item]
    tools: tuple[ToolSpec, ...] = ()
    max_tokens: int | None = None
    temperature: float | None = None
    effort: str | None = None
    cache_key: str | None = None


@dataclass(slots=True)
class Reply:
    """`cut_short` says why the model stopped before it was done, if it did.

    `malformed` is the provider's reason for dropping a tool call that the model wrote wrongly.
    """

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    native: ProviderState | None = None
    cut_short: str | None = None
    cache_written: int = 0  # Input tokens that were billed at the rate for filling a cache.
    malformed: str | None = None


class Sink:
    """A sink receives a reply as it streams. This base class ignores it."""

    def text(self, more: str) -> None: ...

    def reasoning(self, more: str) -> None: ...

    def retract(self) -> None:
        """Take back everything streamed so far: the request is about to be tried again."""

    def activity(self, text: str | None) -> None:
        """Show what the reply is waiting for. None clears it."""

    async def notice(self, text: str, *, once: bool = False) -> None:
        """Add a notice to the transcript. With `once`, skip it if it is there already."""


class Fault(Enum):
    TRANSIENT = auto()  # The same request may work later.
    OVERFLOW = auto()  # The request is too long.
    NATIVE_REFUSED = auto()  # Stored reasoning state was refused.
    NO_KEY = auto()
    FINAL = auto()


class ModelError(ArbiterError):
    """The message says what the user can do. `window` is the true window, if an overflow revealed it."""

    def __init__(
        self, fault: Fault, message: str, *, retry_after: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(Code.MODEL, message)
        self.fault = fault
        self.retry_after = retry_after
        self.window = window


class Model(Protocol):
    """A model answers requests."""

    @property
    def id(self) -> str: ...

    @property
    def window(self) -> int | None:
        """Return the context window in tokens, if it is known."""

    @property
    def takes_tools(self) -> bool:
        """Return False once the model is known not to call tools. `reply` then leaves them out."""

    async def reply(self, request: Request, sink: Sink) -> Reply:
        """Stream one reply. Transient faults are retried here."""
