"""Says where a conversation's instruction files are looked for. All of this blocks: use a thread."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from arbiterd.git import repository
from arbiterd.system.paths import under, user_home, within
from arbiterd.tools.host import Host


@dataclass(frozen=True)
class InstructionFolders:
    """A conversation's folders, as real paths. `workspace`, `top` and `project` are empty if it has no workspace.

    `top` is the top of the workspace's checkout, or outside git the workspace. `project` differs from it in a
    task's checkout or a linked worktree, which lack the files that the project ignores.
    """

    host: Host
    arbiter_home: str
    user_home: str
    workspace: str = ""
    top: str = ""
    project: str = ""
    checkout: repository.Repository | None = None

    @classmethod
    def find(
        cls, host: Host, environment: Mapping[str, str] | None, workspace: str, project: str
    ) -> "InstructionFolders":
        """An empty `project` is worked out from the workspace. For a task, the caller must give it."""
        homes = str(host.config.home), user_home(environment)
        if not os.path.isdir(workspace):
            return cls(host, *homes)
        workspace = os.path.realpath(workspace)
        checkout = repository.find_from_real_path(workspace)
        top = checkout.top if checkout else workspace
        return cls(host, *homes, workspace, top, project or (checkout.project if checkout else top), checkout)

    def from_top_to(self, folder: str) -> list[str]:
        """Return each folder from the top down to one that is below it."""
        if not self.top or not within(folder, self.top):
            return []
        found = [folder]
        while found[-1] != self.top:
            found.append(os.path.dirname(found[-1]))
        return found[::-1]

    def copies(self, folder: str) -> list[str]:
        """Return a folder of the checkout, and then the same folder of the project if that is another."""
        if self.project == self.top:
            return [folder]
        return [folder, self.project + folder.removeprefix(self.top)]

    def is_in_project(self, path: str) -> bool:
        return under(path, (self.top, self.project)) and ".git" not in path.split("/")

    def is_private(self, path: str) -> bool:
        """Return whether a real path is Arbiter's own. The home's instructions and a task's checkout are not."""
        opened = [os.path.join(self.arbiter_home, name) for name in ("skills", "commands")]
        if task := self.host.task_folder(self.workspace):
            opened.append(task)
        is_top_file = os.path.dirname(path) == self.arbiter_home and path.lower().endswith(".md")
        return under(path, self._hidden) and not (is_top_file or under(path, opened))

    @cached_property
    def _hidden(self) -> tuple[str, ...]:
        return (*self.host.hidden, "/proc")
