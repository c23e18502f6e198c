"""A transcript holds only a window of its conversation: a run of entries, its notes, and what is streaming."""

from bisect import bisect_left
from collections import deque

from msgspec.structs import replace

from arbiter_clients.connection.mirror import Mirror
from arbiter_clients.tui.transcript.items import NoteKind, TranscriptItem, TranscriptNote
from arbiter_protocol.reducer import ends_streams
from arbiter_protocol.types import Entry, ToolCall

_MOST_ENTRIES = 600
_MOST_CHARS = 8_000_000
_MOST_NOTES = 200
_KEPT_AROUND = 10  # This many entries on each side of the screen are never dropped.
_SHELL = ("", "")  # This is the key of the user's own command among the live items.


class EntryWindow:
    """The window is a bounded run of entries. `older` and `newer` say that the history goes on beyond it."""

    def __init__(self, mirror: Mirror, replay: bool) -> None:
        state = mirror.state
        self.mirror = mirror
        self.entries = [TranscriptItem(each) for each in state.entries] if replay else []
        self.older = state.more or (bool(state.entries) and not replay)
        self.newer = False
        self.last_id = self._newest_id()  # Entries up to this id are held, or were left out on purpose.
        self._notes: deque[TranscriptNote] = deque(maxlen=_MOST_NOTES)
        self._live: dict[tuple[str, str], TranscriptItem] = {}
        self._arranged_items: list[TranscriptItem] | None = None
        self._unanswered: dict[tuple[str, str], tuple[ToolCall, Entry]] = {}

    @property
    def first_id(self) -> int:
        return self.entries[0].entry.id if self.entries else self.last_id + 1

    def index_of(self, entry_id: int) -> int:
        return bisect_left(self.entries, entry_id, key=lambda item: item.entry.id)

    def get(self, entry_id: int) -> TranscriptItem | None:
        at = self.index_of(entry_id)
        return next((item for item in self.entries[at : at + 1] if item.entry.id == entry_id), None)

    def replace(self, entries: list[Entry], older: bool, newer: bool) -> None:
        self.entries, self.older, self.last_id = [], older, 0
        self.append(entries, newer)

    def prepend(self, entries: list[Entry], older: bool) -> None:
        self.entries[:0] = map(TranscriptItem, entries)
        self.older, self._arranged_items = older, None

    def append(self, entries: list[Entry], newer: bool = False) -> None:
        """Add entries that follow on from those held. The last page also brings any that arrived meanwhile."""
        for entry in entries:
            self._add(entry)
        self.newer, self._arranged_items = newer, None
        if not newer and self.last_id < self._newest_id():
            self.catch_up()

    def catch_up(self) -> None:
        """Take what is new in the mirror, unless a gap lies between."""
        state = self.mirror.state
        self.newer = bool(state.more and state.entries and state.entries[0].id > self.last_id)
        self._arranged_items = None
        if not self.newer:
            for entry in state.entries:
                self._add(entry)

    def add_note(self, text: str, kind: NoteKind) -> None:
        after = None if self._live and self.mirror.state.turn else self._newest_id()
        repeated = self._notes and (self._notes[-1].entry.text, self._notes[-1].after) == (text, after)
        if not (repeated and kind == "error"):
            self._notes.append(TranscriptNote(text, kind, after))
        self._arranged_items = None

    def place_notes(self) -> None:
        for note in self._notes:
            if note.after is None:
                note.after, self._arranged_items = self._newest_id(), None

    def trim(self, first_seen: int, last_seen: int) -> None:
        """Drop the entries farthest from those on screen, until the rest is within bounds."""
        chars = sum(map(_chars, self.entries))
        above, below = self.index_of(first_seen), len(self.entries) - 1 - self.index_of(last_seen)
        while (len(self.entries) > _MOST_ENTRIES or chars > _MOST_CHARS) and max(above, below) > _KEPT_AROUND:
            if above >= below:
                chars -= _chars(self.entries.pop(0))
                above, self.older = above - 1, True
            else:
                chars -= _chars(self.entries.pop())
                below, self.newer, self.last_id = below - 1, True, self.entries[-1].entry.id
            self._arranged_items = None

    def items(self) -> list[TranscriptItem]:
        """Return everything to show, in order."""
        if self._arranged_items is None:
            self._arranged_items = self._arranged()
        if self.newer:
            self._live = {}
            return self._arranged_items
        before = self._arranged_items[-1] if self._arranged_items else None
        live = self._streaming()
        for item in live:
            self._set_spacing_and_name(item, before)
            before = item
        return [*self._arranged_items, *live, *(note for note in self._notes if note.after is None)]

    def _newest_id(self) -> int:
        return self.mirror.state.entries[-1].id if self.mirror.state.entries else 0

    def _add(self, entry: Entry) -> None:
        if entry.id <= self.last_id:
            return
        item = self._live.pop((entry.agent, entry.call_id or ""), None) if ends_streams(entry) else None
        if entry.role == "shell":
            item = self._live.pop(_SHELL, None)
        if item:  # The streaming item is kept, since the user may be scrolled to it.
            if entry.clipped and entry.role == "assistant" and item.entry.text.startswith(entry.text):
                entry = replace(entry, text=item.entry.text)
            item.entry, item.live = entry, False
        else:
            item = TranscriptItem(entry)
        self.entries.append(item)
        self.last_id = entry.id

    def _arranged(self) -> list[TranscriptItem]:
        self._unanswered = {}
        for entry in self.mirror.state.entries:
            if entry.id < self.first_id:
                self._pair(entry)
        for item in self.entries:
            item.call = self._pair(item.entry) or item.call
        floor = self.first_id - 1 if self.older else 0
        placed = [(item.entry.id, item) for item in self.entries if item.visible]
        notes = [(note.after, note) for note in self._notes if note.after is not None]
        placed += [(after, note) for after, note in notes if floor <= after <= self.last_id]
        items = [item for _, item in sorted(placed, key=lambda pair: pair[0])]
        for before, item in zip([None, *items], items, strict=False):
            self._set_spacing_and_name(item, before)
        return items

    def _pair(self, entry: Entry) -> ToolCall | None:
        """Record an entry's calls, and return the one that it answers."""
        for call in entry.tool_calls:
            self._unanswered[entry.agent, call.id] = (call, entry)
        answered = self._unanswered.pop((entry.agent, entry.call_id or ""), None)
        return answered[0] if answered else None

    def _set_spacing_and_name(self, item: TranscriptItem, before: TranscriptItem | None) -> None:
        entry = item.entry
        item.named = entry.depth > 0 or entry.agent != self.mirror.state.conversation.agent
        both_calls = bool(before and before.entry.role == entry.role == "tool" and not before.entry.diff)
        item.tight = both_calls or (before is None and not self.older)

    def _streaming(self) -> list[TranscriptItem]:
        state, shown = self.mirror.state, {}
        if turn := state.turn:
            texts = {(each.kind, each.agent, each.call_id): each.text for each in state.streams}
            if state.partial:
                texts["text", turn.agent, ""] = state.partial
            for agent in dict.fromkeys(agent for kind, agent, _ in texts if kind != "output"):
                entry = Entry(0, agent, "assistant", texts.get(("text", agent, ""), ""), "complete")
                entry.reasoning = texts.get(("reasoning", agent, ""), "")
                entry.depth = int(agent != turn.agent)
                shown[agent, ""] = self._updated((agent, ""), entry)
            for key, (call, asker) in sorted(self._unanswered.items(), key=lambda pair: -pair[1][1].depth):
                if asker.turn_id == turn.turn_id or ("output", *key) in texts:
                    entry = Entry(0, key[0], "tool", texts.get(("output", *key), ""), "complete")
                    entry.tool, entry.depth = call.name, asker.depth
                    item = shown[key] = self._updated(key, entry)
                    item.call, item.started = call, ("output", *key) in texts
        if shell := state.shell:
            entry = Entry(
                0, "", "shell", f"!{shell.command}\n{shell.output}", "complete", command=shell.command
            )
            shown[_SHELL] = self._updated(_SHELL, entry)
        self._live = shown
        return list(shown.values())

    def _updated(self, key: tuple[str, str], entry: Entry) -> TranscriptItem:
        item = self._live.get(key) or TranscriptItem(entry, live=True)
        item.entry = entry
        return item


def _chars(item: TranscriptItem) -> int:
    entry = item.entry
    return sum(map(len, [entry.text, entry.reasoning, entry.diff, *(c.arguments for c in entry.tool_calls)]))
