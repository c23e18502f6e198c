"""When frames are drawn."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

from arbiter_clients.tui.chrome import draw_screen
from arbiter_clients.tui.dialogs import Dialog
from arbiter_clients.tui.drawing import Sheet, Target

if TYPE_CHECKING:
    from arbiter_clients.tui.app import App

_FRAME_SECONDS = 1 / 30  # The least time between frames that no key asked for.


class Painter:
    """`targets` and `dialog` are those of the frame on screen. Nothing is drawn before `measure`."""

    def __init__(self, app: "App") -> None:
        self.targets: list[Target] = []
        self.dialog: Dialog[Any] | None = None
        self._app = app
        self._size: tuple[int, int] | None = None
        self._next_frame: asyncio.TimerHandle | None = None
        self._painted_at = 0.0

    def measure(self) -> None:
        self._size = self._app.display.size()

    def stop(self) -> None:
        self._size = None

    def soon(self) -> None:
        self._paint_in(self._painted_at + _FRAME_SECONDS - time.monotonic())

    def paint(self) -> None:
        if self._next_frame:
            self._next_frame.cancel()
        self._next_frame, self._painted_at = None, time.monotonic()
        if self._size:
            for pane in self._app.panes.visible:
                pane.transcript.take_streamed()
            self.echo()

    def echo(self) -> None:
        """Show what a key did. Text that streamed in meanwhile waits for its own frame."""
        if self._size is None:
            return
        app, sheet = self._app, Sheet(*self._size)
        draw_screen(sheet, app)
        self.targets, self.dialog = sheet.targets, app.dialog
        app.display.show(sheet)
        for pane in app.panes.visible:
            pane.mark_seen()
        if sheet.stale_in:
            self._paint_in(sheet.stale_in)

    def _paint_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._next_frame:
            if self._next_frame.when() <= loop.time() + max(0, seconds):
                return
            self._next_frame.cancel()
        self._next_frame = loop.call_later(max(0, seconds), self.paint)
