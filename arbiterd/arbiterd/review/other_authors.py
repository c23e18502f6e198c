"""Separates a conversation's changes to a file from those that others made between its turns, or afterwards.

A change by someone else is made to the old version too. The two versions then differ only by the conversation's work,
the new one has the file's true line numbers, and going back to the old one loses nothing of anyone else's.
"""

import asyncio
import contextlib
import os
import re
import stat
import string
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from arbiterd.checkpoints import versions
from arbiterd.checkpoints.snapshots import EntryPair, TreeEntry
from arbiterd.checkpoints.versions import FileOnDisk, SavedVersion
from arbiterd.review.diff_repository import DiffRepository, Replacement

_PUNCTUATION_AND_SPACE = (string.punctuation + string.whitespace).encode()


@dataclass(frozen=True)
class OwnChange:
    """What a conversation did to a file. It is `mixed` if someone else changed the same lines."""

    old: TreeEntry | None
    new: TreeEntry | None
    mixed: bool = False


async def combine(repository: DiffRepository, steps: Sequence[EntryPair]) -> OwnChange:
    """Join a file's changes. Where one does not start from the last one's result, someone else came between."""
    change = OwnChange(*steps[0])
    for old, new in steps[1:]:
        change = await followed_by(repository, change, old)
        change = OwnChange(change.old, new, change.mixed)
    return change


async def up_to_now(repository: DiffRepository, changes: Mapping[str, OwnChange]) -> dict[str, OwnChange]:
    """Take in what others have done to these files since."""
    found, unknown = await asyncio.to_thread(_compare_with_disk, repository.top, changes)
    for path in unknown:
        file = await asyncio.to_thread(versions.load, os.path.join(repository.top, path))
        if file and file.data is None:
            found[path] = OwnChange(changes[path].old, changes[path].new, mixed=True)
        else:
            now = TreeEntry(file.git_mode, await repository.write_blob(file.data or b"")) if file else None
            found[path] = await followed_by(repository, changes[path], now)
    return found


def _compare_with_disk(top: str, changes: Mapping[str, OwnChange]) -> tuple[dict[str, OwnChange], list[str]]:
    """Return the changes less those that were undone, and the files that are now in neither version."""
    found, unknown = dict(changes), []
    for path, each in changes.items():
        with contextlib.suppress(OSError):  # A file that cannot be read is shown as the conversation left it.
            file = versions.load(os.path.join(top, path))
            if each.old == each.new or _is(file, each.new):
                continue
            if _is(file, each.old):
                found[path] = OwnChange(each.old, each.old)
            else:
                unknown.append(path)
    return found, unknown


def _is(file: FileOnDisk | None, entry: TreeEntry | None) -> bool:
    return versions.matches(file, SavedVersion(entry.blob, "", entry.git_mode) if entry else None)


async def followed_by(repository: DiffRepository, change: OwnChange, theirs: TreeEntry | None) -> OwnChange:
    """Return what is left of a change after someone else has turned its result into `theirs`."""
    old, new = change.old, change.new
    if theirs == new:
        return change
    if old in (new, theirs) or new is None or theirs is None:
        return OwnChange(theirs, theirs)
    mode = old.git_mode if old and theirs.git_mode == new.git_mode else theirs.git_mode
    if not all(stat.S_ISREG(each.git_mode) for each in (old, new, theirs) if each):
        return OwnChange(old, theirs, mixed=True)
    if theirs.blob == new.blob:
        return OwnChange(old and TreeEntry(mode, old.blob), theirs, change.mixed)
    if old and old.blob in (new.blob, theirs.blob):
        return OwnChange(TreeEntry(mode, theirs.blob), theirs)
    if b"\0" in (data := await repository.read_blob(new.blob)):
        return OwnChange(old, theirs, mixed=True)
    undoing = await repository.replacements(new.blob, old.blob if old else await repository.write_blob(b""))
    later = await repository.replacements(new.blob, theirs.blob)
    merged, overlaps = await asyncio.to_thread(merge, data, undoing, later)
    base = TreeEntry(mode, await repository.write_blob(merged)) if old or merged else None
    return OwnChange(base, theirs, change.mixed or overlaps or old is None)


def merge(data: bytes, undoing: Iterable[Replacement], later: Sequence[Replacement]) -> tuple[bytes, bool]:
    """Make both sets of replacements in a text, and say whether any overlap. Where they do, `later` wins.

    Git's own merge is no use here, since it also gives up on changes that are merely next to each other.
    """
    lines = re.findall(rb"[^\n]*\n|[^\n]+", data)
    replaced = {number for each in later for number in range(each.start, each.end)}
    touching: dict[int, set[Replacement]] = defaultdict(set)
    for each in later:
        for number in range(each.start, each.end + 1):
            touching[number].add(each)
    chosen, overlaps = list(later), False
    for each in undoing:
        own = range(each.start, each.end)
        near = {other for number in (*own, each.end) for other in touching.get(number, ())}
        clashing = [other for other in near if other.start < each.end and each.start < other.end]
        missing = _not_put_back(each, clashing if own else near)
        if each in near or (each.lines and not missing and replaced.issuperset(own)):
            continue  # They undid this part themselves.
        overlaps |= bool(clashing) or len(missing) < len(each.lines)
        if not (own and replaced.issuperset(own)):
            chosen.append(Replacement(each.start, each.end, missing))
    return _with_replacements(lines, chosen), overlaps


def _not_put_back(undo: Replacement, others: Collection[Replacement]) -> tuple[bytes, ...]:
    """Return the lines of `undo` that the other replacements have not already put back.

    Unrelated edits often share a blank line or a bracket. If nothing else is shared, such lines count as put back
    only when all of `undo` is in exactly its old place.
    """
    size = len(undo.lines)
    for other in others:
        starts_with_it = other.start == undo.start and other.lines[:size] == undo.lines
        ends_with_it = other.end == undo.end and other.lines[-size:] == undo.lines
        if starts_with_it or ends_with_it:
            return ()
    shared = Counter(undo.lines) & Counter(line for other in others for line in other.lines)
    if not any(line.strip(_PUNCTUATION_AND_SPACE) for line in shared):
        return undo.lines
    missing = []
    for line in undo.lines:
        if shared[line]:
            shared[line] -= 1
        else:
            missing.append(line)
    return tuple(missing)


def _with_replacements(lines: Sequence[bytes], replacements: Iterable[Replacement]) -> bytes:
    """Make the replacements in order. Lines that are inserted before a line also precede what replaces that line."""
    result: list[bytes] = []
    done = 0
    for each in sorted(replacements, key=lambda each: (each.start, each.end)):
        result += [*lines[done : each.start], *each.lines]
        done = max(done, each.end)
    result += lines[done:]
    ended = (line if line.endswith(b"\n") else line + b"\n" for line in result[:-1])
    return b"".join([*ended, *result[-1:]])
