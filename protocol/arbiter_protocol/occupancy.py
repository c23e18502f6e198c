"""Whether a daemon holds the home, and which process it is."""

import contextlib
import fcntl
import os
import socket
import struct
import sys

from arbiter_protocol import paths

_LOCAL_PEERPID = 2  # Of macOS.


def home_is_locked() -> bool:
    """Whether a daemon holds the home, whatever has become of its socket and pid files."""
    try:
        folder = os.open(paths.home(), os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


def recorded_pid() -> int | None:
    """What the pid file says. It is stale unless the home is locked."""
    try:
        with open(paths.pid_path(), "rb") as file:
            return max(0, int(file.read())) or None
    except (OSError, ValueError):
        return None


def peer(connection: socket.socket) -> tuple[int, int]:
    """The pid and uid at the other end. Until a daemon has answered, that may be systemd."""
    if sys.platform == "linux":
        pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return pid, uid
    credentials = connection.getsockopt(0, socket.LOCAL_PEERCRED, 76)
    return connection.getsockopt(0, _LOCAL_PEERPID), struct.unpack_from("II", credentials)[1]


def peer_pid(connection: socket.socket) -> int | None:
    """None for a process in another pid namespace."""
    return peer(connection)[0] or None


def dormant_path() -> str:
    """This file exists while the daemon has stopped and systemd still holds its socket."""
    return os.path.join(paths.home(), "arbiterd.stopped")


def mark_dormant(dormant: bool) -> None:
    """Keep clients that merely look for a daemon from waking it through systemd's socket, or let them."""
    with contextlib.suppress(OSError):  # A full disk must not get in the way of a stop.
        if dormant:
            os.close(os.open(dormant_path(), os.O_CREAT, 0o600))
        else:
            os.unlink(dormant_path())
