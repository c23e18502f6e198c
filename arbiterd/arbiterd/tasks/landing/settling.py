"""Moves the target branch, and afterwards finishes or undoes the landing. Recovery from a crash is the same code."""

import asyncio
import contextlib
import fcntl
import os
from pathlib import Path
from typing import IO

from arbiter_protocol.errors import ArbiterError, conflict
from arbiterd.store.tasks import Landing, Task
from arbiterd.system import state_folders
from arbiterd.tasks.landing.user_checkout import UserCheckout
from arbiterd.tasks.repositories import branches, checkouts, snapshots
from arbiterd.tasks.repositories.agent_repository import AgentRepository
from arbiterd.tasks.repositories.project import Project


async def move_branch(agent: AgentRepository, landing: Landing) -> None:
    """Stage the user's new files, and move the branch. The landing must be stored first."""
    if user := await user_checkout(agent.project, landing):
        await user.prepare()
    instruction = os.fsencode(f"update refs/heads/{landing.branch} {landing.new} {landing.old}\n")
    with await asyncio.to_thread(_locked_instructions, agent.task, instruction) as file:
        reason = f"arbiter: land {agent.task.branch}"
        await (user.project if user else agent.project).git("update-ref", "-m", reason, "--stdin", stdin=file)


async def settle(agent: AgentRepository, landing: Landing) -> tuple[bool, list[str]]:
    """Finish a landing if its branch has moved, and otherwise undo it.

    Returns whether it has landed, and the files that were not updated because the user has changed them since.
    """
    project = agent.project
    user = await user_checkout(project, landing)
    with await asyncio.to_thread(_locked_instructions, agent.task, b""):
        await asyncio.to_thread(_unlock_branch, user.project if user else project, landing)
    tip = await project.tip(landing.branch)
    is_known = await project.resolve(f"{landing.new}^{{commit}}")
    has_landed = bool(tip and is_known and await project.contains(tip, landing.new))
    try:
        skipped = await user.finish() if user and has_landed else []
    except (ArbiterError, OSError) as error:
        raise conflict(
            f"The task has landed on {landing.branch}, but {landing.folder} could not be brought up to date. "
            f"Mend the cause, and land again to finish. {error}"
        ) from None
    if user:
        await asyncio.to_thread(user.clean_up)
    if has_landed:
        await branches.write_refs(project, agent.task, head=landing.work)
    has_new_commit = has_landed and landing.work != landing.head
    if has_new_commit and await asyncio.to_thread(snapshots.has_checkout, agent.task):
        with contextlib.suppress(ArbiterError):  # The files then still look uncommitted, which loses nothing.
            await agent.advance(landing.head, landing.work)
    return has_landed, skipped


async def user_checkout(project: Project, landing: Landing) -> UserCheckout | None:
    found = await Project.find(landing.folder) if landing.folder else None
    is_same = found and found.repository.common_dir == project.repository.common_dir
    return UserCheckout(found, landing) if found and is_same else None


def _locked_instructions(task: Task, text: bytes) -> IO[bytes]:
    """Open the input for the git command that moves the branch, once no such command is left from a killed daemon.

    Git inherits the file together with its lock, and may outlive the daemon.
    """
    path = Path(checkouts.index_of(task.checkout)).with_name("landing")
    state_folders.create(path.parent)
    file = path.open("a+b", buffering=0)
    fcntl.flock(file, fcntl.LOCK_EX)
    file.truncate(0)
    file.write(text)
    file.seek(0)
    return file


def _unlock_branch(project: Project, landing: Landing) -> None:
    """Remove the locks that git leaves if it is killed while it moves the branch."""
    lock = Path(project.repository.common_dir, f"refs/heads/{landing.branch}.lock")
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if lock.read_bytes().strip() == landing.new.encode():
            lock.unlink()
            if landing.folder:
                Path(project.repository.git_dir, "HEAD.lock").unlink()
