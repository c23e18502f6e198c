"""The router takes keys, pastes and mouse events to whatever has the focus."""

from functools import partial

from arbiter_clients.tui import actions
from arbiter_clients.tui.frame.window import MainWindow
from arbiter_clients.tui.keys.keymap import from_urwid
from arbiter_clients.tui.panes import pasting
from arbiter_clients.tui.screen.display import Input, Paste


class InputRouter:
    """The router turns keys into actions or typing."""

    def __init__(self, window: MainWindow) -> None:
        self._window = window
        self._context = window.context

    def feed(self, inputs: list[Input]) -> None:
        """Queue each input together with what the user could see, and so could answer, when it arrived."""
        approval = (self._context.dialog or self._window.panes.focused).approval
        approval_id = approval.id if approval else None
        dialog = self._window.drawn_dialog
        self._context.input.extend(partial(self._handle, each, approval_id, dialog) for each in inputs)

    def _handle(self, event: Input, seen_approval: int | None, seen_dialog: object) -> None:
        if dialog := self._context.dialog:
            dialog.seen = dialog is seen_dialog
        if isinstance(event, Paste):
            self._context.chord = None
            self._paste(event.text)
        elif event in ("focus in", "focus out"):
            self._window.panes.terminal_focused = event == "focus in"
        elif event == "window resize":
            self._window.measure()
        elif isinstance(event, str):
            self._key(" " if event == "shift  " else event, seen_approval)
        elif len(event) == 4:
            self._window.mouse_event(*event)

    def _key(self, key: str, seen_approval: int | None) -> None:
        context, dialog = self._context, self._context.dialog
        if (len(key) == 1 and not context.chord and self._type(key)) or not (name := from_urwid(key)):
            return
        if dialog:
            places = dialog.places
        else:
            in_pane = self._window.panes.has_focus
            places = ("pane", "input", "window") if in_pane else ("sidebar", "list", "window")
            if in_pane and self._window.panes.focused.composer.editor.popup:
                places = ("completions", *places)
        first, context.chord = context.chord, None
        if not first:
            context.seen_approval = seen_approval
        if not first and context.keymap.starts_chord(places, name):
            context.chord = name
        elif action := context.keymap.action(places, (first, name) if first else (name,)):
            context.pressed = f"{first} {name}" if first else name
            actions.perform(self._window, action)

    def _type(self, text: str) -> bool:
        """Return whether the text was taken."""
        dialog, panes = self._context.dialog, self._window.panes
        self._context.message = self._context.input.awaited = None
        if dialog and dialog.type(text):
            return True
        if for_pane := panes.has_focus and not dialog:
            panes.focused.composer.editor.insert(text)
        return for_pane

    def _paste(self, text: str) -> None:
        """A paste that no dialog takes goes to the focused pane."""
        dialog, pane = self._context.dialog, self._window.panes.focused
        self._context.message = self._context.input.awaited = None
        if not (dialog and dialog.type(text)):
            pasting.paste(pane, text)
        elif dialog.field:  # A dialog's text may go on to the pane's input, as a new task's prompt does.
            pane.composer.editor.remember_paste(text.strip())
