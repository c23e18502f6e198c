"""Reads one instruction file safely, and remembers it until it changes. All of this blocks: use a thread."""

import os
import re
from functools import lru_cache

from arbiterd.settings.documents import DOCUMENT_BYTES, Stamp, stamp
from arbiterd.tools.files import disk
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.secrets.files import is_secret
from arbiterd.tools.secrets.masking import mask, with_mask_note


class UnusableFile(Exception):
    """A file cannot be used. The message says why, in a sentence that starts with "It"."""


class RefusedLink(UnusableFile):
    """A link leads to something that no model may be given unasked."""


def checked_path(folders: InstructionFolders, path: str, *, of_project: bool) -> str:
    """Return where a path really leads. The user's own links may lead anywhere but to a secret."""
    real = os.path.realpath(path)
    if of_project and not folders.is_in_project(real):
        raise RefusedLink("It links out of the project, so it was not read.")
    if folders.is_private(real) or is_secret(real):
        raise RefusedLink("It leads to what may be a secret, so it was not read.")
    return real


def read_text(real_path: str) -> str:
    """Return the text of a file from `checked_path`, with its secrets masked."""
    try:
        with open(disk.open_exactly(real_path), encoding="utf-8-sig") as file:
            if os.fstat(file.fileno()).st_size > DOCUMENT_BYTES:
                raise UnusableFile("It is over 1 MiB. Shorten it.")
            text = file.read(DOCUMENT_BYTES)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UnusableFile(f"It cannot be read: {error.strerror}.") from None
    if "\0" in text:  # UTF-16 without a byte order mark decodes, but is full of these.
        raise UnusableFile("It is not UTF-8 text. Save it as UTF-8.")
    return with_mask_note(mask(text.strip()))


def read_cached(real_path: str) -> str:
    return _read_version(real_path, stamp(real_path))


@lru_cache(maxsize=32)
def _read_version(real_path: str, version: Stamp) -> str:
    return read_text(real_path)


def printable(text: str) -> str:
    """Return a path or a description as one line that is safe to encode. File names need not be UTF-8."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", re.sub(r"\s*[\n\t]\s*", " ", text))
