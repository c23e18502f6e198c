"""What `approve` and `deny` share."""

import argparse

from arbiter_clients import cli
from arbiter_clients.blocking import Json, Session
from arbiter_clients.console import describe_approval
from arbiter_clients.ctl.output import add_json_flag, report
from arbiter_clients.target import Target


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("approval", metavar="ID", nargs="?", type=cli.identifier, help="the approval's id")
    add_json_flag(parser)


def answer(arguments: argparse.Namespace, target: Target, decision: str, always: bool) -> int:
    with Session(target, start=False) as session:
        session.hello()  # So that other clients are told who answered.
        if arguments.approval is None:
            waiting = session.call("approval.list")
            text = "\n\n".join(map(_describe, waiting["approvals"]))
            return report(arguments, waiting, text or "Nothing waits for approval.")
        session.call("approval.answer", approval_id=arguments.approval, decision=decision, always=always)
    result = {"approval_id": arguments.approval, "decision": decision}
    return report(arguments, result, "Allowed." if decision == "allow" else "Denied.")


def _describe(approval: Json) -> str:
    always = f"; --always would allow: {approval['always']}" if approval["always"] else ""
    asker = f"Asked by {approval['agent']} in conversation {approval['conversation_id']}"
    return f"{describe_approval(approval)}\n{asker}{always}"
