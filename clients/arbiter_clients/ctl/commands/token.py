"""Create, list or revoke bearer tokens for the HTTP API.

Examples:
  arbiterctl token create default
  arbiterctl token list
  arbiterctl token revoke 2
"""

import argparse

from arbiter_clients.cli import parse_id
from arbiter_clients.connection import blocking
from arbiter_clients.connection.target import Target
from arbiter_clients.ctl.output import add_json_flag, report
from arbiter_clients.display.text import age, one_line, table, tell
from arbiter_protocol.methods.tokens import CreateToken, ListTokens, RevokeToken, TokenInfo


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")
    create = actions.add_parser("create", help="print a new token; the tenant is made if need be")
    create.add_argument("tenant", metavar="TENANT", help="`default` is the one that the terminal acts as")
    revoke = actions.add_parser("revoke", help="refuse a token from now on")
    revoke.add_argument("id", metavar="ID", type=_an_id, help="as `token list` shows it")
    for action in (create, revoke, actions.add_parser("list", help="list the tokens, without their secrets")):
        add_json_flag(action)


def _an_id(word: str) -> int:
    if (number := parse_id(word)) is None:  # The word is not repeated, as it may be the token itself.
        raise argparse.ArgumentTypeError("give the number that `arbiterctl token list` shows")
    return number


def run(arguments: argparse.Namespace, target: Target) -> int:
    with blocking.connect(target) as daemon:
        if arguments.action == "revoke":
            return report(arguments, daemon.call(RevokeToken(arguments.id)), "")
        if arguments.action == "list":
            listed = daemon.call(ListTokens())
            return report(arguments, listed, lambda: _table(listed.tokens))
        created = daemon.call(CreateToken(arguments.tenant))
    if not arguments.json:
        info = created.info
        power = "acts as you, with tools on this machine" if info.owner else "gets no tools on this machine"
        tell(f"Token {info.id}, of {one_line(info.tenant)}, {power}. It is not shown again.")
    return report(arguments, created, created.token)


def _table(tokens: list[TokenInfo]) -> str:
    rows: list[list[object]] = [["ID", "Tenant", "Created", "Last used"]]
    for each in tokens:
        used = f"{age(each.last_used_at)} ago" if each.last_used_at else "never"
        rows.append([each.id, each.tenant, f"{age(each.created_at)} ago", used])
    return table(rows)
