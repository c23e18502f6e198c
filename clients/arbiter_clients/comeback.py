"""When a client that has lost the daemon tries again, and whether it may start one."""

import socket
import time
from collections.abc import Iterator

from arbiter_clients.target import Stopped, Target, Unreachable

PATIENCE_SECONDS = 30  # How long a call waits for the connection to come back.
_RESTART_SECONDS = 5  # How long whoever restarts the daemon is left to start the next one.
_FIRST_PAUSE = 0.02


class Comeback:
    """A daemon that crashed is started again at once, and one that was stopped on purpose is not.

    `problem` is what to tell the user meanwhile.
    """

    def __init__(self, target: Target, may_start: bool) -> None:
        self.stopped = False
        self.problem = "Reconnecting…"
        self._target = target
        self._may_start = may_start
        self._insisting = False
        self._start_after = 0.0

    def stopping(self, restart: bool) -> None:
        """The daemon said that it is about to exit."""
        self.stopped = not restart
        self._start_after = time.monotonic() + _RESTART_SECONDS
        if self.stopped:
            self.problem = str(Stopped())

    def insist(self) -> None:
        """The user wants something of the daemon, which is reason enough to start a stopped one."""
        self._insisting = True
        if self.stopped:
            self.stopped, self._start_after = False, 0

    def pauses(self) -> Iterator[float]:
        pause = _FIRST_PAUSE
        while True:
            yield pause
            pause = min(pause * 1.5, self._target.longest_pause)

    def connect(self) -> socket.socket:
        """One attempt, which blocks."""
        if self.stopped or not self._may_start or time.monotonic() < self._start_after:
            connection = self._target.connect(start=False)
        else:
            connection = self._start()
        self.stopped = self._insisting = False
        self.problem = "Reconnecting…"
        return connection

    def greeted(self) -> None:
        """The new daemon answers, so whatever became of the last one no longer counts."""
        self._start_after = 0

    def _start(self) -> socket.socket:
        insisted = self._insisting
        try:
            return self._target.connect(start=True) if insisted else self._target.revive()
        except Stopped:
            if not self._insisting:
                self.stopping(restart=False)
            raise
        except (Unreachable, OSError) as error:
            self.problem = str(error)
            raise
        finally:
            if insisted == self._insisting:
                self._start_after = time.monotonic() + _RESTART_SECONDS
