"""The card that shows a tool call which waits for a person."""

from arbiter_clients.tui.drawing import Area, Sheet, Target
from arbiter_clients.tui.keymap import Keymap
from arbiter_clients.tui.transcript import cells, markdown
from arbiter_clients.tui.transcript.cells import Row
from arbiter_protocol.types import Approval

_RULE_ROWS = 2  # A longer rule scrolls with the detail, so as not to crowd it out.


class Card:
    """`legible` says that some of the detail was on screen the last time the card was drawn."""

    def __init__(self, approval: Approval, keymap: Keymap) -> None:
        self.approval = approval
        self.legible = False
        self._keymap = keymap
        self._top = self._height = self._width = 0
        self._body: list[Row] = []
        self._foot: list[Row] = []

    def rows(self, width: int) -> int:
        """How many it takes to show everything."""
        if width != self._width:
            self._width = width
            self._lay_out(width - 2)
        return 1 + len(self._body) + len(self._foot)

    def scroll(self, lines: int) -> bool:
        """Returns whether it moved."""
        before, self._top = self._top, max(0, min(self._top + lines, len(self._body) - self._height))
        return self._top != before

    def page(self, direction: int) -> bool:
        return self.scroll(direction * max(1, self._height - 1))

    def draw(self, sheet: Sheet, area: Area, waiting: int) -> None:
        body, foot = area.inset(1, 1, top=1).take_bottom(min(len(self._foot), area.height - 2))
        self._height, self.legible = body.height, body.height > 0 and body.width > 0
        self.scroll(0)
        count = f" (1 of {waiting})" if waiting > 1 else ""
        title = f" {self.approval.agent} asks to use {self.approval.tool}{count} "
        place = ""
        if len(self._body) > body.height:
            span = f"{self._top + 1}–{self._top + body.height} of {len(self._body)}"
            place = f" {span} · {self._keymap.label('page_down')} "
        sheet.write(
            area.row(0), ("warning", "━"), ("bold", title), right=[("warning", place)], fill=("warning", "━")
        )
        sheet.lines(body, self._body[self._top : self._top + body.height])
        sheet.lines(foot, self._foot)
        sheet.targets.append(Target(area, wheel=self.scroll))

    def _lay_out(self, width: int) -> None:
        approval, label = self.approval, self._keymap.label
        self._body = cells.wrap([("error", approval.warning)], width) if approval.warning else []
        if approval.summary and approval.summary not in approval.detail:
            self._body += cells.wrap([("", approval.summary)], width)
        self._body += markdown.code_rows(approval.detail or repr(approval.arguments), approval.syntax, width)
        keys = [("accent", label("allow")), ("", " allow   "), ("accent", label("deny")), ("", " deny")]
        self._foot = cells.wrap(keys, width)
        if approval.always:
            key = [("accent", label("allow_always")), ("", " always allow ")]
            rule = cells.wrap([*key, ("bold", approval.always)], width)
            if len(rule) > _RULE_ROWS:
                self._body += cells.wrap([("", "Rule: "), ("bold", approval.always)], width)
                rule = cells.wrap([*key, ("", "the rule above")], width)
            self._foot += rule
