"""Splits and joins the lists that git prints and reads. File names need not be UTF-8."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

SUBMODULE_MODE = "160000"
_ABSENT_MODE = "000000"


class DiffSide(NamedTuple):
    """What a path is before or after a change: git's mode, and an object's id. Both are zeros if it is absent."""

    mode: str
    id: str

    @property
    def exists(self) -> bool:
        return self.mode != _ABSENT_MODE

    @property
    def is_file(self) -> bool:
        """Return whether it is a file or a symlink."""
        return self.exists and self.mode != SUBMODULE_MODE


@dataclass(frozen=True, slots=True)
class ChangedPath:
    """One entry of git's raw diff. `status` is a letter such as M, and a rename or a copy has an `old_path`.

    `heading` is the last line that git printed before it, such as the pair of trees that `diff-tree --stdin` read.
    """

    path: str
    old: DiffSide
    new: DiffSide
    status: str
    old_path: str | None
    heading: str


def parse_raw_diff(output: bytes) -> list[ChangedPath]:
    """Read the output of a diff command that was given `--raw -z`."""
    fields, heading, changes = iter(split_paths(output)), "", []
    for about in fields:
        *headings, line = about.split("\n")
        heading = headings[-1] if headings else heading
        old_mode, new_mode, old_id, new_id, status = line.removeprefix(":").split()
        old, new = DiffSide(old_mode, old_id), DiffSide(new_mode, new_id)
        old_path = next(fields) if status[0] in "RC" else None
        changes.append(ChangedPath(next(fields), old, new, status[0], old_path, heading))
    return changes


def split_paths(output: bytes) -> list[str]:
    """Split the output of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def submodules_in(staged: bytes) -> dict[str, str]:
    """Return each submodule's commit by its path, from the output of `ls-files --stage -z`."""
    found = re.findall(rb"\x00%s (\w+) 0\t([^\0]+)" % SUBMODULE_MODE.encode(), b"\0" + staged)
    return {os.fsdecode(path): commit.decode() for commit, path in found}


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{each}\0" for each in paths))


def join_lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{each}\n" for each in lines))


def as_text(name: str) -> str:
    """Show the bytes of a name that is not UTF-8 as escapes, since the protocol carries only text."""
    return os.fsencode(name).decode(errors="backslashreplace")
