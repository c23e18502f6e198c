"""An item decides how one entry looks, according to its role."""

from typing import Literal

from msgspec import UNSET

from arbiter_clients.display import tool_calls
from arbiter_clients.display.text import count, one_line
from arbiter_clients.tui.diffs import parsing
from arbiter_clients.tui.screen.cells import Span
from arbiter_clients.tui.transcript.pieces import PieceKind, SplitText, TextPiece
from arbiter_protocol.types import Entry, ToolCall

NoteKind = Literal["info", "warning", "error", "marker"]  # A marker is drawn as a rule.

_PLAIN: tuple[Span, ...] = (("", "  "),)
_INSET: tuple[Span, ...] = (("", "    "),)
_PROMPT: tuple[Span, ...] = (("accent", "▌ "),)
_SHELL: tuple[Span, ...] = (("warning", "▌ "),)
_DELEGATED: tuple[Span, ...] = (("border", "  ┆ "),)
_MARKS = {"complete": ("success", "✓"), "failed": ("error", "✗"), "interrupted": ("warning", "■")}
_ANSWERS = {"allow": "allowed", "deny": "denied"}
_PREVIEW_CHARS = 600
_DIFF_HEADER_LINES, _DIFF_LINES = 3, 12
_SHELL_LINES = 16
_CUT_CHARS = 100_000  # At most this much is cut into pieces at one go.


class TranscriptItem:
    """An item shows an entry or, while `live`, what has streamed so far. `EntryWindow` sets the public fields."""

    def __init__(self, entry: Entry, live: bool = False) -> None:
        self.entry = entry
        self.live = live
        self.started = False  # A live call has started once it no longer waits.
        self.call: ToolCall | None = None
        self.named = False  # Its agent is not the conversation's own.
        self.tight = False  # No blank row sets it off from the item before.
        self.open: bool | None = None  # This overrides the transcript's choice of folding.
        self._texts: dict[tuple[str, tuple[Span, ...]], SplitText] = {}
        self._made_from: object = UNSET
        self._pieces: list[TextPiece] = []

    @property
    def visible(self) -> bool:
        entry = self.entry
        return entry.role != "assistant" or bool(entry.text or entry.reasoning) or entry.status != "complete"

    def is_open(self, unfolded: bool) -> bool:
        return unfolded if self.open is None else self.open

    @property
    def needs_cutting(self) -> bool:
        """This is true if more of a reply came at once than a frame has time to cut into pieces."""
        entry = self.entry
        return entry.role == "assistant" and len(entry.text) - len(self._markdown().text) > _CUT_CHARS

    def cut_more(self) -> None:
        self._markdown().update(self.entry.text[: len(self._markdown().text) + _CUT_CHARS])

    def wants_rest(self, unfolded: bool) -> bool:
        """Return whether the text on show stops short, because the daemon clipped it."""
        return self.entry.clipped and (self.entry.role not in ("tool", "summary") or self.is_open(unfolded))

    def pieces(self, unfolded: bool) -> list[TextPiece]:
        progress = (self.live, self.started, self.needs_cutting)
        inputs = (self.entry, self.call, progress, self.named, self.tight, self.is_open(unfolded))
        if inputs != self._made_from:
            self._made_from = inputs
            body = self._body(self.is_open(unfolded)) if self.visible else []
            if body and self.wants_rest(unfolded):
                body.append(self._line(("dim", "… loading the rest")))
            around = self._gutter(()) if self.entry.role != "user" else ()
            self._pieces = [TextPiece("line", gutter=around, gap=not self.tight), *body] if body else []
        return self._pieces

    def _markdown(self) -> SplitText:
        return self._split("text", "markdown", "", _PLAIN)

    def _body(self, is_open: bool) -> list[TextPiece]:
        entry = self.entry
        match entry.role:
            case "user":
                return self._prompt()
            case "assistant":
                return self._reply(is_open)
            case "tool":
                return self._tool(is_open)
            case "shell":
                return self._shell(is_open)
            case "summary":
                whose = f"{entry.agent}'s earlier" if self.named else "earlier"
                rule = self._rule(f"{'▾' if is_open else '▸'} {whose} messages summarised")
                return [rule, *(self._markdown().update(entry.text) if is_open else [])]
            case "trim" | "reset":
                return [self._rule(entry.text[:_PREVIEW_CHARS].rstrip(".") or entry.role)]
        style = "dim" if entry.status == "complete" else _MARKS[entry.status][0]
        return [*self._split("text", "plain", style, _PLAIN).update(entry.text)]

    def _prompt(self) -> list[TextPiece]:
        entry = self.entry
        gutter = _PLAIN if entry.depth else _PROMPT
        to = [self._line(("agent", f"→ {one_line(entry.agent)}"), gutter=gutter)] if self.named else []
        text = self._split("text", "plain", "dim" if entry.depth else "bold", gutter).update(entry.text)
        files = [
            self._line(("accent", f"+ {one_line(each.name)}"), after=f" · {count(each.size)}B", gutter=gutter)
            for each in entry.attachments
        ]
        return [*to, *text, *files]

    def _reply(self, is_open: bool) -> list[TextPiece]:
        entry = self.entry
        pieces = [self._line(("agent", one_line(entry.agent)))] if self.named else []
        if entry.reasoning:
            thinking = self.live and not entry.text
            title = f"{'▾' if is_open else '▸'} {'Thinking…' if thinking else 'Thought'}"
            gist = "" if is_open or thinking else one_line(entry.reasoning[:_PREVIEW_CHARS])
            pieces.append(self._line(("dim", f"{title}  "), ("reasoning", gist)))
            if is_open:
                pieces += self._split("reasoning", "plain", "reasoning", _INSET).update(entry.reasoning)
            elif thinking:
                pieces.append(self._tail(entry.reasoning, "reasoning"))
            if entry.text:
                pieces.append(TextPiece("line", gutter=self._gutter(()), gap=True))
        if self.needs_cutting:
            pieces += [*self._markdown().pieces, self._line(("dim", "…")), self._tail(entry.text, "")]
        else:
            pieces += self._markdown().update(entry.text)
        if entry.status != "complete":
            style, mark = _MARKS[entry.status]
            pieces.append(self._line((style, f"{mark} {entry.status}")))
        return pieces

    def _tool(self, is_open: bool) -> list[TextPiece]:
        entry = self.entry
        style, mark = _MARKS[entry.status]
        if self.live:
            style, mark = ("accent", "●") if self.started else ("dim", "○")
        about = tool_calls.subject(self.call) if self.call else one_line(entry.path or "")
        name = one_line(entry.tool or "tool")
        title = (style, f"{mark} "), ("bold", name), ("", f" {about}".rstrip())
        pieces = [self._line(*title, after=self._answer() + self._outcome())]
        if is_open:
            if entry.answer:
                pieces.append(self._line(("dim", f"Answered by {one_line(entry.answer.by)}"), gutter=_INSET))
            if self.call:
                arguments = tool_calls.listing(self.call)
                pieces += self._split("call", "plain", "dim", _INSET).update(arguments)
            pieces += self._split("text", "output", "", _INSET).update(entry.text)
            pieces += self._diff(entry.diff)
        elif entry.diff:
            pieces += self._diff_preview()
        elif entry.answer and entry.answer.decision == "deny":
            pieces += [self._tail(entry.answer.reason, "dim")] if entry.answer.reason else []
        elif entry.text.strip() and (self.live or entry.status != "complete"):
            pieces.append(self._tail(entry.text, "dim"))
        return pieces

    def _shell(self, is_open: bool) -> list[TextPiece]:
        """Show a command that the user ran, and the end of its output unless it is open."""
        entry, command = self.entry, f"!{self.entry.command}"
        pieces = [*self._split("command", "plain", "bold", _SHELL).update(command)]
        output = entry.text[len(command) + 1 :].rstrip("\n")
        if not is_open:
            whole, output = (
                output,
                "\n".join(output[-_SHELL_LINES * _PREVIEW_CHARS :].split("\n")[-_SHELL_LINES:]),
            )
            if len(output) < len(whole):
                hidden = whole.count("\n") - output.count("\n")
                more = "earlier output" if self.live or not hidden else f"{hidden:,} earlier lines"
                pieces.append(self._line(("dim", f"▸ {more}")))
        if not self.live and entry.status != "complete":
            output, _, reason = output.rpartition("\n")
            style, mark = _MARKS[entry.status]
            end = [self._line((style, f"{mark} {one_line(reason).strip('[]')}"))]
        else:
            end = [] if output or self.live else [self._line(("success", "✓"), ("dim", " no output"))]
        return [*pieces, *self._split("text", "output", "", _PLAIN).update(output), *end]

    def _answer(self) -> str:
        return f" · {_ANSWERS[self.entry.answer.decision]}" if self.entry.answer else ""

    def _outcome(self) -> str:
        entry = self.entry
        if entry.diff:
            added, removed = (entry.diff.count(f"\n{sign}", max(0, entry.diff.find("@@"))) for sign in "+-")
            return f" · +{added} −{removed}"
        if self.live or not entry.text or entry.status != "complete":
            return ""
        lines = entry.text.rstrip("\n").count("\n") + 1
        return f" · {lines:,}{'+' if entry.clipped else ''} {'lines' if lines > 1 else 'line'}"

    def _diff_preview(self) -> list[TextPiece]:
        lines = self.entry.diff.removesuffix("\n").split("\n")
        shown = _DIFF_HEADER_LINES + _DIFF_LINES
        pieces = self._diff("\n".join(line[:_PREVIEW_CHARS] for line in lines[:shown]))
        if len(lines) > shown:
            pieces.append(self._line(("dim", f"▸ {len(lines) - shown:,} more")))
        return pieces

    def _diff(self, diff: str) -> list[TextPiece]:
        gutter = self._gutter(_INSET)
        return [
            TextPiece("diff", "\n".join(line.text for line in chunk.lines), gutter=gutter, chunk=chunk)
            for chunk in parsing.parse(diff)
        ]

    def _gutter(self, own: tuple[Span, ...]) -> tuple[Span, ...]:
        if not self.entry.depth:
            return own
        return _DELEGATED + (_PLAIN if own == _INSET else ())

    def _split(self, field: str, kind: PieceKind, style: str, gutter: tuple[Span, ...]) -> SplitText:
        key = (field, self._gutter(gutter))
        if key not in self._texts:
            self._texts[key] = SplitText(kind, style, key[1])
        return self._texts[key]

    def _line(self, *spans: Span, after: str = "", gutter: tuple[Span, ...] = _PLAIN) -> TextPiece:
        return TextPiece("line", after, gutter=self._gutter(gutter), spans=spans)

    def _rule(self, text: str) -> TextPiece:
        return TextPiece("rule", text, "dim", self._gutter(_PLAIN))

    def _tail(self, text: str, style: str) -> TextPiece:
        return TextPiece("tail", text[-_PREVIEW_CHARS:], style, self._gutter(_INSET))


class TranscriptNote(TranscriptItem):
    """A note is text that only this pane shows. It follows the entry `after`, or the live items if that is None."""

    def __init__(self, text: str, kind: NoteKind, after: int | None) -> None:
        super().__init__(Entry(0, "", "note", text, "complete"))
        self.after = after
        self._kind = kind

    def _body(self, is_open: bool) -> list[TextPiece]:
        if self._kind == "marker":
            return [self._rule(self.entry.text)]
        style = "" if self._kind == "info" else self._kind
        return [*self._split("text", "plain", style, _PLAIN).update(self.entry.text)]
