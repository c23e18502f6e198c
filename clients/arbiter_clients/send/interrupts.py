"""Ctrl-C as something to wait for, so that it never lands in the middle of a message."""

import os
import signal


class Interrupts:
    """The first Ctrl-C sets `pressed` and makes `descriptor` readable. A second one quits at once."""

    def __enter__(self) -> "Interrupts":
        self.pressed = False
        self.descriptor, self._bell = os.pipe()
        self._usual = signal.getsignal(signal.SIGINT)
        if self._usual != signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._press)
        return self

    def __exit__(self, *error: object) -> None:
        signal.signal(signal.SIGINT, self._usual)
        os.close(self.descriptor)
        os.close(self._bell)

    def _press(self, number: int, frame: object) -> None:
        self.pressed = True
        signal.signal(signal.SIGINT, self._usual)
        os.write(self._bell, b"!")
