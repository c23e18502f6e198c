"""The landings of one project run one at a time. A landed task's checkout is erased once nothing runs in it."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping

from arbiter_protocol.errors import ArbiterError, conflict
from arbiter_protocol.methods.tasks import Land, Landed
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import UNTITLED
from arbiterd.conversations.cache import ConversationCache
from arbiterd.conversations.loaded import LoadedConversation
from arbiterd.store import tasks
from arbiterd.store.tasks import Task
from arbiterd.system.paths import within
from arbiterd.tasks.cancellation import Cancellation
from arbiterd.tasks.landing.merging import LandingRequest
from arbiterd.tasks.locks import TaskLocks
from arbiterd.tasks.messages import explained, logged
from arbiterd.tasks.open_task import OpenTask
from arbiterd.tasks.repositories import checkouts
from arbiterd.tools.host import Host

_IN_USE_SECONDS = 1.0  # A landed checkout that is in use is looked at again this often.
_TURN_END_SECONDS = 2.0
# The sandbox of a command that has just ended takes a moment to go.
_PROCESS_END_PAUSES = (0, 0.02, 0.1, 0.4)


class LandingQueue:
    """`background` holds the work that goes on after a landing has been answered."""

    def __init__(self, host: Host, cache: ConversationCache, locks: TaskLocks, background: Tasks) -> None:
        self._host = host
        self._cache = cache
        self._locks = locks
        self._background = background
        self._project_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._under_way: dict[int, tuple[OpenTask, Cancellation]] = {}

    def under_way(self, conversation_id: int) -> OpenTask | None:
        """Return the task if it is landing now."""
        found = self._under_way.get(conversation_id)
        return found[0] if found else None

    def cancel(self, conversation_id: int) -> None:
        if found := self._under_way.get(conversation_id):
            found[1].request()

    async def land(
        self, loaded: LoadedConversation, params: Land, sender: Mapping[str, str] | None
    ) -> Landed:
        if loaded.conversation.deleted:
            raise conflict(f"Conversation {loaded.id} is in the trash; restore it first.")
        if turn := loaded.state.turn:  # A reply is on screen a moment before its turn ends.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(loaded.wait(turn.turn_id), _TURN_END_SECONDS)
        async with self._locks.open(loaded.id) as opened:
            request = _request(loaded, opened.task, params, sender)
            self._under_way[loaded.id] = opened, request.cancellation
            try:
                commit = await self._land_with_project_lock(opened, request)
                outcome = await self._erase_unless_in_use(opened)
            finally:
                del self._under_way[loaded.id]
                loaded.activity(None)
                self._background.spawn("erase a landing's folders", _erase_set_aside(opened.task))
            if outcome is None:
                outcome = "Its checkout goes once nothing runs in it."
                self._background.spawn("erase a landed checkout", self.erase_when_unused(loaded.id))
            report = f"Landed on {request.branch} as {commit[:7]}. {outcome}"
            await opened.records.notice(opened.task, report)
        return Landed(commit, request.branch, report)

    async def _land_with_project_lock(self, opened: OpenTask, request: LandingRequest) -> str:
        async with contextlib.AsyncExitStack() as stack:
            if (lock := self._project_locks[opened.task.project]).locked():
                request.show_step("waiting for another task")
            async with request.cancellation.allowed():
                await stack.enter_async_context(lock)
            request.show_step()
            return await opened.land(request)

    async def _erase_unless_in_use(self, opened: OpenTask) -> str | None:
        """Return what became of a landed task's checkout, or None if something runs in it."""
        try:
            with explained():
                is_in_use = await self.is_in_use(opened.task)
                # This also makes the task's summary say that it has landed.
                snapshot = await opened.snapshot()
                return None if is_in_use else await opened.set_aside_if_landed(snapshot)
        except ArbiterError as error:
            return f"Its checkout is kept. {error.message}"

    async def erase_when_unused(self, conversation_id: int) -> None:
        while (
            (task := await self._host.store.read(tasks.find, conversation_id)) and task.landed and task.ready
        ):
            if await self.is_in_use(task):
                await asyncio.sleep(_IN_USE_SECONDS)
                continue
            with logged(task.id):
                async with self._locks.open(conversation_id) as opened:
                    if opened.task.landed and opened.task.ready:
                        if (outcome := await self._erase_unless_in_use(opened)) is None:
                            continue
                        await opened.records.notice(opened.task, f"The task has landed. {outcome}")
            await _erase_set_aside(task)
            return

    async def is_in_use(self, task: Task) -> bool:
        there = [each for each in self._cache.loaded.values() if within(each.conversation.cwd, task.checkout)]
        if any(each.state.turn for each in there) or self._host.jobs.running(task.id):
            return True
        for pause in _PROCESS_END_PAUSES:
            await asyncio.sleep(pause)
            if not await asyncio.to_thread(checkouts.has_processes, task.checkout):
                return False
        return True


async def _erase_set_aside(task: Task) -> None:
    with logged(task.id):
        await checkouts.erase_set_aside(task.checkout)


def _request(
    loaded: LoadedConversation, task: Task, params: Land, sender: Mapping[str, str] | None
) -> LandingRequest:
    if loaded.state.turn:
        raise conflict("The task's agent is still at work. Wait for its turn to end, or cancel it.")
    if (branch := params.into or task.target) is None:
        raise conflict("The task began on a detached head. Name a branch to land on: /land --into NAME")
    title, message = loaded.conversation.title, (params.message or "").strip() or None
    subject = task.branch if title == UNTITLED else title
    cancellation = Cancellation("The landing was cancelled, and nothing has changed.")
    return LandingRequest(branch, message, subject, sender, loaded.activity, cancellation)
