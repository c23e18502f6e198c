"""Saves a task's unlanded work to branches of the project, so that its checkout can go."""

import asyncio
import contextlib
import filecmp
from collections.abc import Sequence

from arbiter_protocol.errors import conflict
from arbiterd.tasks.messages import listed
from arbiterd.tasks.repositories import branches, checkouts, snapshots
from arbiterd.tasks.repositories.agent_repository import AgentRepository
from arbiterd.tasks.repositories.snapshots import TaskSnapshot


async def require_no_nested_work(agent: AgentRepository, snapshot: TaskSnapshot) -> None:
    """Refuse if a submodule, or another repository in the checkout, holds work. No branch could keep that."""
    task = agent.task
    if not await asyncio.to_thread(snapshots.has_checkout, task):
        return
    known = await checkouts.submodules(snapshots.working_files(agent.project, task))
    folders = await asyncio.to_thread(checkouts.non_empty, task.checkout, {*known, *snapshot.nested})
    if found := await agent.nested_with_work(folders):
        raise conflict(
            f"There is work in {listed(found)}, which git treats as a separate repository, so no branch of the "
            f"project can hold it. Push it, undo it or move it out of {task.checkout} first."
        )


async def left_out(agent: AgentRepository, snapshot: TaskSnapshot) -> list[str]:
    """List what is in the checkout, but would be on no branch. Likely secrets come first."""
    if not await asyncio.to_thread(snapshots.has_checkout, agent.task):
        return []
    ignored = await snapshots.ignored_files(agent.project, agent.task)
    return [*snapshot.secrets, *ignored, *(f"{each}/" for each in snapshot.nested)]


def only_in_checkout(agent: AgentRepository, paths: Sequence[str]) -> list[str]:
    """Return the files of which the project has no identical copy. It blocks: use a thread."""

    def is_copy(path: str) -> bool:
        with contextlib.suppress(OSError):
            return filecmp.cmp(f"{agent.task.checkout}/{path}", f"{agent.task.project}/{path}", shallow=False)
        return False

    return [each for each in paths if not is_copy(each)]


async def save(agent: AgentRepository, snapshot: TaskSnapshot) -> list[str]:
    """Put all work that the target lacks on branches, and return their names.

    The task's branch gets the working files. Each other branch or stash of the agent's gets one beside it.
    """
    project, task, refs = agent.project, agent.task, snapshot.refs
    work = await snapshots.commit_all(project, snapshot, "Save the uncommitted work of a task")
    if others := [each for each in snapshot.state.others if each != refs.head]:
        await agent.fetch(others, refs.head)
    kept = list(filter(None, (refs.start, await project.tip(task.target))))
    saved = []
    for commit in (work, *others):
        if not await project.has_commits(commit, beyond=kept):
            continue
        kept.append(commit)
        if commit == work and await branches.publish(project, task, refs, work):
            saved.append(task.branch)
        else:
            saved.append(await branches.unused_name(project, task.branch, [task.branch]))
            await project.update_refs([f"create refs/heads/{saved[-1]} {commit}"])
    await branches.write_refs(project, task, head=work)
    return saved
