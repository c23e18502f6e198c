from functools import partial

from tests.bench import corpus, seed
from tests.bench.run import group, timed
from tests.bench.table import OURS, Goal, Row


async def _slowest(run, ours, method, param, key, queries):
    async def measure(query, peer, _):
        seconds, found = await timed(peer.link.call(method, **{param: query}))
        assert found[key], f"nothing matched {query!r}"
        return seconds

    return {OURS: max([(await run.medians([ours], 5, partial(measure, each)))[OURS] for each in queries])}


@group
async def search(run):
    """searching conversations: the slowest of a common word, a rare one, and three words"""
    queries = [corpus.COMMON_WORD, corpus.vocabulary()[3000], "the cache timeout"]
    for home, work, limit in (
        (seed.many_chats, f"Search {run.size(10_000):,} chats of 10 messages (ms)", 20),
        (seed.large, f"Search {run.size(10**6, 50):,} messages (ms)", 50),
    ):
        async with run.arbiter(home) as ours:
            yield Row(
                work, await _slowest(run, ours, "conversation.search", "query", "hits", queries), Goal(limit)
            )


@group
async def memory(run):
    """searching memory"""
    async with run.arbiter(seed.large) as ours:
        values = await _slowest(run, ours, "memory.search", "q", "entries", [corpus.COMMON_WORD])
    yield Row(f"Memory search, {run.size(100_000, 50):,} entries, common word (ms)", values, Goal(35))
