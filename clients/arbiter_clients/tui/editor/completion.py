"""What the text before the cursor could become: a command, an agent, a model or a path."""

import asyncio
import os
import re
from typing import NamedTuple

from arbiter_clients.client import Client
from arbiter_clients.commands import table
from arbiter_protocol.methods.agents import ListAgents
from arbiter_protocol.methods.models import ListModels

_LONGEST_WORD = 4096


class Candidate(NamedTuple):
    """`text` replaces everything from `start` to the cursor. It ends in a space if nothing more can follow."""

    start: int
    text: str
    label: str
    about: str = ""


def commands(typed: str) -> list[Candidate]:
    """The commands whose names start with what was typed."""
    if not typed.startswith("/") or len(typed) > _LONGEST_WORD:
        return []
    return [
        Candidate(0, f"/{name} ", command.usage, command.help)
        for name, command in sorted(table.commands().items())
        if name.startswith(typed[1:].lower())
    ]


async def candidates(client: Client, cwd: str, typed: str) -> list[Candidate]:
    """Raises what `Client.call` raises. Paths are this machine's, and relative to `cwd`."""
    if named := commands(typed):
        return named
    word = re.split(r"[\s\"'`(@]", typed[-_LONGEST_WORD:])[-1]
    found = table.find(typed[:_LONGEST_WORD]) if table.is_command(typed) else None
    kind = found[0].completes if found else None
    start = len(typed) - len(word)
    if found and kind == "agent" and found[1] == word:
        agents = (await client.call(ListAgents())).agents
        return _named(start, word, {each.id: each.role for each in agents})
    if kind == "model":
        models = (await client.call(ListModels())).models
        return _named(start, word, {each.id: each.note for each in models})
    if found and kind == "path":
        rest = typed.split(maxsplit=len(found[0].name.split()))[len(found[0].name.split()) :]
        word = "".join(rest)
    if word or kind == "path":
        return await asyncio.to_thread(_paths, cwd, len(typed) - len(word), word)
    return []


def _named(start: int, word: str, known: dict[str, str]) -> list[Candidate]:
    word = word.lower()
    names = [name for name in known if name.lower().startswith(word)]
    names = names or [name for name in known if word in name.lower()]
    return [Candidate(start, f"{name} ", name, known[name]) for name in names]


def _paths(cwd: str, start: int, word: str) -> list[Candidate]:
    stem = os.path.basename(word)
    folder = word.removesuffix(stem)
    try:
        with os.scandir(os.path.join(cwd or ".", os.path.expanduser(folder))) as listing:
            names = [
                each.name + ("/" if each.is_dir() else " ")
                for each in listing
                if each.name.startswith(stem) and (stem or each.name[0] != ".") and each.name.isprintable()
            ]
    except (OSError, ValueError):
        return []
    return [Candidate(start, folder + name, name.rstrip()) for name in sorted(names)]
