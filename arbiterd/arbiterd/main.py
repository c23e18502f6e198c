"""`arbiterd`: runs the daemon in the foreground."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from pathlib import Path

import uvloop

from arbiter_protocol import __version__, paths
from arbiter_protocol.errors import ArbiterError
from arbiterd import home, logs
from arbiterd.serving import serving
from arbiterd.settings.config import Config

log = logging.getLogger("arbiterd")


def main() -> None:
    parser = argparse.ArgumentParser(prog="arbiterd", description="Run the Arbiter daemon in the foreground.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--database", metavar="PATH", help="use this database; :memory: keeps nothing")
    parser.add_argument("--log", metavar="FILE", help="log to this file, capped in size, instead of stderr")
    arguments = parser.parse_args()
    logs.configure(arguments.log)
    sys.setswitchinterval(0.001)  # The database threads and the event loop wait this long for each other.
    try:
        with home.locked():
            config = Config(Path(paths.home()))
            with home.listening() as listener:
                uvloop.run(_run(config, listener, arguments.database))
    except (ArbiterError, OSError) as error:
        sys.exit(f"arbiterd: {error}")


async def _run(config: Config, listener: socket.socket, database: str | None) -> None:
    async with serving(config, listener, database) as daemon:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, daemon.ask_to_stop)
        gc.freeze()
        log.info("arbiterd %s (pid %d) is listening on %s", __version__, os.getpid(), paths.socket_path())
        await daemon.stop_asked.wait()
