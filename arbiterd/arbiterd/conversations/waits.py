"""Wakes those who wait for one turn or for the conversation's row, and nobody else."""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from arbiter_protocol import events
from arbiter_protocol.methods.turns import TurnState
from arbiterd.store.conversations import conversations
from arbiterd.store.store import Store
from arbiterd.store.turns import turns


class Waits:
    """One event for each turn that someone waits for."""

    def __init__(self, store: Store, tenant_id: int, conversation_id: int) -> None:
        self._store, self._tenant_id, self._id = store, tenant_id, conversation_id
        self._by_turn: WeakValueDictionary[int, asyncio.Event] = WeakValueDictionary()
        self._updated: asyncio.Event | None = None

    async def until_turn_stops(self, turn_id: int, is_shown_running: Callable[[], bool]) -> TurnState:
        """Wait until the turn is neither queued nor running. A reader can see its end before clients are told."""
        while True:
            changed = self._by_turn.setdefault(turn_id, asyncio.Event())
            turn = await self._store.read(turns.get, self._id, turn_id)
            if turn.state not in ("queued", "running") and not is_shown_running():
                return turn
            await changed.wait()

    async def until_update(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition that only a change to the conversation's row can fulfil."""
        while not condition():
            updated = self._updated = self._updated or asyncio.Event()
            await self._store.read(conversations.require, self._tenant_id, self._id)  # A purge raises.
            await updated.wait()

    def on_event(self, event: events.Event) -> None:
        if self._updated and isinstance(event, events.Updated | events.Purged):
            self._updated.set()
            self._updated = None
        match event:
            case events.TurnFinished():
                turn_ids = [event.turn_id]
            case events.QueueChanged():
                turn_ids = [each.turn_id for each in event.queue if each.held]
            case events.QueuePatched():
                turn_ids = [each.turn_id for each in event.changed if each.held]
            case events.Purged():
                turn_ids = list(self._by_turn)
            case _:
                return
        for turn_id in turn_ids:
            if changed := self._by_turn.pop(turn_id, None):
                changed.set()
