"""The daemon's parts, put together. Every way in ends in `Daemon.call`."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.method import Method
from arbiter_protocol.methods.turns import Wait
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import Empty
from arbiterd import guests
from arbiterd.agents.definitions import AgentRegistry
from arbiterd.agents.interfaces import Services
from arbiterd.agents.loop import Sender
from arbiterd.backups import clean_up_backups
from arbiterd.callers import Caller, Clients, RunningCalls
from arbiterd.conversations.cache import ConversationCache
from arbiterd.conversations.flusher import Flusher
from arbiterd.conversations.loaded import ConversationDeps, LoadedConversation
from arbiterd.conversations.subscribers import Topics, Watchers, notification
from arbiterd.conversations.upkeep import Eraser, SearchIndexer
from arbiterd.hooks.notifications import NotificationHooks
from arbiterd.mentions.search import FileSearch
from arbiterd.outboxes import Outboxes
from arbiterd.providers.models import Models
from arbiterd.schedules.loops import Looper
from arbiterd.schedules.scheduler import Scheduler
from arbiterd.schedules.unattended import retry_on_storage_error
from arbiterd.settings.config import Config
from arbiterd.store import tasks
from arbiterd.store.conversations import conversations
from arbiterd.store.engine import meta
from arbiterd.store.engine.connection import Db
from arbiterd.store.store import Store
from arbiterd.store.tools import checkpoints
from arbiterd.store.turns import outcomes
from arbiterd.tools.toolbox import Toolbox
from arbiterd.views.input_history import TypedLines
from arbiterd.views.views import Views

if TYPE_CHECKING:
    from arbiterd.checkpoints.service import Checkpoints
    from arbiterd.tasks.service import TaskService

# A restart that took longer than this has failed, and nobody expects its work to go on.
_RESUME_SECONDS = 600
_CLOCK_CHECK_SECONDS = 5

P = ParamSpec("P")
R = TypeVar("R")
Handler = Callable[["Daemon", Caller, Any], Awaitable[Any]]


class Daemon:
    """The daemon's services, and the order in which they start and stop."""

    def __init__(self, config: Config, store: Store, owner_id: int, handlers: Mapping[str, Handler]) -> None:
        self.config = config
        self.store = store
        self.owner_id = owner_id
        self.started = time.monotonic()
        self.clients = Clients()
        self.outboxes = Outboxes()
        self.large_read = asyncio.Lock()  # Reads that may load many megabytes take turns, to bound memory.
        self.watchers = Watchers()
        self.topics = Topics(store, self.watchers)
        self.agents = AgentRegistry(config.home)
        self.models = Models(config)
        self.toolbox = Toolbox(config, store, self.models)
        self._checkpoints: Checkpoints | None = None
        self._task_service: TaskService | None = None
        self._hooks = NotificationHooks(self.toolbox.host)
        self._upkeep_tasks = Tasks()
        self.flusher = Flusher(store)
        self.indexer = SearchIndexer(store, self._upkeep_tasks)
        self.eraser = Eraser(store, self.flusher, self._upkeep_tasks)
        self.input_history = TypedLines(store, self.flusher)
        self.file_search = FileSearch()
        self.views = Views(store, config.home)
        self.cache = ConversationCache(
            ConversationDeps(
                store,
                self.flusher,
                self.indexer,
                self.eraser,
                self.watchers,
                Services(
                    config,
                    self.agents,
                    self.models,
                    self.toolbox,
                    self.clients,
                    lambda: self.checkpoints,
                    lambda: self.tasks,
                ),
                self._hooks,
                default_sender=lambda tenant_id: self.sender(
                    Caller(tenant_id, "the daemon", unattended=True)
                ),
            ),
        )
        self.scheduler = Scheduler(self.topics, self, self.cache.announce)
        self.looper = Looper(config, self.topics, self)
        self.stop_asked = asyncio.Event()
        self.restarting = False
        self._handlers = handlers
        self._calls = RunningCalls()
        self._tasks = Tasks()

    @property
    def checkpoints(self) -> "Checkpoints":
        if self._checkpoints is None:
            from arbiterd.checkpoints.service import Checkpoints

            self._checkpoints = Checkpoints(self.toolbox.host)
        return self._checkpoints

    @property
    def tasks(self) -> "TaskService":
        if self._task_service is None:
            from arbiterd.tasks.service import TaskService

            self._task_service = TaskService(self.toolbox.host, self.cache, self.eraser, self.checkpoints)
        return self._task_service

    async def start(self) -> None:
        if seconds := self.config.tuning.autosave_seconds:
            for name, work in (
                ("autosave", self.flusher.submit_all),
                ("search index", self.indexer.index_soon),
            ):
                self._upkeep_tasks.spawn(name, self._repeat(name, seconds, work))
        if restarted_at := await self.store.read(meta.get, "restarted_at"):
            self.store.write_in_background(meta.clear, "restarted_at")
        restarted = time.time() - restarted_at < _RESUME_SECONDS
        await clean_up_backups(self.store)
        unfinished = await self.store.read(checkpoints.all_unfinished)  # This comes before any turn resumes.
        if await self.store.read(tasks.any_stored):
            await self.tasks.start()
        await self.toolbox.host.jobs.recover()
        await self.cache.recover(restarted)
        purged = await self.store.read(checkpoints.conversations_with_stores, only_purged=True)
        if unfinished or purged:
            self._tasks.spawn("finish checkpoints", self.checkpoints.recover(unfinished))
        self._tasks.spawn("finish purges", self.toolbox.host.scratch.finish_purges())
        await self.indexer.index_soon()
        await self.looper.start(restarted)
        await self.scheduler.start()
        self._tasks.spawn("clock", self.store.supervisor.run("clock", self._watch_clock))

    def ask_to_stop(self, restart: bool = False) -> None:
        if not self.stop_asked.is_set():
            self.restarting = restart
            self.stop_asked.set()

    async def stop(self) -> None:
        """End all work and flush. This raises if something could not be saved."""
        stopping = events.Stopping(self.restarting)
        for caller in self.clients.connected:
            if caller.link:
                caller.link.notify(stopping, notification(stopping))
        try:
            await self._tasks.close()
            services = (self.scheduler, self.looper, self._task_service)
            await asyncio.gather(*(each.close() for each in services if each))
            await self.cache.stop(self.restarting)
            if self.restarting:
                self.store.write_in_background(meta.put, "restarted_at", int(time.time()))
            await self.toolbox.host.jobs.close()
            await self._hooks.close()
            await self._calls.let_finish()
            await self._upkeep_tasks.close()
            await self.flusher.flush_all()
            if self.restarting:
                await asyncio.gather(*(loaded.hand_over() for loaded in self.cache.loaded.values()))
        finally:
            await self.toolbox.close()
            await self.file_search.close()
            if self._checkpoints:
                await self._checkpoints.close()
            await self.toolbox.host.scratch.close()
            await self.models.close()

    async def call(self, caller: Caller, params: Method[R]) -> R:
        if self.stop_asked.is_set() and not params.rpc_name.startswith("daemon."):
            raise ArbiterError(Code.STOPPING, "The daemon is stopping.")
        handle = partial(self._handlers[params.rpc_name], self, caller, params)
        with contextlib.nullcontext() if params.waits else self._calls.counted():
            result = await (handle() if self.is_owner(caller) else guests.serve(params, handle))
        return cast(R, Empty() if result is None else result)

    def is_owner(self, caller: Caller) -> bool:
        return caller.tenant_id == self.owner_id

    async def outcome(self, caller: Caller, conversation_id: int, turn_id: int) -> outcomes.TurnOutcome:
        """Wait for a turn's end."""
        turn = await self.call(caller, Wait(conversation_id, turn_id))
        async with self.large_read:
            found = await self.store.read(outcomes.of_turn, conversation_id, turn)
        return found if self.is_owner(caller) else guests.filter_outcome(found)

    async def lacks_prices(self, caller: Caller, conversation_id: int, agent: str) -> bool:
        """Tell whether an agent's next turn is known to go to a model with no price."""
        try:
            loaded = await self.conversation(caller, conversation_id)
            prepared = await loaded.prepare_agent(replace(self.sender(caller), unattended=False), agent)
        except ArbiterError:
            return False  # The turn will say what is wrong.
        return getattr(prepared.model, "prices", True) is None

    async def conversation(self, caller: Caller, conversation_id: int) -> LoadedConversation:
        return await self.cache.get(caller.tenant_id, conversation_id)

    async def read_conversation(
        self,
        caller: Caller,
        conversation_id: int,
        job: Callable[Concatenate[Db, int, P], R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R:
        """Run a read job on one of the caller's conversations, without loading it."""

        def read(db: Db) -> R:
            conversations.require(db, caller.tenant_id, conversation_id)
            return job(db, conversation_id, *args, **kwargs)

        return await self.store.read(read)

    def require_rule(self, text: str) -> None:
        if not self.toolbox.is_rule_name(name := text.partition(":")[0]):
            raise invalid(
                f"There is no tool {name}. A rule looks like `edit`, `edit:src/*` or `shell:git status`."
            )

    def sender(self, caller: Caller) -> Sender:
        agent = Caller(caller.tenant_id, "agent", environment=caller.environment)
        owner = self.is_owner(caller)
        environment = caller.environment if owner else guests.environment()
        return Sender(owner, partial(self.call, agent), environment, caller.unattended)

    def leave(self, caller: Caller) -> None:
        """End a caller's subscriptions and claims. Its turns go on."""
        caller.gone = True
        self.clients.connected.discard(caller)
        self.views.release(caller)
        if caller.link:
            self.watchers.discard(caller.tenant_id, caller.link)
            for loaded in filter(None, map(self.cache.loaded.get, caller.attached)):
                loaded.detach(caller.link)
        self.input_history.flush()
        self.cache.sweep_soon()

    async def _repeat(self, name: str, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self.store.supervisor.run(name, work)

    async def _watch_clock(self) -> None:
        """Correct stored times whenever the clock goes back, and at the start in case it did while no daemon ran."""
        previous = time.time()
        await retry_on_storage_error(partial(self._correct_times, went_back=False))
        while True:
            await asyncio.sleep(_CLOCK_CHECK_SECONDS)
            if (now := time.time()) < previous:
                await retry_on_storage_error(partial(self._correct_times, went_back=True))
            previous = now

    async def _correct_times(self, went_back: bool) -> None:
        """Correct the lists and schedules that were stored while the clock was fast."""
        for tenant_id, has_future in await self.store.read(conversations.future_ranks_by_tenant):
            if has_future:
                await self.store.write(conversations.top_rank, tenant_id)
            if has_future or went_back:  # A write may have corrected the ranks that clients still hold.
                await self.cache.refresh(tenant_id, lambda each: each.rank > conversations.rank_now())
                self.watchers.announce(tenant_id, events.Stale("conversations"))
        await self.scheduler.correct_times()
