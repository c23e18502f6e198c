"""The socket as `socat` sees it."""

import json
import socket

from arbiter_protocol import paths
from tests.support.waiting import PATIENCE


def request(method, request_id=1, /, **params):
    return (
        json.dumps({"jsonrpc": "2.0", "method": method, "params": params, "id": request_id}).encode() + b"\n"
    )


class Wire:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(paths.socket_path())
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.lines.close()
        self.socket.close()

    def read(self):
        return json.loads(self.lines.readline())

    def exchange(self, line):
        """Send a line, and return the next message that is not an event."""
        self.socket.sendall(line)
        while "method" in (message := self.read()):
            pass
        return message

    def call(self, method, **params):
        reply = self.exchange(request(method, **params))
        assert "error" not in reply, reply
        return reply["result"]

    def error(self, method, **params):
        return self.exchange(request(method, **params))["error"]
