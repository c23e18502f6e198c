"""The `arbiterd` command runs the daemon in the foreground."""

import asyncio
import contextlib
import faulthandler
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import uvloop

from arbiter_protocol import __version__, occupancy, paths
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.daemon import Reload
from arbiter_protocol.tasks import Tasks
from arbiterd.settings.config import Config
from arbiterd.system import home_lock, logs, systemd
from arbiterd.system.options import BAD_SETTINGS, options

if TYPE_CHECKING:
    from arbiterd.daemon import Daemon

log = logging.getLogger("arbiterd")

_DEFERRED = (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


def main() -> None:
    if sys.stderr:
        faulthandler.enable()  # The watchdog kills with SIGABRT, and the log then shows where each thread was.
    notifier, inherited = systemd.Notifier(), None
    try:
        if options().check:
            Config(Path(paths.home()))
            return
        inherited = systemd.inherited_socket()
        _run(notifier, inherited)
    except (ArbiterError, OSError) as error:
        failure = error if isinstance(error, ArbiterError) else ArbiterError(Code.STORAGE, str(error))
        print(f"arbiterd: {failure}", file=sys.stderr)
        notifier.send(failure.message)
        if inherited:
            if failure.code != Code.CONFLICT:
                occupancy.DORMANT.set()
            systemd.turn_away(inherited, failure)
        sys.exit(BAD_SETTINGS if failure.code == Code.SETTINGS else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        log.exception("The daemon met a fault of its own")
        sys.exit(os.EX_SOFTWARE)


def _run(notifier: systemd.Notifier, inherited: socket.socket | None) -> None:
    early: list[int] = []  # These signals came before the daemon could act on them.
    for number in _DEFERRED:
        signal.signal(number, lambda number, frame: early.append(number))
    sys.setswitchinterval(0.001)  # The database threads and the event loop wait this long for each other.
    with home_lock.locked():
        logs.configure(options().log)
        config = Config(Path(paths.home()))
        with home_lock.listening(inherited) as listener:
            uvloop.run(_serve(config, listener, notifier, early, activated=bool(inherited)))
    log.info("Stopped, with everything saved")


async def _serve(
    config: Config, listener: socket.socket, notifier: systemd.Notifier, early: list[int], activated: bool
) -> None:
    gc.disable()  # Importing makes many objects and little garbage.
    from arbiterd.serving import serving

    gc.freeze()
    gc.enable()
    async with contextlib.AsyncExitStack() as stack:
        tasks = Tasks()
        stack.push_async_callback(tasks.close)
        daemon = await stack.enter_async_context(serving(config, listener, options().database))
        actions: dict[int, Callable[[], object]] = {
            signal.SIGTERM: daemon.ask_to_stop,
            signal.SIGINT: daemon.ask_to_stop,
            signal.SIGUSR1: partial(daemon.ask_to_stop, restart=True),
            signal.SIGHUP: lambda: tasks.spawn("reload", _reload(daemon, notifier)),
        }
        for number, action in actions.items():
            asyncio.get_running_loop().add_signal_handler(number, action)
        for each in early:
            signal.raise_signal(each)
        gc.freeze()
        log.info("arbiterd %s (pid %d) is listening on %s", __version__, os.getpid(), paths.socket_path())
        notifier.send(_status(daemon), "READY=1")
        keep_alive = partial(notifier.keep_alive, partial(_status, daemon))
        tasks.spawn("watchdog", daemon.store.supervisor.run("watchdog", keep_alive))
        await daemon.stop_asked.wait()
        notifier.send(_status(daemon), "STOPPING=1")
        if not daemon.restarting:
            occupancy.STOPPED.set()
            if activated:
                occupancy.DORMANT.set()
        try:
            await stack.aclose()
        except ArbiterError as error:
            raise ArbiterError(error.code, f"Stopped without saving everything. {error}") from None


async def _reload(daemon: "Daemon", notifier: systemd.Notifier) -> None:
    from arbiterd.callers import Caller

    notifier.send("Reading the settings", "RELOADING=1")
    try:
        await daemon.call(Caller(daemon.owner_id, "SIGHUP"), Reload())
    except ArbiterError as error:
        log.error("The settings were not reloaded: %s", error)
        notifier.send(error.message, "READY=1")
    else:
        log.info("Reloaded the settings")
        notifier.send(_status(daemon), "READY=1")


def _status(daemon: "Daemon") -> str:
    if daemon.stop_asked.is_set():
        return "Saving and stopping"
    if error := daemon.store.writer.error:
        return f"Cannot save: {error}"
    if failing := daemon.store.supervisor.failing:
        return f"Failing tasks: {', '.join(failing)}"
    running = daemon.cache.count_running()
    return f"Clients: {len(daemon.clients.connected)}, running turns: {running}"
