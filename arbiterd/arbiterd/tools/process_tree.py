"""Finds the processes that a command started, in Linux's /proc. All of this blocks: use a thread."""

import contextlib
import os
from collections import defaultdict
from pathlib import Path


def started_by(leader: int) -> dict[int, str]:
    """Return the name of each live process in a leader's session, and of all their descendants, by id."""
    names, children, waiting = {}, defaultdict(list), []
    for pid in _all_pids():
        with contextlib.suppress(OSError, ValueError):
            start, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
            state, parent, _, session = rest.split()[:4]
            if state != "Z":
                names[pid] = start.partition("(")[2]
                children[int(parent)].append(pid)
                if int(session) == leader:
                    waiting.append(pid)
    found = {}
    while waiting:
        pid = waiting.pop()
        found[pid] = names[pid]
        waiting += children.pop(pid, [])
    return found


def children(pid: int) -> list[int]:
    """Return the children of a process that has one thread. Raises `OSError` if Linux does not list them."""
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if os.path.isdir("/proc") else []
