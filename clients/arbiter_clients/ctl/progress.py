"""Progress bars on stderr, for people at a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from arbiter_clients.blocking import Session


@contextlib.contextmanager
def bar(label: str, wanted: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function that takes the bytes done and, if known, the total."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, unit="B", unit_scale=True, leave=False) as shown:

        def advance(done: int, total: int | None) -> None:
            shown.total = total
            shown.update(max(0, done - shown.n))

        yield advance


@contextlib.contextmanager
def following(session: Session, job: str, label: str) -> Iterator[None]:
    """Show the daemon's `job` events during a call."""

    def heard(event: dict[str, Any]) -> None:
        if event.get("job") == job:
            advance(event["done"], event["total"])

    with bar(label) as advance:
        session.on_event = heard
        session.call("home.watch")
        yield
