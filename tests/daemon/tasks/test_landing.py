import asyncio
import os
import subprocess
import threading

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import Create, Fork
from arbiter_protocol.methods.jobs import ListJobs, StopJob
from arbiter_protocol.methods.tasks import CleanTask, Land
from tests.support import in_process
from tests.support.script import call
from tests.support.tools import needs_bubblewrap
from tests.support.waiting import eventually, wait_until

pytestmark = needs_bubblewrap


async def test_all_work_lands_beside_the_users_uncommitted_changes(project, client):
    project.sh("mkdir dir; echo f > dir/f; echo g > file; git add -A; git commit -qm more")
    task = await project.task(
        client,
        "sed -i s/1/one/ a.txt && git commit -qam one && rm -r dir file && echo d > dir && mkdir file build &&"
        "echo x > 'file/-o dd*' && chmod +x file/* && ln -s file link && echo o > build/o",
    )
    project.sh(
        "sed -i s/9/nine/ a.txt; git commit -qam nine; echo mine >> b.txt; echo s > s.txt; git add s.txt"
    )
    landed = await task.land(message="Rearrange")
    assert project.sh("git log -1 --format='%H %an %s'") == f"{landed.commit} Ada Rearrange"
    assert project.sh("git diff-files --name-only; git status -s") == "b.txt\n M b.txt\nA  s.txt"
    assert project.sh("head -1 a.txt; tail -1 a.txt; cat dir link/*; test -x file/*") == "one\nnine\nd\nx"
    assert "go with the checkout: build/" in await task.notices()
    assert not task.checkout.exists() and (await task.summary()).landed
    assert project.sh("git for-each-ref --format='%(refname)'; git fsck --no-dangling") == "refs/heads/main"
    with pytest.raises(ArbiterError, match="nothing to land"):
        await task.land()

    assert "nine" in await task.run("cat a.txt; echo again > again.txt")
    assert (await task.summary()).files == ("again.txt",)
    assert "It is checked out again, from main." in await task.notices()
    await task.land()
    assert project.sh("cat again.txt; git rev-list --count --merges HEAD~..") == "again\n0"


async def test_the_users_uncommitted_changes_are_never_overwritten(project, client):
    task = await project.task(
        client,
        "echo 1 >> a.txt; mkdir new build; echo 1 > new/n; echo 1 > build/o; git add -f build; git commit -qm o",
    )
    for change, name in {
        "echo mine >> a.txt": "a.txt",
        "echo mine >> a.txt; git add a.txt; git show HEAD:a.txt > a.txt": "a.txt",
        "git update-index --assume-unchanged a.txt; echo mine >> a.txt": "a.txt",
        "rm a.txt": "a.txt",
        "echo mine > new": "new",
        "mkdir -p new/n; echo mine > new/n/deep": "new/n/deep",
        "mkdir build; echo mine > build/o": "build/o",
        "touch .git/MERGE_HEAD": "merge is in progress",
    }.items():
        project.sh(change)
        before = project.state()
        with pytest.raises(ArbiterError, match=name):
            await task.land()
        assert project.state() == before
        project.sh("git update-index --no-assume-unchanged a.txt; git reset -q --hard; git clean -qfdx")
    project.sh("git checkout -qb elsewhere; echo mine >> a.txt")
    before = project.state()
    landed = await task.land()
    assert (project.state(), project.sh("git rev-parse main")) == (before, landed.commit)


async def test_landings_take_turns_and_the_agent_resolves_a_conflict(project, client, home):
    heard = home.work.parent / "heard"
    home.configure(tables=f'[[hooks]]\non = "needs_you"\ncommand = "cat >> {heard}"')
    one, two = [await project.task(client, f"sed -i s/5/{word}/ a.txt") for word in ("one", "two")]
    other = await project.task(client, "echo 1 >> b.txt")
    await asyncio.gather(one.land(), other.land())
    before = project.state()
    with pytest.raises(ArbiterError, match=r"conflicts with main in a\.txt") as raised:
        await two.land()
    assert "git merge main" in raised.value.data["prompt"]
    assert project.state() == before
    await eventually(lambda: heard.exists() and "conflicts with main" in heard.read_text())

    await two.run("git commit -qam two && git merge main", fails=True)
    with pytest.raises(ArbiterError, match=r"unresolved conflict in a\.txt"):
        await two.land()
    await two.run("sed -i '/^[<=>]/d' a.txt")
    assert (await two.summary()).files == ("a.txt",)
    await two.run("git commit -qam merged")
    await two.land()
    assert project.sh("git status -s; sed -n 5,6p a.txt; tail -1 b.txt") == "two\none\n1"


async def test_an_uncommitted_merge_never_undoes_the_users_commits(project, client):
    task = await project.task(client, "echo 1 > one.txt; git add -A; git commit -qm one")
    project.sh(
        "mkdir build lib; echo x > build/x; echo k > server.key; echo 2 >> b.txt; git add -f build server.key b.txt;"
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm mine"
    )
    await task.run("git merge --no-commit main")
    before = project.state()
    with pytest.raises(ArbiterError, match="A merge is in progress") as raised:
        await task.land()
    assert "commit" in raised.value.data["prompt"] and project.state() == before
    await task.call(CleanTask)
    await task.land()
    assert project.sh("git diff --name-status main@{1} main") == "A\tone.txt"


@pytest.mark.parametrize("options", ["", "--squash"])
async def test_a_conflict_without_markers_does_not_land(project, client, options):
    change = r"printf '\0{0}' > data; ln -s {0} link; git add -A; git commit -qm {0}"
    task = await project.task(client, "echo 1 >> b.txt;" + change.format("agent"))
    project.sh("rm b.txt;" + change.format("user"))
    before = project.state()
    await task.run(f"git merge {options} main", fails=True)
    with pytest.raises(ArbiterError, match=r"unresolved conflict in b\.txt, data.* link"):
        await task.land()
    await task.call(CleanTask)
    with pytest.raises(ArbiterError, match="conflicts with main"):
        await task.land()
    assert project.state() == before


@pytest.mark.parametrize("commits", [False, True])
async def test_conflict_markers_do_not_land(project, client, commits):
    task = await project.task(client, "echo 1 >> b.txt; git stash -q; echo 2 >> b.txt; git commit -qam two")
    await task.run("git stash pop", fails=True)
    await (task.run("git commit -qam unresolved") if commits else task.call(CleanTask))
    before = project.state()
    with pytest.raises(ArbiterError, match=r"conflict markers in b\.txt\.") as raised:
        await task.land()
    assert "Resolve" in raised.value.data["prompt"] and project.state() == before
    await task.run("sed -i '/^[<=>]/d' b.txt")
    await task.land()
    assert project.sh("git show main:b.txt") == "b\n2\n1"


async def test_text_that_only_resembles_a_conflict_lands(project, client):
    markers = r"printf '<<<<<<< a\n=======\n>>>>>>> b\n'"
    project.sh(
        f"echo '*.sample conflict-marker-size=32' > .gitattributes; {markers} > old.txt;"
        "git add -A; git commit -qm samples"
    )
    heading = r"printf 'Heading \n=======\n'"
    task = await project.task(client, f"{markers} > new.sample; echo x >> old.txt; {heading} > page.rst")
    await task.land()
    assert project.sh("git diff --name-only main@{1} main").split() == ["new.sample", "old.txt", "page.rst"]


async def test_the_event_loop_never_looks_at_the_users_files(project, home, monkeypatch):
    on_the_loop, stat = [], os.stat

    def watched(path, **options):
        if threading.current_thread() is threading.main_thread():
            on_the_loop.append(str(path))
        return stat(path, **options)

    async with in_process.running(home) as daemon:
        task = await daemon.ask(Create(cwd=str(project.path), isolate=True))
        project.sh("echo 1 >> b.txt", task.cwd)
        project.sh("git update-index --skip-worktree b.txt; rm b.txt")
        monkeypatch.setattr(os, "stat", watched)
        await daemon.ask(Land(task.id))
    assert project.sh("git show main:b.txt") == "b\n1"
    assert [each for each in on_the_loop if "b.txt" in each or "arbiter-landing" in each] == []


async def test_the_check_runs_in_the_sandbox_on_the_merged_result(project, client):
    project.sh("echo .env.local >> .gitignore; git commit -qam ignore; echo KEY=1 > .env.local")
    project.configure(
        copy=[".env.local", "absent"],
        setup="mkdir build && readlink /proc/self/ns/net > build/net",
        check=f"grep -q KEY .env.local && ! test -e {project.path}/a.txt && touch junk &&"
        "[ $(readlink /proc/self/ns/net) != $(cat build/net) ] && ! ls one.txt two.txt",
    )
    task = await project.task(client, "echo 1 > one.txt")
    assert (task.checkout / "build/net").read_text().strip() == project.sh("readlink /proc/self/ns/net")
    assert "no absent to copy" in await task.notices()
    project.sh("echo 2 > two.txt; git add two.txt; git commit -qm two")
    before = project.state()
    with pytest.raises(ArbiterError, match=r"Exit code 1.\none.txt\ntwo.txt") as raised:
        await task.land()
    assert "git merge main" in raised.value.data["prompt"]
    assert project.state() == before
    await task.run("mv one.txt three.txt")
    await task.land()
    assert project.sh("git status -s; git ls-files") == ".gitignore\na.txt\nb.txt\nthree.txt\ntwo.txt"
    await eventually(lambda: not any(task.checkout.parent.iterdir()))


async def test_a_checkout_that_a_kill_left_half_erased_goes_at_the_next_start(project, client, home):
    task = await project.task(client, "echo 1 > one.txt")
    await task.land()
    home.kill()
    project.sh(
        f"for each in {task.checkout}{{,.check}}.removed-0; do mkdir -p $each/src; chmod -R a-w $each; done"
    )
    home.start()
    await eventually(lambda: not any(task.checkout.parent.iterdir()))


async def test_a_failed_check_shows_no_value_of_a_copied_secret(project, client):
    project.sh(
        "echo .env.local >> .gitignore; git commit -qam ignore; echo DB_PASSWORD=plum-tree-9 > .env.local"
    )
    project.configure(copy=[".env.local"], check="cat .env.local; exit 1")
    task = await project.task(client, "echo 1 > one.txt")
    with pytest.raises(ArbiterError, match=r"DB_PASSWORD=\[masked secret\]") as raised:
        await task.land()
    assert "plum" not in raised.value.data["prompt"] + await task.notices()


async def test_set_up_never_gives_an_agents_code_both_the_network_and_the_copied_files(project, client):
    project.sh("echo .env.local >> .gitignore; git commit -qam ignore; echo KEY=1 > .env.local")
    online = f"[ $(readlink /proc/self/ns/net) = '{project.sh('readlink /proc/self/ns/net')}' ]"
    setup = f"mkdir -p build; echo $({online} && echo network; cat .env.local 2>/dev/null) >> build/had"
    project.configure(copy=[".env.local"], setup=setup, check="cat build/had .env.local | cut -d= -f1; false")
    task = await project.task(client)
    assert (task.checkout / "build/had").read_text() == "network KEY=1\n"
    (task.checkout / "one.txt").write_text("1")
    with pytest.raises(ArbiterError, match=r"Exit code 1.\nnetwork\nKEY$"):
        await task.land()

    project.configure(copy=[".env.local"], setup=f"{setup}; test -e .env.local")
    fork = await task.call(Fork)
    assert project.sh("cat build/had", fork.cwd) == "network\nKEY=1"


@pytest.mark.torture
async def test_a_landed_checkout_stays_while_it_is_in_use_or_holds_a_secret(project, client):
    task = await project.task(client, "echo 1 > one.txt")
    with subprocess.Popen(["cat"], cwd=task.checkout, stdin=subprocess.PIPE):
        assert "once nothing runs" in (await task.land()).report
        assert project.sh("git status -s", task.checkout) == ""
    await asyncio.to_thread(wait_until, lambda: not task.checkout.exists())

    await task.run("echo 2 > two.txt")
    (task.checkout / "server.key").write_text("secret")
    assert "server.key may hold secrets" in (await task.land()).report
    assert (task.checkout / "server.key").exists() and not (project.path / "server.key").exists()


@pytest.mark.torture
async def test_a_job_keeps_a_landed_checkout_until_it_ends(project, client, model):
    task = await project.task(client, "echo 1 > one.txt")
    model.script(call("shell", command="cd /tmp && echo up && sleep 600", background=True))
    await task.turn("serve")
    assert "once nothing runs" in (await task.land()).report
    [job] = (await task.call(ListJobs)).jobs
    await client.call(StopJob(job.id))
    await asyncio.to_thread(wait_until, lambda: not task.checkout.exists())
