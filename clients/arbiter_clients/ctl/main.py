"""`arbiterctl`: finds the command's module and runs it."""

import argparse
import importlib
import sys

from arbiter_clients.target import Target, Unreachable
from arbiter_protocol import __version__
from arbiter_protocol.discovery import module_names
from arbiter_protocol.errors import ArbiterError

_COMMANDS = "arbiter_clients.ctl.commands"
NO_DAEMON = 3


def parser(only: str | None = None) -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="arbiterctl", description="Inspect and control the Arbiter daemon.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    names = module_names(_COMMANDS)
    for name in [only] if only and only in names else names:
        module = importlib.import_module(f"{_COMMANDS}.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return top


def main() -> None:
    arguments = parser(sys.argv[1] if sys.argv[1:] else None).parse_args()
    try:
        sys.exit(arguments.run(arguments, Target()))
    except (ArbiterError, Unreachable, OSError) as error:
        from arbiter_clients.text import printable

        print(f"arbiterctl: {printable(str(error))}", file=sys.stderr)
        sys.exit(NO_DAEMON if isinstance(error, Unreachable) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
