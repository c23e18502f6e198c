"""A question can open while the user is typing in a pane, so typing ahead must not answer it."""

from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.dialogs.simple import MenuDialog
from arbiter_clients.tui.editor.editor import Editor


class QuestionDialog(MenuDialog):
    """A letter picks an option only while this menu is `expected` and on screen, and until other text is typed.

    Otherwise typing goes to `editor` and hides the selection. Only an arrow that is pressed while the question
    is on screen selects a row again.
    """

    places = ("list", "input")

    def __init__(self, context: TuiContext, editor: Editor, title: str, labels: dict[str, str], text: str):
        super().__init__(title, labels, text)
        self.expected, self.selecting = False, not editor.text
        self._context = context
        self._editor = editor

    def type(self, text: str) -> bool:
        if not (self.expected and self.seen and super().type(text)):
            self.expected = self.selecting = False
            (self._editor.paste if len(text) > 1 else self._editor.insert)(text)
        return True

    def act(self, action: str) -> None:
        if action == "list_accept" and not (self.seen and self.selecting):
            if self._editor.text[-1:].strip():
                self._editor.insert("\n")
            self._context.flash("Not sent yet. Answer the question first.", "warning")
        elif action in ("list_close", "list_page_up", "list_page_down") or (self.seen and self.selecting):
            super().act(action)
        elif self.seen and action in ("list_up", "list_down"):
            self.index, self.selecting = 0, True

    def hint(self) -> str:
        label = self._context.keymap.label
        return "" if self.expected else f" {label('list_down')} selects · {label('list_accept')} chooses "
