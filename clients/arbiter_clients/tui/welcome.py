"""What a terminal says and asks when it opens."""

from typing import TYPE_CHECKING

from arbiter_clients.tui.dialogs import ListDialog
from arbiter_clients.tui.drawing import Sheet
from arbiter_clients.tui.transcript import cells
from arbiter_protocol.methods.daemon import TakeNotices
from arbiter_protocol.methods.models import ModelInfo, SetModel

if TYPE_CHECKING:
    from arbiter_clients.tui.app import App


async def welcome(app: "App") -> None:
    pane = app.panes.focused
    for warning in filter(None, [app.client.warning, *app.keymap.problems]):
        pane.transcript.note(warning, "warning")
    for notice in (await app.client.call(TakeNotices())).notices:
        pane.show(notice)
    choice = app.catalogue.default
    if choice.offers and not choice.configured and (picked := await app.ask(ModelOffer(app, choice.offers))):
        await app.client.call(SetModel(picked.id))
        await app.catalogue.refresh()
    if app.client.target.local:
        from arbiter_clients.commands.builtin.transfer import offer_local_history

        await offer_local_history(pane)


class ModelOffer(ListDialog[ModelInfo]):
    """Nobody asked for it, so whatever is typed meanwhile goes to the input behind it."""

    def __init__(self, app: "App", offers: list[ModelInfo]) -> None:
        super().__init__("Choose a model")
        self._app = app
        self._offers = offers

    @property
    def count(self) -> int:
        return len(self._offers)

    def accept(self) -> None:
        self.finish(self._offers[self.index])

    def type(self, text: str) -> bool:
        self._app.panes.focused.composer.editor.insert(text)
        return True

    def draw(self, sheet: Sheet) -> None:
        hint = f" {self._app.keymap.label('list_accept')} chooses · /model changes it later "
        notes = [cells.wrap([("dim", each.note)], min(72, sheet.cols() - 4) - 3) for each in self._offers]
        each = 1 + max(map(len, notes))
        for index, area in self.rows(sheet, self.frame(sheet, 72, each * self.count, hint), each):
            sheet.write(area.row(0), ("", f" {self._offers[index].id}"), over=self.look(index))
            sheet.lines(area.inset(left=3, top=1), notes[index])
