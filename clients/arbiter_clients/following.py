"""A blocking client that outlasts restarts, for commands that follow what happens."""

import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from arbiter_clients import versions
from arbiter_clients.blocking import Json, Session
from arbiter_clients.cli import tell
from arbiter_clients.comeback import PATIENCE_SECONDS, Comeback
from arbiter_clients.target import Disconnected, Target, Unreachable
from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code


class Link:
    """Calls are sent again after a reconnect, so make only those that are safe to repeat.

    A `patient` link waits for a daemon for as long as it takes, and starts none after its first.
    """

    def __init__(self, target: Target, name: str, *, start: bool = True, patient: bool = False) -> None:
        self.remark: Callable[[str], None] = tell
        self._target = target
        self._name = name
        self._patient = patient
        self._comeback = Comeback(target, may_start=not patient)
        self._subscription: tuple[str, Json] | None = None
        self._events: deque[Json] = deque()
        self._greet(target.connect(start))

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, *error: object) -> None:
        self.session.socket.close()

    def call(self, method: str, /, **params: object) -> Any:
        while True:
            try:
                return self.session.call(method, **params)
            except Disconnected:
                pass
            except ArbiterError as error:
                if error.code != Code.STOPPING:
                    raise
                for message in self.session.messages():
                    self._heard(message.get("params"))
            self._reconnect()

    def subscribe(self, method: str, /, **params: object) -> None:
        self.call(method, **params)
        self._subscription = (method, params)

    def event(self, *others: int) -> Json | None:
        """The next event, or None if one of the other file descriptors can be read first.

        A made-up event of the type `reconnected` stands for those that were missed.
        """
        while not self._events:
            try:
                if not (message := self.session.receive(*others)):
                    return None
                self._heard(message.get("params"))
            except Disconnected:
                self._reconnect()
        return self._events.popleft()

    def forget_events(self) -> None:
        self._events.clear()

    def _heard(self, event: Json | None) -> None:
        if event and event.get("type") == "stopping":
            self._comeback.stopping(event["restart"])
        elif event and "type" in event:
            self._events.append(event)

    def _greet(self, connection: socket.socket) -> None:
        self.session = Session(self._target, connection=connection)
        self.session.on_event = self._heard
        if warning := versions.mismatch(self.session.hello(self._name)["version"]):
            self.remark(warning)
        if self._subscription:
            self._events.append({"type": "reconnected"})
            self.session.call(self._subscription[0], **self._subscription[1])

    def _reconnect(self) -> None:
        comeback, told = self._comeback, None
        deadline = time.monotonic() + PATIENCE_SECONDS
        for pause in comeback.pauses():
            self.session.socket.close()
            if not self._patient and (comeback.stopped or time.monotonic() > deadline):
                raise Unreachable(comeback.problem if comeback.stopped else "The daemon cannot be reached.")
            if told != comeback.problem:
                told = comeback.problem
                self.remark(told)
            time.sleep(pause)
            try:
                self._greet(comeback.connect())
            except ArbiterError as error:
                if error.code == Code.NOT_FOUND:
                    raise
                comeback.problem = error.message
            except Unreachable:
                pass
            else:
                comeback.greeted()
                return


class Thread:
    """One conversation, in which each new entry comes exactly once and whole, whatever befalls the link."""

    def __init__(self, link: Link, conversation_id: int) -> None:
        self.id = conversation_id
        self._link = link
        self._last: int | None = None  # The newest entry that has been passed on; 0 if there is none.
        link.subscribe("conversation.attach", conversation_id=conversation_id, tail=1)

    def call(self, method: str, /, **params: object) -> Any:
        return self._link.call(method, conversation_id=self.id, **params)

    def events(self, *others: int) -> Iterator[Json]:
        """The next event, after an `entry` event for each entry missed; nothing if `others` can be read."""
        if not (event := self._link.event(*others)):
            return
        if event["type"] == "purged":
            raise ArbiterError(Code.NOT_FOUND, f"Conversation {self.id} was purged.")
        if event["type"] == "entry":
            self._last = event["entry"]["id"]
            event["entry"] = self.whole(event["entry"])
        elif event["type"] == "snapshot":
            newest = event["entries"][-1]["id"] if event["entries"] else 0
            if self._last is None:
                self._last = newest
            elif newest != self._last:
                yield from self.missed(until=newest)
        yield event

    def missed(self, until: int | None = None) -> Iterator[Json]:
        more = True
        while more:
            page = self.call("conversation.history", after=self._last or 0, limit=limits.PAGE_ITEMS)
            more = page["more"]
            for entry in page["entries"]:
                self._last = entry["id"]
                yield {"type": "entry", "entry": self.whole(entry)}
                if entry["id"] == until:
                    return

    def whole(self, entry: Json) -> Json:
        """A tool's output is left clipped, since nothing here shows all of it."""
        if entry.get("clipped") and entry["role"] != "tool":
            entry = self.call("conversation.entry", entry_id=entry["id"])
        return entry
