"""A snapshot store is a git repository of Arbiter's own, which holds one conversation's copies of one checkout.

It borrows objects from the project's saved history, and never from the user's repository. It converts nothing, so
its blobs are the files' exact bytes. It has no branches, and git never collects its garbage.
"""

import asyncio
import json
import zlib
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbiterd.git import blobs as git_blobs
from arbiterd.git import commands
from arbiterd.git.listings import SUBMODULE_MODE, DiffSide, join_lines, parse_raw_diff
from arbiterd.git.repository import Repository
from arbiterd.store.tools.checkpoints import StoreRow
from arbiterd.system import state_folders
from arbiterd.system.files import write_atomically

_SECONDS = 900.0
_ATTRIBUTES = b"* -text -filter -ident -working-tree-encoding\n"
_CONFIG = """[core]
    repositoryFormatVersion = 1
    bare = true
    compression = 1
    commitGraph = false
    multiPackIndex = false
    fsync = all
    fsyncMethod = batch
    protectNTFS = false
    splitIndex = true
[splitIndex]
    sharedIndexExpire = now
[index]
    version = 4
[pack]
    useBitmaps = false
[extensions]
    objectFormat = {object_format}
"""


@dataclass(frozen=True)
class CheckoutSnapshot:
    """A checkout at one moment. Paths are relative to its top.

    `tree` holds the files. It lacks those in `ignored`, where a folder ends in a slash, and those in `unsaved`,
    which has each one's reason, size and time of change. `modes` has the permissions that git cannot express.
    `refs` has the branches and tags of each repository in the checkout, by its folder. `job_running` is set if a
    background job could go on changing the files after this moment.
    """

    tree: str
    ignored: list[str] = field(default_factory=list)
    unsaved: dict[str, list[Any]] = field(default_factory=dict)
    modes: dict[str, int] = field(default_factory=dict)
    refs: dict[str, dict[str, str]] = field(default_factory=dict)
    job_running: bool = False


@dataclass(frozen=True)
class TreeEntry:
    git_mode: int
    blob: str

    @property
    def is_submodule(self) -> bool:
        return self.git_mode == int(SUBMODULE_MODE, 8)


# This is a file before and after. None stands for no file.
EntryPair = tuple[TreeEntry | None, TreeEntry | None]


@dataclass(frozen=True)
class SnapshotStore:
    """`folder` is the repository, `history` the folder that it shares with its project, and `top` the checkout."""

    folder: Path
    history: Path
    top: str

    @classmethod
    def of(cls, root: Path, row: StoreRow) -> "SnapshotStore":
        return cls(root / row.name, root / row.history, row.top)

    def create(self, object_format: str) -> None:
        """Make an empty store. It blocks: use a thread."""
        for name in ("objects/info", "objects/pack", "refs", "info", "snapshots"):
            state_folders.create(self.folder / name)
        state_folders.create(self.history / "objects/pack")
        (self.folder / "shallow").unlink(missing_ok=True)
        (self.folder / "shallow").symlink_to(f"../{self.history.name}/shallow")
        for name, data in (
            ("config", _CONFIG.format(object_format=object_format).encode()),
            ("info/attributes", _ATTRIBUTES),
            ("objects/info/alternates", f"../../{self.history.name}/objects\n".encode()),
            ("HEAD", b"ref: refs/heads/none\n"),
        ):
            write_atomically(self.folder / name, data)

    async def git(
        self,
        *arguments: str,
        stdin: bytes = b"",
        ok: Collection[int] = (0,),
        variables: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
        in_checkout: bool = False,
    ) -> commands.GitResult:
        """Run git in the store. Only with `in_checkout` does it see the checkout's files."""
        folder = str(self.folder)
        return await commands.run(
            Repository(self.top if in_checkout else folder, folder, folder),
            *arguments,
            stdin=stdin,
            seconds=_SECONDS,
            ok=ok,
            variables=variables,
            settings=settings,
            own_settings=True,
        )

    async def save(self, snapshot: CheckoutSnapshot) -> str:
        """Store a snapshot whose tree is in the store, and return its name."""

        def write() -> str:
            import hashlib

            data = encode(vars(snapshot))
            path = self.folder / "snapshots" / hashlib.sha256(data).hexdigest()[:32]
            if not path.exists():
                write_atomically(path, data)
            return path.name

        return await asyncio.to_thread(write)

    async def load(self, name: str) -> CheckoutSnapshot:
        return await asyncio.to_thread(self.read, name)

    def read(self, name: str) -> CheckoutSnapshot:
        """Do as `load` does. It blocks: use a thread."""
        return CheckoutSnapshot(**decode((self.folder / "snapshots" / name).read_bytes()))

    async def tree_differences(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, EntryPair]]:
        """For each pair of trees, return the files that differ, as they are in each."""
        found: dict[tuple[str, str], dict[str, EntryPair]] = {pair: {} for pair in pairs}
        if wanted := [f"{old} {new}" for old, new in found if old != new]:
            listed = await self.git(
                "diff-tree", "-r", "-z", "--no-renames", "--stdin", stdin=join_lines(wanted)
            )
            if listed.errors:  # Git goes on to the next pair if it lacks a tree.
                raise commands.GitError(f"git diff-tree failed: {listed.errors}")
            found |= await asyncio.to_thread(_parse_differences, listed.output)
        return [found[pair] for pair in pairs]

    async def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        """Return the blobs' sizes by their ids. A missing blob is left out."""
        return await git_blobs.sizes(self.git, blobs)

    async def write_blob(self, data: bytes) -> str:
        return (await self.git("hash-object", "-w", "--stdin", stdin=data)).text

    async def read_blobs(self, blobs: Iterable[str]) -> AsyncIterator[dict[str, bytes]]:
        """Yield the blobs' contents by their ids, a few megabytes at a time. A missing blob is left out."""
        async for contents in git_blobs.read(self.git, await self.sizes(blobs)):
            yield contents

    async def pack(self, revisions: Iterable[str], into: Path, *options: str, borrowed: str = "") -> None:
        """Copy the objects that the revisions reach into a folder's `objects`. `borrowed` has more to read."""
        await self.git(
            *("pack-objects", "--revs", "--quiet", "--non-empty", "--delta-base-offset", "--window=0"),
            *("--missing=allow-any", *options, str(into / "objects/pack/pack")),
            stdin=join_lines(revisions),
            variables=borrowing(borrowed) if borrowed else None,
        )

    def remove_leftovers(self) -> None:
        """Remove the locks and partial files of a git that was killed. It blocks: use a thread."""
        for pattern in ("*.lock", "refs/lost/**/*.lock", "objects/pack/tmp_*"):
            for each in list(self.folder.glob(pattern)):
                each.unlink(missing_ok=True)


def _parse_differences(output: bytes) -> dict[tuple[str, str], dict[str, EntryPair]]:
    def entry(side: DiffSide) -> TreeEntry | None:
        return TreeEntry(int(side.mode, 8), side.id) if side.exists else None

    found: dict[tuple[str, str], dict[str, EntryPair]] = {}
    for each in parse_raw_diff(output):
        old_tree, new_tree = each.heading.split()
        found.setdefault((old_tree, new_tree), {})[each.path] = (entry(each.old), entry(each.new))
    return found


def borrowing(folder: str | Path) -> dict[str, str]:
    """Return the variable that lets one git command read the objects of another repository."""
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(f"{folder}/objects")}


def quoted(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def encode(value: object) -> bytes:
    """The standard library's JSON is used because it can hold file names that are not UTF-8."""
    return zlib.compress(json.dumps(value).encode(), 1)


def decode(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))
