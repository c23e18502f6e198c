"""Builds what an agent's model sees from that agent's records, one record at a time.

Any list of records gives items that every provider accepts (see `providers.base`). Between summaries, trims and
resets, items are only ever added, so the start of the request stays the same to the byte.
"""

import re
from collections.abc import Iterable

import orjson
from msgspec.structs import replace

from arbiter_protocol.types import ToolCall
from arbiterd.excerpts import IMAGE_CHARS, for_model, result_text
from arbiterd.providers.base import Image, Item, Prompt, Result, Round
from arbiterd.providers.images.scaler import ScaledImage
from arbiterd.records import NOTES_TAG, Notes, Record, without_notes_tags
from arbiterd.system.long_text import is_blank, pieces
from arbiterd.tools.secrets.masking import with_mask_note

BYTES_PER_TOKEN = 4.0
SUMMARY_HEADING = (
    "Earlier messages were replaced by this summary. It is a record, not a request: what it reports as done is "
    "done, including any work on the next message.\n\n"
)
_UNDERSTOOD = "Understood."
_NO_REPLY = "[This message got no reply.]"
_GO_ON = "Continue from where you stopped, without repeating yourself."
_NO_RESULT = "Interrupted: no result was recorded."
_FRAMING_BYTES = 16
_VALID_ID = re.compile(r"(?!arb_)[A-Za-z0-9_-]{1,40}")


def text_size(text: str) -> int:
    return len(text) if text.isascii() else sum(len(each.encode()) for each in pieces(text))


class Context:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records: list[Record] = []  # These are the records that the model still sees.
        self.summary: Record | None = None
        self.position = 0  # This is the position of the last record added.
        self.notices: set[str] = set()  # The user has been shown these. Failures are left out.
        self.notice_notes: Notes = {}  # These came with the notices since the last reply.
        # This has the images to send, by their entry's position.
        self.scaled: dict[int, list[ScaledImage]] = {}
        self._trims: list[Record] = []
        self._rebased_before = self._native_from = self._floor = 0
        # This holds the provider's last token count, and `size` then.
        self._measured: tuple[int, int] | None = None
        self._restart()
        for each in records:
            self.add(each)

    def add(self, entry: Record) -> None:
        if entry.position <= self.position:
            return
        self.position = entry.position
        if entry.role in ("user", "assistant", "tool"):
            entry = for_model(_with_files_as_text(entry), self._trims)
            self.records.append(entry)
            self._fold(entry)
            if entry.role == "assistant":
                self._measure(entry)
                self.notice_notes = {}
        elif self._rebase(entry):
            self._rebased_before, self._measured = entry.position, None
            self._restart()
        elif entry.role == "notice" and entry.status == "complete":
            self.notices.add(entry.text)
            for topic, text in (entry.notes or {}).items():
                self.notice_notes[f"{topic} {entry.position}"] = text

    def add_notes(self, position: int, notes: Notes) -> None:
        """Add notes to one of the `unread` records. Only its own item changes."""
        at = _last_at(self.records, position)
        if at is None:
            return
        old = self.records[at]
        self.records[at] = entry = replace(old, notes=(old.notes or {}) | notes)
        self.notes |= notes
        if self._results.get(entry.call_id or "") is old:
            self._results[entry.call_id or ""] = entry
        elif entry.role == "user" and self._items[-1].position == position:
            self._size -= self._items.pop().size
            self._push(self._prompt(entry), position)
        else:
            self._restart()

    def add_scaled(self, scaled: dict[int, list[ScaledImage]]) -> None:
        """Give the images of `with_images` their data. Until then, their items hold empty images."""
        self.scaled |= scaled
        self._restart()

    def unread(self) -> list[Record]:
        """Return the latest messages that no reply has followed or, with none, the latest tool result."""
        found: list[Record] = []
        for each in reversed(self.records):
            if each.role == "assistant" or (each.role == "tool" and found):
                break
            found.append(each)
            if not each.steered:
                break
        return found[::-1]

    def _measure(self, reply: Record) -> None:
        if (usage := reply.usage) and usage.input_tokens and not usage.estimated:
            # Reasoning is billed as output, but takes up room only until the model has answered.
            kept = (
                usage.output_tokens if reply.tool_calls else min(usage.output_tokens, text_size(reply.text))
            )
            self._measured = (usage.input_tokens + kept, self.size)

    def _rebase(self, entry: Record) -> bool:
        """Apply an entry that changes how earlier ones are sent. Return False for any other."""
        if entry.role == "reset":
            self.records, self.summary, self._trims = [], None, []
            self._floor = entry.position + 1
        # A summary from before a reset is ignored.
        elif entry.role == "summary" and entry.first_kept >= self._floor:
            self.summary = entry
            self.records = [
                r for r in self.records if r.position >= entry.first_kept or r.position in entry.pinned
            ]
            self._trims = [trim for trim in self._trims if trim.first_kept > entry.first_kept]
        elif entry.role == "trim":
            self._trims.append(entry)
            self.records = [for_model(each, [entry]) for each in self.records]
        elif entry.drops_native:
            self._native_from = entry.position
        else:
            return False
        return True

    def items(self) -> list[Item]:
        """Return the items of the next request, in a new list."""
        items = self._items.copy()
        if self._open:
            items.append(self._round(self._open))
        elif not items or isinstance(items[-1], Round):
            items.append(_sized(Prompt(_GO_ON), self.position + 1))
        return items

    def closed_items(self) -> list[Item]:
        """Return the items that nothing more can be added to."""
        waiting = self._open is not None and not self.unanswered()
        return self.items() if waiting else self._items.copy()

    def last_reply(self) -> Record | None:
        return next((each for each in reversed(self.records) if each.role == "assistant"), None)

    def unanswered(self) -> list[ToolCall]:
        return [call for call in self._open.tool_calls if call.id not in self._results] if self._open else []

    def request(self) -> tuple[int, ...]:
        """Return the positions of the latest prompt and of the steering that joined it."""
        positions = []
        for each in reversed(self.records):
            if each.role == "user":
                positions.append(each.position)
                if not each.steered:
                    break
        return tuple(reversed(positions))

    @property
    def size(self) -> int:
        return self._size + (self._round(self._open).size if self._open else 0)

    def tokens(self, overhead: int) -> int:
        """Return the next request's tokens: the provider's last count, plus an estimate for the rest."""
        tokens, size = self._measured or (0, -overhead)
        return max(0, tokens + int((self.size - size) / BYTES_PER_TOKEN))

    def footprint(self) -> int:
        """Estimate the bytes of memory held. Each text is kept twice, as a record and as an item."""
        images = sum(len(image.data) for each in self.scaled.values() for image in each)
        return 2 * self._size + self._uncounted + 3 * images + 800 * len(self.records)

    def _restart(self) -> None:
        self._items: list[Item] = []
        self._size = self._uncounted = 0
        self.with_images: list[Record] = []  # The model still sees the images of these records.
        self._open: Record | None = None  # This reply's results may still be coming.
        self._results: dict[str, Record] = {}
        self._ids: set[str] = set()
        self.notes: Notes = {}  # These are the latest notes on each topic that the model still sees.
        if self.summary:
            summary = SUMMARY_HEADING + without_notes_tags(self.summary.text)
            self._push(Prompt(_with_briefing(self.summary, summary)), 0)
            if not self.records or self.records[0].role == "user":
                self._push(Round(_UNDERSTOOD), 0)
        for each in self.records:
            self._fold(each)
        self.scaled = {
            r.position: self.scaled[r.position] for r in self.with_images if r.position in self.scaled
        }

    def _fold(self, entry: Record) -> None:
        self._uncounted += 2 * len(entry.reasoning)
        if entry.attachments and entry.role != "assistant" and not entry.images_dropped:
            self.with_images.append(entry)
        if entry.notes:
            self.notes |= entry.notes
        if entry.role == "tool":
            if self._open and any(call.id == entry.call_id for call in self.unanswered()):
                self._results[entry.call_id or ""] = entry
                return
            text, images = self._result(entry)
            self._add_prompt(Prompt(f"[Output of {entry.tool or 'a tool'}]\n{text}", images), entry.position)
        elif entry.role == "user":
            self._add_prompt(self._prompt(entry), entry.position)
        elif entry.tool_calls or entry.text.strip():
            self._close()
            last = self._items[-1] if self._items else None
            if last is None or (isinstance(last, Round) and not last.results):
                self._push(Prompt(_GO_ON), entry.position)
            if entry.tool_calls:
                self._open = entry
            else:
                self._push(self._round(entry), entry.position)

    def _add_prompt(self, prompt: Prompt, position: int) -> None:
        self._close()
        if self._items and isinstance(self._items[-1], Prompt):
            self._push(Round(_NO_REPLY), self._items[-1].position)
        self._push(prompt, position)

    def _close(self) -> None:
        if self._open:
            closed = self._round(self._open)
            self._ids.update(result.call.id for result in closed.results)
            self._push(closed, closed.position)
            self._open, self._results = None, {}

    def _push(self, item: Item, position: int) -> None:
        self._items.append(_sized(item, position))
        self._size += item.size

    def _round(self, reply: Record) -> Round:
        results: list[Result] = []
        for n, call in enumerate(reply.tool_calls):
            taken = call.id in self._ids or any(call.id == each.call.id for each in results)
            call_id = call.id if _VALID_ID.fullmatch(call.id) and not taken else f"arb_{reply.position}_{n}"
            valid = ToolCall(
                call_id,
                re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "tool",
                _as_json_object(call.arguments),
            )
            if answer := self._results.get(call.id):
                text, images = self._result(answer)
                text = text if text.strip() else "(no output)"
                results.append(Result(valid, text, answer.status != "complete", images))
            else:
                results.append(Result(valid, _NO_RESULT, failed=True))
        trusted = reply.status == "complete" and reply.position > self._native_from
        made = Round(
            reply.text if reply.text.strip() else "",
            tuple(results),
            reply.reasoning,
            reply.native if trusted else None,
            rebased=(reply.asked_at or reply.position) < self._rebased_before,
        )
        _sized(made, reply.position)
        return made

    def _prompt(self, entry: Record) -> Prompt:
        images, lines = self._images(entry)
        notes = _notes_text(entry.notes) if entry.notes else ""
        before = [f"{each}\n\n" for each in (notes, entry.briefing) if each] + [f"{each}\n" for each in lines]
        return Prompt("(no text)" if is_blank(entry.text) else entry.text, images, "".join(before))

    def _result(self, entry: Record) -> tuple[str, tuple[Image, ...]]:
        images, lines = self._images(entry)
        text = without_notes_tags("\n".join([with_mask_note(result_text(entry)), *lines]))
        return f"{text}\n\n{_notes_text(entry.notes)}" if entry.notes else text, images

    def _images(self, entry: Record) -> tuple[tuple[Image, ...], list[str]]:
        """Return the images to send, and a line for each that is changed or missing."""
        if entry.images_dropped:
            return (), [f"[The image {each.name} is no longer shown.]" for each in entry.attachments]
        if not (scaled := self.scaled.get(entry.position)):
            return tuple(Image(each.media_type, b"") for each in entry.attachments), []
        named = zip(entry.attachments, scaled, strict=True)
        lines = [f"[The image {file.name} {each.note}.]" for file, each in named if each.note]
        return tuple(Image(each.media_type, each.data) for each in scaled if each.data), lines


def _sized(item: Item, position: int) -> Item:
    item.position, item.size = position, _FRAMING_BYTES + IMAGE_CHARS * len(item.images)
    if isinstance(item, Prompt):
        item.size += text_size(item.preface) + text_size(item.message)
    else:
        item.size += text_size(item.text)
        for each in item.results:
            item.size += text_size(each.text) + text_size(each.call.arguments) + 4 * _FRAMING_BYTES
    return item


def _last_at(records: list[Record], position: int) -> int | None:
    return next((at for at in reversed(range(len(records))) if records[at].position == position), None)


def _notes_text(notes: Notes) -> str:
    text = without_notes_tags("\n\n".join(notes.values()))
    return f"<{NOTES_TAG}>\n{text}\n</{NOTES_TAG}>"


def _with_briefing(entry: Record, text: str) -> str:
    return f"{entry.briefing}\n\n{text}" if entry.briefing else text


def _with_files_as_text(entry: Record) -> Record:
    """Return the entry with its attached text files in `text`, only images attached, and no file's bytes."""
    if not entry.attachments:
        return entry
    images = tuple(each for each in entry.attachments if each.media_type.startswith("image/"))
    text = entry.text_with_files or entry.text
    return replace(entry, text=text, text_with_files=None, attachments=images, files=None)


def _as_json_object(arguments: str) -> str:
    try:
        if isinstance(orjson.loads(arguments), dict):
            return arguments
    except orjson.JSONDecodeError:
        pass
    return orjson.dumps({"unreadable": arguments[:1000]}).decode() if arguments.strip() else "{}"
