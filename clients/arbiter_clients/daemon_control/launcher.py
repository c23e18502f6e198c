"""Starts a daemon on demand: through systemd if this home has a service, or else detached from the terminal."""

import contextlib
import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from arbiter_clients.connection.blocking import BlockingClient
from arbiter_clients.connection.target import Disconnected, Unreachable, out_of_reach, try_connect
from arbiter_clients.daemon_control import service
from arbiter_protocol import paths
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.daemon import Ping
from arbiter_protocol.occupancy import home_is_locked

DAEMON = (sys.executable, "-P", "-m", "arbiterd")
_PATIENCE_SECONDS = 30
_SOCKET_SECONDS = 3  # A daemon binds its socket right after it takes the home, and removes it last.
_POLL_SECONDS = 0.003
_LAUNCH_LOCK, _RESTART_LOCK = "launch.lock", "restart.lock"
_FROM_SYSTEMD = ("LISTEN_", "NOTIFY_SOCKET", "WATCHDOG_", "JOURNAL_STREAM", "INVOCATION_ID")


def launch() -> socket.socket:
    with launch_lock():
        return start((), shell_environment())


def shell_environment() -> dict[str, str]:
    """Return this shell's variables without ARBITER_MODEL, which is only for this client's turns."""
    return {name: value for name, value in os.environ.items() if name != "ARBITER_MODEL"}


@contextlib.contextmanager
def launch_lock() -> Iterator[None]:
    """Make clients take turns, so that only the first of them starts a daemon."""
    with _open_lock(_LAUNCH_LOCK) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_launching() -> bool:
    """Tell whether some client is inside `launch_lock`."""
    return _would_wait(_LAUNCH_LOCK, fcntl.LOCK_SH)


@contextlib.contextmanager
def restart_lock() -> Iterator[None]:
    """Let `arbiterctl stop` know that a new daemon is on its way. Any number of restarts can hold this."""
    with _open_lock(_RESTART_LOCK) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def is_restarting() -> bool:
    """Tell whether some client is inside `restart_lock`."""
    return _would_wait(_RESTART_LOCK, fcntl.LOCK_EX)


def wait_for_restarts() -> None:
    with _open_lock(_RESTART_LOCK) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def _would_wait(name: str, kind: int) -> bool:
    if not os.path.exists(os.path.join(paths.home(), name)):
        return False
    with _open_lock(name) as lock:
        try:
            fcntl.flock(lock, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _open_lock(name: str) -> BinaryIO:
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    return open(os.open(os.path.join(paths.home(), name), os.O_CREAT, 0o600), "rb")


def start(arguments: Sequence[str], environment: Mapping[str, str]) -> socket.socket:
    """Connect to a daemon that answers, and start one if need be. The caller holds `launch_lock`."""
    if connection := _await_existing():
        return connection
    if name := service.enabled():
        service.start(name)
        if connection := _connect_if_ready():
            return connection
        raise Unreachable(f"{name}.service does not answer on {paths.socket_path()}. See `arbiterctl logs`.")
    return _spawn(arguments, environment)


def _await_existing() -> socket.socket | None:
    """Wait out a daemon that is starting or stopping."""
    began = time.monotonic()
    while not (connection := _connect_if_ready()) and home_is_locked():
        waited = time.monotonic() - began
        if waited > (_PATIENCE_SECONDS if os.path.exists(paths.socket_path()) else _SOCKET_SECONDS):
            raise Unreachable(out_of_reach())
        time.sleep(_POLL_SECONDS)
    return connection


def daemon_environment(environment: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in environment.items() if not name.startswith(_FROM_SYSTEMD)}
    kept["ARBITER_HOME"] = paths.home()
    kept.pop("ARBITER_SOCKET", None)
    if os.environ.get("ARBITER_SOCKET"):
        kept["ARBITER_SOCKET"] = paths.socket_path()
    return kept


def _spawn(arguments: Sequence[str], environment: Mapping[str, str]) -> socket.socket:
    with open(os.open(paths.log_path(), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab+") as log:
        begin = log.seek(0, os.SEEK_END)
        child = subprocess.Popen(
            [*DAEMON, "--log", paths.log_path(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=daemon_environment(environment),
            start_new_session=True,
        )
        threading.Thread(target=child.wait, daemon=True).start()
        deadline = time.monotonic() + 2 * _PATIENCE_SECONDS
        while child.returncode is None and time.monotonic() < deadline:
            if connection := _connect_if_ready():
                return connection
            time.sleep(_POLL_SECONDS)
        log.seek(begin)
        said = log.read()[-2000:].decode(errors="replace").strip().removeprefix("arbiterd: ")
    if connection := _connect_if_ready():
        return connection
    raise Unreachable(said or f"The daemon did not start. See {paths.log_path()}.")


def _connect_if_ready() -> socket.socket | None:
    """Connect and ping. A daemon listens before it has opened its database, so only a reply shows that it is up."""
    if not (connection := try_connect()):
        return None
    with contextlib.ExitStack() as undo:
        daemon = undo.enter_context(BlockingClient(connection))
        heard: list[object] = []
        daemon.on_event = heard.append  # Only a daemon that is stopping sends an event unasked.
        try:
            daemon.call(Ping())
        except Disconnected:
            return None
        except ArbiterError as error:
            raise Unreachable(error.message) from None
        if heard:
            return None
        undo.pop_all()
        return connection
