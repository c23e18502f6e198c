"""List the stored rules that let tool calls run without an approval, or revoke one.

Examples:
  arbiterctl rules
  arbiterctl rules revoke 3
"""

import argparse

from arbiter_clients import cli
from arbiter_clients.blocking import Session
from arbiter_clients.ctl.output import add_json_flag, print_json
from arbiter_clients.target import Target
from arbiter_protocol.errors import invalid


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=("list", "revoke"), default="list", help="list by default"
    )
    parser.add_argument("id", metavar="ID", nargs="?", type=cli.identifier, help="the rule to revoke")
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    if (arguments.action == "revoke") == (arguments.id is None):
        raise invalid("Write `arbiterctl rules` or `arbiterctl rules revoke ID`.")
    with Session(target) as session:
        if arguments.action == "revoke":
            session.call("rule.revoke", rule_id=arguments.id)
        listed = session.call("rule.list")
    if arguments.json:
        print_json(listed)
    else:
        import msgspec

        from arbiter_clients.rules import describe
        from arbiter_protocol.methods.rules import Rules

        print(describe(msgspec.convert(listed, Rules).rules))
    return 0
