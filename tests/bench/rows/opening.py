from tests.bench import seed
from tests.bench.run import group, timed
from tests.bench.table import HALF, QUARTER, Goal, Row


@group
async def start(run):
    """starting the daemon"""
    async with run.peers() as peers:
        for peer in peers:
            await run.warm(peer, 1)
            await peer.stop()

        async def measure(peer, _):
            seconds = await peer.start()
            await peer.stop()
            return seconds

        yield Row("Daemon start to first answer (ms)", await run.medians(peers, 7, measure), Goal(200))


@group
async def listing(run):
    """listing conversations"""
    count = run.size(1000)

    async def measure(peer, _):
        seconds, found = await timed(peer.link.listing(count))
        assert len(found) == count, f"{peer.name} listed {len(found)}"
        return seconds

    async with run.peers(seed.many_threads, shared=True) as peers:
        yield Row(f"List {count:,} conversations (ms)", await run.medians(peers, 15, measure), QUARTER)


@group
async def resume(run):
    """opening a long thread that is not loaded"""

    async def measure(peer, _):
        await peer.restart()
        await run.warm(peer, 1)
        seconds, tail = await timed(peer.link.tail(peer.ids["long"]))
        assert seed.LAST.reply in str(tail), f"{peer.name} left out the last reply"
        return seconds

    async with run.peers(seed.long_thread, shared=True) as peers:
        values = await run.medians(peers, 5, measure)
    yield Row(f"Open a {run.size(2000):,}-message thread, not loaded, last 50 (ms)", values, HALF)
    async with run.arbiter(seed.large) as ours:
        values = values | await run.medians([ours], 5, measure)
    yield Row(f"The same with Arbiter's at {run.size(50_000, 50):,} messages (ms)", values, HALF)


@group
async def status(run):
    """arbiterctl status"""

    async def measure(peer, _):
        seconds, printed = await timed(peer.run("arbiterctl", "status"))
        assert str(peer.process.pid) in printed
        return seconds

    async with run.arbiter() as ours:
        yield Row("`arbiterctl status`, whole process (ms)", await run.medians([ours], 15, measure), Goal(60))
