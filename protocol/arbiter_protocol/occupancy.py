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


class Mark:
    """An empty file in the home, which the next daemon removes."""

    def __init__(self, name: str) -> None:
        self._name = name

    def is_set(self) -> bool:
        return os.path.exists(os.path.join(paths.home(), self._name))

    def set(self) -> None:
        with contextlib.suppress(OSError):  # A full disk must not get in the way of a stop.
            os.close(os.open(os.path.join(paths.home(), self._name), os.O_CREAT, 0o600))

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(paths.home(), self._name))


STOPPED = Mark("arbiterd.stopped")  # On purpose. For clients that were away when the daemon said so.
DORMANT = Mark("arbiterd.dormant")  # systemd holds the socket with no daemon, so to connect is to start one.
