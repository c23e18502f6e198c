"""What a scripted model is told to say, and what it saw, in no provider's format."""

import json
import threading
from dataclasses import dataclass, field


@dataclass
class Say:
    """One reply. With `hold`, the stream stops after `text` until the event is set, then sends `rest`."""

    text: str = ""
    calls: list[tuple[str, dict | str]] = field(default_factory=list)
    reasoning: str = ""
    hold: threading.Event | None = None
    rest: str = ""
    chunk_chars: int = 8
    delay: float = 0
    drop: bool = False  # Break the connection instead of finishing.
    length: bool = False  # Finish as if at the output limit.
    prompt_tokens: int | None = None

    def pieces(self, text):
        return [text[at : at + self.chunk_chars] for at in range(0, len(text), self.chunk_chars)]

    def arguments(self):
        return [(name, given if isinstance(given, str) else json.dumps(given)) for name, given in self.calls]


def call(name, **arguments):
    return Say(calls=[(name, arguments)])


@dataclass
class Fail:
    status: int
    body: dict | str = "scripted failure"
    headers: dict = field(default_factory=dict)


class Refused(Exception):
    """A request that the real server would answer with 400."""


def require(condition, message):
    if not condition:
        raise Refused(message)


@dataclass
class Seen:
    """A request. `messages` are (role, text) pairs, without the system prompt."""

    api: str
    model: str
    system: str
    messages: list[tuple[str, str]]
    tools: list[str]
    body: dict
    raw: bytes = b""
    headers: dict = field(default_factory=dict)

    @property
    def tokens(self):
        return len(self.raw) // 4

    @property
    def last(self):
        return self.messages[-1][1]

    @property
    def purpose(self):
        if self.system.startswith("You give conversations a title"):
            return "title"
        return "summary" if self.system.startswith("You write the summary") else "turn"
