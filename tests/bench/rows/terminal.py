import asyncio
import contextlib
import random
import statistics
from collections import defaultdict

from tests.bench import large_tree, seed
from tests.bench.run import group, in_large_tree, with_reference
from tests.bench.screen import Screen
from tests.bench.script import Script
from tests.bench.table import OURS, Goal, Row

_KEYS = [chr(code) for code in range(0x400, 0x480)]  # Cyrillic: each is on the screen only once it is typed.
_FILE_QUERIES = ("textsearch", "kernel/sched/fair", "e1000main", "mkfl")
_POPUP_ROWS, _UNCLIPPED_CHARS = 10, 60
_SECONDS_PER_KEY = 0.15  # This is 80 words a minute.


@group
async def launch(run):
    """launching the terminal client on a long thread"""

    async def measure(peer, _):
        async with Screen.open(peer, peer.terminal(peer.ids["long"])) as screen:
            return await screen.shows(seed.LAST.last_word) - screen.launched_at

    async with run.peers(seed.long_thread) as peers:
        values = await run.medians(peers, 7, measure)
    yield Row(f"Launch to a {run.size(2000):,}-message thread on screen (ms)", values, Goal(200))


@contextlib.asynccontextmanager
async def four_panes(ours, threads):
    """Give a terminal that shows the first four threads."""
    script = Script(seed=1)
    await ours.link.turn(threads[0], script)
    leaves = [{"type": "leaf", "conversation_id": each} for each in threads]
    columns = [{"type": "split", "orient": "horizontal", "children": leaves[at : at + 2]} for at in (0, 2)]
    root = {"type": "split", "orient": "vertical", "children": columns}
    arranger = await ours.connect()
    await arranger.call("view.open")
    await arranger.call("view.save", layout={"root": root})
    await arranger.close()
    async with Screen.open(ours, ours.terminal(threads[0])) as screen:
        await screen.shows(script.last_word)
        yield screen


async def key_to_paint(screen, work):
    """Type until a future is done. Returns the 99th percentile of the milliseconds from a key to its paint."""
    rng, samples = random.Random(0), []
    await asyncio.sleep(0.3)
    while not work.done():
        samples.append(await screen.after(*[_KEYS[len(samples) % len(_KEYS)]] * 2) * 1000)
        if len(samples) % 16 == 0:
            screen.type("\x15")  # Ctrl-u empties the input.
        await asyncio.sleep(rng.uniform(0.01, 0.05))
    await work
    return statistics.quantiles(samples, n=100, method="inclusive")[-1]


@group
async def keys(run):
    """a key press while four panes stream"""
    async with run.arbiter() as ours:
        threads = [await ours.link.new_thread() for _ in range(4)]
        async with four_panes(ours, threads) as screen:
            replies = [Script("varied", run.size(500, 5), seed=each, delay_ms=20) for each in threads]
            slow = await key_to_paint(screen, asyncio.gather(*map(ours.link.turn, threads, replies)))
    yield Row("Key to paint while 4 panes stream (ms, p99)", {OURS: slow}, Goal(16))


async def _keys_and_new_matches(ours, thread, query):
    """Return each key of a query, with the best match that it brings, or None if that was on show already."""
    keys, before = [], None
    for end in range(len(query) + 1):
        paths = (
            await ours.link.call("files.search", conversation_id=thread, query=query[:end], limit=_POPUP_ROWS)
        )["paths"]
        if end:
            is_new = paths[0] not in before and len(paths[0]) <= _UNCLIPPED_CHARS
            keys.append((query[end - 1], paths[0] if is_new else None))
        before = paths
    return keys


@group
@with_reference
@in_large_tree
async def mentions(run):
    """the search for a file after `@`, from a key to its matches on screen"""
    script, samples = Script(seed=1), defaultdict(list)
    async with run.arbiter(project=large_tree.fresh()) as ours:
        thread = await ours.link.new_thread()
        await ours.link.turn(thread, script)
        async with Screen.open(ours, ours.terminal(thread)) as screen:
            await screen.shows(script.last_word)
            first = await screen.after("@textsearch", "lib/textsearch.c")
            plans = {query: await _keys_and_new_matches(ours, thread, query) for query in _FILE_QUERIES}
            for _ in run.repeats(3):
                for query, plan in plans.items():
                    screen.type("\x15@")
                    for position, (key, path) in enumerate(plan):
                        await asyncio.sleep(0.1)
                        if path:
                            samples[query, position].append(await screen.after(key, path) * 1000)
                        else:
                            screen.type(key)
        await ours.link.call("draft.set", conversation_id=thread, text="")
        await ours.link.call("input.remember", text="Explain @README")
        await ours.link.settle()
        await ours.restart()
        async with Screen.open(ours, ours.terminal(thread)) as screen:
            await screen.shows(script.last_word)
            for key in "Explain ":
                screen.type(key)
                await asyncio.sleep(_SECONDS_PER_KEY)
            listed_ahead = await screen.after("@textsearch", "lib/textsearch.c")
    yield Row("A user's very first `@` file search, which lists the large tree (ms)", {OURS: first * 1000})
    yield Row(
        "The first `@` after a restart, one word into a message (ms)", {OURS: listed_ahead * 1000}, Goal(50)
    )
    slowest = max(map(statistics.median, samples.values()))
    yield Row("`@` file search, large tree, key to paint, slowest key (ms)", {OURS: slowest}, Goal(50))
