"""Turns the old and new versions of files into a patch that `git apply` takes, and that holds no likely secret."""

import asyncio
import mmap
import os
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path

from arbiter_protocol.limits import MIB
from arbiter_protocol.methods.diffs import COMMENTED_OUT, Diff, DiffFile, LeftOutFile
from arbiterd.checkpoints import selection
from arbiterd.checkpoints.snapshots import EntryPair
from arbiterd.git.listings import ChangedPath, as_text, parse_raw_diff
from arbiterd.review.diff_repository import DiffRepository
from arbiterd.system.text import is_utf8
from arbiterd.tools.secrets.files import is_secret
from arbiterd.tools.secrets.masking import MASK, secrets_in

PATCH_BYTES = 8 * MIB
FILE_BYTES = 8 * MIB
COMPARED_BYTES = 128 * MIB
MOST_FILES = 10_000
_LISTED_FILES = 1000

_TOO_LARGE = f"it is over {FILE_BYTES // MIB} MiB"
_TOO_MANY = f"a diff holds at most {MOST_FILES:,} files, of {COMPARED_BYTES // MIB} MiB in all"
_TOO_LONG = f"a patch holds at most {PATCH_BYTES // MIB} MiB"
_LIMITS = (_TOO_LARGE, _TOO_MANY, _TOO_LONG, selection.TOO_LARGE, selection.TOO_MUCH)
_MASKED = "A secret in it is masked, so git apply skips it."
_NOT_UTF8 = "It is not UTF-8, so git apply gets it as a binary file."
_SECTION = b"\ndiff --git "
_BINARY = b"\nGIT binary patch\n"
_BASE64 = f"{string.ascii_letters}{string.digits}+/\\".encode()
_BASE64_AS_A, _LINE_OF_A_KEY = bytes.maketrans(_BASE64, b"A" * len(_BASE64)), b"A" * 48
# Git cuts a hunk's heading at 80 bytes, even within a secret, so the last word of a long one is dropped.
_LONG_HEADING = re.compile(rb"(\n@@ [-+\d, ]+ @@)(?=.{76})(.*[ \t])\S*")


@dataclass
class _FilePatch:
    """One file's part of a patch. `paths` are its old and new names, and `span` is where git's output has it."""

    file: DiffFile
    paths: tuple[str, ...]
    span: tuple[int, int] = (0, 0)
    data: bytes = b""


@dataclass
class PatchBuilder:
    """`left_out` has the reason why each file is not in the patch, and `notes` remarks on those that are."""

    repository: DiffRepository
    changes: Mapping[str, EntryPair]
    left_out: dict[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)

    async def build(self) -> Diff:
        chosen = await self._choose()
        sections = await self._sections("text", chosen, "--find-renames") if chosen else []
        suspect = await asyncio.to_thread(_paths_to_search, sections)
        secrets = await self._secrets({path: chosen[path] for path in suspect})
        exact: dict[str, bytes] = {}
        if odd := await asyncio.to_thread(_paths_not_in_utf8, sections):
            await self.repository.treat_all_as_binary()
            binary = await self._sections("binary", {path: chosen[path] for path in odd}, "--no-renames")
            exact = {each.paths[0]: each.data for each in binary}
        return await asyncio.to_thread(self._assemble, sections, secrets, exact)

    async def files(self) -> list[tuple[str, ...]]:
        """Return the names of each file in the diff. A renamed file has two."""
        chosen = await self._choose()
        return (
            [each.paths for each in await self._sections("text", chosen, "--find-renames")] if chosen else []
        )

    async def _choose(self) -> dict[str, EntryPair]:
        """Leave out the likely secrets and what is too large. The smallest files are taken first."""
        sizes = await self.repository.sizes({blob for pair in self.changes.values() for blob in _blobs(pair)})

        def choose() -> dict[str, EntryPair]:
            chosen: dict[str, EntryPair] = {}
            room = COMPARED_BYTES
            weights = {
                path: [sizes.get(each, 0) for each in _blobs(pair)] for path, pair in self.changes.items()
            }
            for path in sorted(weights, key=lambda each: sum(weights[each])):
                if max(weights[path], default=0) > FILE_BYTES:
                    self.left_out[path] = _TOO_LARGE
                elif len(chosen) == MOST_FILES or sum(weights[path]) > room:
                    self.left_out[path] = _TOO_MANY
                elif is_secret(os.path.join(self.repository.top, path)):
                    self.left_out[path] = selection.SECRET
                elif not all(each in sizes for each in _blobs(self.changes[path])):
                    self.left_out[path] = "git lacks one of its versions"
                else:
                    chosen[path] = self.changes[path]
                    room -= sum(weights[path])
            return chosen

        return await asyncio.to_thread(choose)

    async def _sections(self, name: str, files: Mapping[str, EntryPair], renames: str) -> list[_FilePatch]:
        repository, output = self.repository, self.repository.folder / f"{name}.patch"
        old = await repository.write_tree(
            f"{name}-old", {path: old for path, (old, _) in files.items() if old}
        )
        new = await repository.write_tree(
            f"{name}-new", {path: new for path, (_, new) in files.items() if new}
        )
        await repository.git(
            "diff-tree", "-r", "-z", "--raw", "--binary", renames, f"--output={output}", old, new
        )
        sections = await asyncio.to_thread(_read_sections, output)
        shown = {path for each in sections for path in each.paths}
        self.left_out |= {path: "git refuses its name" for path in files if path not in shown}
        return sections

    async def _secrets(self, files: Mapping[str, EntryPair]) -> dict[str, set[str]]:
        """Find the secrets in each version. Whole files are read, since a hunk may show only the middle of a key."""

        def find(blobs: dict[str, bytes]) -> dict[str, set[str]]:
            # Without its zero bytes, a token in UTF-16 is found too.
            texts = (
                (blob, data.replace(b"\0", b"").decode(errors="replace")) for blob, data in blobs.items()
            )
            return {blob: secrets_in(text) for blob, text in texts}

        found: dict[str, set[str]] = {}
        if files:
            async for blobs in self.repository.read_blobs(
                {each for pair in files.values() for each in _blobs(pair)}
            ):
                found |= await asyncio.to_thread(find, blobs)
        return found

    def _assemble(
        self, sections: list[_FilePatch], secrets: dict[str, set[str]], exact: dict[str, bytes]
    ) -> Diff:
        diff, parts, length, room = Diff([], "", as_text(self.repository.top)), [], 0, PATCH_BYTES
        for section in sections:
            file, paths = section.file, section.paths
            values = set().union(
                *(secrets.get(blob, ()) for path in paths for blob in _blobs(self.changes[path]))
            )
            shown, applied = _written_out(section, values, [exact.get(path, b"") for path in paths])
            if not section.data or (size := len(shown.encode()) + len(applied)) > room:
                self.left_out |= dict.fromkeys(paths, _TOO_LONG)
                continue
            file.start, file.end = length, length + len(shown)
            file.note = " ".join(filter(None, [file.note, self.notes.get(paths[-1])]))
            diff.files.append(file)
            parts += [shown, applied]
            length, room = file.end + len(applied), room - size
        diff.patch = "".join(parts)
        _add_left_out(diff, self.left_out)
        return diff


def _add_left_out(diff: Diff, reasons: Mapping[str, str]) -> None:
    diff.over_limit = any(each in _LIMITS for each in reasons.values())
    diff.left_out = [
        LeftOutFile(as_text(path), why) for path, why in islice(sorted(reasons.items()), _LISTED_FILES)
    ]
    if len(reasons) > _LISTED_FILES:
        diff.notes.append(f"{len(reasons):,} files are left out. Only the first {_LISTED_FILES:,} are named.")


def _blobs(pair: EntryPair) -> list[str]:
    return [each.blob for each in pair if each and not each.is_submodule]


def _paths_to_search(sections: list[_FilePatch]) -> list[str]:
    """Return the files whose sections may hold a secret, or part of a private key."""

    def is_suspect(data: bytes) -> bool:
        if _BINARY in data or b"PRIVATE KEY" in data or not is_utf8(data):
            return True
        return _LINE_OF_A_KEY in data.translate(_BASE64_AS_A) or bool(secrets_in(data.decode()))

    return [path for each in sections if is_suspect(each.data) for path in each.paths]


def _paths_not_in_utf8(sections: list[_FilePatch]) -> list[str]:
    return [path for each in sections if not is_utf8(each.data) for path in each.paths]


def _read_sections(output: Path) -> list[_FilePatch]:
    """Split git's list of files and its patch. Only the smallest sections, which fit the limit, get their data."""
    if not output.stat().st_size:
        return []
    with output.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = [data.find(b"\0\0") + 2]
        changes = parse_raw_diff(data[: starts[0] - 1])
        while (found := data.find(_SECTION, starts[-1])) >= 0:
            starts.append(found + 1)
        spans, sections = pairwise([*starts, len(data)]), []
        for change in changes:
            paths = (change.old_path, change.path) if change.old_path else (change.path,)
            span = next(spans)
            # A file that became a symlink, or the reverse, is deleted and then added.
            if change.status == "T":
                span = (span[0], next(spans)[1])
            sections.append(_FilePatch(_describe(change), paths, span))
        room = PATCH_BYTES
        for each in sorted(sections, key=lambda each: each.span[1] - each.span[0]):
            if (room := room - (each.span[1] - each.span[0])) >= 0:
                each.data = _LONG_HEADING.sub(rb"\1\2", data[each.span[0] : each.span[1]])
    return sections


def _describe(change: ChangedPath) -> DiffFile:
    file = DiffFile(as_text(change.path), "modified", old_mode=change.old.mode, new_mode=change.new.mode)
    if change.old_path:
        file.status, file.old_path = "renamed", as_text(change.old_path)
    elif not change.old.exists:
        file.status, file.old_mode = "added", None
    elif not change.new.exists:
        file.status, file.new_mode = "deleted", None
    return file


def _written_out(section: _FilePatch, secrets: set[str], exact: list[bytes]) -> tuple[str, str]:
    """Return a section as people read it and, if git needs another form, that form. This completes its `file`."""
    file, text = section.file, section.data.decode(errors="replace")
    file.binary = _BINARY in section.data
    for part in text.split(_SECTION.decode()):
        hunks = part.partition("\n@@ ")[2]
        file.added, file.removed = file.added + hunks.count("\n+"), file.removed + hunks.count("\n-")
    as_bytes = file.binary or not is_utf8(section.data)
    if secrets:
        masked = re.sub("|".join(map(re.escape, sorted(secrets, key=len, reverse=True))), MASK, text)
        if as_bytes or masked != text:  # A binary patch would hold the whole file.
            file.note = _MASKED
            return _commented_out(file, masked.partition(_BINARY.decode())[0]), ""
    if is_utf8(section.data):
        return text, ""
    if not all(exact):
        section.data = b""
    file.note = _NOT_UTF8
    return _commented_out(file, text), b"".join(exact).decode()


def _commented_out(file: DiffFile, text: str) -> str:
    file.commented_out = True
    lines = f"{file.note}\n{text}".removesuffix("\n").split("\n")
    return "".join(f"{COMMENTED_OUT}{line}\n" for line in lines)
