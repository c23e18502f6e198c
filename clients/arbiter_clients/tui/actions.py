"""These tables say what each action of the key table does. An action returns a coroutine if it has more to do."""

import asyncio
from collections.abc import Callable

from arbiter_clients.commands.builtin.models import describe_effort
from arbiter_clients.tui.dialogs.simple import PromptDialog
from arbiter_clients.tui.frame.window import MainWindow
from arbiter_clients.tui.inbox.continuing import continue_all
from arbiter_clients.tui.inbox.dialog import open_next, show_inbox
from arbiter_clients.tui.keys.table import BINDINGS
from arbiter_clients.tui.panes import choices, pasting, permissions
from arbiter_clients.tui.panes.pane import Pane
from arbiter_clients.tui.sidebar import menus
from arbiter_clients.tui.sidebar.navigator import navigate
from arbiter_protocol.methods.conversations import Update
from arbiter_protocol.methods.shell import CancelShell
from arbiter_protocol.methods.turns import Cancel
from arbiter_protocol.types import Effort

_COLUMNS, _ROWS = 4, 2  # One key moves a border this far.
# The key steps through the levels that every reasoning model takes, and then back to the default.
_NEXT_EFFORT: dict[Effort | None, Effort] = {None: "low", "low": "medium", "medium": "high"}


def perform(window: MainWindow, action: str) -> None:
    context, pane, place = window.context, window.panes.focused, BINDINGS[action].place
    dialog, context.dismissed, context.message = context.dialog, context.message, None
    if place == "input":
        (dialog.field if dialog and dialog.field else pane.composer.editor).act(action)
    elif dialog:
        dialog.act(action)
    else:
        work = IN_PANE[action](pane) if action in IN_PANE else IN_WINDOW[action](window)
        if asyncio.iscoroutine(work):
            context.run(work)


async def _new_task(window: MainWindow) -> None:
    pane = window.panes.focused
    conversation_id, prompt = pane.conversation_id, pane.composer.text
    if not prompt.strip():
        prompt = await window.context.ask(PromptDialog("Prompt for a new task", rows=4)) or ""
    if not prompt:
        return
    window.sidebar.leave()
    if pane.conversation_id == conversation_id:
        pane.composer.editor.set_text(f"/task {prompt}")
        await pane.submit()
    else:  # This conversation may belong to another project.
        pane.composer.give_back(f"/task {prompt}")
        window.context.flash("The task was not started, because the pane changed conversation.", "warning")


def _delete_or_quit(window: MainWindow) -> None:
    composer = window.panes.focused.composer
    if composer.text and window.panes.has_focus:
        composer.editor.act("delete_char")
    else:
        window.context.done.set()


def _send(pane: Pane) -> object:
    popup = pane.composer.editor.popup
    if popup and popup.takes_enter:
        pane.composer.editor.take_choice()
        return None
    return pane.submit()


def _stop(pane: Pane) -> object:
    """The user's own command is stopped before the turn is."""
    if task_id := pane.starting_task:
        pane.starting_task, pane.stopped_task = None, task_id
        return pane.client.call(Cancel(task_id))
    return pane.client.call((CancelShell if pane.state.shell else Cancel)(pane.conversation_id))


def _cancel(pane: Pane) -> object:
    if pane.composer.editor.popup:
        pane.composer.editor.dismiss()
    elif pane.can_stop and not pane.transcript.selected_entry():
        return _stop(pane)
    elif pane.transcript.selected_entry() or not pane.transcript.following:
        pane.transcript.to_bottom()
    elif pane.state.entries and not pane.composer.text and pane.context.pressed_again("cancel", "rewinds"):
        return pane.run_command("/rewind")
    return None


def _clear_or_cancel(pane: Pane) -> object:
    if pane.composer.text or pane.uploads:
        pane.composer.editor.act("kill_buffer")
        pane.uploads.clear()
    elif pane.can_stop:
        return _stop(pane)
    elif pane.context.pressed_again("clear_or_cancel", "quits"):
        pane.context.done.set()
    return None


async def _next_effort(pane: Pane) -> None:
    following = _NEXT_EFFORT.get(pane.state.conversation.effort)
    await pane.client.call(Update(pane.conversation_id, effort=following))
    pane.context.flash(describe_effort(following))


async def _external_editor(window: MainWindow) -> None:
    from arbiter_clients.tui.editor.external import edit

    pane = window.panes.focused
    try:
        with pane.context.display.released():
            text = await edit(pane.composer.text)
    finally:
        window.measure()
    pane.composer.editor.set_edited_text(text)


def _on_selection(pane: Pane, command: str) -> object:
    entry = pane.transcript.selected_entry()
    return pane.run_command(f"/{command} {entry.id if entry else ''}")


IN_WINDOW: dict[str, Callable[[MainWindow], object]] = {
    "help": lambda window: window.panes.focused.run_command("/help"),
    "sidebar": lambda window: window.sidebar.enter_or_leave(),
    "toggle_sidebar": lambda window: window.sidebar.toggle(),
    "toggle_panel": MainWindow.toggle_side_panel,
    "navigator": lambda window: navigate(window.panes.focused),
    "new_conversation": lambda window: window.sidebar.new_conversation(None),
    "new_pane": lambda window: window.panes.split_with_new_conversation(),
    "new_task": _new_task,
    "inbox": lambda window: show_inbox(window.panes.focused),
    "continue_all": lambda window: continue_all(window.panes.focused),
    "inbox_next": lambda window: open_next(window.panes.focused),
    "search": lambda window: window.panes.focused.search(),
    "split_right": lambda window: window.panes.split("vertical"),
    "split_below": lambda window: window.panes.split("horizontal"),
    "next_pane": lambda window: window.panes.cycle_focus(1),
    "previous_pane": lambda window: window.panes.cycle_focus(-1),
    "pane_left": lambda window: window.panes.move_focus(-1, 0),
    "pane_right": lambda window: window.panes.move_focus(1, 0),
    "pane_up": lambda window: window.panes.move_focus(0, -1),
    "pane_down": lambda window: window.panes.move_focus(0, 1),
    "close_pane": lambda window: window.panes.close_pane(),
    "zoom": lambda window: window.panes.zoom(),
    "wider": lambda window: window.panes.grow("vertical", _COLUMNS),
    "narrower": lambda window: window.panes.grow("vertical", -_COLUMNS),
    "taller": lambda window: window.panes.grow("horizontal", _ROWS),
    "shorter": lambda window: window.panes.grow("horizontal", -_ROWS),
    "equalise": lambda window: window.panes.equalise(),
    "repaint": lambda window: window.context.display.clear(),
    "suspend": lambda window: window.context.display.suspend(),
    "external_editor": _external_editor,
    "delete_or_quit": _delete_or_quit,
    "sidebar_new": lambda window: window.sidebar.new_conversation(window.sidebar.selected.folder),
    "sidebar_folder": lambda window: menus.new_folder(window.sidebar),
    "sidebar_menu": lambda window: menus.row_menu(window.sidebar),
    "list_accept": lambda window: window.sidebar.open_row(window.sidebar.selected),
    "list_close": lambda window: window.sidebar.leave(),
    "list_up": lambda window: window.sidebar.move(-1),
    "list_down": lambda window: window.sidebar.move(1),
    "list_page_up": lambda window: window.sidebar.page(-1),
    "list_page_down": lambda window: window.sidebar.page(1),
    "list_first": lambda window: window.sidebar.to_end(-1),
    "list_last": lambda window: window.sidebar.to_end(1),
    "list_delete": lambda window: menus.delete_row(window.sidebar),
}

IN_PANE: dict[str, Callable[[Pane], object]] = {
    "send": _send,
    "steer": lambda pane: pane.submit("steer"),
    "cancel": _cancel,
    "clear_or_cancel": _clear_or_cancel,
    "complete": lambda pane: pane.complete(1),
    "complete_back": lambda pane: pane.complete(-1),
    "completion_up": lambda pane: pane.composer.editor.move_choice(-1),
    "completion_down": lambda pane: pane.composer.editor.move_choice(1),
    "paste_clipboard": pasting.paste_clipboard,
    "queue": lambda pane: pane.run_command("/queue"),
    **permissions.ANSWERS,
    "choose": choices.choose,
    "permissions": permissions.cycle,
    "effort": _next_effort,
    "accept_plan": permissions.accept_plan,
    "diff": lambda pane: pane.run_command("/diff"),
    "land": lambda pane: pane.run_command("/land"),
    "resolve": lambda pane: pane.run_command("/resolve"),
    "page_up": lambda pane: pane.page(-1),
    "page_down": lambda pane: pane.page(1),
    "line_up": lambda pane: pane.transcript.scroll(-1),
    "line_down": lambda pane: pane.transcript.scroll(1),
    "top": lambda pane: pane.transcript.to_top(),
    "bottom": lambda pane: pane.transcript.to_bottom(),
    "select_previous": lambda pane: pane.transcript.select(-1),
    "select_next": lambda pane: pane.transcript.select(1),
    "fold": lambda pane: pane.transcript.toggle_folds(),
    "copy": lambda pane: pane.run_command("/copy"),
    "copy_code": lambda pane: pane.run_command("/copy code"),
    "find_older": Pane.find,
    "find_newer": lambda pane: pane.find(backwards=False),
    "fork": lambda pane: _on_selection(pane, "fork"),
    "rewind": lambda pane: _on_selection(pane, "rewind"),
}
