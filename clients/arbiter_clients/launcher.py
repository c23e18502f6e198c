"""Starts a daemon on demand, detached from this terminal."""

import fcntl
import os
import socket
import subprocess
import sys
import threading
import time

from arbiter_clients.target import Unreachable, try_connect
from arbiter_protocol import paths

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.003
_PING = b'{"jsonrpc":"2.0","method":"daemon.ping","id":0}\n'


def launch() -> socket.socket:
    """Clients that get here together take turns, so only the first starts anything."""
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    with open(os.open(os.path.join(paths.home(), "launch.lock"), os.O_CREAT, 0o600), "rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while home_is_locked() and time.monotonic() < deadline:  # A daemon is starting or stopping.
            if connection := _answering():
                return connection
            time.sleep(_POLL_SECONDS)
        return _start(deadline)


def home_is_locked() -> bool:
    """Whether a daemon holds the home, whatever has become of its socket and pid files."""
    folder = os.open(paths.home(), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


def _start(deadline: float) -> socket.socket:
    # ARBITER_MODEL belongs to this client's turns, not to those of everyone who connects later.
    environment = {name: value for name, value in os.environ.items() if name != "ARBITER_MODEL"}
    environment["ARBITER_HOME"] = paths.home()
    if environment.get("ARBITER_SOCKET"):
        environment["ARBITER_SOCKET"] = paths.socket_path()
    with open(os.open(paths.log_path(), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab+") as log:
        start = log.seek(0, os.SEEK_END)
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "arbiterd", "--log", paths.log_path()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
        threading.Thread(target=child.wait, daemon=True).start()
        while child.returncode is None and time.monotonic() < deadline + _PATIENCE_SECONDS:
            if connection := _answering():
                return connection
            time.sleep(_POLL_SECONDS)
        log.seek(start)
        said = log.read()[-2000:].decode(errors="replace").strip()
    if connection := _answering():
        return connection
    raise Unreachable(said or f"The daemon did not start. See {paths.log_path()}.")


def _answering() -> socket.socket | None:
    """A daemon listens before it has opened its database, so only a reply shows that it is up."""
    if connection := try_connect():
        try:
            connection.sendall(_PING)
            if connection.recv(4096).count(b"\n") == 1:
                return connection
        except ConnectionError:
            pass
        connection.close()
    return None
