"""A schedule's run is recorded before its turn is sent, and the turn's key makes it happen only once."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from arbiter_protocol.methods.schedules import Schedule
from arbiter_protocol.methods.turns import Send
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import Conversation
from arbiterd.callers import Caller
from arbiterd.conversations.subscribers import Topics
from arbiterd.schedules.unattended import REFUSED, TurnSender, retry_on_storage_error, run_turn
from arbiterd.store.automation import schedules
from arbiterd.store.automation.schedules import Firing
from arbiterd.store.engine.connection import Db
from arbiterd.store.turns.outcomes import TurnOutcome

P = ParamSpec("P")
T = TypeVar("T")

_CLOCK_CHECK_SECONDS = 5  # Timers stop during suspend, so a long wait reads the clock this often.
_LATE_SECONDS = 60
_LATE_GAP_SECONDS = 15  # Runs that are more than `_LATE_SECONDS` overdue start this far apart.


def next_time(recur_json: str, now: int, due: int) -> int | None:
    """Call `phrases.next_time`. A daemon with no schedules never imports that module or its time zones."""
    from arbiterd.schedules import phrases

    return phrases.next_time(recur_json, now, due)


def _too_late(db: Db) -> list[tuple[int, Schedule, int]]:
    """List the schedules that wait longer than their phrase allows, each with its tenant id and its right time."""
    now, found = int(time.time()), []
    for tenant_id, schedule in schedules.waiting(db, now):
        from arbiterd.schedules import phrases

        if (due := phrases.latest_time(schedule, now)) < schedule.next_fire_at:
            found.append((tenant_id, schedule, due))
    return found


class Scheduler:
    """The task that fires schedules when they are due."""

    def __init__(
        self, topics: Topics, sender: TurnSender, announce: Callable[[int, Conversation], object]
    ) -> None:
        self._topics = topics
        self._store = topics.store
        self._sender = sender
        self._announce = announce
        self._changed = asyncio.Event()
        self._last_late = -math.inf
        self._tasks = Tasks()

    async def start(self) -> None:
        for firing in await self._store.read(schedules.unfinished):
            self._spawn(f"schedule {firing.schedule.id}", partial(self._run, firing))
        self._spawn("scheduler", self._watch)

    async def close(self) -> None:
        await self._tasks.close()

    async def change(
        self, job: Callable[Concatenate[Db, int, P], T], tenant_id: int, /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Commit a change to a schedule, and look again at what is due."""
        written = self._topics.change("schedules", job, tenant_id, *args, **kwargs)
        written.add_done_callback(lambda _: self._changed.set())
        return await asyncio.shield(written)

    async def correct_times(self) -> None:
        """Bring forward the schedules whose next run was worked out while the clock was fast."""
        for tenant_id, schedule, due in await self._store.read(_too_late):
            await self.change(schedules.bring_forward, tenant_id, schedule, due)

    def _spawn(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        self._tasks.spawn(name, self._store.supervisor.run(name, work))

    async def _watch(self) -> None:
        while True:
            self._changed.clear()
            await self._sleep(await retry_on_storage_error(self._fire_one))

    async def _fire_one(self) -> float:
        """Fire the first schedule that is due, and return when to look again."""
        now = time.time()
        gap = self._last_late + _LATE_GAP_SECONDS - time.monotonic()
        found = await self._store.read(schedules.soonest, now - _LATE_SECONDS if gap > 0 else 0)
        due, tenant_id, schedule_id = found or (math.inf, 0, 0)
        if due > now:
            return min(due, now + gap) if gap > 0 else due
        if firing := await self.change(schedules.begin_run, tenant_id, schedule_id, next_time):
            if due < now - _LATE_SECONDS:
                self._last_late = time.monotonic()
            if firing.made:
                self._announce(tenant_id, firing.made)
            self._spawn(f"schedule {schedule_id}", partial(self._run, firing))
        return now

    async def _sleep(self, until: float) -> None:
        while not self._changed.is_set() and (left := until - time.time()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if left == math.inf else min(left, _CLOCK_CHECK_SECONDS)):
                    await self._changed.wait()

    async def _run(self, firing: Firing) -> None:
        schedule = firing.schedule
        outcome = TurnOutcome("interrupted", "The program stopped during this run.")
        if firing.key:
            caller = Caller(firing.tenant_id, f"schedule {schedule.id}", unattended=True)
            send = Send(schedule.conversation_id, schedule.message, schedule.agent_id, firing.key)
            outcome = await run_turn(self._sender, caller, send)
        refused = outcome.state == REFUSED
        await retry_on_storage_error(
            lambda: self.change(schedules.end_run, firing.tenant_id, firing, outcome, refused)
        )
