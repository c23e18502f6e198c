"""Keeps a copy of the commits that exist before a turn, and tells how to get back any that were lost.

The copy is a real one: through a hard link or an alternate, a command could still damage or delete the objects.
What exists when a conversation first changes something is shared by the project's conversations, and what is
committed later goes in that conversation's own store.
"""

import asyncio
import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from arbiterd.checkpoints.snapshots import SnapshotStore, borrowing
from arbiterd.git import commands
from arbiterd.git import repository as repositories
from arbiterd.git.commands import GitError
from arbiterd.git.listings import join_lines
from arbiterd.git.repository import Repository
from arbiterd.system.files import write_atomically
from arbiterd.tools.files import disk

Refs = dict[str, str]  # This maps a name, such as `refs/heads/main` or `HEAD`, to an object's id.

_KEPT_REFS = r"HEAD|refs/(heads|tags|remotes)/.*(?<!/HEAD)"


@dataclass(frozen=True)
class HistoryLoss:
    """How a repository differs from earlier. `command` brings back what it has lost, under these `names`."""

    head_moved: bool
    names: Sequence[str] = ()
    command: str = ""


def find_at(top: str) -> Repository | None:
    """Return the repository whose top is exactly this folder. It blocks: use a thread."""
    found = repositories.find(top)
    return found if found and found.top == top else None


async def read_refs(repository: Repository) -> Refs:
    listed = await commands.run(repository, "show-ref", "--head", ok=(0, 1))
    pairs = [line.split(" ", 1) for line in listed.text.split("\n") if line]
    refs = {name: target for target, name in pairs if re.fullmatch(_KEPT_REFS, name)}
    if any(name == "refs/stash" for _, name in pairs):
        stashes = await commands.run(repository, "rev-list", "--walk-reflogs", "refs/stash", "--")
        refs |= {f"stash-{number}": target for number, target in enumerate(stashes.text.split())}
    return refs


def saved_ids(folder: Path) -> set[str]:
    """Return the commits and tags whose whole history a folder has. It blocks: use a thread."""
    path = folder / "saved"
    return set(path.read_text().split()) if path.exists() else set()


def note_saved(folder: Path, ids: Iterable[str]) -> None:
    write_atomically(folder / "saved", join_lines(sorted({*saved_ids(folder), *ids})))


async def save(store: SnapshotStore, repository: Repository, refs: Refs, into: Path) -> None:
    """Copy what the refs reach and the store lacks into the store's own folder, or into its history."""
    known = await asyncio.to_thread(lambda: saved_ids(store.history) | saved_ids(store.folder))
    if new := set(refs.values()) - known:
        await asyncio.to_thread(_copy_shallow, store, repository)
        await store.pack([*new, *(f"^{each}" for each in known)], into, borrowed=repository.common_dir)
        await asyncio.to_thread(note_saved, into, new)


def _copy_shallow(store: SnapshotStore, repository: Repository) -> None:
    """A shallow clone lists the commits whose parents it lacks, and the copy lacks them too."""
    if listed := disk.load(f"{repository.common_dir}/shallow"):
        path = store.history / "shallow"
        lines = {
            *re.findall(rb"(?m)^[0-9a-f]{40,64}$", listed.data),
            *(path.read_bytes().split() if path.exists() else ()),
        }
        write_atomically(path, b"".join(each + b"\n" for each in sorted(lines)))


async def compare(store: SnapshotStore, top: str, earlier: Sequence[Refs]) -> HistoryLoss:
    """Compare a repository with its earlier refs. What it has lost gets a ref in the store, ready to fetch."""
    repository, now = await asyncio.to_thread(find_at, top), {}
    with contextlib.suppress(GitError):  # A damaged repository has lost everything.
        now = await read_refs(repository) if repository else {}
    moved = {(name, target) for refs in earlier for name, target in refs.items() if now.get(name) != target}
    head_moved = now.get("HEAD") != earlier[0].get("HEAD")
    if not moved:
        return HistoryLoss(head_moved)
    revisions = [*(target for _, target in moved), *(f"^{each}" for each in now.values())]
    variables = borrowing(repository.common_dir) if repository and now else None
    listed = await store.git("rev-list", "--stdin", stdin=join_lines(revisions), variables=variables)
    unreachable = set(listed.text.split())
    lost = _without_repeats(
        [
            (name, target)
            for name, target in sorted(moved)
            if target in unreachable or (name not in now and name.startswith(("refs/heads/", "refs/tags/")))
        ]
    )
    if not lost:
        return HistoryLoss(head_moved)
    prefix = f"refs/lost/{_short_hash(top, lost)}"
    names = {_recovered_name(name, target): target for name, target in lost}
    updates = (f"update {prefix}/{name} {target}" for name, target in names.items())
    await asyncio.to_thread(store.remove_leftovers)
    await store.git("update-ref", "--stdin", stdin=join_lines(updates))
    command = shlex.join(
        ["git", "-C", top, "fetch", "--update-shallow", str(store.folder), f"{prefix}/*:refs/*"]
    )
    if repository is None:
        hash_option = ["--object-format=sha256"] if len(lost[0][1]) == 64 else []
        command = f"{shlex.join(['git', 'init', *hash_option, top])} && {command}"
    return HistoryLoss(head_moved, [name.partition("/")[2] for name in names], command)


def _without_repeats(lost: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Drop HEAD where a branch names the same commit, and a stash that only changed its number."""
    named = {target for name, target in lost if name.startswith("refs/")}
    unnamed = {target: name for name, target in lost if target not in named}
    return [each for each in lost if each[0].startswith("refs/")] + [
        (name, target) for target, name in unnamed.items()
    ]


def _recovered_name(name: str, target: str) -> str:
    kind = "tags" if name.startswith("refs/tags/") else "heads"
    return f"{kind}/recovered/{re.sub('^refs/[a-z]+/', '', name)}-{target[:7]}"


def _short_hash(top: str, lost: list[tuple[str, str]]) -> str:
    import hashlib

    return hashlib.sha256(os.fsencode(f"{top}{lost}")).hexdigest()[:8]
