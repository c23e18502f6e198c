"""Reads and replaces whole files, at paths that have no symlinks. All of this blocks: use a thread."""

import contextlib
import errno
import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from arbiter_protocol.limits import ATTACHMENT_BYTES, MIB
from arbiterd.attachments import image_type
from arbiterd.system.files import write_atomically

FILE_BYTES = 8 * MIB
_USUAL_BYTES = 64 * 1024

_UMASK = os.umask(0o077)
os.umask(_UMASK)
_replacing = threading.Lock()


@dataclass(frozen=True)
class Version:
    """A file's content."""

    data: bytes

    @cached_property
    def sha256(self) -> str:
        import hashlib

        return hashlib.sha256(self.data).hexdigest()


def digest(version: Version | None) -> str | None:
    return version.sha256 if version else None


@contextlib.contextmanager
def open_parent(path: str, create: bool = False) -> Iterator[int]:
    """Open a path's folder, or with `create` make it. This fails if any folder on the way is a symlink."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open("/", flags)
    try:
        for name in path.split("/")[1:-1]:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, flags, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def open_exactly(path: str) -> int:
    """Open a regular file for reading, and follow no link that was slipped in since the path was resolved."""
    name = os.path.basename(path)
    try:
        with open_parent(path) as folder:
            if not stat.S_ISREG(os.lstat(name or ".", dir_fd=folder).st_mode):
                raise OSError(errno.EINVAL, "Not a regular file")
            return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def load(path: str, *, large_images: bool = False) -> Version | None:
    """Return the file's content, or None if there is no such file. `large_images` allows an attachment's size."""
    try:
        descriptor = open_exactly(path)
    except FileNotFoundError:
        return None
    with open(descriptor, "rb") as file:
        most = ATTACHMENT_BYTES if large_images and image_type(file.peek()) else FILE_BYTES
        # Python would allocate all of `most` for the smallest file.
        data = file.read(_USUAL_BYTES) or b""
        if len(data) == _USUAL_BYTES:
            data += file.read(most + 1 - len(data)) or b""
        if len(data) > most:
            raise OSError(errno.EFBIG, f"Over {most // MIB} MiB, so use search or the shell", path)
        return Version(data)


def draft_name(path: str) -> str:
    """Name the file that will replace `path`. The name is fixed, so the next try removes one that a kill left."""
    import hashlib

    return f".arbiter-{hashlib.sha256(os.fsencode(os.path.basename(path))).hexdigest()[:16]}"


def swap(path: str, expected: str | None, data: bytes) -> bool:
    """Replace a file if it still has the `expected` digest. Returns whether it had."""
    with _replacing:
        if digest(old := load(path)) != expected:
            return False
        status = os.stat(path) if old else None
        if status and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "The file is read-only", path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        mode = stat.S_IMODE(status.st_mode) if status else 0o666 & ~_UMASK
        write_atomically(Path(path), data, mode, draft_name(path), owner=status)
        return True
