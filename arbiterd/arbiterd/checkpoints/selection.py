"""Decides which files a snapshot saves. All of this blocks: use a thread."""

import os
import stat
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from arbiter_protocol.limits import MIB
from arbiterd.tools.secrets.files import is_secret_entry, secret_folder_check

FILE_BYTES = 32 * MIB
NEW_BYTES = 512 * MIB
SECRET = "it is a likely secret"
TOO_LARGE = f"it is over {FILE_BYTES // MIB} MiB"
TOO_MUCH = f"over {NEW_BYTES // MIB} MiB of files had changed"
UNREADABLE = "it could not be read"
_SMALLEST_BYTES = 8192  # A file counts as at least this much, which bounds the number of files too.
_USUAL_MODES = (0o644, 0o664, 0o755, 0o775)


@dataclass
class Selection:
    """The files to save with their sizes, those that are gone, and the rest as `CheckoutSnapshot` describes them."""

    saved: dict[str, int] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    unsaved: dict[str, list[Any]] = field(default_factory=dict)
    modes: dict[str, int] = field(default_factory=dict)
    times: dict[str, int] = field(default_factory=dict)

    def limit_total(self, first: Container[str], unsaved_before: Mapping[str, list[Any]]) -> None:
        """Keep the files that fit, beginning with those in `first` and then the smallest.

        One that was left out earlier stays out, or each snapshot would copy more.
        """
        room = NEW_BYTES
        for path, size in sorted(self.saved.items(), key=lambda item: (item[0] not in first, item[1])):
            too_much = [TOO_MUCH, size, self.times[path]]
            if size <= room and unsaved_before.get(path) != too_much:
                room -= max(size, _SMALLEST_BYTES)
            else:
                self.unsaved[path] = too_much
                del self.saved[path]

    def updated_modes(self, earlier: Mapping[str, int]) -> dict[str, int]:
        gone = set(self.gone)
        return {
            path: mode for path, mode in earlier.items() if path not in self.saved and path not in gone
        } | self.modes


def select(top: str, paths: Iterable[str]) -> Selection:
    is_secret_folder = secret_folder_check(top)

    @cache
    def is_real_folder(folder: str) -> bool:
        return not folder or (
            is_real_folder(os.path.dirname(folder)) and not os.path.islink(f"{top}/{folder}")
        )

    def why_unsaved(path: str, status: os.stat_result) -> str | None:
        if is_secret_folder(os.path.dirname(path)) or is_secret_entry(
            f"{top}/{path}", os.path.basename(path), False
        ):
            return SECRET
        if status.st_size > FILE_BYTES:
            return TOO_LARGE
        return None if stat.S_ISLNK(status.st_mode) or os.access(f"{top}/{path}", os.R_OK) else UNREADABLE

    found = Selection()
    for path in paths:
        try:
            status = os.lstat(f"{top}/{path}") if is_real_folder(os.path.dirname(path)) else None
        except (FileNotFoundError, NotADirectoryError):
            status = None
        except OSError:
            found.unsaved[path] = [UNREADABLE, 0, 0]
            continue
        if status is None or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            found.gone.append(path)
        elif reason := why_unsaved(path, status):
            found.unsaved[path] = [reason, status.st_size, status.st_mtime_ns]
        else:
            found.saved[path], found.times[path] = status.st_size, status.st_mtime_ns
            if stat.S_ISREG(status.st_mode) and status.st_mode & 0o777 not in _USUAL_MODES:
                found.modes[path] = status.st_mode & 0o777
    return found
