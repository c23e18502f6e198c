"""Replace the daemon, as after an upgrade.

Returns once the new one answers. Terminals stay attached, and running turns are
carried on. If config.toml has a mistake, or the daemon cannot save, the old one
is left running. With no daemon running, this starts one.

The new daemon gets the old one's options, and its environment under that of
this shell. Under systemd it gets what the unit says.

example:
  ARBITER_COMPACT_THRESHOLD=0.6 arbiterctl restart
"""

import argparse

from arbiter_clients import lifecycle
from arbiter_clients.ctl.output import add_force_flag, add_json_flag, report
from arbiter_clients.launcher import sole_launcher
from arbiter_clients.target import Target

ON_HOST = True


def configure(parser: argparse.ArgumentParser) -> None:
    add_force_flag(parser)
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    with lifecycle.Running(arguments.force) as old:
        environment = lifecycle.successor_environment(old)
        with sole_launcher():
            old.stop(restart=True)
            status = lifecycle.start_successor(old, environment)
    verb = "Restarted" if old.pid else "Started"
    return report(arguments, status, f"{verb} the daemon: version {status['version']}, pid {status['pid']}.")
