"""When a client that has lost the daemon tries again, and whether it may start one. No I/O here."""

import time
from collections.abc import Iterator

PATIENCE_SECONDS = 30  # How long a call waits for the connection to come back.
_RESTART_SECONDS = 5  # How long whoever restarts the daemon is left to start the next one.
_FIRST_PAUSE = 0.02
_NEVER = float("inf")


class Comeback:
    """A daemon that crashed is started again at once, and one that was stopped on purpose is not."""

    def __init__(self, may_start: bool) -> None:
        self.stops = 0
        self._may_start = may_start
        self._start_after = 0.0

    @property
    def stopped(self) -> bool:
        return self._start_after == _NEVER

    @property
    def start(self) -> bool:
        return self._may_start and time.monotonic() >= self._start_after

    def stopping(self, restart: bool) -> None:
        self.stops += 1
        self._start_after = time.monotonic() + _RESTART_SECONDS if restart else _NEVER

    def failed_to_start(self) -> None:
        if not self.stopped:
            self.stopping(restart=True)

    def reset(self) -> None:
        self._start_after = 0


def pauses(longest: float) -> Iterator[float]:
    pause = _FIRST_PAUSE
    while True:
        yield pause
        pause = min(pause * 1.5, longest)
