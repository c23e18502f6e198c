"""List the models of the providers that are set up, or choose the default.

Examples:
  arbiterctl models
  arbiterctl models openrouter
  arbiterctl models --set ollama/qwen3
"""

import argparse
import sys

from arbiter_clients.blocking import Session
from arbiter_clients.ctl.output import add_json_flag, print_json
from arbiter_clients.model_text import default_set
from arbiter_clients.target import Target
from arbiter_clients.text import count, printable, table


def configure(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("provider", metavar="PROVIDER", nargs="?", help="list only this provider's")
    either.add_argument("--set", metavar="MODEL", help="make PROVIDER/MODEL the default")
    add_json_flag(parser)


def run(arguments: argparse.Namespace, target: Target) -> int:
    with Session(target) as session:
        session.hello()
        if arguments.set is None:
            _list(session, arguments)
        else:
            _set(session, arguments)
    return 0


def _set(session: Session, arguments: argparse.Namespace) -> None:
    session.call("model.set", model=arguments.set)
    info, choice = session.call("model.describe", model=arguments.set), session.call("model.get")
    if arguments.json:
        print_json(choice)
    else:
        print(printable(default_set(arguments.set, info["id"], info["note"], choice["model"])))


def _list(session: Session, arguments: argparse.Namespace) -> None:
    listed, default = (
        session.call("model.list", provider=arguments.provider),
        session.call("model.get")["model"],
    )
    if arguments.json:
        print_json(listed | {"default": default})
        return
    models = listed["models"]
    if not arguments.provider and all(each["id"] != default for each in models):
        models.insert(0, {"id": default, "window": None, "note": ""})
    rows: list[list[object]] = [["", "Model", "Window", ""]]
    for each in models:
        window = count(each["window"]) if each["window"] else ""
        rows.append(["*" * (each["id"] == default), each["id"], window, each["note"]])
    print(table(rows) if models else f"{printable(arguments.provider)} lists no models.")
    for problem in listed["problems"]:
        print(printable(problem), file=sys.stderr)
