"""What each API's adapter provides. Adapters do no I/O."""

from dataclasses import dataclass, field
from typing import Protocol

from arbiterd.providers.base import Reply, Request, Sink
from arbiterd.settings.providers import ProviderSettings


@dataclass(frozen=True)
class Endpoint:
    """One model on one server. With `unix_socket`, the host in `base_url` is ignored."""

    provider: str
    model: str
    base_url: str
    settings: ProviderSettings
    key: str | None = field(default=None, repr=False)
    window: int | None = None
    takes_tools: bool = True
    unix_socket: str | None = None


class Parser(Protocol):
    def feed(self, data: bytes) -> None:
        """Take more of the response's body, and pass on to the sink what it completes."""

    def finish(self) -> Reply:
        """The reply, or a transient `ModelError` if the stream broke off."""


class Adapter(Protocol):
    def prepare(self, endpoint: Endpoint, request: Request) -> tuple[str, dict[str, str], bytes]:
        """The path, headers and body to post."""

    def parser(self, endpoint: Endpoint, sink: Sink) -> Parser: ...
