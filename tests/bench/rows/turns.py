from tests.bench import seed
from tests.bench.run import group
from tests.bench.script import Script
from tests.bench.table import HALF, QUARTER, Goal, Row


async def _turns(run, peers, kind="short", chunks=20):
    """On each program's long thread if it has one, or else on a new thread."""
    threads = {}
    for peer in peers:
        await run.warm(peer)
        if thread := peer.ids.get("long"):
            await peer.link.follow(thread)
        threads[peer] = thread or await peer.link.new_thread()

    async def measure(peer, number):
        script = Script(kind, chunks, seed=10_000 + number)
        await run.mock.prepare(script)
        seconds = await peer.link.turn(threads[peer], script)
        await run.mock.last_request_at()
        return seconds

    return await run.medians(peers, 15, measure)


@group
async def turn(run):
    """a turn on a new thread"""
    async with run.peers() as peers:
        yield Row("Turn, send to finished, new thread (ms)", await _turns(run, peers), HALF)
        yield Row("The same with 400 chunks of Markdown (ms)", await _turns(run, peers, "varied", 400), HALF)


@group
async def long_turn(run):
    """a turn on a long thread"""
    async with run.peers(seed.long_thread) as peers:
        yield Row(f"Turn at {run.size(2000):,} messages (ms)", await _turns(run, peers), QUARTER)
    async with run.arbiter(seed.longer_thread) as ours:
        yield Row(f"Turn at {run.size(10_000):,} messages (ms)", await _turns(run, [ours]), Goal(15))
