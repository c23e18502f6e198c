"""An approval card shows a tool call that waits for the user's decision."""

from collections.abc import Sequence

import urwid

from arbiter_clients.tui.diffs import parsing
from arbiter_clients.tui.diffs.drawing import LazyRows
from arbiter_clients.tui.diffs.parsing import DiffChunk
from arbiter_clients.tui.keys.keymap import Keymap
from arbiter_clients.tui.screen import cells
from arbiter_clients.tui.screen.cells import Row
from arbiter_clients.tui.screen.widgets import MouseArea, line, lines, styled
from arbiter_clients.tui.transcript import markdown
from arbiter_protocol.types import Approval

_RULE_ROWS = 2  # A longer rule scrolls with the detail, so as not to crowd it out.
_DETAIL_ROWS = 3  # The less common answers are left out if the detail would get fewer rows than this.


class ApprovalCard:
    """A card has a title, a detail that scrolls, and the keys that answer it."""

    def __init__(self, approval: Approval, keymap: Keymap) -> None:
        self.approval = approval
        self.legible = False  # Some of the detail was on screen in the last frame.
        self._mouse_area = MouseArea(self.scroll)
        self._keymap = keymap
        self._top = self._height = self._width = 0
        self._body = LazyRows([], 0)
        self._foot: list[Row] = []
        self._auto_offer: list[Row] = []
        self._short_foot: list[Row] = []

    def rows(self, width: int) -> int:
        """Return how many rows it takes to show everything."""
        if width != self._width:
            self._width = width
            self._wrap(width - 2)
        return 1 + len(self._body) + len(self._foot) + len(self._auto_offer)

    def scroll(self, by: int) -> bool:
        """Return whether the detail moved."""
        before, self._top = self._top, max(0, min(self._top + by, len(self._body) - self._height))
        return self._top != before

    def page(self, direction: int) -> bool:
        return self.scroll(direction * max(1, self._height - 1))

    def layout(self, width: int, height: int, waiting: int) -> urwid.Widget:
        room = height - 1 - min(len(self._body), _DETAIL_ROWS)
        fitting = (each for each in (self._foot + self._auto_offer, self._foot) if len(each) <= room)
        foot = next(fitting, self._short_foot[: max(0, height - 2)])
        self._height = max(0, height - 1 - len(foot))
        self.legible = self._height > 0 and width > 2
        self.scroll(0)
        count = f" (1 of {waiting})" if waiting > 1 else ""
        title = ("bold", f" {self.approval.agent} asks to use {self.approval.tool}{count} ")
        end, place, bar = self._top + self._height, "", ("warning", "━")
        if len(self._body) > self._height:
            place = f" {self._top + 1}–{end} of {len(self._body)} · {self._keymap.label('page_down')} "
        head = line(width, bar, title, right=(("warning", place),), fill=bar)
        shown = lines(width - 1, self._body.between(self._top, end) + foot, indent=1)
        return self._mouse_area.around(styled(head, *shown))

    def _wrap(self, width: int) -> None:
        approval = self.approval
        parts: list[DiffChunk | list[Row]] = []
        if approval.warning:
            parts.append(cells.wrap([("error", approval.warning)], width))
        if approval.summary and (approval.syntax == "diff" or approval.summary not in approval.detail):
            parts.append(cells.wrap([("", approval.summary)], width))
        if approval.syntax == "diff" and approval.detail:
            parts += parsing.parse(approval.detail, with_names=bool(approval.other_call_ids), brief=True)
        else:
            parts.append(
                markdown.code_rows(approval.detail or repr(approval.arguments), approval.syntax, width)
            )
        answers = {"allow": "allow", "deny": "deny", "deny_with_reason": "deny with a reason"}
        keys = [self._key(action, words) for action, words in answers.items()]
        self._foot, self._short_foot = _flow(keys, width), _flow(keys[:2], width)
        if approval.always:
            always = [*self._key("allow_always", "always allow "), ("bold", approval.always)]
            if len(cells.wrap(always, width)) > _RULE_ROWS:
                parts.append(cells.wrap([("", "Rule: "), ("bold", approval.always)], width))
                always = self._key("allow_always", "always allow the rule above")
            self._foot += _flow([always, self._key("edit_rule", "edit the rule")], width)
            self._short_foot += cells.wrap(always, width)
        self._body = LazyRows(parts, width)
        if approval.auto:
            here = self._key("auto_conversation", "auto for this conversation")
            self._auto_offer = _flow([here, self._key("auto_project", "for this project")], width)
            self._auto_offer += cells.wrap([("dim", approval.auto)], width)

    def _key(self, action: str, words: str) -> Row:
        return [("accent", self._keymap.label(action)), ("", f" {words}")]


def _flow(choices: list[Row], width: int) -> list[Row]:
    """Set choices side by side. A new row starts between two choices, rather than inside one."""
    rows: list[Row] = []
    for choice in choices:
        if rows and cells.width_of(cells.text_of(joined := [*rows[-1], ("", "   "), *choice])) <= width:
            rows[-1] = joined
        else:
            rows += cells.wrap(choice, width)
    return rows


def current_card(
    card: ApprovalCard | None, approvals: Sequence[Approval], keymap: Keymap
) -> ApprovalCard | None:
    """Return a card for the first approval. `card` is kept if it shows that one, so its scroll position stays."""
    if not approvals:
        return None
    return card if card and card.approval == approvals[0] else ApprovalCard(approvals[0], keymap)
