import asyncio
import statistics

from tests.bench.pinger import pinging
from tests.bench.run import group
from tests.bench.script import Script
from tests.bench.table import OURS, Goal, Row


async def _rates(run, peers, clients):
    script = Script("varied", run.size(20_000))
    await run.mock.prepare(script)
    links = {}
    for peer in peers:
        await run.warm(peer, 10)
        links[peer] = [peer.link, *[await peer.connect() for _ in range(clients - 1)]]

    async def measure(peer, _):
        thread = await run.warm(peer, 1)  # Codex can share a thread only once it has a turn.
        await asyncio.sleep(0.2)  # opencode sends that turn to every client.
        for link in links[peer][1:]:
            await link.follow(thread)
        heard = [link.expect(thread) for link in links[peer]]
        await peer.link.send(thread, script.prompt)
        for each in heard:
            await each.check(script)
        return script.chunks / (max(each.last_piece_at for each in heard) - await run.mock.last_request_at())

    return await run.medians(peers, 5, measure, scale=1)


@group
async def relay(run):
    """chunks a second to one client"""
    async with run.peers() as peers:
        goal = Goal(4, relative=True, higher_wins=True)
        yield Row("Chunks/s relayed to one client", await _rates(run, peers, 1), goal)


@group
async def fan_out(run):
    """chunks a second to eight clients"""
    async with run.peers(shared=True) as peers:
        goal = Goal(8, relative=True, higher_wins=True)
        yield Row("Chunks/s to each of 8 clients", await _rates(run, peers, 8), goal)


@group
async def ping(run):
    """a ping while 100 conversations stream"""
    script = Script("varied", run.size(400, 8), delay_ms=20)
    async with run.arbiter() as ours, pinging(ours.socket) as take:
        await run.warm(ours)
        threads = [await ours.link.new_thread() for _ in range(100)]
        await take()
        await asyncio.gather(*(ours.link.turn(thread, script) for thread in threads))
        slow = statistics.quantiles(await take(), n=100, method="inclusive")[-1]
    yield Row("Ping while 100 conversations stream 50 chunks/s each (ms, p99)", {OURS: slow}, Goal(10))
