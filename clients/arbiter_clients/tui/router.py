"""Takes keys, pastes and the mouse, in order, to whatever has the focus."""

import asyncio
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from arbiter_clients.tui.dialogs import Dialog
from arbiter_clients.tui.display import Input, Paste
from arbiter_clients.tui.drawing import Target
from arbiter_clients.tui.keymap import from_urwid

if TYPE_CHECKING:
    from arbiter_clients.tui.app import App

_HOLD_SECONDS = 1.0
_WHEEL = {4: -3, 5: 3}


class Seen(NamedTuple):
    """What was on screen to be answered: the focused pane's approval, or a dialog."""

    approval_id: int | None = None
    dialog: Dialog[Any] | None = None


class Router:
    """Input waits while an action is under way, so that typing ahead lands where that action leads.

    `lead` is the first key of an unfinished chord. `seen` is as of the start of the latest key or chord.
    """

    def __init__(self, app: "App") -> None:
        self.lead: str | None = None
        self.seen = Seen()
        self._app = app
        self._waiting: deque[tuple[Input, Seen]] = deque()
        self._held_by: asyncio.Task[Any] | None = None
        self._dragged: Target | None = None

    def feed(self, inputs: list[Input]) -> None:
        card = self._app.panes.focused.card
        shown = card.approval.id if card and card.legible and not self._app.dialog else None
        self._waiting += [(each, Seen(shown, self._app.painter.dialog)) for each in inputs]
        self._drain()

    def hold(self, task: "asyncio.Task[Any]") -> None:
        """Keep input back until the task ends or opens a dialog, but only briefly."""
        if self._app.client.connected:
            self._held_by = task
            timer = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self.release, task)
            task.add_done_callback(self.release)
            task.add_done_callback(lambda _: timer.cancel())

    def release(self, task: "asyncio.Task[Any]") -> None:
        if task is self._held_by:
            self._held_by = None
            asyncio.get_running_loop().call_soon(self._drain)

    @property
    def awaits_caller(self) -> bool:
        """Whether input has been kept back for the running task, so that none is meant for anything else."""
        return self._held_by is asyncio.current_task()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._held_by)

    @property
    def places(self) -> tuple[str, ...]:
        """Where in the key table a key is looked up."""
        if dialog := self._app.dialog:
            return dialog.places
        return ("sidebar", "list", "window") if self._app.sidebar.focused else ("pane", "input", "window")

    def _drain(self) -> None:
        while self._waiting and not self._held_by:
            event, shown = self._waiting.popleft()
            if isinstance(event, Paste):
                self.lead = None
                self._type(event.text)
            elif isinstance(event, str):
                self._key(event, shown)
            elif len(event) == 4:
                self._mouse(*event)
        asyncio.get_running_loop().call_soon(self._app.painter.echo)

    def _key(self, key: str, shown: Seen) -> None:
        app, key = self._app, " " if key == "shift  " else key
        if key in ("focus in", "focus out"):
            app.set_attended(key == "focus in")
        elif key == "window resize":
            app.painter.measure()
        elif len(key) == 1 and not self.lead and self._type(key):
            return
        elif name := from_urwid(key):
            lead, self.lead = self.lead, None
            self.seen = self.seen if lead else shown
            if not lead and app.keymap.leads(self.places, name):
                self.lead = name
            elif action := app.keymap.action(self.places, (lead, name) if lead else (name,)):
                app.perform(action)

    def _type(self, text: str) -> bool:
        app = self._app
        app.flashed = None
        if app.dialog:
            return app.dialog.type(text) or (len(text) > 1 and self._into_pane(text))
        return (len(text) > 1 or not app.sidebar.focused) and self._into_pane(text)

    def _into_pane(self, text: str) -> bool:
        self._app.panes.focused.composer.editor.insert(text)
        return True

    def _mouse(self, event: str, button: int, x: int, y: int) -> None:
        under = [target for target in reversed(self._app.painter.targets) if target.area.holds(x, y)]
        if event.endswith("drag"):
            if self._dragged and self._dragged.drag:
                self._dragged.drag(x, y)
        elif event.endswith("release"):
            self._dragged = None
        elif button in _WHEEL:
            if wheel := next((target.wheel for target in under if target.wheel), None):
                wheel(_WHEEL[button])
        elif button == 1:
            self._app.flashed = None
            self._dragged = next((target for target in under if target.drag), None)
            if click := next((target.click for target in under if target.click), None):
                click()
