"""The display takes over the real terminal, reads its input, and restores it afterwards."""

import asyncio
import contextlib
import os
import re
import select
import sys
import termios
import tty
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import urwid
from urwid.display.common import INPUT_DESCRIPTORS_CHANGED
from urwid.display.escape import set_modify_other_keys
from urwid.display.raw import Screen

from arbiter_clients.tui.screen.theme import palette

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"
# With extended keys on, tmux spells a pasted line feed as the key Ctrl-j.
_LINE_END = re.compile(r"\r?(?:\n|\x1b\[106;5u|\x1b\[27;5;106~)|\r")
_READ_BYTES = 65536
_PASTE_PAUSE_SECONDS = 0.002  # A terminal hands a paste over 4 KiB at a time; this long a gap ends the burst.
_ESCAPE_SECONDS = 0.05  # A lone Esc waits this long to become the start of a longer key.


class Paste(NamedTuple):
    text: str


Input = str | Paste | tuple[str, int, int, int]  # An input is a key's name, a paste, or a mouse event.


class PasteParser:
    """This parser lifts pasted text out of the input, which is far quicker than decoding it key by key."""

    def __init__(self) -> None:
        self.whole: deque[Paste] = deque()
        self._open: bytearray | None = None

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def extract(self, data: bytes) -> bytes:
        """Return the input with only an end mark in the place of each finished paste."""
        keys = b""
        while data:
            if self._open is None:
                typed, mark, data = data.partition(_PASTE_START)
                keys, self._open = keys + typed, bytearray() if mark else None
                continue
            searched = max(0, len(self._open) - len(_PASTE_END))
            self._open += data
            if (end := self._open.find(_PASTE_END, searched)) < 0:
                break
            self.whole.append(Paste(_LINE_END.sub("\n", self._open[:end].decode(errors="replace"))))
            keys, data, self._open = keys + _PASTE_END, bytes(self._open[end + len(_PASTE_END) :]), None
        return keys


class _RawScreen(Screen):
    """This screen adds quick pastes and tmux's extended keys to urwid's."""

    def __init__(self) -> None:
        super().__init__(sys.stdin, sys.stdout, True, True, extended_keys=True)
        self.pastes = PasteParser()

    def start(self, *args: Any, **kwargs: Any) -> Any:
        started = super().start(*args, **kwargs)
        self.tty_signal_keys("undefined", "undefined", "undefined", "undefined", "undefined")
        mode = termios.tcgetattr(sys.stdin)
        mode[0] &= ~termios.ICRNL  # Otherwise a pasted CRLF would arrive as two line ends.
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
        self._ask_tmux_for_keys(1)
        return started

    def stop(self) -> None:
        if self.started:
            self._ask_tmux_for_keys(None)
        super().stop()

    def _ask_tmux_for_keys(self, level: int | None) -> None:
        """tmux reports keys such as Shift-Enter on request, but does not answer urwid's query about them."""
        if "TMUX" in os.environ:
            self.write(set_modify_other_keys(level))

    def get_available_raw_input(self) -> list[int]:
        keys = self.pastes.extract(bytes(code & 0xFF for code in super().get_available_raw_input()))
        while self.pastes.is_open and select.select([sys.stdin], [], [], _PASTE_PAUSE_SECONDS)[0]:
            if not (more := os.read(sys.stdin.fileno(), _READ_BYTES)):
                break
            keys += self.pastes.extract(more)
        return list(keys)


def _typed_ahead() -> str:
    """Read what was typed while the client started, because taking the terminal would discard it."""
    mode = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSANOW)
    try:
        waiting = select.select([sys.stdin], [], [], 0)[0]
        return os.read(sys.stdin.fileno(), _READ_BYTES).decode(errors="replace") if waiting else ""
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)


class Display:
    """The display is the terminal on stdin and stdout."""

    def __init__(self) -> None:
        urwid.set_encoding("utf-8")
        self._screen = _RawScreen()
        self._taken = False
        self._screen.register_palette(palette())
        self._screen.set_input_timeouts(complete_wait=_ESCAPE_SECONDS)

    @contextlib.contextmanager
    def taken(self, on_input: Callable[[list[Input]], None]) -> Iterator[None]:
        screen, loop = self._screen, urwid.AsyncioEventLoop()

        def on_keys(keys: list[Any], raw: list[int]) -> None:
            pastes = screen.pastes.whole
            on_input([pastes.popleft() if key == "end paste" and pastes else key for key in keys])

        def listen() -> None:
            screen.unhook_event_loop(loop)
            screen.hook_event_loop(loop, on_keys)

        urwid.connect_signal(screen, INPUT_DESCRIPTORS_CHANGED, listen)
        screen.set_mouse_tracking()
        if early := _typed_ahead().rstrip("\n"):
            asyncio.get_running_loop().call_soon(lambda: on_input([Paste(early)]))
        try:
            screen.start()
            self._taken = True
            yield
        finally:
            self._taken = False
            screen.stop()
            screen.unhook_event_loop(loop)

    @property
    def is_released(self) -> bool:
        return self._taken and not self._screen.started

    def size(self) -> tuple[int, int]:
        return self._screen.get_cols_rows()

    def show(self, canvas: urwid.Canvas) -> None:
        if self._screen.started:
            self._screen.draw_screen((canvas.cols(), canvas.rows()), canvas)

    def alert(self, text: str) -> None:
        """Ring, and raise a desktop notification where the terminal can."""
        if self._screen.started:
            self._screen.bell()
            self._screen.notify("Arbiter", text)

    def copy(self, text: str) -> None:
        if self._screen.started:  # Keys that were typed ahead may still be handled while the client quits.
            self._screen.copy_to_clipboard(text)

    def clear(self) -> None:
        self._screen.clear()

    def suspend(self) -> None:
        self._screen.request_suspend()

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        """Leave the terminal to another program meanwhile."""
        self._screen.stop()
        try:
            yield
        finally:
            if self._taken:
                self._screen.start()
