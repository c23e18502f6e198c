"""One-shot commands call the daemon with this client, which spares them the cost of importing asyncio."""

import contextlib
import select
import socket
import sys
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

from arbiter_clients.connection import messages
from arbiter_clients.connection.target import Disconnected, Target, Unreachable
from arbiter_protocol.events import Event, HomeEvent
from arbiter_protocol.framing import Line, Lines
from arbiter_protocol.method import Method
from arbiter_protocol.methods.daemon import Greeting

R = TypeVar("R")
ANSWER_SECONDS = 10  # A daemon may take this long over a call that involves no work.


class BlockingCall(Protocol):
    """A blocking function that calls the daemon, such as `BlockingClient.call`."""

    def __call__(self, params: Method[R], /) -> R: ...


class NoAnswer(Unreachable):
    """Something holds the socket, but did not answer in time."""


class BlockingClient:
    """One connection, which makes one call at a time.

    `on_event` hears the events that arrive while it reads, and `timeout` bounds each wait for data.
    """

    def __init__(
        self, connection: socket.socket, *, local: bool = True, timeout: float | None = None
    ) -> None:
        self.on_event: Callable[[Event | HomeEvent], None] = lambda event: None
        self.socket = connection
        self.socket.settimeout(timeout)
        self._local = local
        self._splitter = Lines(sys.maxsize)
        self._lines: deque[Line] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.socket.close()

    def hello(self, name: str = "arbiterctl") -> Greeting:
        """Name this client and hand over its environment, for calls that need a key or run a turn."""
        return self.call(messages.hello(name, self._local))

    def call(self, params: Method[R]) -> R:
        result: R = self.request(params.rpc_name, params, params.rpc_result)
        return result

    def call_any_version(self, params: Method[Any]) -> dict[str, Any]:
        """Return the result's fields as they came, since a daemon of another version may have others."""
        result: dict[str, Any] = self.request(params.rpc_name, params)
        return result

    def request(self, method: str, params: object, result_type: Any = Any) -> Any:
        line = messages.encode_request(method, params, 1)
        with contextlib.suppress(ConnectionError):  # A daemon that hung up may have said why.
            self.socket.sendall(line)
        while (reply := self.receive()).method:
            pass
        return reply.result_of(method, result_type)

    def wait_for_data(self, *others: int) -> bool:
        """Wait for the daemon. Returns False if one of the other file descriptors can be read first."""
        ours = self.socket.fileno()
        return bool(self._lines) or select.select([ours, *others], [], [])[0] == [ours]

    def wait_until_closed(self) -> None:
        with contextlib.suppress(Disconnected):
            while True:
                self.receive()

    def receive(self) -> messages.RpcMessage:
        """Read the next message, and pass it to `on_event` if it is an event."""
        while not self._lines:
            try:
                data = self.socket.recv(1 << 18)
            except ConnectionError:
                data = b""
            except TimeoutError:
                raise NoAnswer(
                    f"The daemon has not answered for {self.socket.gettimeout():g} seconds. "
                    "See `arbiterctl logs`; `arbiterctl restart --force` replaces it."
                ) from None
            if not data:
                raise Disconnected
            self._lines += filter(None, self._splitter.feed(data))
        message = messages.decode(self._lines.popleft())
        if event := message.event():
            self.on_event(event)
        return message


def connect(target: Target, *, start: bool = True, timeout: float | None = None) -> BlockingClient:
    return BlockingClient(target.connect(start), local=target.local, timeout=timeout)
