"""Passes Ctrl-c on to the daemon while a blocking call waits."""

import contextlib
from collections.abc import Callable, Iterator

from arbiter_clients.connection.blocking import connect
from arbiter_clients.connection.target import Target
from arbiter_protocol.methods.turns import Cancel


@contextlib.contextmanager
def cancel_on_ctrl_c(target: Target, get_conversation_id: Callable[[], int | None]) -> Iterator[None]:
    """The cancel goes over a second connection, because the first still waits for its answer."""
    try:
        yield
    except KeyboardInterrupt:
        if (conversation_id := get_conversation_id()) is not None:
            with connect(target, start=False) as other:
                other.call(Cancel(conversation_id))
        raise
