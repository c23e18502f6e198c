"""Replacing the daemon."""

from msgspec import Struct

from arbiter_protocol.method import Method, method


class Invocation(Struct):
    """The options to give a successor, and the database in use: a path or `:memory:`."""

    arguments: list[str]
    database: str


@method("daemon.invocation", repeatable=True)
class GetInvocation(Method[Invocation]):
    """How this daemon was started. This method keeps its shape in every version."""
