"""The note that holds a skill or a prompt command, when the user's message is `/NAME ARGUMENTS`.

The message itself stays as it was typed. One that names no skill or command is an ordinary message.
"""

import asyncio
import re

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods.skills import COMMAND_NAME
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.records import Notes, Record
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.instructions import skills
from arbiterd.tools.instructions.reading import UnusableFile, printable
from arbiterd.tools.instructions.rendering import render


async def slash_command(agent: PreparedAgent, entry: Record) -> Notes:
    typed = entry.text[entry.files_chars :]
    topic, folders = f"command {entry.position}", agent.tool_context.instruction_folders
    if entry.role != "user" or entry.depth or not folders or topic in (entry.notes or {}):
        return {}
    if not (line := re.match(rf"\s*/({COMMAND_NAME})(?=\s|$)", typed)):
        return {}
    try:
        text = await asyncio.to_thread(_expand, folders, line[1], typed[line.end() :])
    except ArbiterError as error:
        if not entry.steered:
            raise
        await agent.notice_once(text := error.message)  # The turn that the message joined goes on.
    return {topic: text} if text else {}


def _expand(folders: InstructionFolders, name: str, arguments: str) -> str | None:
    skill = skills.named(skills.find_all(folders), name)
    if skill is None or not skill.for_user:
        return None
    try:
        text = render(skill, arguments)
    except UnusableFile as error:
        raise ArbiterError(Code.SETTINGS, f"/{name} cannot run. {printable(skill.path)}: {error}") from None
    return f"The user's message runs the {skill.kind} /{skill.name}. Do what it says:\n\n{text}"
