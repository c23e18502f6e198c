import asyncio
import os

import pytest

from arbiter_clients.client import Client
from arbiter_protocol import limits
from arbiter_protocol.methods.daemon import GetStatus
from tests.support.chat import Chat
from tests.support.script import Say
from tests.support.waiting import eventually

CLIENTS, TURNS_EACH, SAMPLES = 4, 25, 4


async def visit(conversation_id):
    async with Client("soak", start=False) as client:
        chat = await Chat.open(client, conversation_id)
        for n in range(TURNS_EACH):
            assert (await chat.turn(f"turn {n} " + "p" * 200)).state == "complete"
        return chat.id


async def at_rest(home, client):
    async def alone():
        status = await client.call(GetStatus())
        return status.clients == 1 and not status.loaded and status

    status = await eventually(alone)
    return {
        "MiB": round(status.memory_bytes / limits.MIB, 1),
        "tasks": status.tasks,
        "files": len(os.listdir(f"/proc/{status.pid}/fd")),
        "WAL MiB": round((home.path / "tenants.db-wal").stat().st_size / limits.MIB, 1),
    }


@pytest.mark.timeout(7200)
@pytest.mark.parametrize("turns", [400, pytest.param(100_000, marks=pytest.mark.torture)])
async def test_memory_tasks_files_and_the_log_stay_flat(home, model, connect, turns):
    home.configure("cache_mib = 0", "context_window = 8000")
    home.start()
    model.respond = lambda seen: Say("r" * 300, chunk_chars=100)
    client, lasting, samples = await connect(), await visit(None), []
    for _ in range(SAMPLES):
        for _ in range(turns // (CLIENTS * TURNS_EACH * SAMPLES)):
            await asyncio.gather(visit(lasting), *(visit(None) for _ in range(CLIENTS - 1)))
            model.seen.clear()
        samples.append(await at_rest(home, client))
    print(f"\n{turns} turns, at each quarter: {samples}")
    allowed = {"MiB": 8, "tasks": 0, "files": 12, "WAL MiB": 4}
    assert all(samples[-1][name] - samples[0][name] <= slack for name, slack in allowed.items()), samples
