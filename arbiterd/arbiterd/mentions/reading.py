"""Turns the paths that a message mentions into its attachments. All of this blocks: use a thread."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from arbiter_protocol.limits import ATTACHMENT_BYTES, MIB
from arbiter_protocol.methods.mentions import MentionedFiles
from arbiter_protocol.methods.turns import Upload
from arbiterd.attachments import image_type
from arbiterd.system.paths import within
from arbiterd.system.text import encoding_note
from arbiterd.tools.files import finding
from arbiterd.tools.files.disk import open_exactly
from arbiterd.tools.files.resolving import is_private
from arbiterd.tools.files.selection import FileQuery
from arbiterd.tools.host import Host
from arbiterd.tools.secrets.files import is_secret
from arbiterd.tools.secrets.masking import mask, with_mask_note

TEXT_CHARS = 100_000

_NAME_CHARS = 500
_SENTENCE_MARKS = ".,;:!?)]}'\""
_BYTES_PER_CHAR = 5  # This is more than UTF-8 needs, so that a secret at the cut is read whole, and masked.


class _NotAttached(Exception):
    """A file is not attached. The message ends the sentence "It was not attached, as ..."."""


@dataclass(frozen=True)
class MentionReader:
    """`workspace` has no symlinks in it. `home` is what `~` stands for. A text is cut to `max_chars`."""

    host: Host
    workspace: str
    home: str
    max_chars: int

    def read_all(self, mentions: Iterable[str]) -> MentionedFiles:
        result, bytes_left = MentionedFiles(), ATTACHMENT_BYTES
        found = {each: self._existing(each) for each in mentions}
        result.missing = [each for each, name in found.items() if name is None]
        for name in dict.fromkeys(filter(None, found.values())):
            try:
                data, warning = self._read(name)
                if len(data) > bytes_left:
                    raise _NotAttached(f"one message's files may hold {ATTACHMENT_BYTES // MIB} MiB")
            except _NotAttached as why:
                result.warnings.append(f"{name} was not attached, as {why}.")
            except OSError as error:
                result.warnings.append(f"{name} was not attached: {error.strerror}.")
            else:
                bytes_left -= len(data)
                result.attachments.append(Upload(name[-_NAME_CHARS:], data))
                result.warnings += [warning] if warning else []
        return result

    def _existing(self, mention: str) -> str | None:
        """Return the mention as it is or, if only that exists, without the punctuation that follows it."""
        shortest = max(1, len(mention.rstrip(_SENTENCE_MARKS)))
        for end in range(len(mention), shortest - 1, -1):
            name = mention[:end]
            if name.isprintable() and name.strip(_SENTENCE_MARKS) and os.path.lexists(self._written(name)):
                return f"{name.rstrip('/')}/" if os.path.isdir(self._written(name)) else name
        return None

    def _written(self, name: str) -> str:
        return os.path.join(self.workspace, self.home + name[1:] if name.startswith("~/") else name)

    def _read(self, name: str) -> tuple[bytes, str | None]:
        """Return what to attach, and a warning if it is not the whole file."""
        written = os.path.normpath(self._written(name))
        path = os.path.realpath(self._written(name))
        if is_private(self.host, self.workspace, path):
            raise _NotAttached("it is private to Arbiter")
        if is_secret(path) or is_secret(written):
            raise _NotAttached("it may hold secrets. /attach sends it anyway")
        if within(written, self.workspace) and not within(path, self.workspace):
            raise _NotAttached("it is a link that leads out of the workspace")
        if os.path.isdir(path):
            names = finding.folder_entries(FileQuery(self.workspace, path, self.host.hidden), self.max_chars)
            return f"[This is a folder. It holds:]\n{names}".encode(errors="replace"), None
        with open(open_exactly(path), "rb") as file:
            if image_type(file.peek()):
                return file.read(ATTACHMENT_BYTES + 1), None
            return self._text(name, file.read(self.max_chars * _BYTES_PER_CHAR))

    def _text(self, name: str, data: bytes) -> tuple[bytes, str | None]:
        if b"\0" in data:
            raise _NotAttached("it is neither UTF-8 text nor an image")
        text = mask(data.decode("utf-8-sig", "replace").replace("\r\n", "\n"))
        if len(text) <= self.max_chars and len(data) < self.max_chars * _BYTES_PER_CHAR:
            return (encoding_note(data) + with_mask_note(text)).encode(), None
        start = text[: text.rfind("\n", 0, self.max_chars) + 1]
        lines = start.count("\n")
        part = f"first {lines:,} lines" if lines else f"first {self.max_chars:,} characters"
        note = encoding_note(data[: data.rfind(b"\n") + 1])
        footer = f"[These are the {part}. For more, use read with offset {lines + 1}.]"
        shown = with_mask_note(f"{note}{start or text[: self.max_chars] + os.linesep}{footer}")
        return shown.encode(), f"{name} is long, so only its {part} were attached."
