"""The notes that give a folder's AGENTS.md when the model first touches that folder."""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator, Sequence

import orjson

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.types import ToolCall
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.agents.prompt.system import WORKSPACE_TOOLS
from arbiterd.records import Notes, Record
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.instructions import agents_md

_NOT_PATHS = frozenset(("content", "old", "new", "old_string", "new_string", "pattern", "description"))
_COMMANDS = frozenset(("command", "cmd"))
# Instructions in these folders are not read, since the user did not write them.
_DEPENDENCIES = frozenset(("node_modules", "site-packages", ".git"))
_COMMAND_CHARS = 2000
_PATH_CHARS = 1000


async def nested_instructions(agent: PreparedAgent, entry: Record) -> Notes:
    context = agent.tool_context
    reply = agent.context.last_reply()
    calls = [each for each in reply.tool_calls if each.name in WORKSPACE_TOOLS] if reply else []
    if not (calls and context.instruction_folders and context.workspace):
        return {}
    notes, faults = await asyncio.to_thread(
        _read, context.instruction_folders, calls, context.max_result_chars
    )
    for each in faults:
        await agent.notice_once(each)
    return notes


def _read(folders: InstructionFolders, calls: Sequence[ToolCall], most: int) -> tuple[Notes, list[str]]:
    """Return the notes, and what is wrong with the files that cannot be read."""
    notes, faults = {}, []
    for folder in _touched(folders, calls):
        try:
            file = agents_md.in_folder(folders, folder)
        except ArbiterError as error:
            faults.append(error.message)
            notes[f"instructions {error.message}"] = error.message
            continue
        if file and file.text:
            rest = "\n[The file goes on. Read it for the rest.]" if len(file.text) > most else ""
            notes[f"instructions {file.name}"] = (
                f"In its folder, follow these instructions from {file.name}:\n{file.text[:most]}{rest}"
            )
    return notes, faults


def _touched(folders: InstructionFolders, calls: Sequence[ToolCall]) -> list[str]:
    """Return the folders that lead to the calls' paths, outermost first, less those in the system prompt."""
    touched: set[str] = set()
    for word in {word for call in calls for word in _possible_paths(call)}:
        if word.isprintable() and len(word) <= _PATH_CHARS:
            with contextlib.suppress(OSError):  # Some links cannot be read, such as other users' in /proc.
                touched.update(folders.from_top_to(os.path.realpath(os.path.join(folders.workspace, word))))
    touched.difference_update(folders.from_top_to(folders.workspace))
    own = (each for each in touched if _DEPENDENCIES.isdisjoint(each.removeprefix(folders.top).split("/")))
    return sorted(filter(os.path.isdir, own))


def _possible_paths(call: ToolCall) -> Iterator[str]:
    """Models name a path's argument in several ways, so any short text may be one. So may any word of a command."""
    try:
        arguments = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        if name in _COMMANDS and isinstance(value, str):
            yield from re.split(r"""[\s"'`;&|<>()=:]+""", value[:_COMMAND_CHARS])
        elif name not in _NOT_PATHS and isinstance(value, str):
            yield value
