"""A client for one-shot commands: plain dicts, no event loop, and next to nothing to import."""

import contextlib
import os
import select
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from arbiter_clients.target import Disconnected, Target, Unreachable
from arbiter_clients.versions import explain_error, hello
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.framing import Lines

Json = dict[str, Any]
ANSWER_SECONDS = 10  # How long a daemon may take over a call that involves no work.


class Silent(Unreachable):
    """Something holds the socket, but did not answer in time."""


class Session:
    """`on_event` hears the notifications that arrive while a call waits. `timeout` bounds each silence."""

    def __init__(
        self,
        target: Target,
        *,
        start: bool = True,
        timeout: float | None = None,
        connection: socket.socket | None = None,
    ) -> None:
        self.on_event: Callable[[Json], None] = lambda params: None
        self.socket = connection or target.connect(start)
        self.socket.settimeout(timeout)
        self._local = target.local
        self._splitter = Lines(sys.maxsize)
        self._lines: deque[bytes] = deque()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *error: object) -> None:
        self.socket.close()

    def hello(self, name: str = "arbiterctl") -> Any:
        """Name this client and hand over its environment, for calls that need a key or run a turn."""
        return self.call("daemon.hello", **hello(name, os.environb if self._local else None))

    def call(self, method: str, /, **params: object) -> Any:
        request = {"jsonrpc": "2.0", "method": method, "params": params, "id": 1}
        try:
            line = orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
        except orjson.JSONEncodeError as error:
            raise ArbiterError(Code.INVALID_PARAMS, f"That cannot be sent: {error}.") from None
        with contextlib.suppress(ConnectionError):  # A daemon that hung up may have said why.
            self.socket.sendall(line)
        for message in self.messages():
            if failure := message.get("error"):
                refusal = ArbiterError(failure["code"], failure["message"], failure.get("data"))
                raise explain_error(method, refusal)
            if "result" in message:
                return message["result"]
            self.on_event(message["params"])
        raise Disconnected("The daemon closed the connection before it answered.")

    def messages(self) -> Iterator[Json]:
        """Whatever the daemon sends, until it closes the connection."""
        with contextlib.suppress(Disconnected):
            while message := self.receive():
                yield message

    def receive(self, *others: int) -> Json | None:
        """The next message, or None if one of the other file descriptors can be read first."""
        while not self._lines:
            ours = self.socket.fileno()
            if others and select.select([ours, *others], [], [])[0] != [ours]:
                return None
            try:
                data = self.socket.recv(1 << 18)
            except ConnectionError:
                data = b""
            except TimeoutError:
                raise Silent(
                    f"The daemon has not answered for {self.socket.gettimeout():g} seconds. "
                    "See `arbiterctl logs`; `arbiterctl restart --force` replaces it."
                ) from None
            if not data:
                raise Disconnected("The connection to the daemon was lost.")
            self._lines += filter(None, self._splitter.feed(data))
        message: Json = orjson.loads(self._lines.popleft())
        return message
