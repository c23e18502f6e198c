"""Holds the typed async client. It reconnects by itself, and sends a call again only where that is safe.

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

from arbiter_clients.connection import messages
from arbiter_clients.connection.blocking import BlockingCall
from arbiter_clients.connection.channel import Channel
from arbiter_clients.connection.mirror import Listener, Mirror
from arbiter_clients.connection.reconnect import CANNOT_REACH, PATIENCE_SECONDS, ReconnectPolicy
from arbiter_clients.connection.target import Disconnected, Target, Unreachable
from arbiter_clients.daemon_control.local import LocalTarget
from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.method import Method
from arbiter_protocol.methods.conversations import Attach, Detach
from arbiter_protocol.methods.daemon import Watch
from arbiter_protocol.methods.turns import Send
from arbiter_protocol.tasks import Tasks

R = TypeVar("R")
_asked_for = ContextVar("asked_for", default=False)


def _with_key(send: Send) -> Send:
    return replace(send, key=send.key or os.urandom(12).hex())


def _new_task_id(event: events.HomeEvent) -> int | None:
    """Return the task's id if the event is the first report of a task's start."""
    if isinstance(event, events.JobProgress) and event.job == "checkout" and not event.total:
        return event.task_id
    return None


async def _dial(attempt: Callable[[], socket.socket]) -> socket.socket:
    """Connect on a thread that nothing waits for, so that a program can quit while ssh is still trying."""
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
    """Let the calls made inside start a stopped daemon, as sending does, because the user asked for them."""
    token = _asked_for.set(True)
    try:
        yield
    finally:
        _asked_for.reset(token)


class Client:
    """An async client of one daemon, which keeps a `Mirror` of each conversation that it attaches to.

    `connection_listeners` hear why the connection is down, and None once it is back. `warning` is set if the
    daemon is older than this client.
    """

    def __init__(self, name: str, target: Target | None = None, *, start: bool = True) -> None:
        self.target = target or LocalTarget()
        self.warning: str | None = None
        self.connection_listeners: list[Callable[[str | None], None]] = []
        self._name = name
        self._may_start = start
        self._policy = ReconnectPolicy(self.target, start)
        self._channel: Channel | None = None
        self._connected = asyncio.Event()
        self._mirrors: dict[int, Mirror] = {}
        self._watchers: list[Callable[[events.HomeEvent], None]] = []
        self._task_id_listener: Callable[[int], None] | None = None
        # A progress report names no call, so only one call at a time waits for its task's id.
        self._awaiting_task_id = asyncio.Lock()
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
        """Make a call. Raises `ArbiterError` if the daemon refuses, and `Unreachable` if it cannot be asked."""
        sent, repeatable = params, params.repeatable
        if isinstance(params, Send):
            sent, repeatable = cast(Method[R], _with_key(params)), True
        if (isinstance(params, Send) or _asked_for.get()) and (self._policy.stopped or not self.connected):
            self._policy.request_start()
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

    async def start_task(self, params: Method[R], on_task_id: Callable[[int], None]) -> R:
        """Make a call that starts a task. `on_task_id` hears the id with which `Cancel` stops its set-up."""
        await self._awaiting_task_id.acquire()
        self._task_id_listener = on_task_id
        try:
            return await self.call(params)
        finally:
            if self._task_id_listener is on_task_id:
                self._stop_awaiting_task_id()

    def _stop_awaiting_task_id(self) -> None:
        self._task_id_listener = None
        self._awaiting_task_id.release()

    async def run_in_thread(self, work: Callable[[BlockingCall], R]) -> R:
        """Run blocking code, which is given a function to make its calls through this client."""
        loop = asyncio.get_running_loop()
        return await asyncio.to_thread(
            work, lambda params: asyncio.run_coroutine_threadsafe(self.call(params), loop).result()
        )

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
            with contextlib.suppress(ArbiterError, Unreachable):  # A purge or a disconnect detaches too.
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
                raise Unreachable(CANNOT_REACH) from None
        return self._channel

    async def _connect(self, attempt: Callable[[], socket.socket]) -> None:
        connection = await _dial(attempt)
        loop = asyncio.get_running_loop()
        _, channel = await loop.create_unix_connection(lambda: Channel(self._on_event), sock=connection)
        self._channel = channel
        try:
            await self._introduce(channel)
        except BaseException:
            channel.close()
            raise
        self._connected.set()

    async def _introduce(self, channel: Channel) -> None:
        greeting = await channel.call(messages.hello(self._name, self.target.local))
        self.warning = messages.version_warning(greeting.version)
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
            for pause in self._policy.pauses(self._tell):
                await asyncio.sleep(pause)
                with self._policy.attempt():
                    await self._connect(self._policy.connect)
                    break
            self._tell(None)

    def _tell(self, problem: str | None) -> None:
        for listener in tuple(self.connection_listeners):
            listener(problem)

    def _on_event(self, event: events.Event | events.HomeEvent) -> None:
        if isinstance(event, events.Event):
            if mirror := self._mirrors.get(event.conversation_id):
                mirror.apply(event)
            return
        self._policy.on_event(event)
        if (task_id := _new_task_id(event)) and (on_task_id := self._task_id_listener):
            self._stop_awaiting_task_id()
            on_task_id(task_id)
        for listener in tuple(self._watchers):
            listener(event)
