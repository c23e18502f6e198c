"""Turns a conversation that is still hidden into a task, and then lists it."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.types import Conversation, TaskSummary
from arbiterd.conversations.upkeep import Eraser
from arbiterd.records import record
from arbiterd.store import forks, tasks
from arbiterd.store.conversations import conversations
from arbiterd.store.conversations.conversations import Visibility
from arbiterd.store.engine.connection import Db
from arbiterd.store.tasks import Task
from arbiterd.store.transaction import ConversationTransaction
from arbiterd.tasks import starting
from arbiterd.tasks.cancellation import Cancellation
from arbiterd.tasks.open_task import OpenTask
from arbiterd.tasks.records import TaskRecords
from arbiterd.tasks.repositories import branches, checkouts
from arbiterd.tasks.repositories.project import Project
from arbiterd.tasks.starting import StartingPoint
from arbiterd.tools.host import Host


@dataclass(frozen=True)
class NewTask:
    """A task that is asked for. Its branch is named after `name`."""

    tenant_id: int
    conversation_id: int
    name: str
    point: StartingPoint
    sender: Mapping[str, str] | None
    progress: Callable[[str, int, int], None]
    cancellation: Cancellation


@dataclass(frozen=True)
class TaskCreator:
    """A task that does not finish starting leaves nothing behind, even after a crash: see `discard`."""

    host: Host
    records: TaskRecords
    eraser: Eraser
    _naming: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def create(self, new: NewTask) -> Conversation:
        try:
            opened = await self._reserve(new)
            remarks = await opened.fill_checkout(new.point.refs, new.sender, new.progress, new.cancellation)
            if new.point.is_fork:
                await opened.snapshot()
            else:
                remarks += await starting.left_behind(new.point.project)
            new.cancellation.raise_if_requested()
            text = " ".join([_introduction(opened.task, new), *new.point.remarks, *remarks])
            return await self.host.store.write(_list_conversation, opened.task, text)
        except Exception:
            with contextlib.suppress(ArbiterError):  # The next start tries again.
                await self.host.store.write(forks.abandon, new.conversation_id)
                if task := await self.host.store.read(tasks.find, new.conversation_id):
                    await self.discard(task)
                await self.host.scratch.erase(new.conversation_id)
                self.eraser.erase()
            raise

    async def discard(self, task: Task) -> None:
        """Erase what is left of a task whose work is saved, or which never had any."""
        for folder in (task.checkout, checkouts.check_folder(task.checkout)):
            await checkouts.erase(folder)
        await checkouts.erase_set_aside(task.checkout)
        if project := await Project.find(task.project):
            refs = await branches.read_refs(project, task)
            kept = [refs.start, await project.tip(task.target) or refs.start] if refs else []
            has_work = refs and refs.published and await project.has_commits(refs.published, beyond=kept)
            await branches.delete_refs(project, task, with_branch=not has_work)
        await self.host.store.write(tasks.forget, task.id)

    async def _reserve(self, new: NewTask) -> OpenTask:
        """Choose the branch and the folder, and store them before either exists."""
        path = new.point.project.repository.project
        name = branches.short_name(new.name) or f"task-{new.conversation_id}"
        folder = checkouts.new_folder(
            self.host.config.home, branches.short_name(os.path.basename(path)[:16]), name
        )
        async with self._naming:
            reserved = [each.branch for each in await self.host.store.read(tasks.of_project, path)]
            branch = await branches.unused_name(new.point.project, f"arbiter/{name}", reserved)
            task = Task(new.conversation_id, new.tenant_id, path, folder, branch, new.point.target)
            await self.records.save(task)
        return OpenTask(self.host, self.records, await Project.of(task), task)


def _introduction(task: Task, new: NewTask) -> str:
    commit = new.point.refs.head[:7]
    if task.target is None:
        return f"This task is on {task.branch}, from the detached head at {commit}. /land --into BRANCH lands it."
    origin = "with the files as they stood" if new.point.is_fork else f"from {task.target} at {commit}"
    return f"This task is on {task.branch}, {origin}. /land merges it into {task.target}."


def _list_conversation(db: Db, task: Task, notice: str) -> Conversation:
    tasks.show(db, task, TaskSummary(task.target))
    conversations.update(db, task.id, visibility=Visibility.LISTED)
    entry = record(conversations.get(db, task.id).agent, "notice", notice)
    ConversationTransaction(db, task.tenant_id, task.id).append(entry)
    return conversations.get(db, task.id)
