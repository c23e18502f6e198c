"""`kill -9` and restarts at random moments, while tasks start, fork, land and are purged, and commands are rewound.

Meanwhile jobs, hooks and the user's own commands run, and agents ask questions.
"""

import asyncio
import collections
import itertools
import random
from pathlib import Path

import pytest

from arbiter_clients.client import Client
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.agents import RestoreFiles
from arbiter_protocol.methods.conversations import Fork, Get, Purge
from arbiter_protocol.methods.jobs import ListJobs, StopJob
from arbiter_protocol.methods.shell import CancelShell, RunShell
from arbiter_protocol.methods.tasks import CleanTask, Land
from tests.reliability import invariants
from tests.reliability.invariants import UserProject, made_in
from tests.reliability.killing import random_kills
from tests.reliability.scripted_agent import obeying
from tests.support.chat import Chat
from tests.support.script import Say
from tests.support.tools import needs_bubblewrap
from tests.support.waiting import eventually

numbers = itertools.count()


class Worker:
    """Drives one conversation at a time. `done` counts what the daemon has acknowledged."""

    def __init__(self, seed, project, done):
        self.dice, self.project, self.done, self.id = random.Random(seed), project, done, None

    async def open(self, client, **create):
        self.chat = await Chat.open(client, self.id, title="t", cwd=str(self.project.path), **create)
        self.id = self.chat.id
        await self.chat.until(lambda state: not state.turn)  # A restart carries a turn on.

    async def turn(self, text):
        turn = await self.chat.turn(text)
        assert turn.state == "complete", turn

    async def run(self, command):
        await self.turn(f"run {command}")
        result = [each for each in self.chat.state.entries if each.role == "tool"][-1]
        assert result.status == "complete", result.text
        self.done["commands"] += 1

    async def something_else(self):
        kind = self.dice.choice(["job", "question", "shell", "run touch forbidden", None, None])
        if kind == "shell":
            await self.chat.call(CancelShell)
            await self.chat.call(RunShell, "sleep 600")
        elif kind:
            await self.turn(kind)


class TaskWorker(Worker):
    """Has tasks make files, and then lands them or gives them up."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unlanded, self.landed, self.given_up = set(), set(), set()
        self.landing = set()  # These files are in a landing that has not answered.

    async def work(self, client):
        while True:
            await self.open(client, isolate=True)
            if not self.unlanded or self.dice.random() < 0.3:
                await self.make_files()
                await self.something_else()
            await self.dice.choice([self.land, self.land, self.land, self.fork, self.clean, self.purge])()

    async def make_files(self):
        name = next(numbers)
        command = f"mkdir -p made build/{name}; touch build/{name}/a build/{name}/b; mv build/{name} made/"
        commit = "; git add -A; git commit -qm work || true" if self.dice.random() < 0.5 else ""
        await self.run(command + commit)
        self.unlanded |= {f"made/{name}/a", f"made/{name}/b"}

    async def land(self):
        self.landing = self.unlanded
        commit = (await self.chat.call(Land)).commit
        assert self.unlanded <= self.project.made_on(commit)
        self.note_landing()

    def note_landing(self):
        self.landed |= self.unlanded
        self.unlanded, self.landing = set(), set()
        self.done["landings"] += 1

    async def fork(self):
        """Go on in a fork, which must have all the work."""
        fork = await self.chat.call(Fork)
        assert self.unlanded <= made_in(Path(fork.cwd))
        self.id = fork.id
        self.done["forks"] += 1
        await self.chat.call(Purge)

    async def clean(self):
        await self.chat.call(CancelShell)
        for job in (await self.chat.call(ListJobs)).jobs:
            await self.chat.client.call(StopJob(job.id))
        try:
            await self.chat.call(CleanTask)
        except ArbiterError as error:
            if error.code != Code.CONFLICT or "at work" not in error.message:
                raise

    async def purge(self):
        self.given_up |= self.unlanded
        self.id, self.unlanded = None, set()
        await self.chat.call(Purge)
        self.done["purges"] += 1

    async def verify(self, client):
        on_main = self.project.made_on("main")
        if self.landing & on_main:
            assert self.landing <= on_main
            self.note_landing()
        self.landing = set()
        assert self.landed <= on_main and not (self.unlanded | self.given_up) & on_main
        assert made_in(self.project.path) == on_main
        if self.unlanded:
            task = await client.call(Get(self.id))
            assert self.unlanded <= made_in(Path(task.cwd)) or self.unlanded <= self.project.made_on(
                task.branch
            )


class RewindWorker(Worker):
    """Has commands change the user's own checkout, and undoes them as `/rewind` does."""

    before = None  # This is the state of the checkout before the turns that are to be undone.

    async def work(self, client):
        while True:
            await self.open(client, permissions="auto")
            if self.before is None:
                await self.something_else()
                self.before, self.after_entry = self.project.state(), self.last_entry()
                await self.run(f"echo {next(numbers)} >> a.txt; rm b.txt; chmod +x c.txt; seq 9 > new.txt")
                assert self.project.state() != self.before
            await self.rewind()

    def last_entry(self):
        return max((each.id for each in self.chat.state.entries), default=0)

    async def rewind(self):
        history = await self.chat.history()
        prompt = next((each for each in history if each.role == "user" and each.id > self.after_entry), None)
        if prompt:
            restored = await self.chat.call(RestoreFiles, prompt.id, checkpoints=True)
            assert self.project.state() == self.before, restored
        self.before = None
        if prompt:
            self.done["rewinds"] += 1
            self.id = (await self.chat.call(Fork, prompt.id)).id
            await self.chat.call(Purge)


@needs_bubblewrap
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("kills", [2, pytest.param(150, marks=pytest.mark.torture)])
async def test_random_kills_lose_no_work_and_spare_the_users_checkout(home, model, kills):
    model.respond, done = obeying(Say("done")), collections.Counter()
    shared, rewound = UserProject(home, "shared"), UserProject(home, "rewound")
    check = f'[projects."{shared.path}"]\ncheck = "test ! -e forbidden"\n'
    home.configure(tables=check + invariants.hooks(home, needs_you="sleep 600"))
    tasks, rewinder = [TaskWorker(n, shared, done) for n in range(2)], RewindWorker(2, rewound, done)

    async def after_some_progress(dice):
        """Waiting for progress first keeps a slow machine from killing every task as it starts."""
        wanted = done.total() + dice.choice([0, 1, 2, 3])
        await eventually(lambda: done.total() >= wanted, seconds=120)
        await asyncio.sleep(dice.uniform(0, 0.6))

    async for client, _ in random_kills(home, [*tasks, rewinder], kills, after_some_progress):
        await shared.check_untouched()
        for each in tasks:
            await each.verify(client)

    home.stop()
    home.configure(tables=check + invariants.hooks(home))
    home.start()
    async with Client("check", start=False) as client:
        await rewinder.open(client, permissions="auto")
        if rewinder.before:
            await rewinder.rewind()
        await invariants.purge_all_and_find_nothing(home, client, shared, rewound)
    kept = shared.made_on(*shared.sh("git branch --format='%(refname)'").split())
    assert all(each.landed | each.unlanded | each.given_up <= kept for each in tasks)
    assert home.sql("PRAGMA integrity_check") == [("ok",)]
    print(f"\n{kills} kills: {dict(done)}; {invariants.finished_turns(home)} turns reported to a hook")
    assert kills < 50 or (done["landings"] and done["rewinds"])
