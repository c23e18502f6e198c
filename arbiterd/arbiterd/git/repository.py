"""Finds the repository around a folder, and its branch, without running git. All of this blocks: use a thread."""

import asyncio
import contextlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from arbiterd.system.paths import within
from arbiterd.system.text import encodable

_LINE_BYTES = 4096
_HEAD_FILES = ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name")


@dataclass(frozen=True)
class Repository:
    """A git checkout, whose files are in `top`.

    `git_dir` holds its HEAD and index, and `common_dir` its history. Both are `top/.git`, unless `top` is a linked
    worktree or a submodule.
    """

    top: str
    git_dir: str
    common_dir: str

    @property
    def project(self) -> str:
        """Return the top of the main checkout, which is `top` unless that is a linked worktree."""
        folder, name = os.path.split(self.common_dir)
        return folder if name == ".git" else self.top

    def branch(self) -> str | None:
        """Return the branch that is checked out or being rebased, or None if HEAD is detached."""
        for name in _HEAD_FILES:
            with contextlib.suppress(OSError):
                ref = _first_line(f"{self.git_dir}/{name}").removeprefix("ref:").strip()
                if ref.startswith("refs/heads/") and ref != "refs/heads/.invalid":  # Reftables use that name.
                    return encodable(ref.removeprefix("refs/heads/"))
        return None


def find(folder: str) -> Repository | None:
    """Return the repository that a folder is in, or None if it is in none that git can safely be run on."""
    return find_from_real_path(os.path.realpath(folder)) if folder else None


def find_from_real_path(folder: str) -> Repository | None:
    found = find_even_if_broken(folder, _real_home(os.path.expanduser("~")))
    if found is None or not os.path.isfile(f"{found.git_dir}/HEAD"):
        return None
    # A `commondir` file here would send git to another repository's history.
    return None if os.path.lexists(f"{found.common_dir}/commondir") else found


@lru_cache(maxsize=1)
def _real_home(home: str) -> str:
    return os.path.realpath(home)


def find_even_if_broken(folder: str, home: str) -> Repository | None:
    """Return the nearest folder that has a `.git`, even a broken one. The home counts only if it is `folder`.

    The sandbox uses this, so that a command cannot unlock git's settings by damaging the repository first. Both
    arguments are real paths.
    """
    above = [folder]
    while (parent := os.path.dirname(above[-1])) != above[-1] and not within(home, parent):
        above.append(parent)
    if (top := next((each for each in above if os.path.exists(f"{each}/.git")), None)) is None:
        return None
    if os.path.islink(git := os.path.join(top, ".git")):
        return None
    if os.path.isfile(git) and (linked := _follow_git_file(Path(top), above)):
        return linked
    return Repository(top, git, git)


def _follow_git_file(top: Path, above: list[str]) -> Repository | None:
    """An agent can write a `.git` file that points anywhere, so its word alone is not taken."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        own = (top / _first_line(top / ".git").removeprefix("gitdir:").strip()).resolve()
        is_linked = own.parent.name == "worktrees" and (own.parents[1] / "HEAD").is_file()
        if is_linked and not own.is_relative_to(top):
            if (own / _first_line(own / "gitdir")).resolve() == top / ".git":
                return Repository(str(top), str(own), str(own.parents[1]))
        elif own.is_dir() and any(own.is_relative_to(Path(each, ".git/modules")) for each in above):
            return Repository(str(top), str(own), str(own))
    return None


def project_and_branch_of(workspace: str, real_path: str, found: Repository | None) -> tuple[str, str | None]:
    """Return the project and branch of a workspace that is in `found`. Outside git, the project is the workspace."""
    project = found.project if found else real_path
    is_text = encodable(project) == project
    return project if is_text else workspace, found.branch() if found else None


async def project_and_branch(workspace: str) -> tuple[str, str | None]:
    """Find a workspace's project and branch. This does not block."""

    def look() -> tuple[str, str | None]:
        real_path = os.path.realpath(workspace)
        return project_and_branch_of(workspace, real_path, find_from_real_path(real_path))

    return await asyncio.to_thread(look) if workspace else ("", None)


def _first_line(path: str | Path) -> str:
    """Read the start of a file. This does not wait for ever if the file is a named pipe."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.fsdecode(os.read(descriptor, _LINE_BYTES)).partition("\n")[0].strip()
    finally:
        os.close(descriptor)
