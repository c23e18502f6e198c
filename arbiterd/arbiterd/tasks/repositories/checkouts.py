"""Makes, measures and erases checkouts."""

import asyncio
import contextlib
import glob
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from arbiter_protocol.errors import conflict
from arbiterd.git import commands
from arbiterd.git.listings import submodules_in
from arbiterd.git.repository import Repository
from arbiterd.system import state_folders
from arbiterd.system.paths import within
from arbiterd.tasks.repositories.project import LONGEST_SECONDS, Project

Progress = Callable[[int, int], None]

_INHERITED_SETTINGS = ("core.autocrlf", "core.eol", "core.filemode", "filter.lfs.")
_INHERITED_FILES = ("shallow", "info/exclude", "info/attributes")


def new_folder(home: Path, project: str, name: str) -> str:
    """Choose a checkout's folder. Its last part is random, since a restored backup gives out ids again."""
    return str(state_folders.folder(home, state_folders.TASKS) / f"{project}-{name}-{os.urandom(4).hex()}")


def index_of(checkout: str) -> str:
    """Return the index that Arbiter keeps for a checkout's files. It is where no sandbox can reach."""
    folder = Path(checkout)
    return str(folder.parent.with_name("task-indexes") / folder.name / "index")


def check_folder(checkout: str) -> str:
    """Return where a task's merged result is checked out while it lands."""
    return f"{checkout}.check"


async def create(
    project: Project,
    checkout: str,
    branch: str,
    head: str,
    files: str,
    other_refs: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Make a repository whose branch is at `head`, with the tree `files` as its working files.

    Returns the submodules that were left empty, since the user has not checked them out.
    """

    def report(text: bytes) -> None:
        if progress and (counts := re.findall(rb"\((\d+)/(\d+)\)", text)):
            progress(int(counts[-1][0]), int(counts[-1][1]))

    index = index_of(checkout)
    await erase(checkout)
    for folder in (Path(checkout), Path(index).parent):
        await asyncio.to_thread(state_folders.create, folder)
    await _create_git_folder(project, checkout, branch, head, other_refs or {})
    working = project.with_files(checkout, index)
    await working.git("read-tree", "-v", "--reset", "-u", files, on_errors=report)
    if files != await project.tree_of(head):
        await working.git("read-tree", "--reset", head)
    await asyncio.to_thread(shutil.copy2, index, f"{checkout}/.git/index")
    return await _fill_submodules(project, checkout, index)


async def erase(checkout: str) -> None:
    for folder in (Path(checkout), Path(index_of(checkout)).parent):
        if os.path.lexists(folder) and not await asyncio.to_thread(state_folders.erase, folder):
            raise conflict(f"{folder} could not be erased.")


async def set_aside(checkout: str) -> None:
    """Rename a checkout for `erase_set_aside`, so that nobody waits while a large one is erased."""
    with contextlib.suppress(OSError):  # It is then erased where it is.
        await asyncio.to_thread(os.rename, checkout, f"{checkout}.removed-{os.urandom(4).hex()}")
    await erase(checkout)


async def erase_set_aside(checkout: str) -> None:
    """Erase what has been set aside of a task's checkout and of its check folder."""
    for folder in await asyncio.to_thread(glob.glob, f"{glob.escape(checkout)}*.removed-*"):
        await erase(folder)


def borrow_objects(project: Project, checkout: str) -> None:
    """Point a checkout at the project's objects. It blocks: use a thread."""
    path = Path(checkout, ".git/objects/info/alternates")
    if path.resolve() != path:
        raise conflict(f"{path} leads outside the checkout.")
    path.write_bytes(os.fsencode(project.objects) + b"\n")


async def submodules(working: Project) -> dict[str, str]:
    """Return the commit of each submodule in an index, by its path."""
    return submodules_in((await working.git("ls-files", "--stage", "-z")).output)


def copy_files(project: str, checkout: str, patterns: Sequence[str]) -> list[str]:
    """Copy what a project's `copy` setting names, and return the patterns that match nothing. It blocks."""
    for name in _matches(project, patterns):
        _copy(Path(project, name), Path(checkout, name), follow_link=True)
    return [each for each in patterns if not _matches(project, [each])]


def copied_paths(project: str, checkout: str, patterns: Sequence[str]) -> list[str]:
    """Return the real paths of what `copy_files` put in a checkout. It blocks: use a thread."""
    paths = (Path(checkout, name) for name in _matches(project, patterns))
    return [str(each) for each in paths if each.exists() and each.resolve() == each]


def _matches(project: str, patterns: Sequence[str]) -> list[str]:
    found = (glob.glob(each, root_dir=project, recursive=True, include_hidden=True) for each in patterns)
    return [name for names in found for name in names]


def _copy(source: Path, copy: Path, follow_link: bool = False) -> None:
    """Copy a file or folder, and replace nothing. A fork's files are an agent's, so no link in them is followed."""
    if copy.resolve() != copy or ".git" in copy.parts:
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and (follow_link or not source.is_symlink()):
        copy.mkdir(exist_ok=True)
        for each in source.iterdir():
            _copy(each, copy / each.name)
    elif (source.is_file() or source.is_symlink()) and not copy.exists():
        shutil.copy2(source, copy, follow_symlinks=follow_link and source.exists())


async def _create_git_folder(
    project: Project, checkout: str, branch: str, head: str, refs: Mapping[str, str]
) -> Repository:
    """Make the `.git`. No agent has reached it yet, so git may still open it outside the sandbox."""
    git_dir = f"{checkout}/.git"
    made = Repository(checkout, git_dir, git_dir)
    object_format = project.config.get("extensions.objectformat", "sha1")
    options = ("--quiet", "--template=", f"--object-format={object_format}", f"--initial-branch={branch}")
    await commands.run(made, "init", *options, own_settings=True)
    tags = await project.refs("--merged", head, "refs/tags")
    await asyncio.to_thread(
        _write_git_files, project, checkout, {**tags, **refs, f"refs/heads/{branch}": head}
    )
    return made


def _write_git_files(project: Project, checkout: str, refs: dict[str, str]) -> None:
    git_dir = Path(checkout, ".git")
    for name in ("hooks", "info"):
        (git_dir / name).mkdir()
    (git_dir / "info/exclude").touch()
    for name in _INHERITED_FILES:
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(Path(project.repository.common_dir, name), git_dir / name)
    borrow_objects(project, checkout)
    (git_dir / "packed-refs").write_bytes(os.fsencode("".join(f"{refs[name]} {name}\n" for name in refs)))
    settings = {name: value for name, value in project.config.items() if name.startswith(_INHERITED_SETTINGS)}
    # The sandbox has no signing key.
    settings |= project.identity | {"commit.gpgsign": "false", "tag.gpgsign": "false", "gc.auto": "0"}
    with (git_dir / "config").open("ab") as config:
        for name, value in settings.items():
            section, _, key = name.rpartition(".")
            quoted = re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", r"\n")
            config.write(os.fsencode(f'[{section}]\n\t{key} = "{quoted}"\n'))


async def _fill_submodules(project: Project, checkout: str, index: str) -> list[str]:
    """Give each submodule a copy of its one commit, from the user's checkout of it."""
    if not os.path.exists(f"{checkout}/.gitmodules"):
        return []
    empty = []
    for path, commit in (await submodules(project.with_files(checkout, index))).items():
        origin, folder = f"{project.repository.top}/{path}", f"{checkout}/{path}"
        source = await Project.find(origin)
        is_there = source and source.repository.top == origin and os.path.realpath(folder) == folder
        if source and is_there and await source.resolve(f"{commit}^{{commit}}"):
            await _copy_commit(source, commit, folder)
            empty += [
                f"{path}/{each}" for each in await _fill_submodules(source, folder, f"{folder}/.git/index")
            ]
        else:
            empty.append(path)
    return empty


async def _copy_commit(source: Project, commit: str, folder: str) -> None:
    git_dir = Path(folder, ".git")
    made = await _create_git_folder(source, folder, "submodule", commit, {})
    await source.with_files(folder, str(git_dir / "index")).git("read-tree", "--reset", "-u", commit)
    await asyncio.to_thread((git_dir / "shallow").write_text, f"{commit}\n")
    await asyncio.to_thread((git_dir / "packed-refs").write_text, f"{commit} refs/remotes/project/HEAD\n")
    await asyncio.to_thread((git_dir / "HEAD").write_text, f"{commit}\n")
    await commands.run(made, "repack", "-a", "-q", own_settings=True, seconds=LONGEST_SECONDS)
    await asyncio.to_thread((git_dir / "objects/info/alternates").unlink)


def non_empty(checkout: str, folders: Collection[str]) -> list[str]:
    """Return those of a checkout's folders that are not empty. It blocks: use a thread."""
    return sorted(
        each for each in folders if os.path.isdir(f"{checkout}/{each}") and os.listdir(f"{checkout}/{each}")
    )


def has_processes(checkout: str) -> bool:
    """Return whether any process, such as the user's shell, has its working folder in a checkout. It blocks."""
    with contextlib.suppress(FileNotFoundError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if within(os.readlink(f"/proc/{pid}/cwd"), checkout):
                    return True
    return False


def disk_use(checkout: str) -> int:
    """Return the bytes that a checkout takes. It blocks."""
    output = subprocess.run(["du", "-sk", checkout], env={"PATH": os.defpath}, capture_output=True).stdout
    return int(output.partition(b"\t")[0] or 0) * 1024
