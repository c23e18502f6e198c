import shutil

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.agents import RestoreFiles
from arbiter_protocol.methods.conversations import Create, Delete, Fork, List, Purge, Restore, Update
from arbiter_protocol.methods.diffs import GetDiff
from arbiter_protocol.methods.tasks import CleanTask, Land, ListTasks
from arbiter_protocol.methods.turns import AcceptPlan
from arbiterd.system import programs
from tests.support import in_process
from tests.support.script import Say, call
from tests.support.tasks import TaskChat
from tests.support.tools import needs_bubblewrap

pytestmark = needs_bubblewrap


async def test_a_task_commits_on_its_own_branch_and_cannot_touch_the_project(project, client, home):
    project.sh("echo mine >> b.txt")
    before = project.state()
    task = await project.task(client, branch_hint="Fix the café's parser, please!")
    shown = task.state.conversation
    assert (shown.branch, shown.project) == ("arbiter/fix-the-cafe-s-parser-please", str(project.path))
    assert shown.permissions == "auto"
    assert not task.checkout.is_relative_to(home.path)
    assert (task.checkout / "b.txt").read_text() == "b\n"
    assert "left behind: b.txt" in await task.notices()

    await task.run("echo 10 >> a.txt && git commit -qam ten && echo new > new.txt")
    assert project.sh(f"git log -1 --format='%an %s' {task.branch}") == "Ada ten"
    summary = await task.summary()
    assert (summary.target, summary.added, summary.removed, summary.files) == (
        "main",
        2,
        0,
        ("a.txt", "new.txt"),
    )

    paths = "b.txt .git/refs/heads/main .git/hooks/post-commit .git/objects/new"
    output = await task.run(f"for path in {paths}; do echo x >> {project.path}/$path || echo refused; done")
    assert output.split().count("refused") == 4
    assert project.state() == before

    project.sh(f"git commit -qa --amend -m other; git branch -qD {task.branch}")
    project.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert "first" in await task.run("git fsck && git log --format=%s")


async def test_settings_in_the_checkout_run_nothing_outside_the_sandbox(project, client, tmp_path):
    task = await project.task(client)
    marker, program = tmp_path / "ran", task.checkout / ".git/program"
    program.write_text(f"#!/bin/sh\ntouch {marker}\n")
    program.chmod(0o755)
    names = ("core.fsmonitor", "filter.x.clean", "uploadpack.packObjectsHook", "core.alternateRefsCommand")
    project.sh("echo '* filter=x' > .gitattributes; echo 1 >> a.txt; git commit -qam one", task.checkout)
    project.sh(";".join(f"git config {name} {program}" for name in names), task.checkout)
    shutil.copy(program, task.checkout / ".git/hooks/reference-transaction")
    await task.run("echo 2 >> a.txt")
    await task.land()
    assert not marker.exists()


@pytest.mark.torture
async def test_tasks_that_change_the_same_files_overlap(project, client):
    commands = ("echo 1 >> a.txt", "git mv a.txt c.txt", "echo 1 >> b.txt")
    one, two, other = [await project.task(client, each) for each in commands]
    assert [(await each.summary()).overlaps for each in (one, two, other)] == [(two.id,), (one.id,), ()]
    await two.call(Delete)
    assert (await one.summary()).overlaps == ()
    assert (two.checkout / "c.txt").exists()
    await two.call(Restore)
    assert (await one.summary()).overlaps == (two.id,)
    await one.land()
    assert (await two.summary()).overlaps == ()


async def test_git_outside_the_sandbox_does_not_even_read_the_settings_in_a_checkout(
    project, client, tmp_path
):
    """A git that reads the included file fails. In the sandbox that file is absent, which is no error."""
    (broken := tmp_path / "broken").write_text("[")
    task = await project.task(client)
    project.sh("git clone -q . inner", task.checkout)
    for folder in (task.checkout, task.checkout / "inner"):
        project.sh(f"git config include.path {broken} && ! git status", folder)
    await task.run("echo 1 >> a.txt && git commit -qam one")
    assert [each.path for each in (await task.call(GetDiff)).files] == ["a.txt"]
    prompt = next(each for each in await task.history() if each.role == "user")
    project.sh("rm -rf inner", task.checkout)
    undone = await task.call(RestoreFiles, prompt.id, dry_run=True, checkpoints=True)
    assert [each.repository for each in undone.lost] == [f"{task.checkout}/inner"]  # Its history was saved.
    await task.land()
    assert project.sh("tail -1 a.txt") == "1"


async def test_a_fork_has_the_files_as_they_stood_even_within_a_turn(project, client, model):
    project.sh("echo '*.crlf eol=crlf' > .gitattributes; git add -A; git commit -qm attributes")
    task = await project.task(client)
    first = r"echo 1 > one.txt; git add -A; git commit -qm one; printf '2\r\n' > two.crlf; rm b.txt"
    later = "echo 3 > two.crlf; git add -A; git commit -q --amend -m later"
    model.script(call("shell", command=first), call("shell", command=later))
    await task.turn("go")
    second_step = [each for each in await task.history() if each.role == "assistant"][1]
    fork = await TaskChat.open(client, (await task.call(Fork, second_step.id)).id)
    assert fork.checkout != task.checkout and fork.branch != task.branch
    assert project.sh("git log -1 --format=%s; git status -s", fork.checkout) == "one\n D b.txt\n?? two.crlf"
    assert (await fork.summary()).overlaps == (task.id,)
    await task.call(Purge)
    prompt = next(each for each in await fork.history() if each.role == "user")
    untouched = await fork.call(Fork, prompt.id)
    assert project.sh("git log -1 --format=%s; git status -s", untouched.cwd) == "attributes"
    await fork.land()
    assert project.sh("git show HEAD:two.crlf | wc -c; cat one.txt two.crlf") == "2\n1\n2"


async def test_without_its_checkpoints_a_task_is_forked_only_from_its_end(project, client, home):
    task = await project.task(client, "echo 1 > one.txt")
    shutil.rmtree(home.path / "checkpoints")
    prompt = next(each for each in await task.history() if each.role == "user")
    with pytest.raises(ArbiterError, match=r"Checkpoints are missing .* only from its end"):
        await task.call(Fork, prompt.id)
    assert project.sh("cat one.txt", (await task.call(Fork)).cwd) == "1"


async def test_an_accepted_plan_puts_a_task_back_in_auto(project, client, model):
    task = await project.task(client, permissions="plan")
    model.script(Say("Add a file."), call("write", path="new.txt", content="new"))
    await task.turn("plan it")
    await task.wait((await task.call(AcceptPlan)).turn_id)
    assert (task.state.conversation.permissions, (await task.summary()).files) == ("auto", ("new.txt",))


async def test_without_git_each_step_says_so_and_the_work_stays(project, home, monkeypatch):
    async with in_process.running(home) as daemon:
        task = await daemon.ask(Create(cwd=str(project.path), isolate=True))
        project.sh("echo 1 > one.txt", task.cwd)
        with monkeypatch.context() as patch:
            patch.setattr(programs, "SYSTEM_PATH", "/nowhere")
            patch.setenv("PATH", "/nowhere")
            steps = [method(task.id) for method in (GetDiff, Fork, Land, CleanTask, Purge)]
            for step in (Create(cwd=str(project.path), isolate=True), *steps):
                with pytest.raises(ArbiterError, match=r"git.* is not installed"):
                    await daemon.ask(step)
        await daemon.ask(Land(task.id))
    assert project.sh("cat one.txt") == "1"


async def test_cleaning_and_purging_save_the_work_first(project, client):
    task = await project.task(
        client,
        "echo s >> b.txt && git stash -q && git checkout -qb side && git commit -q --allow-empty -m side &&"
        "git checkout -q - && rm a.txt && echo new > $'new\\n\\xff.txt' && mkdir build && echo o > build/o",
    )
    (task.checkout / ".env").write_text("KEY=1")
    assert (await task.call(CleanTask, dry_run=True)).left_out == [".env", "build/"]
    assert (await client.call(ListTasks())).tasks[0].size > 0
    cleaned = await task.call(CleanTask)
    assert cleaned.branches == [task.branch, f"{task.branch}-2", f"{task.branch}-3"]
    assert not task.checkout.exists() and (await client.call(ListTasks())).tasks[0].size is None
    assert project.sh(f"git ls-tree --name-only {task.branch}") == '.gitignore\nb.txt\n"new\\n\\377.txt"'

    assert "new" in await task.run("cat new* && echo more > more.txt")
    project.sh(f"git checkout -q {task.branch} && git commit -q --allow-empty -m mine")
    [saved] = (await task.call(Purge)).branches
    assert project.sh(f"git log -1 --format=%s {task.branch}; git show {saved}:more.txt") == "mine\nmore"
    assert not task.checkout.exists() and project.sh("git for-each-ref refs/arbiter") == ""

    idle = await project.task(client)
    assert (await idle.call(Purge)).branches == []
    assert project.sh(f"git branch --list {idle.branch}") == ""


async def test_a_project_that_cannot_have_a_task_is_named_with_the_cause(project, client, home):
    async def refusal(folder):
        with pytest.raises(ArbiterError) as raised:
            await client.call(Create(cwd=str(folder), isolate=True))
        return raised.value.message

    (plain := home.work.parent / "plain").mkdir()
    assert "is not in one" in await refusal(plain)
    assert "no folder" in await refusal(plain / "missing")
    project.sh("git init -q", plain)
    assert "no commit yet" in await refusal(plain)
    project.sh("git rebase -q --root --exec false || :")
    assert "rebase is in progress" in await refusal(project.path)
    project.sh("git rebase --abort")
    project.configure(setup="echo no such package; exit 3")
    assert "no such package" in await refusal(project.path)
    assert (await client.call(List())).conversations == []
    assert project.sh("git for-each-ref --format='%(refname)'") == "refs/heads/main"

    project.configure()
    project.sh("git checkout -q --detach")
    task = await project.task(client, "echo 1 > one.txt")
    with pytest.raises(ArbiterError, match="detached head"):
        await task.land()
    await task.land(into="main")
    assert project.sh("git show main:one.txt; git status -s") == "1"


async def test_a_deleted_checkout_comes_back_and_a_moved_project_is_followed(project, client):
    task = await project.task(client, "echo 1 > one.txt")
    shutil.rmtree(task.checkout)
    assert "?? one.txt" in await task.run("git status -s")
    assert "had been deleted" in await task.notices()

    project.path = project.path.rename(project.path.with_name("moved"))
    assert "is gone" in (await task.turn("hello")).error
    with pytest.raises(ArbiterError, match="is gone"):
        await task.call(Purge)
    assert (await task.call(Update, cwd=str(project.path))).project == str(project.path)
    await task.run("git add -A && git commit -qm one")
    await task.land()
    assert project.sh("cat one.txt") == "1"


@pytest.mark.torture
async def test_submodules_are_filled_and_work_in_them_is_kept(project, client):
    project.sh("git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib")
    project.sh("git commit -qm lib")
    task = await project.task(client)
    assert await task.run("git status -s; cat lib/b.txt; echo 1 >> lib/b.txt; echo 1 > one.txt") == "b\n"
    for method in (task.land, lambda: task.call(Purge)):
        with pytest.raises(ArbiterError, match="work in lib"):
            await method()
    await task.run("git -C lib checkout -q b.txt")
    await task.land()
    assert project.sh("git status -s; cat one.txt") == "1"
    assert not task.checkout.exists()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
@pytest.mark.torture
async def test_large_files_are_checked_out_and_land_as_pointers(project, client):
    project.sh(
        "git lfs install --local; git lfs track '*.bin'; echo old > a.bin; git add -A; git commit -qm lfs"
    )
    task = await project.task(client)
    output = await task.run(
        "cat a.bin; echo mid > a.bin; git commit -qam mid; echo new > a.bin; echo b > b.bin"
    )
    assert output == "old\n"
    project.sh("echo theirs > c.bin; git add c.bin; git commit -qm theirs")
    assert await task.run("git merge -q --no-edit main >/dev/null && cat c.bin") == "theirs\n"
    await task.land()
    assert project.sh("git status -s; cat a.bin b.bin") == "new\nb"
    assert project.sh("git show HEAD:b.bin").startswith("version https://git-lfs")
    assert project.sh("git checkout -q :/mid && cat a.bin") == "mid"


async def test_without_a_sandbox_a_task_asks_and_still_lands(project, client, home):
    home.configure(tables="[tools]\nsandbox = false")
    task = await project.task(client)
    assert task.state.conversation.permissions == "ask"
    project.sh("echo 1 > one.txt; git add -A; git commit -qm one; echo 2 > two.txt", task.checkout)
    await task.land()
    assert project.sh("cat one.txt two.txt") == "1\n2"


async def test_the_trees_of_a_task_follow_its_files_as_git_sees_them(project, home):
    project.sh("mkdir build; echo 1 > build/kept; git add -f build; git commit -qm kept")
    async with in_process.running(home) as daemon:
        task = await daemon.ask(Create(cwd=str(project.path), isolate=True))

        async def changed_by(command):
            project.sh(command, task.cwd)
            trees = await daemon.tasks.trees(task.id)
            return project.sh(f"git diff --name-only {trees.base} {trees.now}").split()

        assert await changed_by("touch x.log; rm build/kept") == ["build/kept", "x.log"]
        assert await changed_by("git checkout -q build/kept") == ["x.log"]
        assert await changed_by("echo '*.log' >> .gitignore") == [".gitignore"]
        await daemon.ask(Land(task.id))
        trees = await daemon.tasks.trees(task.id)
        assert [trees.base, trees.now] == project.sh("git rev-parse HEAD~^{tree} HEAD^{tree}").split()
