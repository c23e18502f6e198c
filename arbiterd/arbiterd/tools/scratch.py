"""Each conversation's scratch folder, which holds its sandbox's /tmp and caches until it is purged."""

import asyncio
import contextlib
import logging
import os
import stat
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path

from arbiterd.store.engine.connection import MEMORY
from arbiterd.store.store import Store
from arbiterd.store.tools import scratch
from arbiterd.system import state_folders

log = logging.getLogger(__name__)

# A sandbox sees each part at this path. Many programs fail if they cannot write to these.
_PARTS = {"tmp": "/tmp", "shm": "/dev/shm", "cache": "{home}/.cache", "npm": "{home}/.npm"}
# A mount point has a mode that no real file has, so it is never taken for one and can be cleared after a crash.
MOUNT_POINT_MODE = stat.S_ISVTX


@dataclass(frozen=True)
class ScratchFolder:
    """One conversation's scratch folder. A sandbox is given its parts, and never the whole. Its methods block."""

    path: Path

    @property
    def tmp(self) -> str:
        return str(self.path / "tmp")

    def mounts(self, home: str) -> dict[str, str]:
        """Return each part's real path, by its path in the sandbox."""
        return {
            os.path.normpath(inside.format(home=home.rstrip("/"))): str(self.path / name)
            for name, inside in _PARTS.items()
        }

    def create(self) -> None:
        for name in _PARTS:
            state_folders.create(part := self.path / name)
            part.chmod(0o700)  # A command may have locked it.

    def holds(self, name: str) -> bool:
        """Return whether its /tmp has a file or folder with this name."""
        path = os.path.join(self.tmp, name)
        return os.path.lexists(path) and not _is_mount_point(path)

    def has_files(self) -> bool:
        with contextlib.suppress(OSError):
            return any(map(self.holds, os.listdir(self.tmp)))
        return False

    def new_working_folder(self) -> str:
        """Make an empty folder for one command of a conversation that has no workspace."""
        state_folders.create(folder := self.path / f"output-{os.urandom(4).hex()}")
        return str(folder)

    def put_away(self, working_folder: str) -> None:
        """Remove a working folder if it is empty, and otherwise move it into /tmp, where later commands see it."""
        try:
            os.rmdir(working_folder)
        except OSError:
            os.rename(working_folder, os.path.join(self.tmp, os.path.basename(working_folder)))

    def leftovers(self, working_folder: str) -> str | None:
        """Return where a working folder's files were moved to, if it had any."""
        name = os.path.basename(working_folder)
        return os.path.join(self.tmp, name) if self.holds(name) else None

    def mount_points(self) -> list[str]:
        """Return the empty files and folders that exist only for a sandbox to mount something over."""
        found: list[str] = []
        for name in _PARTS:
            with contextlib.suppress(OSError):
                found += filter(_is_mount_point, map(str, (self.path / name).iterdir()))
        return found

    def clear_mount_points(self, needed: Collection[str]) -> None:
        """Remove the mount points that are not `needed`. Removing one also unmounts it in any open sandbox."""
        for path in set(self.mount_points()).difference(needed):
            with contextlib.suppress(OSError):
                (os.rmdir if os.path.isdir(path) else os.unlink)(path)


def _is_mount_point(path: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return stat.S_IMODE(os.lstat(path).st_mode) == MOUNT_POINT_MODE
    return False


@dataclass(eq=False)
class ScratchUse:
    """One sandbox's use of a scratch folder. Until its `mount_points` are known, it may need any of them."""

    folder: ScratchFolder
    mount_points: Collection[str] | None = None


class ScratchFolders:
    """The scratch folders of one home. Their names are random, since a restored backup gives out ids again."""

    def __init__(self, home: Path, store: Store) -> None:
        self._home = home
        self._store = store
        self._uses: set[ScratchUse] = set()
        self._clearing = asyncio.Lock()

    @property
    def _key(self) -> str:
        return state_folders.home_key(self._home)

    async def find(self, conversation_id: int) -> ScratchFolder | None:
        path = await self._store.read(scratch.find, self._key, conversation_id)
        return ScratchFolder(Path(path)) if path else None

    async def assign(self, conversation_id: int) -> ScratchFolder:
        """Return the conversation's folder. It is recorded before it is made, so a purge always finds it."""
        if found := await self.find(conversation_id):
            return found
        path = state_folders.folder(self._home, "scratch") / f"{conversation_id}-{os.urandom(4).hex()}"
        return ScratchFolder(
            Path(await self._store.write(scratch.assign, self._key, conversation_id, str(path)))
        )

    @contextlib.asynccontextmanager
    async def in_use(self, folder: ScratchFolder) -> AsyncIterator[ScratchUse]:
        """Keep the folder ready while a sandbox is open."""
        async with self._clearing:
            await asyncio.to_thread(folder.create)
            await self._clear_unused_mount_points(folder)
            self._uses.add(use := ScratchUse(folder))
        try:
            yield use
        finally:
            self._uses.remove(use)
            async with self._clearing:
                await self._clear_unused_mount_points(folder)

    async def _clear_unused_mount_points(self, folder: ScratchFolder) -> None:
        needed: set[str] = set()
        for use in (each for each in self._uses if each.folder == folder):
            if use.mount_points is None:
                return
            needed.update(use.mount_points)
        await asyncio.to_thread(folder.clear_mount_points, needed)

    async def copy(self, source_id: int, fork_id: int) -> None:
        """Give a fork a copy of the files in /tmp, which its history speaks of."""
        from arbiterd.tools.bubblewrap import copy_folder

        source = await self.find(source_id)
        if source is None or not await asyncio.to_thread(source.has_files):
            return
        async with self.in_use(fork := await self.assign(fork_id)):
            if fault := await asyncio.to_thread(copy_folder, source.tmp, fork.tmp):
                log.warning("Conversation %d got only a part of %s: %s", fork_id, source.tmp, fault)

    async def erase(self, conversation_id: int) -> tuple[list[str], list[str]]:
        """Erase a purged conversation's folder. Returns the /tmp whose files were erased, and what is left."""
        if (folder := await self.find(conversation_id)) is None:
            return [], []
        had_files = await asyncio.to_thread(folder.has_files)
        if not await asyncio.to_thread(state_folders.erase, folder.path):
            return [], [str(folder.path)]
        await self._store.write(scratch.forget, self._key, conversation_id)
        return [folder.tmp] if had_files else [], []

    async def finish_purges(self) -> None:
        """Erase the folders that an earlier daemon was stopped from erasing."""
        for conversation_id in await self._store.read(scratch.of_purged, self._key):
            await self.erase(conversation_id)

    async def close(self) -> None:
        """A database in memory ends with the daemon, so the folders of its conversations do too."""
        if self._store.path == MEMORY:
            for path in await self._store.read(scratch.paths):
                await asyncio.to_thread(state_folders.erase, Path(path))
