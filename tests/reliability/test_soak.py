"""Clients come and go. Some only chat, and others land tasks, rewind commands and run jobs."""

import asyncio
import itertools
import math
import os

import pytest

from arbiter_clients.client import Client
from arbiter_protocol import limits
from arbiter_protocol.methods.agents import RestoreFiles
from arbiter_protocol.methods.conversations import Purge
from arbiter_protocol.methods.daemon import GetStatus
from arbiter_protocol.methods.shell import RunShell
from arbiter_protocol.methods.tasks import Land
from tests.reliability import invariants
from tests.reliability.scripted_agent import obeying
from tests.support.chat import Chat
from tests.support.script import Say
from tests.support.tools import needs_bubblewrap
from tests.support.waiting import eventually

CLIENTS = 4
numbers = itertools.count()


async def visit(turns, conversation_id=None):
    async with Client("soak", start=False) as client:
        chat = await Chat.open(client, conversation_id)
        for n in range(turns):
            assert (await chat.turn(f"turn {n} " + "p" * 200)).state == "complete"
        return chat.id


async def work(project, isolate):
    """Change a file, land or rewind the change, and purge the conversation while its job runs."""
    async with Client("soak", start=False) as client:
        chat = await Chat.open(client, cwd=str(project.path), isolate=isolate, permissions="auto")
        path = f"made/{next(numbers)}"
        await chat.call(RunShell, "true")
        for text in (f"run mkdir -p made; touch {path}", "question", "job"):
            assert (await chat.turn(text)).state == "complete"
        if isolate:
            await chat.call(Land)
        else:
            assert (project.path / path).exists()
            await chat.call(RestoreFiles, (await chat.history())[0].id, checkpoints=True)
        assert (project.path / path).exists() == isolate
        await chat.call(Purge)


async def at_rest(home, client, most_tasks):
    async def alone():
        status = await client.call(GetStatus())
        return status.clients == 1 and not status.loaded and status.tasks <= most_tasks and status

    invariants.wait_for_no_process(home)
    status = await eventually(alone)
    await invariants.inbox_agrees(client)
    return {
        "MiB": round(status.memory_bytes / limits.MIB, 1),
        "tasks": status.tasks,
        "files": len(os.listdir(f"/proc/{status.pid}/fd")),
        "WAL MiB": round((home.path / "tenants.db-wal").stat().st_size / limits.MIB, 1),
        "files on disk": len(invariants.conversation_files(home)),
    }


@needs_bubblewrap
@pytest.mark.timeout(7200)
@pytest.mark.parametrize(
    ("samples", "rounds", "turns"), [(2, 1, 10), pytest.param(4, 50, 25, marks=pytest.mark.torture)]
)
async def test_memory_tasks_files_and_the_disk_stay_flat(home, model, connect, samples, rounds, turns):
    home.configure("cache_mib = 0", "context_window = 8000", invariants.hooks(home))
    for_tasks, for_rewinds = (invariants.UserProject(home, name) for name in ("tasks", "rewinds"))
    home.start()
    model.respond = obeying(Say("r" * 300, chunk_chars=100))
    client, lasting, taken = await connect(), await visit(turns), []
    for _ in range(samples):
        for n in range(rounds):
            visits = [visit(turns, lasting), *(visit(turns) for _ in range(CLIENTS - 1))]
            if n % 2 == 0:  # A purge empties the write-ahead log, so some rounds have none.
                visits += [work(for_tasks, isolate=True), work(for_rewinds, isolate=False)]
            await asyncio.gather(*visits)
            model.seen.clear()
        taken.append(await at_rest(home, client, taken[0]["tasks"] if taken else math.inf))
    await invariants.purge_all_and_find_nothing(home, client, for_tasks, for_rewinds)
    landings = len(invariants.made_in(for_tasks.path))
    print(f"\n{samples * rounds * CLIENTS * turns} turns and {landings} landings, at rest: {taken}")
    allowed = {"MiB": 8, "files": 12, "WAL MiB": 4, "files on disk": 0}
    assert all(taken[-1][name] - taken[0][name] <= slack for name, slack in allowed.items()), taken
