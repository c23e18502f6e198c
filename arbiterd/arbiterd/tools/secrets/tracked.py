"""Reads the likely secrets that git tracks, or lately did, so that their values can be masked.

The sandbox covers secret files, but it cannot keep `git log -p` or `git grep` from printing what is committed.
"""

import asyncio
import re
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from arbiter_protocol.limits import MIB
from arbiterd.git import blobs, commands, repository
from arbiterd.git.listings import join_lines
from arbiterd.git.repository import Repository
from arbiterd.settings.documents import Stamp, stamp
from arbiterd.tools.secrets import files
from arbiterd.tools.secrets.known_values import NO_VALUES, KnownValues, Value, values_in

_MOST_COMMITS = 2000
_MOST_BYTES = 4 * MIB  # This is for one file, and also for all the versions of all the secrets.
_LOG = ("log", "--raw", "-z", "--no-abbrev", "--no-renames", "--diff-merges=first-parent", "--format=")
# Whatever brings a file into a repository writes to one of these.
_CHANGE_FILES = ("index", "FETCH_HEAD", "logs/HEAD")
_STAGED_FILE = r"100\d{3} (\w+) \d\t([^\0]+)\0"
_CHANGED_FILE = r":\d{6} \d{6} (\w+ \w+) \w\0([^\0]+)\0"

# A blob's id maps to true if its name makes it a secret, and to false if its text decides.
_Suspects = dict[str, bool]


@dataclass(frozen=True)
class TrackedSecrets:
    """`sure` has the values that are surely secrets, and `possible` has those and the files' other values.

    `in_index` says whether a likely secret is tracked now. `problem` says why some values may be missing.
    """

    in_index: bool = False
    sure: KnownValues = NO_VALUES
    possible: KnownValues = NO_VALUES
    problem: str | None = None


async def find(folder: str, *, refresh: bool = True) -> TrackedSecrets:
    """Return the secrets of the repository around a folder. Without `refresh`, an earlier answer will do."""

    def look() -> tuple[Repository | None, list[Stamp]]:
        found = repository.find(folder) if commands.program() else None
        return found, [stamp(f"{found.git_dir}/{name}") for name in _CHANGE_FILES] if found else []

    found, version = await asyncio.to_thread(look)
    return await _reader(found).read(version, refresh) if found else TrackedSecrets()


@lru_cache(maxsize=16)
def _reader(found: Repository) -> "_Reader":
    return _Reader(found)


class _Reader:
    """Remembers what it has read of one repository, so that it only looks at what is new."""

    def __init__(self, found: Repository) -> None:
        self._repository = found
        self._git = partial(commands.run, found)
        self._lock = asyncio.Lock()
        self._secrets: TrackedSecrets | None = None
        self._version: list[Stamp] | None = None
        self._staged: tuple[bytes, _Suspects] = b"", {}  # These are a listing's hash and its suspects.
        self._seen_commits: set[str] = set()
        self._is_secret: dict[str, bool] = {}  # The keys are the ids of the blobs that were read.
        self._sure: set[Value] = set()
        self._possible: set[Value] = set()
        self._bytes = 0
        self._skipped_large_file = False

    async def read(self, version: list[Stamp], refresh: bool) -> TrackedSecrets:
        if self._secrets and not refresh:
            return self._secrets
        async with self._lock:
            if self._secrets is None or version != self._version:
                try:
                    self._secrets, self._version = await self._read_what_is_new(), version
                except commands.GitError as error:
                    self._secrets = replace(self._secrets or TrackedSecrets(), problem=error.message)
            return self._secrets

    async def _read_what_is_new(self) -> TrackedSecrets:
        staged = await asyncio.to_thread(self._staged_suspects, await self._git("ls-files", "--stage", "-z"))
        tips = set((await self._git("show-ref", "--head", "--hash", ok=(0, 1))).text.split())
        await self._read_blobs(staged)
        if not tips <= self._seen_commits:
            await self._read_blobs(await self._suspects_in_new_commits())
            self._seen_commits = tips
        sure, possible = await asyncio.to_thread(
            lambda: (KnownValues(self._sure), KnownValues(self._sure | self._possible))
        )
        in_index = any(by_name or self._is_secret.get(blob) for blob, by_name in staged.items())
        is_too_much = self._skipped_large_file or self._bytes > _MOST_BYTES
        problem = f"They come to over {_MOST_BYTES // MIB} MiB." if is_too_much else None
        return TrackedSecrets(in_index, sure, possible, problem)

    def _staged_suspects(self, listed: commands.GitResult) -> _Suspects:
        """Git often rewrites an index with the same entries, and judging every name again is slow."""
        import hashlib

        if (digest := hashlib.sha256(listed.output).digest()) != self._staged[0]:
            self._staged = digest, _suspects(self._repository.top, _STAGED_FILE, listed)
        return self._staged[1]

    async def _suspects_in_new_commits(self) -> _Suspects:
        log = await self._git(
            *(*_LOG, f"--max-count={_MOST_COMMITS}", "--all", "--reflog", "--ignore-missing", "--stdin"),
            stdin=join_lines(f"^{each}" for each in self._seen_commits),
            ok=(0, 128),  # In a partial clone, git stops at the first tree that it lacks.
        )
        return await asyncio.to_thread(_suspects, self._repository.top, _CHANGED_FILE, log)

    async def _read_blobs(self, suspects: _Suspects) -> None:
        def add(contents: dict[str, bytes]) -> None:
            for blob, data in contents.items():
                is_secret = suspects[blob] or files.has_secret_text(data)
                if is_secret and b"\0" not in data:  # Git and grep print nothing of a binary file.
                    self._add_values(data)
                self._is_secret[blob] = is_secret

        if new := [each for each in suspects if each not in self._is_secret]:
            sizes = await blobs.sizes(self._git, new)
            wanted = {blob: size for blob, size in sizes.items() if size <= _MOST_BYTES}
            self._skipped_large_file |= len(wanted) < len(sizes)
            async for contents in blobs.read(self._git, wanted):
                await asyncio.to_thread(add, contents)

    def _add_values(self, data: bytes) -> None:
        self._bytes += len(data)
        if self._bytes <= _MOST_BYTES:
            sure, possible = values_in(data.decode("utf-8-sig", "replace"))
            self._sure |= sure
            self._possible |= possible


def _suspects(top: str, pattern: str, listing: commands.GitResult) -> _Suspects:
    """Return the blobs that may be secrets. The pattern finds the ids and the path of each file in the listing."""
    is_secret_folder = files.secret_folder_check(top)
    found: _Suspects = {}
    for ids, path in map(re.Match.groups, re.finditer(pattern, listing.text)):
        folder, _, name = path.rpartition("/")
        if is_secret_folder(folder) or files.has_secret_name(f"{top}/{path}", name):
            by_name = is_secret_folder(folder) or files.is_secret_by_name(f"{top}/{path}", name, False)
            found |= {blob: by_name or found.get(blob, False) for blob in ids.split() if blob.strip("0")}
    return found
