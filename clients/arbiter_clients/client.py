"""The typed async client. It reconnects by itself, and sends a call again only where that is safe.

async with Client("my script") as client:
    conversation = await client.call(Create())
    mirror = await client.attach(conversation.id, print)
    turn = await client.call(Send(conversation.id, "Hello"))
    await client.call(Wait(conversation.id, turn.turn_id))
"""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from typing import TypeVar, cast

from msgspec.structs import replace

from arbiter_clients import versions
from arbiter_clients.channel import Channel, Disconnected
from arbiter_clients.comeback import PATIENCE_SECONDS, Comeback
from arbiter_clients.mirror import Listener, Mirror
from arbiter_clients.target import Target, Unreachable
from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.method import Method
from arbiter_protocol.methods.conversations import Attach, Detach
from arbiter_protocol.methods.daemon import Hello, Watch
from arbiter_protocol.methods.turns import Send
from arbiter_protocol.tasks import Tasks

R = TypeVar("R")
_asked_for = ContextVar("asked_for", default=False)


def _with_key(send: Send) -> Send:
    return replace(send, key=send.key or os.urandom(12).hex())


async def _dial(attempt: Callable[[], socket.socket]) -> socket.socket:
    """On a thread that nothing waits for, so that a program can quit while ssh is still trying."""
    result: Future[socket.socket] = Future()

    def connect() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(attempt())
            except Exception as error:
                result.set_exception(error)

    def discard(done: Future[socket.socket]) -> None:
        if not done.cancelled() and not done.exception():
            done.result().close()

    threading.Thread(target=connect, daemon=True).start()
    try:
        return await asyncio.wrap_future(result)
    except asyncio.CancelledError:
        result.add_done_callback(discard)
        raise


@contextlib.contextmanager
def asked_for() -> Iterator[None]:
    """Calls made inside are the user's wish, so they start a stopped daemon, as sending does."""
    token = _asked_for.set(True)
    try:
        yield
    finally:
        _asked_for.reset(token)


class Client:
    """`connection_listeners` hear None once connected, and otherwise why not.

    `warning` is set if the daemon is older than this client.
    """

    def __init__(self, name: str, target: Target | None = None, *, start: bool = True) -> None:
        self.target = target or Target()
        self.warning: str | None = None
        self.connection_listeners: list[Callable[[str | None], None]] = []
        self._name = name
        self._may_start = start
        self._comeback = Comeback(self.target, start)
        self._channel: Channel | None = None
        self._connected = asyncio.Event()
        self._mirrors: dict[int, Mirror] = {}
        self._watchers: list[Callable[[events.HomeEvent], None]] = []
        self._tasks = Tasks()

    async def __aenter__(self) -> "Client":
        await self._connect(partial(self.target.connect, self._may_start))
        self._tasks.spawn("reconnect", self._stay_connected())
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._tasks.close()
        if self._channel:
            self._channel.close()
            await self._channel.closed.wait()

    @property
    def connected(self) -> bool:
        return self._connected.is_set()

    async def call(self, params: Method[R]) -> R:
        """Raises `ArbiterError` if the daemon refuses, and `Unreachable` if it cannot be asked."""
        sent, repeatable = params, params.repeatable
        if isinstance(params, Send):
            sent, repeatable = cast(Method[R], _with_key(params)), True
        if (isinstance(params, Send) or _asked_for.get()) and (self._comeback.stopped or not self.connected):
            self._comeback.insist()
        while True:
            channel = await self._open_channel()
            try:
                return await channel.call(sent)
            except Disconnected:
                if not repeatable:
                    raise
            except ArbiterError as error:
                if error.code != Code.STOPPING or not repeatable:
                    raise
            await channel.closed.wait()

    async def attach(self, conversation_id: int, listener: Listener | None = None, tail: int = 50) -> Mirror:
        """Follow a conversation. The listener first hears a `Snapshot`. Pair each attach with a `detach`."""
        mirror = self._mirrors.setdefault(conversation_id, Mirror(conversation_id, tail))
        mirror.holders += 1
        try:
            if not mirror.ready:
                await self.call(Attach(conversation_id, mirror.tail))
        except BaseException:
            self._release(mirror)
            raise
        if listener:
            mirror.listeners.append(listener)
            listener(mirror.state)
        return mirror

    async def detach(self, mirror: Mirror, listener: Listener | None = None) -> None:
        if listener:
            mirror.listeners.remove(listener)
        if self._release(mirror) and self._channel:
            with contextlib.suppress(ArbiterError, Unreachable):  # Purged or disconnected is detached too.
                await self._channel.call(Detach(mirror.conversation_id))

    async def watch(self, listener: Callable[[events.HomeEvent], None]) -> None:
        """Follow `home.event`. Events during a reconnect are missed, so fetch again after one."""
        self._watchers.append(listener)
        await self.call(Watch())

    def _release(self, mirror: Mirror) -> bool:
        mirror.holders -= 1
        return not mirror.holders and self._mirrors.pop(mirror.conversation_id, None) is not None

    async def _open_channel(self) -> Channel:
        while not (self._channel and self.connected and not self._channel.closed.is_set()):
            self._connected.clear()
            try:
                await asyncio.wait_for(self._connected.wait(), PATIENCE_SECONDS)
            except TimeoutError:
                raise Unreachable("The daemon cannot be reached.") from None
        return self._channel

    async def _connect(self, attempt: Callable[[], socket.socket]) -> None:
        connection = await _dial(attempt)
        loop = asyncio.get_running_loop()
        _, channel = await loop.create_unix_connection(lambda: Channel(self._heard), sock=connection)
        self._channel = channel
        try:
            await self._introduce(channel)
        except BaseException:
            channel.close()
            raise
        self._comeback.greeted()
        self._connected.set()

    async def _introduce(self, channel: Channel) -> None:
        greeting = await channel.call(
            Hello(**versions.hello(self._name, os.environb if self.target.local else None))
        )
        self.warning = versions.mismatch(greeting.version)
        if self._watchers:
            await channel.call(Watch())
        for mirror in tuple(self._mirrors.values()):
            try:
                await channel.call(Attach(mirror.conversation_id, mirror.tail))
            except ArbiterError as error:
                if error.code != Code.NOT_FOUND:
                    raise
                mirror.apply(events.Purged(conversation_id=mirror.conversation_id))

    async def _stay_connected(self) -> None:
        while self._channel:
            await self._channel.closed.wait()
            self._connected.clear()
            told, pauses = None, self._comeback.pauses()
            while not self.connected:
                if told != self._comeback.problem:
                    self._tell(told := self._comeback.problem)
                await asyncio.sleep(next(pauses))
                try:
                    await self._connect(self._comeback.connect)
                except ArbiterError as error:  # As from a daemon that systemd started, and that gave up.
                    self._comeback.problem = error.message
                except (Unreachable, OSError):
                    pass
            self._tell(None)

    def _tell(self, problem: str | None) -> None:
        for listener in tuple(self.connection_listeners):
            listener(problem)

    def _heard(self, event: events.Event | events.HomeEvent) -> None:
        if isinstance(event, events.Event):
            if mirror := self._mirrors.get(event.conversation_id):
                mirror.apply(event)
            return
        if isinstance(event, events.Stopping):
            self._comeback.stopping(event.restart)
        for listener in tuple(self._watchers):
            listener(event)
