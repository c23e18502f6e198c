"""Builds the help, argument types and exit codes that `arbiter` and `arbiterctl` share."""

import argparse
import os
import sys

from arbiter_clients.connection.target import Target, Unreachable
from arbiter_clients.daemon_control.local import LocalTarget
from arbiter_clients.display.text import tell
from arbiter_protocol import __version__
from arbiter_protocol.errors import ArbiterError

FAILED, NO_DAEMON, AWAITS_APPROVAL, INTERRUPTED, BROKEN_PIPE = 1, 3, 4, 130, 141


class HelpFormatter(argparse.RawDescriptionHelpFormatter):
    """A formatter that wraps prose, and leaves a paragraph with indented lines (a table or example) alone."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=80)  # Asking the terminal would import shutil.

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        import textwrap

        fill = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False).fill
        return "\n\n".join(each if "\n  " in each else fill(each) for each in text.split("\n\n"))


def program(name: str, about: str) -> argparse.ArgumentParser:
    description, epilog = _sections(about)
    top = argparse.ArgumentParser(name, description=description, epilog=epilog, formatter_class=HelpFormatter)
    top.add_argument("--version", action="version", version=__version__)
    _add_ssh(top, None)
    return top


def command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, about: str
) -> argparse.ArgumentParser:
    """Add a subcommand. The first line of `about` is its summary, and the examples follow the options."""
    description, epilog = _sections(about)
    parser = commands.add_parser(
        name,
        help=about.partition("\n")[0],
        description=description,
        epilog=epilog,
        formatter_class=HelpFormatter,
    )
    _add_ssh(parser, argparse.SUPPRESS)
    return parser


def _sections(about: str) -> tuple[str, str]:
    paragraphs = about.strip().split("\n\n")
    headed = (
        at
        for at, each in enumerate(paragraphs)
        if each.lower().startswith(("example", "exit ", "environment:"))
    )
    at = next(headed, len(paragraphs))
    return "\n\n".join(paragraphs[:at]), "\n\n".join(paragraphs[at:])


def _add_ssh(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument("--ssh", metavar="HOST", default=default, help="use the daemon on HOST, through ssh")


def parse_id(text: str) -> int | None:
    """Parse an id, with or without the `#` that lists put before it. Return None if the text is not one."""
    digits = text.strip().removeprefix("#")
    return int(digits) if digits.isdecimal() and len(digits) <= 15 else None


def identifier(text: str) -> int:
    if (number := parse_id(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not an id; an id is a number, such as 12")
    return number


def count(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, such as 20")
    return int(text)


def amount(text: str) -> float:
    try:
        if 0 < (dollars := float(text.strip().removeprefix("$"))) < float("inf"):
            return dollars
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an amount above zero, such as 0.50")


def typed(argument: str) -> str:
    """Convert an argument or a path to text that JSON can carry."""
    return os.fsencode(argument).decode(errors="replace")


def local_folder(target: Target) -> str | None:
    """Return this process's folder, if it still exists and is on the daemon's machine."""
    try:
        return typed(os.getcwd()) if target.local else None
    except FileNotFoundError:
        return None


def run(name: str, arguments: argparse.Namespace) -> int:
    """Run the chosen command. Every expected failure becomes a line on stderr and an exit code."""
    try:
        code: int = arguments.run(arguments, _target(arguments.ssh))
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would fail to flush at exit.
        return BROKEN_PIPE
    except (ArbiterError, Unreachable, OSError) as error:
        named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        tell(f"{name}: {named or error}")
        return NO_DAEMON if isinstance(error, Unreachable) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def _target(host: str | None) -> Target:
    if host is None:
        return LocalTarget()
    from arbiter_clients.connection.ssh import SshTarget

    return SshTarget(host)
