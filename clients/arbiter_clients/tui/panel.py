"""The side panel: facts about the focused pane."""

from typing import TYPE_CHECKING

from arbiter_clients.text import count
from arbiter_clients.tui.drawing import Area, Sheet
from arbiter_clients.tui.pane_view import fullness
from arbiter_clients.tui.transcript import cells
from arbiter_clients.tui.transcript.cells import Row
from arbiter_protocol import events

if TYPE_CHECKING:
    from arbiter_clients.tui.app import App


class Panel:
    """`wanted` is None until the user has chosen. Each frame sets `fits` and `shown`."""

    def __init__(self, app: "App") -> None:
        self.wanted: bool | None = None
        self.fits = self.shown = False
        self._app = app

    async def refresh(self) -> None:
        pass

    def hear(self, event: events.HomeEvent) -> None:
        pass

    def draw(self, sheet: Sheet, area: Area) -> None:
        pane = self._app.panes.focused
        if not pane.mirror:
            return
        conversation, use = pane.mirror.state.conversation, pane.mirror.state.context.get(pane.agent)
        context: list[Row] = [[("", fullness(use)[1] or "Nothing sent yet")]]
        if use and use.window:
            filled = min(area.width, round(area.width * use.tokens / use.window))
            context.append([("accent", "━" * filled), ("border", "─" * (area.width - filled))])
        cost = f" · ${conversation.cost:.{4 if conversation.cost < 1 else 2}f}" if conversation.cost else ""
        sections: dict[str, list[Row]] = {
            "Agent": [[("", pane.agent)]],
            "Model": cells.wrap([("", pane.model)], area.width),
            "Context": context,
            "Spent": [[("", f"{count(conversation.total_tokens)} tokens{cost}")]],
            "Workspace": cells.wrap([("", conversation.cwd or "None")], area.width),
        }
        sheet.lines(
            area, [row for name, rows in sections.items() if rows for row in ([("dim", name)], *rows, [])]
        )
