"""Call any method and print its result as JSON.

Examples:
  arbiterctl call conversation.create '{"title": "Notes"}'
  arbiterctl call rpc.discover
"""

import argparse
import os

from arbiter_clients.blocking import Session
from arbiter_clients.ctl.output import add_json_flag, print_json
from arbiter_clients.target import Target
from arbiter_protocol import framing
from arbiter_protocol.errors import invalid


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD")
    parser.add_argument("params", metavar="JSON", nargs="?", default="{}", help="the params, as an object")
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    try:
        params = framing.loads(os.fsencode(arguments.params))
    except ValueError as error:
        raise invalid(f"The params are not JSON: {error}") from None
    if not isinstance(params, dict):
        raise invalid("The params must be a JSON object.")
    with Session(target) as session:
        session.hello()
        print_json(session.call(arguments.method, **params))
    return 0
