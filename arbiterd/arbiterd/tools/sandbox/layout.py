"""Turns a sandbox's layout into bubblewrap's arguments. All of this blocks: use a thread."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from arbiterd.system.paths import under
from arbiterd.tools.base import ToolError
from arbiterd.tools.bubblewrap import ISOLATE, binds_open_files
from arbiterd.tools.sandbox.mounts import Mounts


@dataclass(frozen=True)
class SandboxLayout:
    """All that a sandbox shows and hides. Two sandboxes with equal layouts give a command the same access.

    The folders in `sealed` become read-only once all is mounted. `files` has the contents to show in place of real
    files. `covered` lists the paths that are kept from the command, and `stood_in` those that get a stand-in.
    """

    workspace: str
    mounts: Mounts
    sealed: Sequence[str]
    writable: Sequence[str] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    options: Sequence[str] = ()
    covered: Sequence[str] = ()
    stood_in: Sequence[str] = ()

    def arguments(self, descriptors: list[int]) -> list[str]:
        """This adds open files to `descriptors`, which bubblewrap must inherit, and which the caller then closes."""
        mounts = self.mounts | self._file_mounts(descriptors)
        mounts |= self._open_sources(mounts, descriptors)
        steps = [word for path in sorted(mounts) for word in (*mounts[path], path)]
        seals = [word for path in self.sealed for word in ("--remount-ro", path)]
        return [*ISOLATE, *steps, *seals, "--chdir", self.workspace, *self.options]

    def _file_mounts(self, descriptors: list[int]) -> Mounts:
        mounts = {}
        for path, data in self.files.items():
            with tempfile.TemporaryFile() as file:
                descriptors.append(descriptor := os.dup(file.fileno()))
            os.pwrite(descriptor, data, 0)
            mounts[path] = ["--ro-bind-data", str(descriptor)]
        return mounts

    def _open_sources(self, mounts: Mounts, descriptors: list[int]) -> Mounts:
        """Open what is mounted from inside a writable folder, since a running job could swap its path for a link."""
        opened = {}
        for path, how in mounts.items() if binds_open_files() else ():
            is_inside = path not in self.writable and under(path, self.writable)
            if is_inside and how in (["--bind", path], ["--ro-bind", path]):
                descriptors.append(descriptor := os.open(path, os.O_PATH))
                if os.readlink(f"/proc/self/fd/{descriptor}") != path:
                    raise ToolError(f"{path} was moved as the command started, so nothing was run.")
                opened[path] = [f"{how[0]}-fd", str(descriptor)]
        return opened
