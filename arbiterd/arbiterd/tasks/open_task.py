"""What can be done to one task while its lock is held."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from arbiter_protocol.errors import conflict
from arbiter_protocol.methods.tasks import STAGES, Cleaned
from arbiterd.git.commands import GitError
from arbiterd.git.repository import Repository
from arbiterd.store.tasks import Task
from arbiterd.tasks import saving, starting
from arbiterd.tasks.cancellation import Cancellation
from arbiterd.tasks.landing import merging, settling
from arbiterd.tasks.messages import listed, logged, readable
from arbiterd.tasks.project_commands import ProjectCommands
from arbiterd.tasks.records import TaskRecords
from arbiterd.tasks.repositories import branches, checkouts, snapshots
from arbiterd.tasks.repositories.agent_repository import AgentRepository
from arbiterd.tasks.repositories.branches import TaskRefs
from arbiterd.tasks.repositories.project import Project
from arbiterd.tasks.repositories.snapshots import TaskSnapshot
from arbiterd.tools.host import Host

_LISTED_FILES = 1000


@dataclass(frozen=True)
class TaskTrees:
    """Two trees in the user's repository. What differs between them is the task's work.

    `secrets` and `nested` are as in `TaskSnapshot`: they name what `now` lacks.
    """

    repository: Repository
    base: str
    now: str
    secrets: Sequence[str] = ()
    nested: Sequence[str] = ()


@dataclass
class OpenTask:
    """A task together with its project's repository. `task` is kept as it is stored."""

    host: Host
    records: TaskRecords
    project: Project
    task: Task

    @property
    def agent(self) -> AgentRepository:
        return AgentRepository(self.host, self.project, self.task)

    async def refs(self) -> TaskRefs:
        """Return the task's refs. Once all has landed there are none, and it starts again from its target."""
        if found := await branches.read_refs(self.project, self.task):
            return found
        tip = await self.project.tip(self.task.target) or await self.project.resolve("HEAD^{commit}")
        if tip is None:
            raise conflict(
                f"{self.task.project} has no commit, so it is not the repository that the task began in."
            )
        return TaskRefs(tip, tip, await self.project.tree_of(tip))

    async def snapshot(self) -> TaskSnapshot:
        """Copy the task's work into the project, and update its summary."""
        snapshot = await snapshots.take(self.agent, await self.refs())
        await self.records.save(self.task, snapshot.changes)
        await self.records.announce(self.task.project)
        return snapshot

    async def trees(self, snapshot: TaskSnapshot) -> TaskTrees:
        project, landed = self.project, self.task.landed
        base = await project.tree_of(await snapshots.base_commit(project, self.task, snapshot))
        if landed and base == snapshot.refs.files:
            return TaskTrees(
                project.repository, await project.tree_of(landed.old), await project.tree_of(landed.new)
            )
        return TaskTrees(project.repository, base, snapshot.refs.files, snapshot.secrets, snapshot.nested)

    async def fill_checkout(
        self,
        refs: TaskRefs,
        sender: Mapping[str, str] | None,
        progress: Callable[[str, int, int], None],
        cancellation: Cancellation,
    ) -> list[str]:
        """Make the checkout and set it up. Returns remarks for the user."""
        self.task = await self.records.save(replace(self.task, ready=False))
        try:
            commands = await ProjectCommands.of(self.host, self.task, sender, cancellation)
            remarks = await starting.fill_checkout(self.project, self.task, refs, commands, progress)
        except (Exception, asyncio.CancelledError):
            with logged(self.task.id):
                await checkouts.erase(self.task.checkout)
            raise
        self.task = await self.records.save(replace(self.task, ready=True))
        return remarks

    async def prepare_for_turn(
        self, sender: Mapping[str, str] | None, activity: Callable[[str], None]
    ) -> None:
        """Bring back a checkout that has gone, and show the agent where its target now is."""
        refs, was_deleted, had_landed = await self.refs(), self.task.ready, self.task.landed
        if self.task.landed or self.task.problem:
            self.task = await self.records.save(replace(self.task, landed=None, problem=None))
            await self.records.announce(self.task.project)
        if not await asyncio.to_thread(snapshots.has_checkout, self.task):
            remarks = await self.fill_checkout(
                refs, sender, lambda stage, done, total: activity(STAGES[stage]), Cancellation()
            )
            if was_deleted:
                remarks.insert(
                    0, "The task's checkout had been deleted. It is back as the last turn left it."
                )
            elif had_landed:
                remarks.insert(0, f"This task had landed. It is checked out again, from {self.task.target}.")
            if remarks:
                await self.records.notice(self.task, " ".join(remarks))
        elif self.task.target and (tip := await self.project.tip(self.task.target)) and tip != refs.target:
            with contextlib.suppress(GitError):  # The agent may be about to mend its repository.
                await merging.show_target(self.agent, self.task.target, tip)

    async def land(self, request: merging.LandingRequest) -> str:
        """Land, and return the target's new commit. The caller holds the project's lock."""
        self.task = replace(self.task, problem=None)
        commands = await ProjectCommands.of(self.host, self.task, request.sender, request.cancellation)
        snapshot = await self.snapshot()
        try:
            try:
                commit = await merging.Lander(self.records, self.agent, commands, snapshot, request).land()
            finally:
                await self.settle_landing()
        except merging.AgentCanMend as error:
            self.task = await self.records.save(replace(self.task, problem=error.prompt))
            await self.records.failure(
                self.task, f"Not landed. {error.message}\n/resolve hands this to the agent."
            )
            await self.records.announce(self.task.project)
            raise
        return commit

    async def settle_landing(self) -> None:
        """Finish or undo a landing that was begun, and say what happened if it has landed."""
        self.task = await self.records.get(self.task.id)
        if (landing := self.task.landing) is None:
            return
        has_landed, skipped = await settling.settle(self.agent, landing)
        self.task = replace(self.task, landing=None)
        if not has_landed:
            await self.records.save(self.task)
            return
        self.task = await self.records.save(replace(self.task, landed=landing, target=landing.branch))
        if skipped:
            text = f"You changed {listed(skipped)} while the task landed, so your version was kept there."
            await self.records.notice(self.task, text)

    async def left_out(self) -> list[str]:
        """List what would be lost with the checkout."""
        snapshot = await self.snapshot()
        await saving.require_no_nested_work(self.agent, snapshot)
        return _shortened(await saving.left_out(self.agent, snapshot))

    async def save_and_erase(self, snapshot: TaskSnapshot) -> Cleaned:
        """Save the unlanded work to branches, and only then erase the checkout."""
        cleaned = await self._save_and_set_aside(snapshot)
        await checkouts.erase_set_aside(self.task.checkout)
        return cleaned

    async def _save_and_set_aside(self, snapshot: TaskSnapshot) -> Cleaned:
        await saving.require_no_nested_work(self.agent, snapshot)
        left_out = await saving.left_out(self.agent, snapshot)
        saved = await saving.save(self.agent, snapshot)
        self.task = await self.records.save(replace(self.task, ready=False))
        await checkouts.set_aside(self.task.checkout)
        return Cleaned(saved, _shortened(left_out))

    async def set_aside_if_landed(self, snapshot: TaskSnapshot) -> str:
        """Set the checkout aside unless it holds something that has not landed. Returns what to tell the user."""
        if changed := snapshot.changes.files:
            return f"Its checkout is kept, as {listed(changed)} changed after the landing began."
        if secrets := await asyncio.to_thread(saving.only_in_checkout, self.agent, snapshot.secrets):
            return f"{listed(secrets)} may hold secrets and did not land, so {self.task.checkout} is kept."
        if ignored := await saving.left_out(self.agent, snapshot):
            await self.records.notice(
                self.task, f"These ignored files go with the checkout: {listed(ignored)}."
            )
        cleaned = await self._save_and_set_aside(snapshot)
        await branches.delete_refs(
            self.project, self.task, with_branch=self.task.branch not in cleaned.branches
        )
        if cleaned.branches:
            return f"Its checkout was removed. Its other commits are on {listed(cleaned.branches)}."
        return "Its checkout was removed."


def _shortened(paths: list[str]) -> list[str]:
    more = [f"and {len(paths) - _LISTED_FILES:,} more"] if len(paths) > _LISTED_FILES else []
    return [*map(readable, paths[:_LISTED_FILES]), *more]
