"""Serves JSON-RPC on a listening Unix socket, with one `ClientConnection` for each client."""

import asyncio
import contextlib
import logging
import os
import resource
import socket
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, TypeVar, cast

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.events import Event, HomeEvent
from arbiter_protocol.framing import Line, Lines
from arbiter_protocol.method import Method
from arbiter_protocol.occupancy import peer
from arbiter_protocol.tasks import Tasks
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.outboxes import Outbox
from arbiterd.rpc.dispatch import Methods, dispatch, error_reply, protocol_methods
from arbiterd.system.long_text import LONG

R = TypeVar("R")
log = logging.getLogger(__name__)

_BULKY_REQUESTS = 2
_HANG_UP_SECONDS = 1
_TOO_LONG = error_reply(Code.LIMIT, f"A request line holds at most {limits.REQUEST_BYTES // limits.MIB} MiB.")
_TOO_MANY_HALF_SENT = error_reply(
    Code.LIMIT, "Too many large requests were half sent at once. Send this one again."
)
_TOO_MANY_CONNECTIONS = error_reply(Code.LIMIT, f"The daemon takes at most {limits.CONNECTIONS} connections.")


class HalfSent:
    """The limit on the memory that unfinished request lines take, over all connections."""

    def __init__(self) -> None:
        self._sizes: dict[ClientConnection, int] = {}  # The longest idle comes first.
        self._total = 0

    def set_size(self, connection: "ClientConnection", size: int) -> None:
        """Over the limit, drop the partial requests of the connections that have been idle longest."""
        self._total += size - self._sizes.pop(connection, 0)
        if size:
            self._sizes[connection] = size
        while self._total > limits.HALF_SENT_BYTES:
            idle = next(iter(self._sizes))
            self._total -= self._sizes.pop(idle)
            idle.drop_half_sent()


class ClientConnection(asyncio.Protocol):
    """A connection that reads request lines, runs them, and writes replies and events."""

    def __init__(self, daemon: Daemon, methods: Methods, tasks: Tasks, half_sent: HalfSent) -> None:
        self._daemon = daemon
        self._methods = methods
        self._tasks = tasks
        self._half_sent = half_sent
        self._loop = asyncio.get_running_loop()
        self._caller = Caller(daemon.owner_id, "a client", link=self, on_socket=True)
        self._lines = Lines(limits.REQUEST_BYTES)
        self._backlog: deque[Line | None] = deque()
        self._running = self._running_bytes = 0
        self._waits: set[asyncio.Task[Any]] = set()  # These requests only wait, and do not count as running.
        self._outbox = Outbox(daemon.outboxes, lambda: self._caller.who, lambda: self._transport.abort())
        self._write_due = self._writing_paused = self._reading_paused = self._ended = False
        self._parsing_long_line = False  # Later requests wait for it, so that they start in order.
        self._caught_up = asyncio.Event()
        self._bulky_slots = asyncio.Semaphore(_BULKY_REQUESTS)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        pid, uid = peer(transport.get_extra_info("socket"))
        if uid != os.getuid():
            log.warning("Refused a connection from user %d", uid)
            self._transport.abort()
        elif len(self._daemon.clients.connected) >= limits.CONNECTIONS:
            self._transport.write(_TOO_MANY_CONNECTIONS + b"\n")
            self._transport.close()
        else:
            self._transport.set_write_buffer_limits(0)  # Unread output waits in the outbox instead.
            self._caller.pid = pid
            self._daemon.clients.connected.add(self._caller)

    def connection_lost(self, error: Exception | None) -> None:
        self._daemon.leave(self._caller)
        self._lines.skip()
        self._half_sent.set_size(self, 0)
        for task in self._waits:
            task.cancel()
        self._outbox.close()
        self._write_and_advance()

    def data_received(self, data: bytes) -> None:
        self._backlog += self._lines.feed(data)
        self._half_sent.set_size(self, self._lines.held)
        self._advance()

    def drop_half_sent(self) -> None:
        self._lines.skip()
        self._send(_TOO_MANY_HALF_SENT + b"\n")

    def eof_received(self) -> bool:
        """The client has no more to say, but may be waiting for its replies."""
        self._ended = True
        self.data_received(b"\n")
        self._watch_for_hang_up()
        return True

    def pause_writing(self) -> None:
        self._writing_paused = True

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._write_and_advance()

    async def call(self, params: Method[R]) -> R:
        if params.waits:
            return await self._wait(params)
        if not params.bulky:
            return await self._daemon.call(self._caller, params)
        async with self._bulky_slots:
            self._write()
            while self._outbox.behind:
                self._caught_up.clear()
                await self._caught_up.wait()
            return await self._daemon.call(self._caller, params)

    def notify(self, event: Event | HomeEvent, line: bytes) -> None:
        self._outbox.put_event(line)
        self._write_soon()

    def close(self) -> None:
        self._write()
        self._transport.close()

    async def _wait(self, params: Method[R]) -> R:
        if len(self._waits) >= limits.CONCURRENT_WAITS:
            raise ArbiterError(Code.LIMIT, f"A connection has at most {limits.CONCURRENT_WAITS:,} waits.")
        task = asyncio.current_task()
        assert task
        if self._caller.gone:
            task.cancel()
        self._waits.add(task)
        self._free_slot()
        try:
            return await self._daemon.call(self._caller, params)
        finally:
            self._waits.remove(task)
            self._running += 1

    def _watch_for_hang_up(self) -> None:
        """Only a write tells a client that has left from one that has just finished writing."""
        if self._transport.is_closing():
            return
        try:
            if not self._running and not self._backlog:
                os.write(self._transport.get_extra_info("socket").fileno(), b"")
        except ConnectionError:
            self._transport.abort()
        else:
            self._loop.call_later(_HANG_UP_SECONDS, self._watch_for_hang_up)

    def _advance(self) -> None:
        while self._backlog and not self._parsing_long_line and not self._outbox.behind and self._has_room():
            line = self._backlog.popleft()
            if line is None:
                self._send(_TOO_LONG + b"\n")
            elif line and not line.isspace():
                self._running += 1
                self._running_bytes += len(line)
                self._parsing_long_line = len(line) > LONG
                self._tasks.spawn("request", self._serve(line))
        if self._transport.is_closing():
            return
        if self._ended:
            if not (self._running or self._backlog or self._waits or self._outbox.size):
                self.close()
        elif self._reading_paused != bool(self._backlog):
            self._reading_paused = not self._reading_paused
            (self._transport.pause_reading if self._reading_paused else self._transport.resume_reading)()

    def _has_room(self) -> bool:
        return self._running < limits.CONCURRENT_REQUESTS and self._running_bytes < limits.REQUEST_BYTES

    async def _serve(self, line: Line) -> None:
        def after_parsing() -> None:
            if len(line) > LONG:
                self._parsing_long_line = False
                self._loop.call_soon(self._advance)

        try:
            if reply := await dispatch(self._methods, self, line, after_parsing):
                self._send(reply + b"\n")
        finally:
            self._running_bytes -= len(line)
            self._free_slot()

    def _free_slot(self) -> None:
        self._running -= 1
        if self._backlog or self._ended:
            self._write()
            self._loop.call_soon(self._advance)

    def _send(self, line: bytes) -> None:
        self._outbox.put(line)
        self._write_soon()

    def _write_soon(self) -> None:
        """Lines sent in one pass of the event loop leave together."""
        if not self._write_due and not self._writing_paused:
            self._write_due = True
            self._loop.call_soon(self._write_and_advance)

    def _write_and_advance(self) -> None:
        self._write_due = False
        self._write()
        self._advance()

    def _write(self) -> None:
        while not (self._writing_paused or self._transport.is_closing()) and (chunk := self._outbox.take()):
            self._transport.write(chunk)
        if not self._outbox.behind:
            self._caught_up.set()


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


@contextlib.asynccontextmanager
async def serve_socket(daemon: Daemon, listener: socket.socket) -> AsyncIterator[None]:
    methods, tasks, half_sent = protocol_methods(ClientConnection.call), Tasks(), HalfSent()
    _allow_files(4 * limits.CONNECTIONS)
    server = await asyncio.get_running_loop().create_unix_server(  # type: ignore[call-arg]
        lambda: ClientConnection(daemon, methods, tasks, half_sent),
        sock=listener,
        backlog=limits.CONNECTIONS,
        cleanup_socket=False,  # The file may be systemd's.
    )
    try:
        yield
    finally:
        server.close()
        await tasks.close()
        for caller in tuple(daemon.clients.connected):
            if isinstance(caller.link, ClientConnection):
                caller.link.close()
        await asyncio.sleep(0)  # The last replies leave on the loop's next pass.
