"""Starts the conversation or task that `arbiter send` or `arbiter PROMPT` asks for."""

import argparse
import sys

from arbiter_clients.cli import local_folder
from arbiter_clients.connection.blocking import BlockingClient
from arbiter_clients.connection.target import Target
from arbiter_clients.display import tasks
from arbiter_clients.display.text import tell
from arbiter_clients.operations.interrupts import cancel_on_ctrl_c
from arbiter_protocol.events import Event, HomeEvent, JobProgress
from arbiter_protocol.methods.conversations import Create, History
from arbiter_protocol.methods.tasks import BRANCH_HINT_CHARS
from arbiter_protocol.types import DEFAULT_AGENT


def start_conversation(
    daemon: BlockingClient,
    target: Target,
    arguments: argparse.Namespace,
    prompt: str,
    agent: str | None = None,
) -> int:
    """Create it in the current folder, with `--permissions` and `--isolate`. This is not safe to repeat."""
    create = Create(cwd=local_folder(target), agent=agent or DEFAULT_AGENT, permissions=arguments.permissions)
    if not arguments.isolate:
        return daemon.call(create).id
    create.isolate, create.branch_hint = True, prompt[:BRANCH_HINT_CHARS]
    return _start_task(daemon, target, create)


def _start_task(daemon: BlockingClient, target: Target, create: Create) -> int:
    """Create the task, and tell on stderr how that goes. Returns the conversation's id."""
    usual, task_id = daemon.on_event, None

    def on_event(event: Event | HomeEvent) -> None:
        nonlocal task_id
        if isinstance(event, JobProgress) and (text := tasks.progress(event)):
            task_id = event.task_id
            _overwrite_line(text)
        else:
            usual(event)

    daemon.on_event = on_event
    try:
        with cancel_on_ctrl_c(target, lambda: task_id):
            created = daemon.call(create)
    finally:
        daemon.on_event = usual
        _overwrite_line("")
    for notice in daemon.call(History(created.id)).entries:
        tell(notice.text)
    return created.id


def _overwrite_line(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
