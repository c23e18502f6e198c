"""Starts, forks, lands and cleans up tasks, and keeps them in step with their turns."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError, Code, conflict, invalid
from arbiter_protocol.methods.tasks import Cleaned, Land, Landed, TaskOnDisk
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import Conversation, Permissions
from arbiterd.agents.interfaces import TurnConversation
from arbiterd.callers import Caller
from arbiterd.checkpoints.service import Checkpoints
from arbiterd.conversations.cache import ConversationCache
from arbiterd.conversations.loaded import LoadedConversation
from arbiterd.conversations.subscribers import notification
from arbiterd.conversations.upkeep import Eraser
from arbiterd.git import settings as git_settings
from arbiterd.store import tasks
from arbiterd.store.conversations import conversations
from arbiterd.store.tasks import Task
from arbiterd.store.turns import turns
from arbiterd.system.paths import within
from arbiterd.tasks import forking, starting
from arbiterd.tasks.cancellation import Cancellation
from arbiterd.tasks.creating import NewTask, TaskCreator
from arbiterd.tasks.landing_queue import LandingQueue
from arbiterd.tasks.locks import TaskLocks
from arbiterd.tasks.messages import explained, listed, logged
from arbiterd.tasks.open_task import TaskTrees
from arbiterd.tasks.records import TaskRecords
from arbiterd.tasks.repositories import branches, checkouts, snapshots
from arbiterd.tasks.repositories.project import Project
from arbiterd.tasks.repositories.snapshots import TaskSnapshot
from arbiterd.tasks.starting import StartingPoint
from arbiterd.tools.host import Host

T = TypeVar("T")


class TaskService:
    """All tasks. Handlers and turns call this, and it takes the locks that the work needs."""

    def __init__(
        self, host: Host, cache: ConversationCache, eraser: Eraser, checkpoints: Checkpoints
    ) -> None:
        self._host = host
        self._store = host.store
        self._cache = cache
        self._checkpoints = checkpoints
        self._records = TaskRecords(host.store, cache.get)
        self._creator = TaskCreator(host, self._records, eraser)
        self._locks = TaskLocks(host, self._records)
        self._work = Tasks()
        self._landings = LandingQueue(host, cache, self._locks, self._work)
        self._starting: dict[int, Cancellation] = {}

    async def start(self) -> None:
        """Finish what the last daemon left. Landings come before any client does, so none sees one half done."""
        await asyncio.to_thread(git_settings.erase_common_dirs)
        interrupted = {each for _, each in await self._store.read(turns.unfinished_conversations)}
        for task in await self._store.read(tasks.visible):
            if task.landing:
                with logged(task.id):
                    async with self._locks.open(task.id) as opened:
                        await opened.snapshot()
            self._work.spawn("tidy a task", self._tidy(task.id, task.id in interrupted))
        for task in await self._store.read(tasks.abandoned):
            self._work.spawn("discard a task", self._creator.discard(task))

    async def close(self) -> None:
        await self._work.close()

    # Starting

    async def starting_point(self, folder: str) -> StartingPoint:
        """A task that is started from another task's checkout belongs to the same project."""
        for task in await self._store.read(tasks.visible):
            if within(folder, task.checkout):
                folder = task.project
        with explained():
            return await starting.current_commit(folder)

    async def default_permissions(self) -> Permissions:
        self._host.config.current()  # The sandbox may have been turned off just now.
        return "auto" if (await asyncio.to_thread(self._host.sandbox_program))[0] else "ask"

    async def create(
        self, caller: Caller, hidden: Conversation, point: StartingPoint, name: str
    ) -> Conversation:
        def progress(stage: str, done: int, total: int) -> None:
            if caller.link and not caller.gone:
                event = events.JobProgress(stage, done, total, hidden.id)
                caller.link.notify(event, notification(event))

        cancellation = self._starting[hidden.id] = Cancellation("The task was cancelled before it started.")
        new = NewTask(caller.tenant_id, hidden.id, name, point, caller.environment, progress, cancellation)
        try:
            created = await self._run("start a task", self._creator.create(new))
        finally:
            del self._starting[hidden.id]
        self._cache.announce(caller.tenant_id, created)
        await self._records.announce(created.project)
        return await self._store.read(conversations.get, created.id)

    def cancel_start(self, conversation_id: int) -> bool:
        """Return whether that task was still starting."""
        if cancellation := self._starting.get(conversation_id):
            cancellation.request()
        return cancellation is not None

    async def fork(self, caller: Caller, source_id: int, before: int | None) -> Conversation:
        async with self._locks.open(source_id) as source:
            point = await forking.starting_point(source, self._checkpoints, before)
        hidden = await self._cache.fork(caller.tenant_id, source_id, before, hidden=True)
        await self._store.write(tasks.forget_edits, hidden.id)
        created = await self.create(caller, hidden, point, source.task.branch.removeprefix("arbiter/"))
        await self._checkpoints.copy(source_id, created.id, created.cwd)
        return created

    # Turns

    async def before_turn(self, conversation: TurnConversation, sender: Mapping[str, str] | None) -> None:
        """Wait for a landing to end, and make sure that the checkout is there."""
        async with self._locks.open(conversation.conversation.id) as opened:
            try:
                await opened.prepare_for_turn(sender, conversation.activity)
            finally:
                conversation.activity(None)

    async def after_turn(self, conversation: TurnConversation) -> None:
        task = await self._records.get(conversation.conversation.id)
        try:
            async with self._locks.open(task.id) as opened:
                await opened.snapshot()
        except ArbiterError as error:
            await self._records.notice(task, f"The task's branch could not be updated. {error.message}")

    async def trees(self, conversation_id: int) -> TaskTrees:
        """Return the task's base and its files as they are now. For a landed task, they are those of its landing."""
        # A landing's check may take long, and the landing has already stored the files.
        if landing := self._landings.under_way(conversation_id):
            return await landing.trees(TaskSnapshot(await landing.refs()))
        async with self._locks.open(conversation_id) as opened:
            return await opened.trees(await opened.snapshot())

    async def announce_overlaps(self, conversation: Conversation) -> None:
        """Call this when a task enters or leaves the trash, where it overlaps with none."""
        await self._records.announce(conversation.project)

    # Landing

    async def land(self, caller: Caller, params: Land) -> Landed:
        loaded = await self._cache.get(caller.tenant_id, params.conversation_id)
        with loaded.keep_loaded():
            return await self._run("land a task", self._landings.land(loaded, params, caller.environment))

    def cancel_landing(self, conversation_id: int) -> None:
        self._landings.cancel(conversation_id)

    async def problem(self, conversation_id: int) -> str:
        """Return the message that hands a failed landing to the task's agent."""
        if (problem := (await self._records.get(conversation_id)).problem) is None:
            raise conflict("There is nothing to resolve. A conflict or a failed check comes from /land.")
        return problem

    # Cleaning up

    async def on_disk(self, tenant_id: int) -> list[TaskOnDisk]:
        found = []
        for task in await self._store.read(tasks.visible):
            if task.tenant_id == tenant_id:
                conversation, size = await self._store.read(conversations.get, task.id), None
                if await asyncio.to_thread(snapshots.has_checkout, task):
                    size = await asyncio.to_thread(checkouts.disk_use, task.checkout)
                found.append(TaskOnDisk(conversation, size))
        return found

    async def clean(self, conversation_id: int, dry_run: bool) -> Cleaned:
        if await self._has_nothing_left(await self._records.get(conversation_id)):
            return Cleaned()
        async with self._locks.open(conversation_id) as opened:
            if dry_run:
                return Cleaned(left_out=await opened.left_out())
            if await self._landings.is_in_use(opened.task):
                raise conflict(
                    f"A turn, a job or a shell is at work in {opened.task.checkout}. End it first."
                )
            cleaned = await opened.save_and_erase(await opened.snapshot())
            saved = f" Its work is on {listed(cleaned.branches)}." if cleaned.branches else ""
            await self._records.notice(opened.task, f"The task's checkout was removed.{saved}")
        return cleaned

    @contextlib.asynccontextmanager
    async def purging(self, loaded: LoadedConversation) -> AsyncIterator[Cleaned]:
        """Wrap the purge of a task. Its work is saved first, and if it cannot be, this raises."""
        self.cancel_landing(loaded.id)
        await loaded.hold_and_cancel()
        await self._host.jobs.stop_all(loaded.id, "was stopped so that the task's work could be saved")
        task = await self._records.get(loaded.id)
        if await self._has_nothing_left(task):
            yield Cleaned()
        else:
            async with self._locks.open(task.id) as opened:
                yield await opened.save_and_erase(await opened.snapshot())
        with logged(task.id):
            await self._creator.discard(task)
        await self._records.announce(task.project)

    async def _has_nothing_left(self, task: Task) -> bool:
        """Return whether both the checkout and the project are gone."""
        has_checkout = await asyncio.to_thread(snapshots.has_checkout, task)
        return not has_checkout and await Project.find(task.project) is None

    async def follow_project(self, conversation_id: int, folder: str) -> None:
        """Tell every task of a project where that has moved to. A task's workspace can change in no other way."""
        asker = await self._records.get(conversation_id)
        if folder == asker.checkout:
            return
        if await Project.find(asker.project):
            raise invalid(f"A task works in its own checkout, and its project is still at {asker.project}.")
        found, moving = await Project.find(folder), await self._store.read(tasks.of_project, asker.project)
        if found is None or not all(
            [each.landed or await branches.read_refs(found, each) for each in moving]
        ):
            raise invalid(f"{folder} is not the repository that was at {asker.project}.")
        path = found.repository.project
        for each in moving:
            async with self._locks.of(each.id):
                task = replace(await self._records.get(each.id), project=path)
                if await asyncio.to_thread(snapshots.has_checkout, task):
                    with explained():
                        await asyncio.to_thread(checkouts.borrow_objects, found, task.checkout)
                await self._records.save(task)
                await self._records.show_project(task)

    async def _tidy(self, conversation_id: int, was_interrupted: bool) -> None:
        """Erase the folders that a crash left half made or half erased, and save the work of an interrupted turn."""
        async with self._locks.of(conversation_id):
            if (task := await self._store.read(tasks.find, conversation_id)) is None:
                return
            await checkouts.erase(checkouts.check_folder(task.checkout))
            if not task.ready:
                await checkouts.erase(task.checkout)
        await checkouts.erase_set_aside(task.checkout)
        if was_interrupted:
            with logged(task.id):
                async with self._locks.open(conversation_id) as opened:
                    await opened.snapshot()
        await self._landings.erase_when_unused(conversation_id)

    async def _run(self, name: str, work: Coroutine[Any, Any, T]) -> T:
        """Run long work so that it outlasts its caller, and ends when the daemon stops."""

        async def with_errors_explained() -> T:
            with explained():
                return await work

        running = self._work.spawn(name, with_errors_explained(), expected=(ArbiterError,))
        await asyncio.wait([running])
        if running.cancelled():
            raise ArbiterError(Code.STOPPING, f"The daemon stopped before it could {name}.")
        return running.result()
