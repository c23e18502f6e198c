"""The preview shows enough of one item of the inbox to answer it."""

import urwid

from arbiter_clients.connection.mirror import Mirror
from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.panes.approval import ApprovalCard, current_card
from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Row
from arbiter_clients.tui.screen.widgets import line, lines, pile, styled
from arbiter_clients.tui.transcript import markdown
from arbiter_protocol import events
from arbiter_protocol.types import MESSAGE_ROLES, Entry

_SHOWN_CHARS = 20_000


class ItemPreview:
    """A preview follows one conversation, and shows its first approval, or else its last reply or error."""

    def __init__(self, context: TuiContext, conversation_id: int) -> None:
        self.conversation_id = conversation_id
        self.card: ApprovalCard | None = None
        self.drawn_entry: Entry | None = None
        self._context = context
        self._mirror: Mirror | None = None
        self._entry: Entry | None = None
        self._rows: list[Row] = []
        self._top = self._width = self._height = 0
        self._closed = False
        context.spawn("preview", self._attach(), quiet=True)

    def close(self) -> None:
        self._closed = True
        if mirror := self._mirror:
            self._context.spawn("detach", self._context.client.detach(mirror, self._on_event), quiet=True)

    def page(self, direction: int) -> None:
        if self.card:
            self.card.page(direction)
        else:
            top = self._top + direction * max(1, self._height - 1)
            self._top = max(0, min(top, len(self._rows) - self._height))

    def layout(self, width: int, height: int) -> urwid.Widget:
        if self.card and self._mirror:
            rows = min(height, self.card.rows(width))
            return pile((rows, self.card.layout(width, rows, len(self._mirror.state.approvals))))
        if (self._entry, width) != (self.drawn_entry, self._width):
            self._rows = _wrap(self._entry, width - 2) if self._entry else []
            self.drawn_entry, self._width, self._top = self._entry, width, 0
        self._height = max(0, height - 1)
        end, place = self._top + self._height, ""
        if len(self._rows) > self._height:
            place = (
                f" {self._top + 1}–{end} of {len(self._rows)} · {self._context.keymap.label('page_down')} "
            )
        rule = line(width, right=(("dim", place),), fill=("border", "─"))
        return styled(rule, *lines(width, self._rows[self._top : end], indent=1))

    async def _attach(self) -> None:
        self._mirror = await self._context.client.attach(self.conversation_id)
        self._mirror.listeners.append(self._on_event)
        self._on_event(self._mirror.state)
        if self._closed:
            self.close()

    def _on_event(self, event: events.Event) -> None:
        assert self._mirror
        state = self._mirror.state
        self.card = current_card(self.card, state.approvals, self._context.keymap)
        self._entry = None if state.turn else next(filter(_can_end_a_turn, reversed(state.entries)), None)
        self._context.redraw()


def _can_end_a_turn(entry: Entry) -> bool:
    is_error = entry.role == "notice" and entry.status != "complete"
    return is_error or (entry.role in MESSAGE_ROLES and not entry.depth)


def _wrap(entry: Entry, width: int) -> list[Row]:
    text = entry.text[:_SHOWN_CHARS]
    if entry.role == "assistant":
        return markdown.render(text, width)
    return cells.wrap([("error" if entry.status == "failed" else "warning", text)], width)
