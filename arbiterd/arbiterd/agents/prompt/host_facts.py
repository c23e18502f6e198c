"""Finds what a turn needs to know of the host: its project, instructions and skills."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from arbiter_protocol.types import Conversation
from arbiterd.git.repository import project_and_branch_of
from arbiterd.settings.config import Settings
from arbiterd.tools.host import Host
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.instructions import agents_md, skills
from arbiterd.tools.instructions.agents_md import InstructionFile
from arbiterd.tools.instructions.skills import Skill


@dataclass(frozen=True)
class HostFacts:
    """What a turn finds on the host as it starts. A guest gets the empty default."""

    workspace: str = ""
    settings: Settings | None = None  # These were in force as the reading began.
    folders: InstructionFolders | None = None
    instruction_files: Sequence[InstructionFile] = ()
    skills: Sequence[Skill] = ()  # These are the skills that a model may load.
    skill_folders: tuple[str, ...] = ()
    sandboxed: bool = False
    project: str = ""
    branch: str | None = None
    mcp_instructions: Mapping[str, str] = field(default_factory=dict)  # The keys are the servers' names.


def read_host_facts(
    host: Host, environment: Mapping[str, str] | None, conversation: Conversation
) -> asyncio.Future[HostFacts]:
    """Start reading at once, in a thread."""
    workspace, task_project = conversation.cwd, conversation.project if conversation.task else ""
    settings = host.config.settings

    def read() -> HostFacts:
        folders = InstructionFolders.find(host, environment, workspace, task_project)
        found = skills.find_all(folders, commands=False)
        project, branch = project_and_branch_of(workspace, folders.workspace or workspace, folders.checkout)
        return HostFacts(
            workspace,
            settings,
            folders,
            agents_md.for_system_prompt(folders),
            [each for each in found if each.for_model],
            skills.readable_folders(folders, found),
            sandboxed=host.sandbox_program()[0] is not None,
            project=task_project or project,
            branch=branch,
        )

    return asyncio.get_running_loop().run_in_executor(None, read)
