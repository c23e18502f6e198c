"""What `arbiterctl` and the slash commands share about import and export."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from arbiter_clients.target import Target
from arbiter_clients.text import one_line
from arbiter_protocol.errors import ArbiterError, Code, invalid

FORMATS = ("markdown", "session", "json")


def daemon_path(target: Target, path: str) -> str:
    """A path for the daemon to open. A remote daemon gets it as it was typed."""
    whole = os.path.abspath(os.path.expanduser(path)) if target.local else path
    if not whole.isprintable() and any("\ud800" <= each <= "\udfff" for each in whole):
        raise invalid(f"The name {whole!a} is not UTF-8. Rename it.")
    return whole


def format_of(path: str | None) -> str:
    return "json" if path and path.lower().endswith(".json") else "markdown"


@contextlib.contextmanager
def new_file(path: str) -> Iterator[BinaryIO]:
    """A private file that replaces nothing, and is removed unless it is finished."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise ArbiterError(Code.CONFLICT, f"{path} exists. Choose another name.") from None
    try:
        with open(descriptor, "wb") as file:
            yield file
    except BaseException:
        os.unlink(path)
        raise


def _some(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def describe(report: dict[str, Any], dry_run: bool = False) -> str:
    """An `ImportReport` in words, less its failures."""
    lines = [
        f"{'Would import' if dry_run else 'Imported'} {_some(report['entries'], 'entry', 'entries')}: "
        f"{_some(report['created'], 'new conversation', 'new conversations')}, "
        f"{report['extended']:,} extended, {report['unchanged']:,} already here."
    ]
    for each in report["skipped"]:
        lines.append(f"Skipped {each['count']:,}: {each['reason']}")
        lines += [f"  {one_line(place)}" for place in each["examples"]]
    return "\n".join(lines)
