"""Git's lock files on a task's refs outlast neither a cancel nor a crash."""

import asyncio

import pytest

from arbiterd.tasks.repositories.project import Project
from tests.support.tools import needs_bubblewrap
from tests.support.waiting import eventually


async def test_a_cancelled_update_of_refs_is_finished(project):
    project.sh("git config core.filesRefLockTimeout 30000; touch .git/refs/heads/second.lock")
    found, heads = await Project.find(str(project.path)), project.path / ".git/refs/heads"
    updating = asyncio.create_task(
        found.update_refs(f"create refs/heads/{n} HEAD" for n in ("first", "second"))
    )
    await eventually((heads / "first.lock").exists)
    updating.cancel()
    await asyncio.wait([updating], timeout=0.1)
    (heads / "second.lock").unlink()
    with pytest.raises(asyncio.CancelledError):
        await updating
    assert sorted(each.name for each in heads.iterdir()) == ["first", "main", "second"]


@needs_bubblewrap
async def test_the_locks_of_a_killed_git_do_not_stop_a_task(project, client):
    task = await project.task(client, "echo one > one.txt; git add -A; git commit -qm one")
    project.sh(
        f"cd .git/refs; touch heads/{task.branch}.lock; cd arbiter/tasks/*; touch {{head,published}}.lock"
    )
    await task.run("echo two > two.txt; git add -A; git commit -qm two")
    assert project.sh(f"git show {task.branch}:two.txt") == "two"
    assert project.sh("find .git -name '*.lock'") == ""
