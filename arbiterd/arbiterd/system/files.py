"""This module replaces a file so that a crash leaves either the old bytes or the new."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


def write_atomically(
    path: Path, data: bytes, mode: int = 0o600, draft_name: str = "", owner: os.stat_result | None = None
) -> None:
    """Replace a file. This blocks on the disk, so call it on a thread.

    Only a caller that no other thread can race may choose `draft_name`, the file that is written first.
    """
    draft = path.with_name(draft_name or f".{path.name[:100]}.{os.urandom(6).hex()}")
    with replacing(path, draft):
        write_new(draft, data, mode, owner)
    sync(path.parent)


@contextlib.contextmanager
def replacing(path: str | Path, draft: str | Path, folder: int | None = None) -> Iterator[None]:
    """Rename the `draft` that the block makes to `path`, or remove it on failure. `folder` is their `dir_fd`."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)
    try:
        yield
        os.replace(draft, path, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


def write_new(
    path: str | Path,
    data: bytes,
    mode: int,
    owner: os.stat_result | None = None,
    folder: int | None = None,
    use_umask: bool = False,
) -> None:
    """Make a file, and wait until its bytes are on disk. It gets the user and group of `owner`, if that is allowed."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(path, flags, mode if use_umask else 0o600, dir_fd=folder), "wb") as file:
        file.write(data)
        file.flush()
        if owner:
            with contextlib.suppress(OSError):
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        if not use_umask:
            os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on disk."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
