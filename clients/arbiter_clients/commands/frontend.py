"""Declares what a slash command can do to the place where it was typed."""

from typing import Protocol, runtime_checkable

from arbiter_clients.client import Client
from arbiter_protocol.methods.turns import Send, Upload
from arbiter_protocol.types import Mode

CANCELLED_BEFORE_SENDING = "The prompt was cancelled before it was sent."


class Frontend(Protocol):
    """The place where a command was typed: a terminal's pane, or an editor's session."""

    @property
    def client(self) -> Client: ...

    @property
    def conversation_id(self) -> int: ...

    @property
    def agent(self) -> str: ...

    def show(self, text: str) -> None:
        """Print plain text, here only. The frontend makes it safe to display."""

    async def confirm(self, question: str) -> bool | None:
        """Return the answer, or None if the user closes the question without one."""

    async def choose(self, title: str, options: list[str]) -> int | None:
        """Return the index of the option picked, or None. A frontend with no picker shows the options.

        In an option, what follows a tab or a newline describes what comes before it.
        """

    async def switch(self, conversation_id: int, entry_id: int | None = None) -> None:
        """Show another conversation here, scrolled to an entry."""

    def use(self, agent: str) -> None:
        """Address another agent from now on."""

    def fill(self, text: str) -> None:
        """Put text in the input."""

    def attach(self, upload: Upload) -> None:
        """Send a file along with the next message."""

    def take_uploads(self) -> list[Upload]:
        """Remove and return the files that wait for the next message."""

    def set_starting_task(self, task_id: int) -> None:
        """Let the user stop the set-up of this task, which a command is starting."""

    async def send(self, text: str, agent: str | None = None, mode: Mode = "queue") -> None:
        """Send a message to this conversation, with the files that wait."""

    async def send_request(self, request: Send) -> None:
        """Send a message to any conversation. If it is refused, its files wait for the next message."""


@runtime_checkable
class TerminalFrontend(Protocol):
    """A frontend with a help screen, a search and commands of its own, which the user started in a folder."""

    async def search(self, text: str) -> None: ...

    async def show_help(self) -> None: ...

    async def run_command(self, line: str) -> None: ...
