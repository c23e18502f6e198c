"""Runs the interfaces' steps and prints their tables."""

import asyncio
import itertools
from collections import defaultdict
from functools import partial

from tests.bench import seed, table
from tests.bench.peers.arbiter import Arbiter
from tests.bench.peers.base import PATIENCE
from tests.bench.pinger import pinging
from tests.bench.run import timed
from tests.bench.wide import work

INTERFACES = {}
HTTP_PORT = 18_462
_INSTANT_MS = 100
_COLUMNS = ("Socket", "Terminal", "CLI", "HTTP", "Neovim", "ACP")


def interface(steps):
    """Registers `steps(ours, step)`, which awaits `step(name, action)` for each thing that it times.

    Its name is `through_` or `through_project_`, and then a column's.
    """
    INTERFACES[steps.__name__.removeprefix("through_")] = steps
    return steps


class Listening(Arbiter):
    more_settings = f'[http]\nlisten = "127.0.0.1:{HTTP_PORT}"\n'


async def go_wide(run, names, only_home, attempt):
    """Print a table for chats and one for projects. A cell has the milliseconds on each home."""
    homes = [home for home in (seed.small, seed.large) if only_home in (None, home.__name__)]
    print(f"\nMilliseconds on the {' / '.join(home.__name__ for home in homes)} home.")
    for prefix, title in (("", "Work"), ("project_", "Work on a project")):
        columns = {name: each for each in _COLUMNS if (name := prefix + each.lower()) in names}
        rows, pings = defaultdict(lambda: defaultdict(dict)), []
        for (name, column), home in itertools.product(columns.items(), homes):
            results = []
            with attempt(f"wide-{name}"):
                await _run_steps(run, INTERFACES[name], home, results)
            for step, milliseconds, ping in results:
                rows[step][column][home] = _marked(milliseconds)
                pings.append((ping, f"{step}, {column}, {home.__name__} home"))
        if rows:
            _print_table(title, columns.values(), rows, homes)
            ping, during = max(pings)
            print(f"\nAnother client's longest wait was {table.figure(ping)} ms ({during}).", flush=True)


def _print_table(title, columns, rows, homes):
    print(table.heading([title, *columns]))
    for step, row in rows.items():
        cells = [
            " / ".join(row[column].get(home, "failed") for home in homes) if column in row else ""
            for column in columns
        ]
        print(table.line([step[0].upper() + step[1:], *cells]))


async def _run_steps(run, steps, home, results):
    """Add to `results` each step's name and milliseconds, and the longest wait of another client meanwhile."""
    async with run.arbiter(home, Listening) as ours, pinging(ours.socket) as take:
        ours.is_large, ours.mock, ours.tool_turn = home is seed.large, run.mock, partial(run.tool_turn, ours)
        await run.warm(ours, 2)
        work.furnish(ours.work)
        for script in work.TURNS.values():
            await run.mock.prepare(script, work.CALLS if script is work.TOOLS else ())

        async def step(name, action):
            await take()
            seconds, result = await timed(asyncio.wait_for(action, PATIENCE))
            results.append((name, seconds * 1000, max(await take())))
            return result

        await steps(ours, step)


def _marked(milliseconds):
    """In bold if it would not feel instant."""
    return ("**{}**" if milliseconds >= _INSTANT_MS else "{}").format(table.figure(milliseconds))
