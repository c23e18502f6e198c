"""The index that a checkout's conversations start from, so that only the first of them reads every file.

It names only committed files, which need no copy besides the history. The user's own index cannot tell which files
are byte for byte as committed, since filters and line endings come between.
"""

import asyncio
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from arbiter_protocol.limits import MIB
from arbiterd.checkpoints.selection import Selection, select
from arbiterd.checkpoints.snapshots import SnapshotStore, borrowing, decode, encode
from arbiterd.git.commands import GitError
from arbiterd.git.listings import join_paths, parse_raw_diff, split_paths, submodules_in
from arbiterd.git.repository import Repository
from arbiterd.system.files import sync, write_atomically

# An index is rebuilt once it is out of date for more than this, since each new conversation reads those files.
_STALE_FILES = 500
_STALE_BYTES = 16 * MIB
_SHARED_PARTS = "sharedindex.*"  # Git keeps most of an index in such a file, and never changes it in place.


class BaseIndex:
    """The base index of a store's checkout. It lives in a store of its own, which holds no files.

    Hold the lock of the history to change or copy it.
    """

    def __init__(self, store: SnapshotStore) -> None:
        import hashlib

        name = f"{store.history.name}-{hashlib.sha256(os.fsencode(store.top)).hexdigest()[:12]}"
        self.folder = store.history.with_name(name)
        self._store = replace(store, folder=self.folder)
        self._commit_file = self.folder / "commit"  # This exists only while the index is fit to use.

    def exists(self) -> bool:
        """It blocks: use a thread."""
        return (self.folder / "index").exists() and any(self.folder.glob(_SHARED_PARTS))

    def modes(self) -> dict[str, int]:
        """Return the unusual permissions that the files had when they were last read. It blocks: use a thread."""
        path = self.folder / "modes"
        return decode(path.read_bytes()) if path.exists() else {}

    async def update(self, repository: Repository, head: str | None, object_format: str) -> bool:
        """Make the index list the files of `head`. If this returns true, call `note_commit` after saving `head`."""
        old = await asyncio.to_thread(self._commit)
        if old and old == head:
            return False
        await asyncio.to_thread(self._begin_change, object_format)
        try:
            if old and head and await self._apply_difference(repository, old, head):
                return True
            found = await self._rebuild(repository, head)
        except GitError:  # A kill may have damaged the index, or left a git that is still writing it.
            await asyncio.to_thread((self.folder / "index").unlink, missing_ok=True)
            found = await self._rebuild(repository, head)
        return len(found.gone) <= _STALE_FILES  # Missing files may be back for the next conversation.

    def note_commit(self, head: str) -> None:
        """Let later conversations use the index as it is. It blocks: use a thread."""
        write_atomically(self._commit_file, head.encode())

    def note_touched(self, sizes: Mapping[str, int]) -> None:
        """Ask for a rebuild if many files differ from the index, if only in their times. It blocks: use a thread."""
        if len(sizes) > _STALE_FILES or sum(sizes.values()) > _STALE_BYTES:
            self._commit_file.unlink(missing_ok=True)

    def copy_to(self, folder: Path) -> None:
        """Give a store the index. It blocks: use a thread."""
        for shared in self.folder.glob(_SHARED_PARTS):
            (own := folder / shared.name).unlink(missing_ok=True)
            try:
                os.link(shared, own)
            except OSError:  # Some file systems have no hard links.
                shutil.copy2(shared, own)
                sync(own)
        # The copy keeps the index's time, which git compares with those of the files.
        shutil.copy2(self.folder / "index", folder / "index")
        sync(folder / "index")

    def _commit(self) -> str | None:
        try:
            return self._commit_file.read_text() if self.exists() else None
        except FileNotFoundError:
            return None

    def _begin_change(self, object_format: str) -> None:
        self._store.create(object_format)
        self._store.remove_leftovers()
        self._commit_file.unlink(missing_ok=True)
        sync(self.folder)

    async def _git(self, repository: Repository, *arguments: str, stdin: bytes = b"") -> bytes:
        """Commits are read from the user's repository, so that the history can be copied meanwhile."""
        variables = borrowing(repository.common_dir)
        return (await self._store.git(*arguments, stdin=stdin, variables=variables, in_checkout=True)).output

    async def _apply_difference(self, repository: Repository, old: str, new: str) -> bool:
        """Change only the entries that differ between two commits. Returns false if there are too many."""
        listed = await self._git(repository, "diff-tree", "-r", "-z", "--no-renames", old, new)
        if len(changes := await asyncio.to_thread(parse_raw_diff, listed)) > _STALE_FILES:
            return False
        found = await asyncio.to_thread(select, self._store.top, [each.path for each in changes])
        # Mode 0 removes an entry. Removals come first, since a file may take the place of a folder.
        entries = sorted(
            f"{each.new.mode if each.path in found.saved and each.new.is_file else 0} {each.new.id}\t{each.path}"
            for each in changes
        )
        await self._git(repository, "update-index", "-z", "--index-info", stdin=join_paths(entries))
        return True

    async def _rebuild(self, repository: Repository, head: str | None) -> Selection:
        """Read every file that the index does not know to be as it is in `head`."""
        await self._git(repository, "read-tree", *(("--reset", head) if head else ("--empty",)))
        submodules = submodules_in(await self._git(repository, "ls-files", "--stage", "-z"))
        unchecked = split_paths(await self._git(repository, "diff-files", "--name-only", "-z"))
        found = await asyncio.to_thread(select, self._store.top, unchecked)
        if dropped := join_paths([*found.gone, *found.unsaved, *submodules]):
            await self._git(repository, "update-index", "--force-remove", "-z", "--stdin", stdin=dropped)
        await asyncio.to_thread(
            lambda: write_atomically(self.folder / "modes", encode(found.updated_modes(self.modes())))
        )
        await self._git(repository, "update-index", "-q", "--refresh")
        # This deletes the old shared part, so it is kept out of the slow command, which may outlive the daemon.
        await self._git(repository, "update-index", "--split-index")
        return found
