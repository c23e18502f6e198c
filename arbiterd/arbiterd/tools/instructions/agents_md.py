"""Finds and reads AGENTS.md, or the file that stands in for it. All of this blocks: use a thread."""

import os
from dataclasses import dataclass

from arbiter_protocol.errors import ArbiterError, Code
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.instructions.reading import (
    RefusedLink,
    UnusableFile,
    checked_path,
    printable,
    read_cached,
)

_NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", "claude.md", ".claude/CLAUDE.md")


@dataclass(frozen=True)
class InstructionFile:
    """`name` is the path that the model is told. In a task, it is the checkout's even if the project has the file."""

    name: str
    text: str


def for_system_prompt(folders: InstructionFolders) -> list[InstructionFile]:
    """Return the user's own instructions, then those of each folder from the top down to the workspace."""
    own = _first_in([folders.arbiter_home], folders, "the user's own {name}", of_project=False)
    found = [own, *(in_folder(folders, each) for each in folders.from_top_to(folders.workspace))]
    return [each for each in found if each and each.text]


def in_folder(folders: InstructionFolders, folder: str) -> InstructionFile | None:
    """Return the instructions of one folder of the checkout. Raise `ArbiterError` if they cannot be read."""
    return _first_in(folders.copies(folder), folders, None, of_project=True)


def _first_in(
    copies: list[str], folders: InstructionFolders, title: str | None, *, of_project: bool
) -> InstructionFile | None:
    for name in _NAMES:
        for folder in copies:
            if os.path.isfile(path := f"{folder}/{name}"):
                shown = title.format(name=name) if title else printable(f"{copies[0]}/{name}")
                try:
                    return InstructionFile(
                        shown, read_cached(checked_path(folders, path, of_project=of_project))
                    )
                except RefusedLink as error:
                    return InstructionFile(shown, f"[{error}]")
                except UnusableFile as error:
                    message = printable(path) + str(error).removeprefix("It")
                    raise ArbiterError(Code.SETTINGS, message) from None
    return None
