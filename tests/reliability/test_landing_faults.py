"""A kill or a full disk leaves a task landed or not, and the user's checkout in line with its branch."""

import contextlib
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from arbiter_clients.client import Client
from arbiter_clients.connection.target import Disconnected
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.conversations import Fork, List, Purge
from arbiter_protocol.methods.diffs import GetDiff
from arbiter_protocol.methods.tasks import CleanTask, Land
from tests.support import tasks
from tests.support.tasks import Project
from tests.support.tools import needs_bubblewrap

pytestmark = needs_bubblewrap
KILLER = tasks.__file__.replace("tasks.py", "killer.py")
FULL = "No space left|disk is full"
CHANGING_STEPS = r"running .* (update-ref|update-index|checkout-index|commit-tree) |^os.*/work/"


async def land_until_killed(project, number, pattern, count=1):
    """Give a new task some work, and land it. Returns its id, and whether the daemon was killed."""
    home, armed = project.home, project.path.with_name(f"armed-{number}")
    home.start(wrapper=[sys.executable, "-P", KILLER, armed, pattern, str(count)])
    async with Client("test", start=False) as client:
        task = await project.task(client)
        project.sh(
            f"echo {number} > a.txt; rm -rf d{number - 1}; mkdir d{number}; echo x > d{number}/x",
            task.checkout,
        )
        project.sh(f"git commit -q --allow-empty -m {number}; echo mine > b.txt")
        armed.touch()
        try:
            await task.land()
        except Disconnected:
            return task.id, True
        finally:
            home.kill()
    return task.id, False


async def recover_and_finish(project, number, task_id):
    """Check that the task is wholly landed or not at all, and land it in that case. Returns which it was."""
    project.home.start()
    async with Client("test", start=False) as client:
        assert project.sh("git status -s; find .git -name '*.lock' -o -name 'arbiter-*'") == "M b.txt"
        had_landed = project.sh("git show HEAD:a.txt") == str(number)
        if not had_landed:
            await client.call(Land(task_id))
        assert project.sh("cat a.txt b.txt d*/x; git status -s") == f"{number}\nmine\nx\n M b.txt"
        assert (await client.call(Purge(task_id))).branches == []
    assert project.sh("git for-each-ref --format='%(refname)'") == "refs/heads/main"
    project.home.kill()
    return had_landed


@pytest.mark.parametrize(
    ("stage", "landed"),
    [
        ("running .*checkout-index", False),
        ("os.rename .*files/d1/x", True),
    ],
)
async def test_a_kill_during_a_landing(home, stage, landed):
    project = Project(home)
    task_id, killed = await land_until_killed(project, 1, stage)
    assert killed
    assert await recover_and_finish(project, 1, task_id) == landed


@pytest.mark.torture
async def test_what_the_user_writes_before_recovery_is_kept(home):
    project = Project(home)
    await land_until_killed(project, 1, "os.rename .*files/a.txt")
    project.sh("rm .git/index.lock; echo later > a.txt")
    assert home.run("arbiterctl", "list").returncode == 0
    assert project.sh("cat a.txt d1/x; git status -s") == "later\nx\n M a.txt\n M b.txt"


@pytest.mark.torture
@pytest.mark.timeout(600)
async def test_a_kill_at_every_step_of_a_landing(home):
    project, outcomes = Project(home), set()
    for number in itertools.count(1):
        task_id, killed = await land_until_killed(project, number, CHANGING_STEPS, number)
        outcomes.add(await recover_and_finish(project, number, task_id))
        if not killed:
            break
    assert outcomes == {False, True}


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir(parents=True, exist_ok=True)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "none", folder], capture_output=True
    ).returncode:
        pytest.skip("a small file system cannot be mounted here")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(project, filler, spare_kib):
    project.sh(f"cat /dev/zero >> {filler} || truncate -s -{spare_kib}K {filler}")


async def test_a_full_disk_is_named_and_loses_nothing(client, home):
    with small_disk(home.work):
        project = Project(home)
        task = await project.task(client, "seq 100000 > long.txt")
        (task.checkout / "more.txt").write_text("more")
        for spare, method in ((0, Purge), (100, Land)):
            fill(project, ".git/filler", spare)
            before = project.state()
            with pytest.raises(ArbiterError, match=FULL):
                await task.call(method)
            assert project.state() == before
        project.sh("rm .git/filler")
        await task.land()
        assert project.sh("tail -1 long.txt; cat more.txt") == "100000\nmore"


@pytest.mark.torture
@pytest.mark.timeout(600)
@pytest.mark.parametrize("disk", ["project", "checkouts"])
async def test_each_step_of_a_task_names_a_full_disk_and_works_once_there_is_room(client, home, disk):
    folder = home.work if disk == "project" else Path(os.environ["XDG_STATE_HOME"], "arbiter")
    with small_disk(folder):
        project = Project(home)
        project.configure(check="true")
        filler = folder / (".git/filler" if disk == "project" else "filler")

        async def with_more_and_more_room(step):
            """Each try gets one more block, so that it fails at a later write."""
            for spare in range(0, 1000, 4):
                fill(project, filler, spare)
                try:
                    return await step()
                except ArbiterError as error:
                    assert re.search(FULL, error.message), error.message
                finally:
                    filler.unlink()
            pytest.fail("The step never worked.")

        task = await with_more_and_more_room(lambda: project.task(client))
        assert len((await client.call(List())).conversations) == 1
        project.sh("echo 1 >> a.txt; git commit -qam one; echo 2 > two.txt", task.checkout)
        assert len((await with_more_and_more_room(lambda: task.call(GetDiff))).files) == 2
        fork = await with_more_and_more_room(lambda: task.call(Fork))
        [saved] = (await with_more_and_more_room(lambda: client.call(Purge(fork.id)))).branches
        await with_more_and_more_room(lambda: task.call(CleanTask))

        async def turn():
            if error := (await task.turn("hello")).error:
                raise ArbiterError(Code.CONFLICT, error)

        await with_more_and_more_room(turn)
        await with_more_and_more_room(task.land)
        assert project.sh(f"tail -1 a.txt; cat two.txt; git show {saved}:two.txt; git status -s") == "1\n2\n2"
        assert project.sh("git fsck --no-dangling; find .git -name '*.lock' -o -name 'arbiter-*'") == ""
