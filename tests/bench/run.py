"""One run: its sizes, and running programs on homes that are seeded once and then copied."""

import asyncio
import contextlib
import json
import os
import shutil
import statistics
import sys
import time
from dataclasses import dataclass

from tests.bench import seed
from tests.bench.peers.arbiter import Arbiter
from tests.bench.places import CACHE
from tests.bench.script import Script

GROUPS = {}


def group(measure):
    """Registers an async generator of rows under its name. Its docstring is its help."""
    GROUPS[measure.__name__.replace("_", "-")] = measure
    return measure


@dataclass(frozen=True)
class Run:
    kinds: list
    mock: object
    sockets: str
    quick: bool

    def size(self, full, divisor=20):
        return max(1, full // divisor) if self.quick else full

    def repeats(self, full):
        return range(min(full, 2) if self.quick else full)

    @contextlib.asynccontextmanager
    async def peers(self, home=None, *, shared=False, kinds=None):
        """Every program, running. `home` seeds it, by real turns. `shared` leaves out those with no daemon."""
        async with contextlib.AsyncExitStack() as stack:
            peers = []
            for kind in kinds or self.kinds:
                if kind.serves_many or not shared:
                    peers.append(peer := kind(CACHE / "run" / kind.name, self.sockets, self.mock.url))
                    stack.callback(shutil.rmtree, peer.root, ignore_errors=True)
                    stack.push_async_callback(peer.stop)
                    await self._furnish(peer, home)
            for peer in peers:
                await peer.start()
            yield peers

    @contextlib.asynccontextmanager
    async def arbiter(self, home=None, kind=Arbiter):
        async with self.peers(home, kinds=[kind]) as [peer]:
            yield peer

    async def medians(self, peers, repeats, measure, scale=1000):
        """Takes turns among the programs, so that a drift in the machine's speed touches them alike."""
        samples = {peer.name: [] for peer in peers}
        for number in self.repeats(repeats):
            for peer in peers:
                await asyncio.sleep(0.1 / len(peers))
                samples[peer.name].append(await measure(peer, number) * scale)
        return {name: statistics.median(values) for name, values in samples.items()}

    async def warm(self, peer, turns=30):
        thread = await peer.link.new_thread()
        for number in self.repeats(turns):
            await peer.link.turn(thread, Script(seed=number))
        return thread

    async def _furnish(self, peer, home):
        shutil.rmtree(peer.root, ignore_errors=True)
        peer.root.mkdir(parents=True)
        if not home:
            return
        prefix = f"{peer.name}-{home.__name__}-{'quick' if self.quick else 'full'}-"
        kept = CACHE / "homes" / f"{prefix}{seed.fingerprint(peer)}"
        if not kept.exists():
            print(f"Seeding {kept}", file=sys.stderr)
            (peer.root / "ids.json").write_text(json.dumps(await home(self, peer)))
            await peer.stop()
            kept.parent.mkdir(exist_ok=True)
            for stale in kept.parent.glob(f"{prefix}*"):
                shutil.rmtree(stale)
            peer.root.rename(kept)
        shutil.copytree(kept, peer.root, symlinks=True, dirs_exist_ok=True)
        os.sync()  # Or the first timed commit would pay for the copy.
        peer.ids = json.loads((peer.root / "ids.json").read_text())


async def timed(work):
    """The seconds that an awaitable takes, and its result."""
    began = time.monotonic()
    result = await work
    return time.monotonic() - began, result
