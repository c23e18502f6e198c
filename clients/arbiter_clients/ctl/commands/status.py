"""Report on the daemon.

Shows its version and uptime, how many clients, running turns and loaded and
dirty (not yet saved) conversations it has, its last flush and any write error,
the size of its memory and database, and any background work that is failing.
It never starts a daemon.

exit status:
  0  a daemon runs
  3  none does
"""

import argparse
from typing import Any

from arbiter_clients.connection import blocking
from arbiter_clients.connection.messages import version_warning
from arbiter_clients.connection.target import Target
from arbiter_clients.ctl.output import add_json_flag
from arbiter_clients.display.console import print_json
from arbiter_clients.display.text import age, one_line, tell
from arbiter_protocol.limits import MIB
from arbiter_protocol.methods.daemon import GetStatus


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    with blocking.connect(target, start=False, timeout=blocking.ANSWER_SECONDS) as daemon:
        status = daemon.call_any_version(GetStatus())
    if arguments.json:
        print_json(status)
    else:
        print(_describe(status))
    if warning := version_warning(status["version"]):
        tell(warning)
    return 0


def _describe(status: dict[str, Any]) -> str:
    return "\n".join(
        f"{_LABELS.get(name, name):14}{one_line(_show(name, value))}" for name, value in status.items()
    )


_LABELS = {
    "last_flush": "last flush",
    "write_error": "write error",
    "memory_bytes": "memory",
    "database_bytes": "database",
    "failing_work": "failing work",
}


def _show(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if name.endswith("_bytes"):
        return f"{value / MIB:.1f} MiB"
    if name == "failing_work":
        return "; ".join(f"{work} ({error})" for work, error in value.items()) or "none"
    if name == "uptime":
        days, seconds = divmod(int(value), 86400)
        return f"{f'{days}d ' if days else ''}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{age(value)} ago" if name == "last_flush" else str(value)
