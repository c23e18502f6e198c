"""Merge a task's work into the branch that it began from.

The project's check must pass on the merged result. On a conflict or a failed
check nothing of yours changes, and --resolve hands the problem to the agent.
Ctrl-c during the check cancels the landing.

examples:
  arbiterctl land 12
  arbiterctl land 12 -m "Accept CRLF in headers"
"""

import argparse

from arbiter_clients import cli
from arbiter_clients.connection import blocking
from arbiter_clients.connection.target import Target
from arbiter_clients.ctl.output import add_json_flag, report
from arbiter_clients.display.text import tell
from arbiter_clients.operations.interrupts import cancel_on_ctrl_c
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.events import Activity, EntryAdded, Event, HomeEvent
from arbiter_protocol.methods.conversations import Attach
from arbiter_protocol.methods.tasks import Land, Resolve


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID", type=cli.identifier, help="the task's conversation")
    add("-m", "--message", type=cli.typed, help="the commit's message")
    add("--into", metavar="BRANCH", type=cli.typed, help="land on this branch instead")
    add("--resolve", action="store_true", help="if it cannot land, ask its agent to mend that")
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    notices: list[str] = []

    def on_event(event: Event | HomeEvent) -> None:
        if isinstance(event, Activity) and event.text:
            tell(f"{event.text}…")
        elif isinstance(event, EntryAdded) and event.entry.role == "notice":
            notices.append(event.entry.text)

    with blocking.connect(target) as daemon:
        daemon.hello()
        daemon.on_event = on_event
        daemon.call(Attach(arguments.id, tail=0))
        try:
            with cancel_on_ctrl_c(target, lambda: arguments.id):
                landed = daemon.call(Land(arguments.id, arguments.message, arguments.into))
        except ArbiterError as error:
            if not error.data:
                raise
            advice = "Add --resolve to hand this to the task's agent."
            if arguments.resolve:
                daemon.call(Resolve(arguments.id))
                advice = "The task's agent is at work on this. Land again when it has finished."
            raise ArbiterError(error.code, f"{error.message}\n{advice}") from None
    for text in notices:
        if text != landed.report:
            tell(text)
    return report(arguments, landed, landed.report)
