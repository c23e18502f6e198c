"""Write everything unsaved to disk.

Returns once it is there. Messages are saved as they happen, so this matters for
drafts, input history and a reply in progress. It never starts a daemon.
"""

import argparse

from arbiter_clients.blocking import Session
from arbiter_clients.ctl.output import add_json_flag, report
from arbiter_clients.target import Target


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    with Session(target, start=False) as session:
        result = session.call("daemon.flush")
    return report(arguments, result, f"Everything is on disk. Conversations flushed: {result['flushed']}.")
