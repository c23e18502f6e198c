"""The tool that loads a skill."""

import asyncio

from msgspec import Struct

from arbiterd.tools.base import PreparedCall, ToolContext, ToolError, answering, tool
from arbiterd.tools.instructions import skills
from arbiterd.tools.instructions.reading import UnusableFile
from arbiterd.tools.instructions.rendering import render


class SkillArguments(Struct):
    """Load a skill's instructions."""

    name: str


@tool("skill", SkillArguments, family="skill")
async def skill(arguments: SkillArguments, context: ToolContext) -> PreparedCall:
    def load() -> str:
        assert context.instruction_folders
        found = skills.find_all(context.instruction_folders, commands=False)
        chosen = skills.named(found, arguments.name.strip().removeprefix("/"))
        if chosen is None or not (chosen.for_model or chosen.error):
            names = ", ".join(each.name for each in found if each.for_model)
            raise ToolError(f"There is no skill {arguments.name!r} for you. There are: {names}.")
        try:
            return render(chosen)
        except UnusableFile as error:
            raise ToolError(f"The skill {chosen.name} cannot be used. {error}") from None

    return answering(lambda: asyncio.to_thread(load))
