import asyncio
import random
import statistics

from tests.bench import seed
from tests.bench.run import group
from tests.bench.screen import Screen
from tests.bench.script import Script
from tests.bench.table import OURS, Goal, Row

_KEYS = [chr(code) for code in range(0x400, 0x480)]  # Cyrillic: each is on the screen only once it is typed.


@group
async def launch(run):
    """launching the terminal client on a long thread"""

    async def measure(peer, _):
        async with Screen.open(peer, peer.terminal(peer.ids["long"])) as screen:
            return await screen.shows(seed.LAST.last_word) - screen.launched_at

    async with run.peers(seed.long_thread) as peers:
        values = await run.medians(peers, 7, measure)
    yield Row(f"Launch to a {run.size(2000):,}-message thread on screen (ms)", values, Goal(200))


@group
async def keys(run):
    """a key press while four panes stream"""
    rng, script, samples = random.Random(0), Script(seed=1), []
    async with run.arbiter() as ours:
        threads = [await ours.link.new_thread() for _ in range(4)]
        await ours.link.turn(threads[0], script)
        leaves = [{"type": "leaf", "conversation_id": each} for each in threads]
        columns = [
            {"type": "split", "orient": "horizontal", "children": leaves[at : at + 2]} for at in (0, 2)
        ]
        root = {"type": "split", "orient": "vertical", "children": columns}
        arranger = await ours.connect()
        await arranger.call("view.open")
        await arranger.call("view.save", layout={"root": root})
        await arranger.close()
        async with Screen.open(ours, ours.terminal(threads[0])) as screen:
            await screen.shows(script.last_word)
            replies = [Script("varied", run.size(500, 5), seed=each, delay_ms=20) for each in threads]
            streams = asyncio.gather(*map(ours.link.turn, threads, replies))
            await asyncio.sleep(0.3)
            while not streams.done():
                samples.append(await screen.after(*[_KEYS[len(samples) % len(_KEYS)]] * 2) * 1000)
                if len(samples) % 16 == 0:
                    screen.type("\x15")  # Ctrl-u empties the input.
                await asyncio.sleep(rng.uniform(0.01, 0.05))
            await streams
    slow = statistics.quantiles(samples, n=100, method="inclusive")[-1]
    yield Row("Key to paint while 4 panes stream (ms, p99)", {OURS: slow}, Goal(16))
