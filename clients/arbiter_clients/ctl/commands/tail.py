"""Print the end of a conversation and follow it.

Runs until Ctrl-C, across restarts of the daemon. A terminal shows replies as
they stream; a pipe gets finished entries only. Tool output is cut to its first
lines; `arbiterctl export` gives everything.

examples:
  arbiterctl tail 12
  arbiterctl tail 12 -n 1 --no-follow --json | jq -r .text
"""

import argparse
import sys

from arbiter_clients import cli
from arbiter_clients.blocking import Json
from arbiter_clients.console import Console, describe_approval, describe_call, how_to_answer
from arbiter_clients.ctl.output import print_json
from arbiter_clients.following import Link, Thread
from arbiter_clients.target import Target
from arbiter_protocol import limits

_TOOL_LINES, _TOOL_CHARS = 5, 1000


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("conversation", metavar="ID", type=cli.identifier, help="the conversation's id")
    add("-n", "--entries", metavar="N", type=cli.count, default=10, help="begin with the last N entries (10)")
    add("--no-follow", action="store_true", help="exit after those")
    add("--json", action="store_true", help="print each entry as a line of JSON")


def run(arguments: argparse.Namespace, target: Target) -> int:
    with Link(target, "arbiterctl tail", patient=True) as link:
        thread = Thread(link, arguments.conversation)
        printer = _Printer(thread, arguments)
        link.remark = printer.console.remark
        [state] = thread.events()
        for entry in _last(thread, state["entries"], arguments.entries):
            printer.entry(thread.whole(entry))
        if arguments.no_follow:
            return 0
        printer.hear(state)
        try:
            while True:
                for event in thread.events():
                    printer.hear(event)
        finally:
            printer.console.end_line()


def _last(thread: Thread, newest: list[Json], count: int) -> list[Json]:
    entries, more = newest[:count], bool(newest)
    while more and len(entries) < count:
        limit = min(count - len(entries), limits.PAGE_ITEMS)
        page = thread.call("conversation.history", before=entries[0]["id"], limit=limit)
        entries, more = page["entries"] + entries, page["more"]
    return entries


class _Printer:
    def __init__(self, thread: Thread, arguments: argparse.Namespace) -> None:
        self.console = Console(streaming=sys.stdout.isatty() and not arguments.json)
        self._thread = thread
        self._arguments = arguments
        self._agent = ""
        self._replying = False

    def hear(self, event: Json) -> None:
        match event["type"]:
            case "snapshot":
                self._agent = event["turn"]["agent"] if event["turn"] else ""
                if event["partial"] or self._replying:
                    self._begin_reply()
                    self.console.restate(event["partial"] or "")
                self.console.activity(event["activity"])
                for approval in event["approvals"]:
                    self._approval(approval)
            case "turn_started":
                self._agent = event["agent"]
            case "delta":
                self._begin_reply()
                self.console.stream(event["text"])
            case "entry":
                self.entry(event["entry"])
            case "activity":
                self.console.activity(event["text"])
            case "approval":
                self._approval(event["approval"])

    def entry(self, entry: Json) -> None:
        if self._arguments.json:
            print_json(
                self._thread.call("conversation.entry", entry_id=entry["id"])
                if entry.get("clipped")
                else entry
            )
            return
        role, text = entry["role"], entry["text"]
        if self._replying and role == "assistant" and not entry.get("depth"):
            self._replying = False
            self.console.finish(text)
        else:
            speaker = {"assistant": entry["agent"], "tool": entry.get("tool") or role}.get(role, role)
            self.console.line(f"── {speaker}\n{_shortened(text) if role == 'tool' else text}")
        for call in entry.get("tool_calls", ()):
            self.console.line(describe_call(call))
        if entry["status"] != "complete":
            self.console.line(f"[{entry['status']}]")

    def _begin_reply(self) -> None:
        if self.console.streaming and not self._replying:
            self._replying = True
            self.console.line(f"── {self._agent}")

    def _approval(self, approval: Json) -> None:
        self.console.remark(f"{describe_approval(approval)}\n{how_to_answer(approval, self._arguments.ssh)}")


def _shortened(text: str) -> str:
    start = "\n".join(text[:_TOOL_CHARS].split("\n")[:_TOOL_LINES])
    return text if len(start) >= len(text.rstrip()) else f"{start}\n…"
