"""Follows one turn to its end, and nothing else that goes on in its conversation."""

from arbiter_clients.blocking import Json
from arbiter_clients.console import Console, describe_approval, describe_call
from arbiter_clients.following import Link, Thread
from arbiter_clients.send import asking
from arbiter_clients.send.interrupts import Interrupts
from arbiter_protocol.errors import ArbiterError, Code

_HELD = "The input is saved but held, since the turn before it did not finish. Use /continue to release it."


class Turn:
    """`status` ends as that of the turn, or as `held` or `approval` if the turn is left waiting.

    `reply` is what the agent said after its last tool call.
    """

    def __init__(self, thread: Thread, link: Link, turn_id: int, console: Console) -> None:
        self.thread = thread
        self.id = turn_id
        self.status: str | None = None
        self.error: str | None = None
        self.reply = ""
        self.usage: dict[str, float] = {"input_tokens": 0, "output_tokens": 0, "cost": 0}
        self.approvals: dict[int, Json] = {}
        self.cancelled = False
        self._link = link
        self._console = console
        self._current: int | None = None  # The turn that runs, whoever's it is.
        self._ours = {turn_id}  # And the turn that this one has joined, if someone made it steer.
        self._queued = self._missed = self._cut = False
        self._asked: Json | None = None
        self._keyboard: int | None = None

    @property
    def _running(self) -> bool:
        return self._current in self._ours

    def follow(self, interrupts: Interrupts) -> None:
        while self.status is None:
            if interrupts.pressed and not self.cancelled:
                self.cancelled = True
                self.thread.call("turn.cancel", turn_id=self.id)
            if self.cancelled:
                self.approvals, self._asked = {}, None
            others = [] if self.cancelled else [interrupts.descriptor]
            if self._asked and self._keyboard is not None:
                others.append(self._keyboard)
            for event in self.thread.events(*others):
                self._hear(event)
            if self.status is None and not interrupts.pressed:
                self._ask()

    def _hear(self, event: Json) -> None:
        match event["type"]:
            case "reconnected":
                self._missed = True
            case "snapshot":
                self._take_stock(event)
            case "turn_started":
                self._current = event["turn_id"]
            case "turn_finished" if event["turn_id"] == self.id:
                self._end(event["status"], event.get("error"))
            case "queue":
                self._find_in(event["queue"])
            case "turn_finished" if event["turn_id"] == self._current:
                self._current = None
            case "entry" if event["entry"].get("turn_id") in self._ours:
                self._add(event["entry"])
            case "entry" if self._running and event["entry"]["role"] == "notice":
                self._add(event["entry"])
            case "delta" if self._running:
                self._console.stream(event["text"])
            case "activity" if self._running:
                self._console.activity(event["text"])
            case "approval" if self._running:
                self.approvals[event["approval"]["id"]] = event["approval"]
            case "approval" if self._queued:
                self._console.remark(f"The turn ahead waits for approval {event['approval']['id']}.")
            case "approval_settled":
                self.approvals.pop(event["approval_id"], None)
                if self._asked and self._asked["id"] == event["approval_id"]:
                    self._asked = None
                    self._console.remark(f"\nSettled by {event['by']}: {event['decision']}.")
            case "storage" if event["error"]:
                self._console.remark(event["error"])

    def _take_stock(self, state: Json) -> None:
        self._current = state["turn"] and state["turn"]["turn_id"]
        self.approvals = {each["id"]: each for each in state["approvals"] if self._running}
        if self._asked and self._asked["id"] not in self.approvals:
            self._asked = None
        if self._running:
            self._console.restate(state["partial"] or "")
            self._console.activity(state["activity"])
        elif not self._find_in(state["queue"]) and self._missed:
            turn = self.thread.call("turn.get", turn_id=self.id)
            if turn["state"] not in ("queued", "running"):
                for event in self.thread.missed():
                    self._hear(event)
                self._end(turn["state"], _HELD if turn["state"] == "held" else turn["error"])

    def _find_in(self, queue: list[Json]) -> bool:
        ours = next((each for each in queue if each["turn_id"] == self.id), None)
        if ours and ours["held"]:
            self._end("held", _HELD)
        elif ours and not self._queued:
            self._console.remark(f"Queued behind other work in conversation {self.thread.id}.")
        self._queued = bool(ours)
        return self._queued

    def _add(self, entry: Json) -> None:
        for name in self.usage:
            self.usage[name] += (entry.get("usage") or {}).get(name) or 0
        text, calls = entry["text"], entry.get("tool_calls", ())
        if entry["role"] == "notice" and entry["status"] == "complete":  # Others repeat the turn's error.
            self._console.remark(text)
        if entry["role"] == "user" and self._current and not self._missed:
            self._ours.add(self._current)
        if entry["role"] != "assistant":
            return
        if not entry.get("depth"):
            self._console.finish(text)
            # After a restart the model is asked to go on from what it had said, but may begin again.
            self.reply = self.reply + text if self._cut and not text.startswith(self.reply) else text
            self._cut = entry["status"] != "complete"
            if calls:
                if self.reply.strip() and not self._console.streaming:
                    self._console.remark(self.reply)
                self.reply = ""
        for call in calls:
            self._console.remark(describe_call(call))

    def _end(self, status: str, error: str | None) -> None:
        self.status, self.error, self.approvals = status, error, {}

    def _ask(self) -> None:
        if self.approvals and not self._asked:
            self._asked = next(iter(self.approvals.values()))
            self._console.remark(describe_approval(self._asked))
            if self._keyboard is None:
                self._keyboard = asking.open_terminal()
            if self._keyboard is None:
                self.status = "approval"
            else:
                asking.prompt(self._keyboard, self._asked)
        elif self._asked and self._keyboard is not None:
            try:
                if params := asking.answer(self._keyboard, self._asked):
                    del self.approvals[self._asked["id"]]
                    self._asked = None
                    self._link.call("approval.answer", **params)
            except EOFError:
                self._console.remark("")
                self.status = "approval"
            except ArbiterError as error:
                if error.code != Code.CONFLICT:
                    raise
                self._console.remark(error.message)
