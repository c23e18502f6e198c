"""Skills and prompt commands."""

import asyncio

from arbiter_protocol.methods import skills as m
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.instructions import skills
from arbiterd.tools.instructions.reading import printable


async def list_skills(daemon: Daemon, caller: Caller, params: m.ListSkills) -> m.SkillList:
    workspace = project = ""
    if params.conversation_id is not None:
        conversation = (await daemon.conversation(caller, params.conversation_id)).conversation
        workspace, project = conversation.cwd, conversation.project
    host, environment = daemon.toolbox.host, daemon.sender(caller).environment

    def find() -> m.SkillList:
        found = skills.find_all(InstructionFolders.find(host, environment, workspace, project))
        return m.SkillList([_info(each) for each in found])

    return await asyncio.to_thread(find)


def _info(skill: skills.Skill) -> m.SkillInfo:
    return m.SkillInfo(
        skill.name,
        skill.kind,
        printable(skill.path),
        skill.of_project,
        printable(skill.alias),
        skill.description,
        skill.argument_hint,
        runnable=skill.for_user and not skill.error,
        error=skill.error,
        warning=skill.warning,
    )
