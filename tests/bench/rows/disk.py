import asyncio
import re
import shutil
import tempfile
import time
from pathlib import Path

from tests.bench import seed
from tests.bench.run import group
from tests.bench.script import Script
from tests.bench.table import Goal, Row

_TURNS = 10
_CALLS = "write,writev,pwrite64,pwritev,pwritev2,fsync,fdatasync"
_CALL = re.compile(r"^([\d.]+) (\w+)\(\d+<([^>]+)>.* = (\d+)$", re.MULTILINE)


async def _traced(run, peer, kind, chunks):
    """The kilobytes that a turn writes to the program's own files, and its syncs."""
    with tempfile.TemporaryDirectory() as logs:
        options = [
            "-ff",
            "-y",
            "-ttt",
            "-s0",
            "--seccomp-bpf",
            "-e",
            f"trace={_CALLS}",
            "-o",
            f"{logs}/trace",
        ]
        await peer.restart(["strace", *options])
        if thread := peer.ids.get("long"):
            await peer.link.follow(thread)
        thread = thread or await peer.link.new_thread()
        marks = []
        for turns in (1, _TURNS):  # The first loads the thread.
            for number in range(turns):
                await peer.link.turn(thread, Script(kind, chunks, seed=10_000 + turns + number))
            await peer.link.settle()
            await asyncio.sleep(0.5)
            marks.append(time.time())
        await peer.stop()
        calls = [
            (name, int(result))
            for log in Path(logs).iterdir()
            for at, name, path, result in _CALL.findall(log.read_text(errors="replace"))
            if marks[0] < float(at) < marks[1] and path.startswith(str(peer.root.resolve()))
        ]
    assert calls, f"{peer.name} wrote nothing"
    return sum(size for _, size in calls) / 1000 / _TURNS, sum("sync" in name for name, _ in calls) / _TURNS


async def _rows(run, peers, where, kind="short", chunks=20, syncs=False):
    found = {peer.name: await _traced(run, peer, kind, chunks) for peer in peers}
    rows = [Row(f"Written per turn, {where} (kB)", {name: each[0] for name, each in found.items()}, Goal(90))]
    return rows + [Row("Syncs per turn", {name: each[1] for name, each in found.items()})] * syncs


@group
async def written(run):
    """bytes written and syncs per turn, by strace"""
    assert shutil.which("strace"), "strace is not installed"
    async with run.peers() as peers:
        rows = await _rows(run, peers, "new thread", syncs=True)
        rows += await _rows(run, peers, "400 chunks of Markdown", "varied", 400)
    async with run.peers(seed.long_thread) as peers:
        rows += await _rows(run, peers, f"at {run.size(2000):,} messages")
    async with run.arbiter(seed.longer_thread) as ours:
        rows += await _rows(run, [ours], f"at {run.size(10_000):,} messages")
    for row in rows:
        yield row
