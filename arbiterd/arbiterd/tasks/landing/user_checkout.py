"""Brings the user's checkout into line with a landing, so that a crash at any point can be finished or undone.

1. `prepare` takes git's lock on the index, and writes the new files and index to a staging folder.
2. The caller moves the branch. That one step decides whether the task has landed.
3. `finish` renames what was staged into place. It can be repeated.
4. `clean_up` removes the lock and the staging folder. Without step 2, nothing of the user's has changed.

While the lock is held the user cannot commit the old files on top of the moved branch.
"""

import asyncio
import contextlib
import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from arbiter_protocol.errors import conflict
from arbiterd.checkpoints import versions
from arbiterd.git.listings import SUBMODULE_MODE, ChangedPath, DiffSide, join_paths, parse_raw_diff
from arbiterd.store.tasks import Landing
from arbiterd.system import files
from arbiterd.tasks.messages import listed
from arbiterd.tasks.repositories.project import Project, operation_in_progress

_SYNCS_AT_ONCE = 16  # The disk serves the syncs that wait together with one flush.
_LOCK_TRIES = 40
_LOCK_PAUSE_SECONDS = 0.05

Stamp = tuple[int, ...] | None


@dataclass(frozen=True)
class UserCheckout:
    """The checkout in which the user has a landing's branch. `project` is opened at that checkout."""

    project: Project
    landing: Landing

    @property
    def _top(self) -> str:
        return self.project.repository.top

    @property
    def _index(self) -> Path:
        return Path(self.project.repository.git_dir, "index")

    @property
    def _lock(self) -> Path:
        return self._index.with_suffix(".lock")

    @property
    def _lock_text(self) -> bytes:
        return f"Arbiter is landing {self.landing.new}. If it has stopped, start it to finish.\n".encode()

    @property
    def _staging(self) -> Path:
        return self._index.with_name(f"arbiter-landing-{self.landing.new[:12]}")

    async def check(self) -> dict[str, Stamp]:
        """Refuse if the landing would overwrite anything of the user's. Returns how the files stood, by path."""
        branch, git_dir = self.landing.branch, self.project.repository.git_dir
        if what := await asyncio.to_thread(operation_in_progress, git_dir):
            raise conflict(
                f"{what} is in progress on {branch} in {self._top}. Finish or abort it, then land."
            )
        changes = await self._changes()
        await self._require_no_filters(changes)
        stamps = await asyncio.to_thread(lambda: {each.path: self._stamp(each.path) for each in changes})
        staged, modified = await self._staged(changes), await self._modified(changes)
        in_the_way = await asyncio.to_thread(lambda: list(self._untracked_in_the_way(changes)))
        if paths := sorted({*staged, *modified, *in_the_way}):
            raise conflict(
                f"Landing would overwrite your uncommitted changes to {listed(paths)} in {self._top}. "
                "Commit, stash or move them, then land."
            )
        return stamps

    async def prepare(self) -> None:
        await self._take_lock()
        stamps, changes = await self.check(), await self._changes()
        staged = await self._stage_index(changes)
        written = join_paths(each.path for each in changes if each.new.is_file)
        await staged.git("checkout-index", f"--prefix={self._staging}/files/", "-z", "--stdin", stdin=written)
        plan = msgspec.json.encode([stamps[each.path] for each in changes])
        await asyncio.to_thread(self._save_plan, plan)

    async def finish(self) -> list[str]:
        """Put the new files in place. Returns those that were left alone, as the user has changed them since."""
        if not await asyncio.to_thread((self._staging / "plan").exists):
            return []
        changes = await self._changes()
        if not await asyncio.to_thread(self._holds_lock):  # The user removed it after a crash.
            if await self.project.resolve("HEAD") != self.landing.new:
                return []
            await self._take_lock()
            await self._stage_index(changes)
        skipped = await asyncio.to_thread(self._replace_files, changes)
        index = self._staging / "index"
        if await asyncio.to_thread(index.exists):
            staged = replace(self.project, index=str(index))
            await staged.git(
                "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh", ok=range(256)
            )
            await asyncio.to_thread(os.replace, index, self._index)
        return skipped

    def clean_up(self) -> None:
        """It blocks: use a thread."""
        (self._staging / "plan").unlink(missing_ok=True)
        if self._holds_lock():
            self._lock.unlink()
        shutil.rmtree(self._staging, ignore_errors=True)

    async def _changes(self) -> list[ChangedPath]:
        options = ("-r", "-z", "--no-renames", self.landing.old, self.landing.new)
        return await asyncio.to_thread(parse_raw_diff, (await self.project.git("diff-tree", *options)).output)

    async def _require_no_filters(self, changes: Sequence[ChangedPath]) -> None:
        """A filter's program may be one that the agent wrote, and without it the user would get the wrong bytes."""
        names = join_paths(each.path for each in changes)
        fields = (await self.project.git("check-attr", "-z", "--stdin", "filter", stdin=names)).fields
        config = self.project.config
        for path, name in zip(fields[::3], fields[2::3], strict=True):
            program = config.get(f"filter.{name}.process") or config.get(f"filter.{name}.smudge")
            if name != "lfs" and program not in (None, "", "cat"):
                raise conflict(
                    f"{listed([path])} goes through the git filter `{name}`, which Arbiter does not run. "
                    "Save the task to its branch with `arbiterctl tasks clean ID`, and merge that yourself."
                )

    async def _staged(self, changes: Sequence[ChangedPath]) -> list[str]:
        staged = await self.project.git("diff-index", "--cached", "--name-only", "-z", self.landing.old)

        def in_the_way() -> list[str]:
            paths = {each.path for each in changes}
            folders = {str(folder) for each in paths for folder in Path(each).parents}
            return [
                each
                for each in staged.fields
                if each in paths or each in folders or not paths.isdisjoint(map(str, Path(each).parents))
            ]

        return await asyncio.to_thread(in_the_way)

    async def _modified(self, changes: Sequence[ChangedPath]) -> list[str]:
        """Compare by content, in an index of our own. The user's may have been told to assume a file unchanged."""
        tagged = await self.project.git("ls-files", "-t", "-z")
        old = await self._new_index(
            "old-index", ((each.path, each.old) for each in changes if each.old.is_file)
        )
        modified = await old.git("ls-files", "--modified", "-z")

        def without_absent_sparse_files() -> list[str]:
            sparse = {each[2:] for each in tagged.fields if each[0] == "S"}
            return [each for each in modified.fields if each not in sparse or self._stamp(each)]

        return await asyncio.to_thread(without_absent_sparse_files)

    def _untracked_in_the_way(self, changes: Sequence[ChangedPath]) -> Iterator[str]:
        """Yield the untracked and ignored files that are where the landing puts a file or a folder."""
        tracked = {each.path for each in changes if each.old.is_file}
        for added in (each for each in changes if each.new.is_file and not each.old.is_file):
            path = Path(self._top, added.path)
            found = [path, *(path.parents[depth] for depth in range(added.path.count("/")))]
            if path.is_dir() and not path.is_symlink():
                found += path.rglob("*")
            blocking = [each for each in found if each.is_symlink() or (each.exists() and not each.is_dir())]
            names = [str(each.relative_to(self._top)) for each in blocking]
            # A tracked link that the landing removes hides whatever it leads to.
            if tracked.isdisjoint(map(str, Path(added.path).parents)):
                yield from (each for each in names if each not in tracked)

    async def _new_index(
        self, name: str, entries: Iterable[tuple[str, DiffSide]], copy: bool = False
    ) -> Project:
        index = self._staging / name

        def start() -> None:
            self._staging.mkdir(exist_ok=True)
            for each in (index, index.with_suffix(".lock")):
                each.unlink(missing_ok=True)
            if copy and self._index.exists():
                shutil.copy2(self._index, index)

        def listing() -> bytes:
            # Removals come first, since a file may take the place of a folder.
            return join_paths(sorted(f"{mode} {object_id}\t{path}" for path, (mode, object_id) in entries))

        await asyncio.to_thread(start)
        made = replace(self.project, index=str(index))
        await made.git("update-index", "--add", "-z", "--index-info", stdin=await asyncio.to_thread(listing))
        return made

    async def _stage_index(self, changes: Sequence[ChangedPath]) -> Project:
        return await self._new_index("index", ((each.path, each.new) for each in changes), copy=True)

    def _save_plan(self, plan: bytes) -> None:
        paths = [each for each in self._staging.rglob("*") if not each.is_symlink()]
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
            list(threads.map(files.sync, paths))
        files.write_atomically(self._staging / "plan", plan)

    def _replace_files(self, changes: Sequence[ChangedPath]) -> list[str]:
        stamps = msgspec.json.decode((self._staging / "plan").read_bytes(), type=list[Stamp])
        skipped = []
        for change, stamp in sorted(zip(changes, stamps, strict=True), key=lambda pair: pair[0].new.is_file):
            path, staged = Path(self._top, change.path), self._staging / "files" / change.path
            if change.new.is_file and not os.path.lexists(staged):
                continue
            if self._stamp(change.path) not in (stamp, None) or not _apply(change, path, staged, self._top):
                skipped.append(change.path)
        return skipped

    def _stamp(self, path: str) -> Stamp:
        """Return values that change when a file does. There are none for a folder, or for a path behind a link."""
        file = Path(self._top, path)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if file.parent.resolve() == file.parent and (file.is_symlink() or not file.is_dir()):
                status = file.lstat()
                return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns
        return None

    async def _take_lock(self) -> None:
        def create() -> None:
            file = self._lock.open("xb", buffering=0)
            try:
                with file:
                    file.write(self._lock_text)
            except OSError:
                self._lock.unlink()
                raise

        for _ in range(_LOCK_TRIES):
            with contextlib.suppress(FileExistsError):
                return await asyncio.to_thread(create)
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
        raise conflict(f"Another git command is at work in {self._top}. If none is, remove {self._lock}.")

    def _holds_lock(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return self._lock.read_bytes() == self._lock_text
        return False


def _apply(change: ChangedPath, path: Path, staged: Path, top: str) -> bool:
    """Make one change. Returns False if something has since been put in its way."""
    if path.parent.resolve() != path.parent:
        return not change.new.is_file
    try:
        if change.new.is_file:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir() and path.is_symlink():
                path.unlink()  # `shutil.move` would follow it.
            elif path.is_dir():
                for folder, _, _ in os.walk(path, topdown=False):
                    os.rmdir(folder)
            shutil.move(staged, path)
            return True
        if path.is_symlink() or path.is_file():
            path.unlink()
        if change.new.mode == SUBMODULE_MODE:
            path.mkdir(parents=True, exist_ok=True)
        else:
            with contextlib.suppress(OSError):
                path.rmdir()  # A removed submodule's folder goes only if it is empty.
            versions.remove_empty_folders(str(path), top)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTDIR, errno.ENOTEMPTY, errno.EACCES):
            raise
        return False
    return True
