"""What each name in the key table does."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from arbiter_clients.tui import menus
from arbiter_clients.tui.keys import BINDINGS
from arbiter_clients.tui.navigator import navigate
from arbiter_clients.tui.pane import Pane
from arbiter_protocol.errors import invalid
from arbiter_protocol.methods.turns import Cancel

if TYPE_CHECKING:
    from arbiter_clients.tui.app import App

_COLUMNS, _ROWS = 4, 2  # How far one key moves a border.


def perform(app: "App", action: str) -> object:
    """Returns a coroutine if there is more to do."""
    place, dialog = BINDINGS[action].place, app.dialog
    if place == "input":
        field = dialog.field if dialog and dialog.field else app.panes.focused.composer
        field.editor.act(action.replace("_", "-"))
        return None
    if dialog:
        dialog.act(action)
        return None
    return IN_PANE[action](app.panes.focused) if place == "pane" else IN_WINDOW[action](app)


def _enter_sidebar(app: "App") -> None:
    if app.sidebar.focused:
        app.sidebar.leave()
    else:
        app.sidebar.enter()


def _toggle_sidebar(app: "App") -> None:
    app.sidebar.hidden, app.sidebar.focused = not app.sidebar.hidden, False


def _toggle_panel(app: "App") -> None:
    if not app.panel.fits:
        raise invalid("The terminal is too narrow for the side panel.")
    app.panel.wanted = not app.panel.shown


async def _search(app: "App") -> None:
    if query := await app.prompt("Search every message"):
        app.sidebar.leave()
        await app.panes.focused.run_command(f"/chat search {query}")


def _delete_or_quit(app: "App") -> None:
    composer = app.panes.focused.composer
    if composer.text and not app.sidebar.focused:
        composer.editor.act("delete-char")
    else:
        app.done.set()


def _cancel(pane: Pane) -> object:
    if pane.composer.editor.completing:
        pane.composer.editor.dismiss()
    elif pane.running and not pane.transcript.selected_entry():
        return pane.client.call(Cancel(pane.conversation_id))
    else:
        pane.transcript.to_bottom()
    return None


def _clear_or_cancel(pane: Pane) -> object:
    if pane.composer.text or pane.uploads:
        pane.composer.editor.act("kill-buffer")
        pane.uploads.clear()
    elif pane.running:
        return pane.client.call(Cancel(pane.conversation_id))
    else:
        pane.app.flash(f"{pane.app.keymap.label('delete_or_quit')} quits.")
    return None


async def _external_editor(pane: Pane) -> None:
    from arbiter_clients.tui.editor.external import edit

    try:
        with pane.app.display.lent():
            text = await edit(pane.composer.text)
    finally:
        pane.app.painter.measure()
    pane.composer.editor.set_text(text)


def _on_selection(pane: Pane, command: str) -> object:
    entry = pane.transcript.selected_entry()
    return pane.run_command(f"/{command} {entry.id if entry else ''}")


async def find(pane: Pane, query: str = "", backwards: bool = True) -> None:
    if not await pane.transcript.find(query, backwards):
        pane.app.flash("No match in this conversation.", "warning")


IN_WINDOW: dict[str, Callable[["App"], object]] = {
    "help": lambda app: app.panes.focused.run_command("/help"),
    "sidebar": _enter_sidebar,
    "toggle_sidebar": _toggle_sidebar,
    "toggle_panel": _toggle_panel,
    "navigator": navigate,
    "new_conversation": lambda app: menus.new_chat(app, None),
    "search": _search,
    "split_right": lambda app: app.panes.split("vertical"),
    "split_below": lambda app: app.panes.split("horizontal"),
    "next_pane": lambda app: app.panes.cycle(1),
    "previous_pane": lambda app: app.panes.cycle(-1),
    "pane_left": lambda app: app.panes.go(-1, 0),
    "pane_right": lambda app: app.panes.go(1, 0),
    "pane_up": lambda app: app.panes.go(0, -1),
    "pane_down": lambda app: app.panes.go(0, 1),
    "close_pane": lambda app: app.panes.close(),
    "zoom": lambda app: app.panes.zoom(),
    "wider": lambda app: app.panes.grow("vertical", _COLUMNS),
    "narrower": lambda app: app.panes.grow("vertical", -_COLUMNS),
    "taller": lambda app: app.panes.grow("horizontal", _ROWS),
    "shorter": lambda app: app.panes.grow("horizontal", -_ROWS),
    "equalise": lambda app: app.panes.equalise(),
    "repaint": lambda app: app.display.clear(),
    "suspend": lambda app: app.display.suspend(),
    "delete_or_quit": _delete_or_quit,
    "sidebar_new": lambda app: menus.new_chat(app, app.sidebar.selected.folder),
    "sidebar_folder": menus.new_folder,
    "sidebar_menu": menus.row_menu,
    "list_accept": menus.open_row,
    "list_close": lambda app: app.sidebar.leave(),
    "list_up": lambda app: app.sidebar.move(-1),
    "list_down": lambda app: app.sidebar.move(1),
    "list_page_up": lambda app: app.sidebar.page(-1),
    "list_page_down": lambda app: app.sidebar.page(1),
    "list_first": lambda app: app.sidebar.to_end(-1),
    "list_last": lambda app: app.sidebar.to_end(1),
    "list_delete": menus.delete_row,
}

IN_PANE: dict[str, Callable[[Pane], object]] = {
    "send": Pane.submit,
    "steer": lambda pane: pane.submit("steer"),
    "cancel": _cancel,
    "clear_or_cancel": _clear_or_cancel,
    "complete": lambda pane: pane.complete(1),
    "complete_back": lambda pane: pane.complete(-1),
    "external_editor": _external_editor,
    "queue": lambda pane: pane.run_command("/queue"),
    "allow": lambda pane: pane.answer(pane.app.router.seen.approval_id, "allow"),
    "allow_always": lambda pane: pane.answer(pane.app.router.seen.approval_id, "allow", always=True),
    "deny": lambda pane: pane.answer(pane.app.router.seen.approval_id, "deny"),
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
    "find_older": find,
    "find_newer": lambda pane: find(pane, backwards=False),
    "fork": lambda pane: _on_selection(pane, "fork"),
    "rewind": lambda pane: _on_selection(pane, "rewind"),
}
