"""Holds the one table of slash commands. Running, completion, `/help` and the docs all read it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from arbiter_clients.cli import parse_id
from arbiter_clients.client import Client, asked_for
from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.suggestions import did_you_mean
from arbiter_protocol.discovery import import_all
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods.skills import COMMAND_NAME, ListSkills, SkillInfo

Run = Callable[[Any, str], Awaitable[None]]
F = TypeVar("F", bound=Run)
Completes = Literal["agent", "model", "path"]


class UsageError(Exception):
    """A command's arguments are wrong. The user is shown how to write it."""


class UnknownCommand(ArbiterError):
    """No command has the name that was typed."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.INVALID_PARAMS, message)


@dataclass(frozen=True)
class Command:
    """A slash command. Its `name` may be several words. With `closed_by`, it takes lines up to that one.

    One that `starts_work` sets an agent to work in the conversation's project, as a message does.
    """

    name: str
    arguments: str
    help: str
    run: Run
    completes: Completes | None = None
    closed_by: str | None = None
    starts_work: bool = False

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".rstrip()


_table: dict[str, Command] = {}


def command(
    name: str,
    arguments: str = "",
    *,
    completes: Completes | None = None,
    closed_by: str | None = None,
    starts_work: bool = False,
) -> Callable[[F], F]:
    """Declare a command. It is called with the frontend and the rest of the line; its docstring is its help.

    It is not called with nothing, unless `arguments` is empty or starts with an optional part in brackets.
    """

    def declare(run: F) -> F:
        _table[name] = Command(
            name, arguments, " ".join((run.__doc__ or "").split()), run, completes, closed_by, starts_work
        )
        return run

    return declare


def commands() -> dict[str, Command]:
    import_all("arbiter_clients.commands.builtin")
    return _table


def is_command(line: str) -> bool:
    """Tell a command from a message such as `/etc/hosts is broken`."""
    return bool(re.match(rf"/{COMMAND_NAME}(\s|$)", line))


def is_built_in(word: str) -> bool:
    """Say whether a built-in command starts with this word. If so, no skill of that name can be run here."""
    return any(name.split()[0] == word.lower() for name in commands())


async def runnable_skills(client: Client, conversation_id: int) -> list[SkillInfo]:
    """List the skills and prompt commands to offer beside the built-in commands."""
    try:
        skills = (await client.call(ListSkills(conversation_id))).skills
    except ArbiterError:  # The conversation may have been purged. The built-in commands are still offered.
        return []
    return [each for each in skills if each.runnable and not is_built_in(each.name)]


def find(line: str) -> tuple[Command, str] | None:
    """Return the command with the longest name that starts the line, and the rest of the line."""
    table = commands()
    for length in (3, 2, 1):
        parts = line[1:].split(maxsplit=length)
        if len(parts) >= length and (found := table.get(" ".join(parts[:length]).lower())):
            return found, "".join(parts[length:]).rstrip()
    return None


def is_unfinished(text: str) -> bool:
    """Say whether the text opens a command that takes more lines."""
    found = is_command(text) and find(text)
    return bool(found and found[0].closed_by and text.split()[-1].lower() != found[0].closed_by)


async def run(frontend: Frontend, line: str) -> None:
    """Run a command line. Raises `ArbiterError`, with a message for the user, if it fails."""
    if (found := find(line)) is None:
        word = "".join(line[1:].lower().split(maxsplit=1)[:1])
        if family := [each for name, each in commands().items() if name.split()[0] == word]:
            raise UnknownCommand(_describe_family(line, family))
        await _run_skill(frontend, word, line)
        return
    chosen, rest = found
    if chosen.closed_by and rest.lower().endswith(chosen.closed_by):
        rest = rest[: -len(chosen.closed_by)].rstrip()
    try:
        if not rest and chosen.arguments and not chosen.arguments.startswith("["):
            raise UsageError
        with asked_for():
            await chosen.run(frontend, rest)
    except UsageError:
        raise invalid(f"Usage: {chosen.usage}") from None


def _describe_family(line: str, family: list[Command]) -> str:
    """List the commands that share the line's first word. Its second word is missing or mistyped."""
    words = line[1:].lower().split(maxsplit=2)[:2]
    names = [" ".join(each.name.split()[:2]) for each in family]
    question = did_you_mean(" ".join(words), names) if words[1:] and " ".join(words) not in names else ""
    return "\n".join(["Usage:", *(each.usage for each in family), question]).rstrip()


async def _run_skill(frontend: Frontend, word: str, line: str) -> None:
    """Send the line as it is, for the daemon to expand. A file's name, as in `/notes.txt is wrong`, is sent too."""
    skills = (await frontend.client.call(ListSkills(frontend.conversation_id))).skills
    skill = next((each for each in skills if word in (each.name.lower(), each.alias.lower())), None)
    if skill and skill.error:
        raise invalid(f"/{word} cannot run. {skill.path}: {skill.error}")
    if not (skill.runnable if skill else "." in word):
        names = {name.split()[0] for name in commands()} | {each.name for each in skills if each.runnable}
        advice = did_you_mean(word, names) or "/help lists the commands, and /skills your own."
        raise UnknownCommand(f"There is no /{word}. {advice}")
    await frontend.send(line)


def split(rest: str) -> tuple[str, str]:
    """Return the first word and what follows it. Both must be there."""
    parts = rest.split(maxsplit=1)
    if len(parts) < 2:
        raise UsageError
    return parts[0], parts[1]


def an_id(word: str) -> int:
    """Parse an id. A number in a command is never a place in a list."""
    if (number := parse_id(word)) is None:
        raise UsageError
    return number
