"""One client on the socket.

A client that reads slowly holds up only itself: its requests wait, and once more events are waiting for it
than the outbox holds it is disconnected. It then reconnects and takes a fresh snapshot.
"""

import asyncio
import logging
import os
from collections import deque
from typing import Any, TypeVar, cast

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.events import Event, HomeEvent, Snapshot
from arbiter_protocol.framing import Lines
from arbiter_protocol.method import Method
from arbiter_protocol.occupancy import peer
from arbiter_protocol.tasks import Tasks
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.rpc.dispatch import Methods, dispatch, error_reply
from arbiterd.rpc.half_sent import HalfSent

R = TypeVar("R")
log = logging.getLogger(__name__)

_BULKY_REQUESTS = 2
_AHEAD_BYTES = 2 * limits.MIB  # Unread output that stalls nothing: a script may write everything, then read.
_HANG_UP_SECONDS = 1
_TOO_LONG = error_reply(Code.LIMIT, f"A request line holds at most {limits.REQUEST_BYTES // limits.MIB} MiB.")
_CROWDED = error_reply(Code.LIMIT, "Too many large requests were half sent at once. Send this one again.")
_TOO_MANY = error_reply(Code.LIMIT, f"The daemon takes at most {limits.CONNECTIONS} connections.")


class Connection(asyncio.Protocol):
    def __init__(self, daemon: Daemon, methods: Methods, tasks: Tasks, half_sent: HalfSent) -> None:
        self._daemon = daemon
        self._methods = methods
        self._tasks = tasks
        self._half_sent = half_sent
        self._loop = asyncio.get_running_loop()
        self._caller = Caller(daemon.owner_id, "a client", link=self)
        self._lines = Lines(limits.REQUEST_BYTES)
        self._backlog: deque[bytes | None] = deque()
        self._running = self._running_bytes = 0
        self._waits: set[asyncio.Task[Any]] = set()  # Requests that only wait. They do not count as running.
        self._outbox: list[bytes] = []
        self._unread_events = 0  # Bytes of events sent since the client last kept up.
        self._stalled = self._paused = self._ended = False
        self._caught_up = asyncio.Event()
        self._bulky_slots = asyncio.Semaphore(_BULKY_REQUESTS)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        pid, uid = peer(transport.get_extra_info("socket"))
        if uid != os.getuid():
            log.warning("Refused a connection from user %d", uid)
            self._transport.abort()
        elif len(self._daemon.clients.connected) >= limits.CONNECTIONS:
            self._transport.write(_TOO_MANY + b"\n")
            self._transport.close()
        else:
            self._transport.set_write_buffer_limits(_AHEAD_BYTES)
            self._caller.pid = pid
            self._daemon.clients.connected.add(self._caller)

    def connection_lost(self, error: Exception | None) -> None:
        self._daemon.leave(self._caller)
        self._lines.skip()
        self._half_sent.note(self, 0)
        for task in self._waits:
            task.cancel()
        self.resume_writing()

    def data_received(self, data: bytes) -> None:
        self._backlog += self._lines.feed(data)
        self._half_sent.note(self, self._lines.held)
        self._advance()

    def drop_half_sent(self) -> None:
        self._lines.skip()
        self._send(_CROWDED + b"\n")

    def eof_received(self) -> bool:
        """The client has no more to say, but may be waiting for its replies."""
        self._ended = True
        self.data_received(b"\n")
        self._watch_for_hang_up()
        return True

    def pause_writing(self) -> None:
        self._stalled = True
        self._caught_up.clear()

    def resume_writing(self) -> None:
        self._stalled, self._unread_events = False, 0
        self._caught_up.set()
        self._advance()

    async def call(self, params: Method[R]) -> R:
        if params.waits:
            return await self._wait(params)
        if not params.bulky:
            return await self._daemon.call(self._caller, params)
        async with self._bulky_slots:
            self._write()
            while self._stalled:
                await self._caught_up.wait()
            return await self._daemon.call(self._caller, params)

    def notify(self, event: Event | HomeEvent, line: bytes) -> None:
        if self._stalled and self._unread_events > limits.OUTBOX_BYTES:
            if not self._transport.is_closing():
                log.warning("Disconnected %s, which had stopped reading", self._caller.who)
                self._transport.abort()
            return
        if self._stalled:
            self._unread_events = min(
                self._unread_events, self._transport.get_write_buffer_size() + limits.MIB
            )
            self._unread_events += min(len(line), limits.MIB) if isinstance(event, Snapshot) else len(line)
        self._send(line)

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
        while self._backlog and not self._stalled and self._has_room():
            line = self._backlog.popleft()
            if line is None:
                self._send(_TOO_LONG + b"\n")
            elif line and not line.isspace():
                self._running += 1
                self._running_bytes += len(line)
                self._tasks.spawn("request", self._serve(line))
        if self._transport.is_closing():
            return
        if self._ended:
            if not (self._running or self._backlog or self._waits):
                self.close()
        elif self._paused != bool(self._backlog):
            self._paused = not self._paused
            (self._transport.pause_reading if self._paused else self._transport.resume_reading)()

    def _has_room(self) -> bool:
        return self._running < limits.CONCURRENT_REQUESTS and self._running_bytes < limits.REQUEST_BYTES

    async def _serve(self, line: bytes) -> None:
        try:
            if reply := await dispatch(self._methods, self, line):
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
        """Lines sent in one pass of the event loop leave in one write."""
        if not self._outbox:
            self._loop.call_soon(self._write)
        self._outbox.append(line)

    def _write(self) -> None:
        lines, self._outbox = self._outbox, []
        if lines and not self._transport.is_closing():
            self._transport.write(b"".join(lines))
