"""A client for one-shot commands: plain dicts, no event loop, and next to nothing to import."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from arbiter_clients.target import Target, Unreachable
from arbiter_clients.versions import explain_error, hello
from arbiter_protocol.errors import ArbiterError


class Session:
    """`on_event` hears the notifications that arrive while a call waits."""

    def __init__(self, target: Target, *, start: bool = True) -> None:
        self.on_event: Callable[[dict[str, Any]], None] = lambda params: None
        self._target = target
        self._socket = target.connect(start)
        self._lines = self._socket.makefile("rb")

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *error: object) -> None:
        self._lines.close()
        self._socket.close()

    def hello(self, name: str = "arbiterctl") -> Any:
        """Name this client and hand over its environment, for calls that need a key or run a turn."""
        return self.call("daemon.hello", **hello(name, os.environb if self._target.local else None))

    def call(self, method: str, /, **params: object) -> Any:
        request = {"jsonrpc": "2.0", "method": method, "params": params, "id": 1}
        self._socket.sendall(orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE))
        for message in self.messages():
            if "error" in message:
                error = message["error"]
                raise explain_error(method, ArbiterError(error["code"], error["message"], error.get("data")))
            if "result" in message:
                return message["result"]
            self.on_event(message["params"])
        raise Unreachable("The daemon closed the connection before it answered.")

    def messages(self) -> Iterator[dict[str, Any]]:
        """Whatever the daemon sends, until it closes the connection."""
        try:
            yield from (orjson.loads(line) for line in self._lines if line.endswith(b"\n"))
        except ConnectionError:
            return
