"""Merges a task's work into its target branch."""

import asyncio
import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from arbiter_protocol.errors import ArbiterError, Code, conflict
from arbiter_protocol.methods.tasks import LANDING
from arbiterd.store.tasks import Landing
from arbiterd.tasks import saving
from arbiterd.tasks.cancellation import Cancellation
from arbiterd.tasks.landing import settling
from arbiterd.tasks.messages import listed
from arbiterd.tasks.project_commands import CommandFailed, ProjectCommands
from arbiterd.tasks.records import TaskRecords
from arbiterd.tasks.repositories import branches, checkouts, snapshots
from arbiterd.tasks.repositories.agent_repository import AgentRepository
from arbiterd.tasks.repositories.project import Project, operation_in_progress
from arbiterd.tasks.repositories.snapshots import TaskSnapshot

_ATTEMPTS = 3
_WRONG_USAGE = 129
_DIFF_CHECK_FAILED = 2
_HOW_TO_RESOLVE = "Resolve the conflicts so that both sides' intent is kept, and commit."


class AgentCanMend(ArbiterError):
    """A landing failed on a problem in the task. `prompt` hands that problem to its agent."""

    def __init__(self, problem: str, advice: str) -> None:
        self.prompt = f"Your work could not be landed. {problem}\n\n{advice}"
        super().__init__(Code.CONFLICT, problem, {"prompt": self.prompt})


@dataclass(frozen=True)
class LandingRequest:
    """`subject` is for the commit of uncommitted work, if the user gave no `message`."""

    branch: str
    message: str | None
    subject: str
    sender: Mapping[str, str] | None
    activity: Callable[[str], None]
    cancellation: Cancellation

    def show_step(self, step: str = "") -> None:
        self.activity(f"{LANDING} {self.branch}: {step}" if step else f"{LANDING} {self.branch}")


@dataclass(frozen=True)
class Lander:
    """One try at landing a task. The caller holds the locks of the task and of its project."""

    records: TaskRecords
    agent: AgentRepository
    commands: ProjectCommands
    snapshot: TaskSnapshot
    request: LandingRequest

    @property
    def branch(self) -> str:
        return self.request.branch

    @property
    def _project(self) -> Project:
        return self.agent.project

    @property
    def _how_to_merge(self) -> str:
        return f"Commit your work, and run `git merge {self.branch}`."

    async def land(self) -> str:
        """Move the branch and return its commit, or raise. Either way, the caller must then settle the landing."""
        await self._require_finished_work()
        work = await snapshots.commit_all(
            self._project, self.snapshot, self.request.message or self.request.subject
        )
        for _ in range(_ATTEMPTS):
            if (old := await self._project.tip(self.branch)) is None:
                raise conflict(
                    f"The project has no branch {self.branch}. Name another, as in `/land --into NAME`."
                )
            if old != self.snapshot.refs.target or self.branch != self.agent.task.target:
                await show_target(self.agent, self.branch, old)
            new = await self._merge(old, work)
            await self._require_no_conflict_markers(old, new)
            landing = Landing(self.branch, old, new, None, self.snapshot.refs.head, work)
            if self.commands.settings.check:
                await self._check(landing)
            if await self._project.tip(self.branch) == old:
                self.request.show_step()
                await self._move_branch(landing)
                return new
        raise conflict(f"{self.branch} moved during each of {_ATTEMPTS} checks. Land again when it is quiet.")

    async def _require_finished_work(self) -> None:
        if unmerged := self.snapshot.state.unmerged:
            raise AgentCanMend(
                f"The task's checkout has an unresolved conflict in {listed(unmerged)}.", _HOW_TO_RESOLVE
            )
        if what := await asyncio.to_thread(operation_in_progress, f"{self.agent.task.checkout}/.git"):
            raise AgentCanMend(
                f"{what} is in progress in the task's checkout.", "Finish it and commit, or abort it."
            )
        await saving.require_no_nested_work(self.agent, self.snapshot)

    async def _require_no_conflict_markers(self, old: str, new: str) -> None:
        """Refuse added conflict markers, since git no longer lists a committed file as unmerged.

        `-G` checks only files where a `>>>>>>>` line changed, because `=======` alone may underline a heading.
        """
        checked = await self._project.git(
            "diff-tree", "-r", "--find-renames", "--check", "-G^>{7} ", old, new, ok=(0, _DIFF_CHECK_FAILED)
        )
        if marked := await asyncio.to_thread(_files_with_markers, checked.output):
            raise AgentCanMend(f"The task leaves conflict markers in {listed(marked)}.", _HOW_TO_RESOLVE)

    async def _merge(self, old: str, work: str) -> str:
        """Return the commit that the branch should move to. No file and no ref is changed."""
        project = self._project
        if await project.contains(old, work):
            raise conflict(f"There is nothing to land: {self.branch} has all of this task's work.")
        if not await project.contains(work, old):
            tree = await self._merged_tree(old, work)
        else:
            tree = self.snapshot.refs.files
            needs_commit_for_message = bool(self.request.message) and work == self.snapshot.refs.head
            has_merges = bool((await project.git("rev-list", "-1", "--merges", f"{old}..{work}")).text)
            if not needs_commit_for_message and not has_merges:
                return work
        return await project.commit(
            tree, [old, work], self.request.message or f"Merge {self.agent.task.branch}"
        )

    async def _merged_tree(self, old: str, work: str) -> str:
        options = ("--write-tree", "--name-only", "--no-messages", "-z", old, work)
        merged = await self._project.git("merge-tree", *options, ok=(0, 1, _WRONG_USAGE))
        if merged.code == _WRONG_USAGE:
            problem = f"{self.branch} has moved on, and merging it here needs git 2.38 or later."
            raise AgentCanMend(problem, self._how_to_merge)
        tree, *conflicts = merged.fields
        if merged.code:
            raise AgentCanMend(
                f"The task conflicts with {self.branch} in {listed(conflicts) or 'a renamed folder'}.",
                f"{self._how_to_merge} {_HOW_TO_RESOLVE}",
            )
        return tree

    async def _check(self, landing: Landing) -> None:
        """Run the check on exactly what would land, in a checkout that is made for it."""
        if user := await settling.user_checkout(self._project, await self._with_folder(landing)):
            await self.records.save(replace(self.agent.task, landing=user.landing))
            try:
                await user.check()  # This spares the user a long wait for a refusal.
            finally:
                await asyncio.to_thread(user.clean_up)
        folder, settings = checkouts.check_folder(self.agent.task.checkout), self.commands.settings
        try:
            self.request.show_step("checking out the merged result")
            tree = await self._project.tree_of(landing.new)
            await checkouts.create(self._project, folder, self.branch, landing.new, tree)
            if settings.setup:
                self.request.show_step(f"setting up with `{settings.setup}`")
            await self.commands.set_up(folder, has_agents_code=True)
            self.request.show_step(f"checking with `{settings.check}`")
            await self.commands.check(folder)
        except CommandFailed as failure:
            advice = (
                f"This ran on a clean checkout of your work, merged with {self.branch}. {self._how_to_merge}"
            )
            raise AgentCanMend(str(failure), f"{advice} Then find the cause, fix it, and commit.") from None
        finally:
            await checkouts.set_aside(folder)

    async def _with_folder(self, landing: Landing) -> Landing:
        return replace(landing, folder=await self._project.checked_out_in(self.branch))

    async def _move_branch(self, landing: Landing) -> None:
        landing = await self._with_folder(landing)
        await self.records.save(replace(self.agent.task, landing=landing))
        await settling.move_branch(self.agent, landing)


def _files_with_markers(report: bytes) -> list[str]:
    """Read the output of git's `--check`, which may be long, as it also lists trailing blanks and CRLF."""
    lines = (each for each in io.BytesIO(report) if each.endswith(b": leftover conflict marker\n"))
    return sorted({os.fsdecode(each.rsplit(b":", 2)[0]) for each in lines})


async def show_target(agent: AgentRepository, branch: str, commit: str) -> None:
    """Let the agent merge a commit of its target. The project's ref comes first, so that `git gc` keeps the commit."""
    if await asyncio.to_thread(snapshots.has_checkout, agent.task):
        await branches.write_refs(agent.project, agent.task, target=commit)
        await agent.show_target(branch, commit)
