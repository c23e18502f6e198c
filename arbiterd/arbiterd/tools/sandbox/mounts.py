"""Works on the table of mounts from which bubblewrap's arguments are made. All of this blocks: use a thread."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from arbiterd.system.paths import within
from arbiterd.tools.base import ToolError
from arbiterd.tools.scratch import MOUNT_POINT_MODE

Mounts = dict[str, list[str]]  # This maps each path to the arguments that go before it.


def make_mount_points(inside: str, real: str, mounts: Mounts) -> Iterator[str]:
    """Prepare the folder `real`, mounted at `inside`, for the mounts below it, such as a workspace under /tmp.

    Bubblewrap would leave their paths behind in it, and follow any link that a command put on the way. So only
    the first name of each is made there, and the rest in an empty folder, which is yielded to be made read-only.
    """
    names = {Path(each).relative_to(inside).parts[0] for each in mounts if each.startswith(f"{inside}/")}
    for name in names:
        top, point = f"{inside}/{name}", f"{real}/{name}"
        how = mounts.get(top, ["--dir"])
        if how[0] == "--symlink":
            with contextlib.suppress(FileExistsError):
                os.symlink(mounts.pop(top)[1], point)
            continue
        if how == ["--dir"]:
            how = mounts[top] = ["--tmpfs"]
            yield top
        is_folder = how == ["--tmpfs"] or os.path.isdir(how[1])
        with contextlib.suppress(FileExistsError):
            if is_folder:
                # A cache's mount point is an ordinary folder to a command that does not have that cache.
                os.mkdir(point, MOUNT_POINT_MODE if inside == "/tmp" else 0o700)
            else:
                os.close(os.open(point, os.O_CREAT | os.O_EXCL, MOUNT_POINT_MODE))
        if stat.S_IFMT(os.lstat(point).st_mode) != (stat.S_IFDIR if is_folder else stat.S_IFREG):
            raise ToolError(f"The real {top} cannot be shown while {point} is in its way. Move that first.")


def mount_points(mounts: Mounts) -> set[str]:
    """Return the real paths of the mount points that lie directly in a writable folder, such as the sandbox's /tmp."""
    folders = {path: how[1] for path, how in mounts.items() if how[0] == "--bind"}
    return {f"{folders[parent]}/{name}" for parent, name in map(os.path.split, mounts) if parent in folders}


def without_writes(mounts: Mounts) -> Mounts:
    return {path: ["--ro-bind", *how[1:]] if how[0] == "--bind" else how for path, how in mounts.items()}


def outermost(paths: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda each: each.split("/")):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept
