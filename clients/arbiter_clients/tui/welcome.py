"""What a terminal says and asks when it opens."""

from typing import TYPE_CHECKING

from arbiter_clients.tui.drawing import Sheet
from arbiter_clients.tui.questions import Question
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
        await app.client.call(SetModel(picked))
        await app.catalogue.refresh()
    if app.client.target.local:
        from arbiter_clients.commands.builtin.transfer import offer_local_history

        app.spawn("import", offer_local_history(pane))  # It holds no input, so its question is unexpected.


class ModelOffer(Question):
    def __init__(self, app: "App", offers: list[ModelInfo]) -> None:
        super().__init__(app, "Choose a model", {each.id: each.id for each in offers}, "", expected=False)
        self._offers = offers

    def draw(self, sheet: Sheet) -> None:
        hint = f"{self.hint}· /model changes it later "
        notes = [cells.wrap([("dim", each.note)], min(72, sheet.cols() - 4) - 3) for each in self._offers]
        each = 1 + max(map(len, notes))
        for index, area in self.rows(sheet, self.frame(sheet, 72, each * self.count, hint), each):
            sheet.write(area.row(0), ("", f" {self._offers[index].id}"), over=self.look(index))
            sheet.lines(area.inset(left=3, top=1), notes[index])
