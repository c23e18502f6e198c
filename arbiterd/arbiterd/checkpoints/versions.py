"""Compares files with saved versions and replaces them, following no symlink. All of this blocks: use a thread."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from arbiterd.checkpoints.selection import FILE_BYTES
from arbiterd.system import files
from arbiterd.tools.files.disk import draft_name, open_parent

SYMLINK = 0o120000
_PLAIN, _EXECUTABLE = 0o100644, 0o100755
_NO_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


@dataclass(frozen=True)
class SavedVersion:
    """A file's content, where a copy may be kept.

    With a `store`, `digest` is a blob's id there. Without, it is the SHA-256 that the database knows an edit by.
    `mode` is set if the permissions are unusual.
    """

    digest: str
    store: str | None = None
    git_mode: int = 0
    mode: int | None = None

    @property
    def identity(self) -> tuple[str, int]:
        return self.digest, self.git_mode


@dataclass(frozen=True)
class FileOnDisk:
    """A file or a symlink. `data` is None if it is too large to be any saved version."""

    data: bytes | None
    status: os.stat_result

    @property
    def git_mode(self) -> int:
        if stat.S_ISLNK(self.status.st_mode):
            return SYMLINK
        return _EXECUTABLE if self.status.st_mode & stat.S_IXUSR else _PLAIN

    def is_version(self, version: SavedVersion) -> bool:
        import hashlib

        if self.data is None:
            return False
        if version.store is None:
            return self.git_mode != SYMLINK and hashlib.sha256(self.data).hexdigest() == version.digest
        blob = hashlib.new("sha1" if len(version.digest) == 40 else "sha256", b"blob %d\0" % len(self.data))
        blob.update(self.data)
        return (blob.hexdigest(), self.git_mode) == version.identity


def matches(found: FileOnDisk | None, version: SavedVersion | None) -> bool:
    return found.is_version(version) if found and version else not (found or version)


def load(path: str) -> FileOnDisk | None:
    """Return the file at a path, or None if there is none. As for git, a folder is no file."""
    name = os.path.basename(path)
    try:
        with open_parent(path) as folder:
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISLNK(status.st_mode):
                return FileOnDisk(os.readlink(os.fsencode(name), dir_fd=folder), status)
            if stat.S_ISDIR(status.st_mode):
                return None
            if not stat.S_ISREG(status.st_mode) or status.st_size > FILE_BYTES:
                return FileOnDisk(None, status)
            with open(
                os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb"
            ) as file:
                return FileOnDisk(file.read(FILE_BYTES + 1), status)
    except OSError as error:
        if error.errno in _NO_FILE:
            return None
        raise


def remove(path: str) -> None:
    with open_parent(path) as folder:
        os.unlink(os.path.basename(path), dir_fd=folder)


def remove_empty_folders(path: str, kept: str) -> None:
    """Remove the folders above a deleted file that are now empty, except `kept` and those above it."""
    with contextlib.suppress(OSError):
        while not f"{kept}/".startswith(f"{(path := os.path.dirname(path)).rstrip('/')}/"):
            with open_parent(path) as folder:
                os.rmdir(os.path.basename(path), dir_fd=folder)


def write(path: str, data: bytes, version: SavedVersion, old: FileOnDisk | None) -> None:
    """Replace a file at once. It keeps its owner and, but for what the version says, its permissions."""
    name, draft = os.path.basename(path), draft_name(path)
    old = old if old and old.git_mode != SYMLINK else None
    with open_parent(path, create=True) as folder, files.replacing(name, draft, folder):
        if version.git_mode == SYMLINK:
            os.symlink(data, draft, dir_fd=folder)
        elif (mode := _permissions(version, old)) is not None:
            files.write_new(draft, data, mode, old.status if old else None, folder)
        else:
            mode = 0o777 if version.git_mode == _EXECUTABLE else 0o666
            files.write_new(draft, data, mode, folder=folder, use_umask=True)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.rmdir(name, dir_fd=folder)  # An empty folder may have taken the file's place.


def _permissions(version: SavedVersion, old: FileOnDisk | None) -> int | None:
    """Return None if the file should get those of any new file."""
    if version.mode is not None or old is None:
        return version.mode
    if version.git_mode in (0, old.git_mode):
        return old.status.st_mode & 0o777
    mode = old.status.st_mode & 0o666
    return mode | (mode & 0o444) >> 2 if version.git_mode == _EXECUTABLE else mode


def sync_folders(paths: Iterable[str]) -> None:
    """Wait until it is on disk that these files were replaced or removed. Each folder is synced once."""
    for folder in {os.path.dirname(each) for each in paths}:
        with contextlib.suppress(OSError):  # The folder may have gone with its last file.
            files.sync(Path(folder))
