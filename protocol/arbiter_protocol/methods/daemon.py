"""These methods examine and control the daemon itself."""

from typing import Any

from msgspec import Struct

from arbiter_protocol.method import Method, method
from arbiter_protocol.types import Empty, Name


class Greeting(Struct):
    """The daemon's side of a hello."""

    version: str
    pid: int


@method("daemon.hello", repeatable=True)
class Hello(Method[Greeting], forbid_unknown_fields=False):
    """Exchange versions, name this client, and hand over its environment. This call is optional.

    Turns sent on this connection take provider keys and the tools' environment from it. It is never stored.
    """

    client: Name = "client"
    version: str = ""
    environment: dict[str, str] | None = None


@method("daemon.ping", repeatable=True)
class Ping(Method[Empty]):
    """Answer at once."""


class DaemonStatus(Struct):
    """The daemon's state. `dirty` counts conversations with unsaved state; `write_error` is set while saving fails.

    `failing_work` has the name and last error of each piece of background work that is being restarted.
    """

    version: str
    pid: int
    socket: str
    clients: int
    dirty: int
    home: str
    uptime: float
    loaded: int
    running: int
    tasks: int
    last_flush: int | None
    write_error: str | None
    memory_bytes: int
    database_bytes: int
    failing_work: dict[str, str] = {}


@method("daemon.status", repeatable=True)
class GetStatus(Method[DaemonStatus]):
    """Report on the daemon."""


class Flushed(Struct):
    """The number of conversations that had unsaved state."""

    flushed: int


@method("daemon.flush", repeatable=True)
class Flush(Method[Flushed]):
    """Write everything unsaved, and answer once it is on disk."""


@method("daemon.stop")
class Stop(Method[Empty], forbid_unknown_fields=False):
    """Answer, flush and exit. With `restart`, the next daemon carries running turns on.

    This method keeps its shape in every version.
    """

    restart: bool = False


@method("daemon.reload", repeatable=True)
class Reload(Method[Empty]):
    """Read `config.toml` again, or say what is wrong with it."""


@method("rpc.discover", repeatable=True)
class Discover(Method[dict[str, Any]]):
    """Get this protocol as an OpenRPC document."""


@method("home.watch", repeatable=True)
class Watch(Method[Empty]):
    """Subscribe to `home.event`: changes to the list of conversations, to folders, and the like."""


class Notices(Struct):
    """Messages for the user."""

    notices: list[str]


@method("home.notices")
class TakeNotices(Method[Notices]):
    """Take the messages that are to be shown once, such as the report of a migration."""
