"""Declares `/skills`."""

from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import command, is_built_in
from arbiter_clients.display.text import one_line, shorten, table
from arbiter_protocol.methods.skills import ListSkills, SkillInfo

_ABOUT_CELLS = 44
_NONE = (
    "There are no skills or prompt commands. A skill is a folder with a SKILL.md, in ~/.agents/skills or the "
    "project's .agents/skills. Those of Claude Code are found too."
)


@command("skills")
async def skills(frontend: Frontend, rest: str) -> None:
    """List the skills and prompt commands, and any fault in their files."""
    found = (await frontend.client.call(ListSkills(frontend.conversation_id))).skills
    parts = []
    for kind, title in (("skill", "Skills"), ("command", "Prompt commands")):
        for of_project, whose in ((False, "yours"), (True, "this project's")):
            group = [each for each in found if (each.kind, each.of_project) == (kind, of_project)]
            if rows := [_row(each) for each in group if not each.error]:
                parts.append(f"{title}, {whose}:\n{table(rows)}")
    if faults := [f"{each.path}: {fault}" for each in found if (fault := _fault(each))]:
        parts.append("\n".join(["Faults:", *faults]))
    frontend.show("\n\n".join(parts) or _NONE)


def _row(skill: SkillInfo) -> list[object]:
    about = shorten(one_line(skill.description), _ABOUT_CELLS)
    return [f"/{skill.name}" if skill.runnable else skill.name, about]


def _fault(skill: SkillInfo) -> str | None:
    if skill.runnable and is_built_in(skill.name):
        return f"The built-in /{skill.name} has its name. To run this one, type a space before the slash."
    return skill.error or skill.warning
