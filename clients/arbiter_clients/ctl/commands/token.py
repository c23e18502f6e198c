"""Create, list or revoke bearer tokens for the HTTP API.

Examples:
  arbiterctl token create default
  arbiterctl token list
  arbiterctl token revoke 2
"""

import argparse
import sys

from arbiter_clients.blocking import Session
from arbiter_clients.ctl.output import add_json_flag, print_json
from arbiter_clients.target import Target
from arbiter_clients.text import age, one_line, table


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")
    create = actions.add_parser("create", help="print a new token; the tenant is made if need be")
    create.add_argument("tenant", metavar="TENANT", help="`default` is the one that the terminal acts as")
    revoke = actions.add_parser("revoke", help="refuse a token from now on")
    revoke.add_argument("id", metavar="ID", type=_an_id, help="as `token list` shows it")
    for action in (create, revoke, actions.add_parser("list", help="list the tokens, without their secrets")):
        add_json_flag(action)


def _an_id(word: str) -> int:
    if not word.isdecimal() or len(word) > 15:  # The word is not repeated, as it may be the token itself.
        raise argparse.ArgumentTypeError("give the number that `arbiterctl token list` shows")
    return int(word)


def run(arguments: argparse.Namespace, target: Target) -> int:
    given = {"tenant": getattr(arguments, "tenant", None), "token_id": getattr(arguments, "id", None)}
    with Session(target) as session:
        result = session.call(
            f"token.{arguments.action}", **{key: each for key, each in given.items() if each is not None}
        )
    if arguments.json:
        print_json(result)
    elif arguments.action == "create":
        info = result["info"]
        reach = (
            "acts as you, with tools on this machine" if info["owner"] else "gets no tools on this machine"
        )
        print(
            f"Token {info['id']}, of {one_line(info['tenant'])}, {reach}. It is not shown again.",
            file=sys.stderr,
        )
        print(result["token"])
    elif arguments.action == "list":
        rows: list[list[object]] = [["ID", "Tenant", "Created", "Last used"]]
        for each in result["tokens"]:
            used = f"{age(each['last_used_at'])} ago" if each["last_used_at"] else "never"
            rows.append([each["id"], each["tenant"], f"{age(each['created_at'])} ago", used])
        print(table(rows))
    return 0
