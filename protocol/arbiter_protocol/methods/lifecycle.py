"""How the daemon runs, for those who replace or examine it."""

from msgspec import Struct

from arbiter_protocol.method import Method, method


class Invocation(Struct):
    """The options to give a successor, and the database in use: a path or `:memory:`."""

    arguments: list[str]
    database: str


@method("daemon.invocation", repeatable=True)
class GetInvocation(Method[Invocation]):
    """How this daemon was started. This method keeps its shape in every version."""


class SandboxState(Struct):
    """`enabled` is the setting. `program` is bubblewrap's path or, if that cannot be used, `problem` says why."""

    enabled: bool
    program: str | None
    problem: str | None


@method("daemon.sandbox", repeatable=True)
class GetSandbox(Method[SandboxState]):
    """Whether shell commands are confined."""
