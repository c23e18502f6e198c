"""Decides what a sandbox shows and hides. All of this blocks: use a thread.

It starts empty. The system, toolchains and the checkout around the workspace are added read-only, and the
workspace writable. Then the daemon's files, sockets and likely secrets in what was added
are covered over. Whatever else is writable is in the conversation's scratch folder, so no write is lost.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from arbiterd.git.repository import Repository, find_even_if_broken
from arbiterd.system.paths import under, within
from arbiterd.tools.base import ToolError
from arbiterd.tools.bubblewrap import find_bubblewrap, run_to_end
from arbiterd.tools.files import disk
from arbiterd.tools.host import own_code
from arbiterd.tools.sandbox import package_caches, stand_ins, toolchains, variables
from arbiterd.tools.sandbox.checkout import exclude_file_with, guarded_paths, staged_files
from arbiterd.tools.sandbox.layout import SandboxLayout
from arbiterd.tools.sandbox.mounts import Mounts, make_mount_points, outermost, without_writes
from arbiterd.tools.sandbox.secret_search import find_secrets
from arbiterd.tools.scratch import ScratchFolder
from arbiterd.tools.turn_cache import TurnCache

MOST_COVERS = 2000  # bubblewrap takes 9,000 arguments.
_MOST_STAND_INS = 200  # Each is an open file.
_GIT_SECONDS = 10


@dataclass(frozen=True)
class Sandbox:
    """One command's sandbox. `read` and `write` were approved for it, and `shared` is from the settings.

    `readable` is shown without a search for secrets. `task_folder` is open although it is in a hidden folder.
    `history` is a repository's `.git` outside the workspace, which is writable but for its hooks and settings.
    """

    workspace: str
    hidden: Sequence[str]
    environment: Mapping[str, str]
    shared: Sequence[str] = ()
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    network: bool = False
    scratch: ScratchFolder | None = None
    read_only: bool = False
    readable: Sequence[str] = ()
    task_folder: str | None = None
    # These are among the `shared`, and are shown although a hidden folder holds them.
    home_skills: Sequence[str] = ()
    history: str | None = None
    given_workspace: str = ""  # This is the workspace as the user named it, perhaps through a link.
    package_caches: Path | None = None
    turn_cache: TurnCache = field(default_factory=TurnCache)

    def layout(self) -> SandboxLayout:
        home = os.path.realpath(self._given_home)
        checkout = find_even_if_broken(self.workspace, home)
        history = [checkout.common_dir] if checkout and os.path.isdir(checkout.common_dir) else []
        # An agent can write in all of these, with this command or with another.
        writable = self._outermost([self.workspace, *self.write, *filter(None, [self.history])])
        projects = [checkout.top, *history, *self.read] if checkout else [*self.read]
        mounts, visible = self._open(home, writable, [*projects, *self.readable])

        own = [each for each in self.hidden if os.path.exists(each) and under(each, visible)]
        guarded = self._guarded(writable, checkout)
        for folder in (str(parent) for each in (*own, *guarded) for parent in Path(each).parents):
            # A mount point cannot be renamed, which would carry off what it holds.
            if under(folder, writable) and not under(folder, guarded):
                mounts[folder] = ["--bind", folder]
        mounts |= {each: ["--ro-bind", each] for each in guarded}
        mounts |= {each: ["--bind", each] for each in self.write if under(each, guarded)}

        mounts |= self._package_cache_mounts(home, visible, writable)
        if self.read_only:
            mounts = without_writes(mounts)

        shared = filter(os.path.exists, map(os.path.realpath, self.shared))
        secrets = self._secrets([*writable, *projects, *shared, "/etc"], visible, home)
        covered = self._outermost([*own, *secrets])
        if len(covered) > MOST_COVERS:
            raise ToolError(
                f"The sandbox cannot hide over {MOST_COVERS:,} likely secrets. Use a narrower folder."
            )
        folders = list(filter(os.path.isdir, covered))
        mounts = {path: how for path, how in mounts.items() if not self._is_under(path, folders)}
        mounts |= {each: ["--ro-bind", "/dev/null"] for each in covered}
        mounts |= {each: ["--tmpfs"] for each in folders}
        sealed = [*folders, "/dev"] if "/" in writable and not self.read_only else [*folders, "/dev", "/"]
        if self.scratch:
            sealed += self._add_scratch(self.scratch, mounts, visible, home)
        elif not under("/tmp", visible):
            mounts["/tmp"] = ["--tmpfs"]
        layout = SandboxLayout(self.workspace, mounts, sealed, writable, covered=covered)
        if checkout and (inside := [each for each in covered if within(each, checkout.top)]):
            layout = self._keep_git_working(checkout, inside, layout)
        return replace(layout, options=list(self._options(writable, bool(layout.stood_in))))

    def _options(self, writable: list[str], has_stand_ins: bool) -> Iterator[str]:
        if self.network:
            yield "--share-net"
        settings = {} if self.read or self.write else variables.NO_SIGNING  # No key can be reached.
        if has_stand_ins:
            settings = settings | stand_ins.GIT_SETTINGS
        for name, value in variables.for_git_settings(self.environment, settings).items():
            yield from ("--setenv", name, value)
        for name in package_caches.VARIABLES:
            if os.path.isabs(value := self.environment.get(name, "")) and not under(value, writable):
                yield from ("--unsetenv", name)
        # When it is run as root, Yarn finds its cache only through this variable.
        if not under(self.environment.get("XDG_CACHE_HOME", ""), writable):
            yield from ("--setenv", "XDG_CACHE_HOME", os.path.join(self._given_home, ".cache"))

    def _package_cache_mounts(self, home: str, visible: list[str], writable: list[str]) -> Mounts:
        if self.package_caches is None:
            return {}
        found = package_caches.mounts(self.package_caches, home, self.environment, self.network)
        # A program that cannot write to these fails, so a read-only command keeps the conversation's own.
        own = list(self.scratch.mounts(home)) if self.scratch and self.read_only else []
        mounts = {}
        for place, real in found.items():
            if under(target := os.path.realpath(place), visible):
                place = target
            if under(place, [*writable, *own]):
                continue
            if not under(place, visible) or package_caches.make_mount_point(place, real):
                mounts[place] = ["--bind", real]
        return mounts

    def _is_exempt_from_hiding(self, path: str) -> bool:
        """Return whether a path is in one of the folders that are shown although a hidden folder holds them."""
        return under(path, self.home_skills) or (
            self.task_folder is not None and within(path, self.task_folder)
        )

    def _is_under(self, path: str, folders: Sequence[str]) -> bool:
        """A task's folder or the home's skills are mounted over a hidden folder, so no folder above them counts."""
        return under(
            path,
            list(filter(self._is_exempt_from_hiding, folders))
            if self._is_exempt_from_hiding(path)
            else folders,
        )

    def _outermost(self, paths: Sequence[str]) -> list[str]:
        outside = [each for each in paths if not self._is_exempt_from_hiding(each)]
        return outermost(outside) + outermost(list(filter(self._is_exempt_from_hiding, paths)))

    def _add_scratch(
        self, scratch: ScratchFolder, mounts: Mounts, visible: list[str], home: str
    ) -> list[str]:
        """Mount the scratch folder's parts where no real folder shows. Returns more folders to make read-only."""
        parts = {
            inside: real
            for inside, real in scratch.mounts(home).items()
            if inside not in visible and (within(inside, "/dev") or not under(inside, visible))
        }
        mounts |= {inside: ["--bind", real] for inside, real in parts.items()}
        mounts[scratch.tmp] = ["--bind", scratch.tmp]
        if within(self.workspace, str(scratch.path)):
            mounts[self.workspace] = ["--bind", self.workspace]
        return [top for inside, real in parts.items() for top in make_mount_points(inside, real, mounts)]

    def _keep_git_working(
        self, checkout: Repository, covered: list[str], layout: SandboxLayout
    ) -> SandboxLayout:
        """Git takes a covered file for a damaged or deleted one, so it must see none.

        A tracked file that is as in the index is shown, since a command could read it there anyway. Any other
        tracked file gets a stand-in, and the rest is ignored.
        """

        def run(command: Sequence[str], stdin: bytes) -> bytes:
            # The repository may be an agent's work, so git is asked with the secrets covered, and cannot write.
            steps = SandboxLayout(self.workspace, without_writes(layout.mounts), layout.sealed).arguments([])
            environment = {name: self.environment[name] for name in ("PATH", "HOME")}
            bubblewrap = str(find_bubblewrap()[0])
            return run_to_end([bubblewrap, *steps, "--", *command], environment, stdin, _GIT_SECONDS).stdout

        shown, changed, uncovered = {}, {}, set()
        key = ("staged", *((each, _version(each)) for each in covered))
        for path, data in self.turn_cache.once(key, lambda: staged_files(checkout, covered, run)).items():
            if self._is_under(path, self.hidden) or not _holds(path, data):
                changed[path] = stand_ins.text(len(data))
            elif path in covered:
                uncovered.add(path)
            else:
                shown[path] = data
        # Without the filter, git would commit a stand-in.
        attributes = stand_ins.attributes(checkout, list(changed)) if changed else {}
        if attributes:
            shown = attributes | changed | shown
        return replace(
            layout,
            mounts={path: how for path, how in layout.mounts.items() if path not in uncovered},
            files=dict(list((exclude_file_with(checkout, covered) | shown).items())[:_MOST_STAND_INS]),
            covered=[each for each in layout.covered if each not in uncovered],
            stood_in=list(changed) if attributes else [],
        )

    @property
    def _given_home(self) -> str:
        return os.path.normpath(os.path.join("/", self.environment["HOME"]))

    def _open(self, home: str, writable: list[str], projects: list[str]) -> tuple[Mounts, list[str]]:
        """Return the mounts that add folders, and the real folders that they show."""

        def find_toolchains() -> dict[str, str]:
            named = (*toolchains.needed(home, self.environment, writable), *self.shared)
            real = {each: os.path.realpath(each) for each in named if os.path.exists(each)}
            # A link that an agent can move must not decide what is mounted.
            return {
                each: target
                for each, target in real.items()
                if not self._is_under(each, writable) and not self._is_under(target, self.hidden)
            }

        named = self.turn_cache.once(("toolchains", *writable, *self.shared), find_toolchains)
        readable = self._outermost([*named.values(), *projects])
        readable = [each for each in readable if not self._is_under(each, writable)]
        named = named | {self._given_home: home, self.given_workspace or self.workspace: self.workspace}
        links = [each for each, target in named.items() if each != target]
        made = {home: ["--dir"]}
        made |= {each: ["--symlink", named[each]] for each in outermost(links)}
        mounts = {path: how for path, how in made.items() if not under(path, [*readable, *writable])}
        mounts |= {each: ["--ro-bind", each] for each in readable}
        mounts |= {each: ["--dev-bind" if within(each, "/dev") else "--bind", each] for each in writable}
        return mounts | {"/proc": ["--proc"], "/dev": ["--dev"]}, [*readable, *writable]

    def _guarded(self, writable: list[str], checkout: Repository | None) -> list[str]:
        """Return the paths that git or Arbiter would run unconfined. They stay read-only unless asked for."""
        of_git = guarded_paths(checkout, self._given_home) if checkout else ()
        asked = [each for each in self.write if not within(self.workspace, each)]
        return [
            each
            for each in (*of_git, *own_code())
            if under(each, writable) and not under(each, asked) and not within(self.workspace, each)
            if os.path.exists(each) and os.path.realpath(each) == each
        ]

    def _secrets(self, searched: list[str], visible: list[str], home: str) -> Iterator[str]:
        granted = [*self.read, *self.write, self.workspace]
        found = [
            os.path.realpath(each)
            for each in toolchains.credentials(home, self.environment)
            if os.path.exists(each)
        ]
        for root in self._outermost(searched):
            found += self._secrets_under(root)
        for path in found:
            if under(path, visible) and not within(path, "/dev"):
                if not any(within(each, path) for each in granted):
                    yield path
                elif os.path.isdir(path):  # One key was approved, and not its neighbours.
                    yield from _all_but(path, granted)

    def _secrets_under(self, root: str) -> list[str]:
        """Search once a turn, and again if a secret has gone, as when a command has moved the folder around it."""
        known: dict[str, int | None] | None = self.turn_cache.get(("secrets", root))
        if known is None or any(_identity(path) != identity for path, identity in known.items()):
            paths = filter(os.path.exists, map(os.path.realpath, find_secrets(root, self.hidden)))
            known = self.turn_cache["secrets", root] = {each: _identity(each) for each in paths}
        return list(known)


def _identity(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(path).st_ino
    return None


def _version(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_ctime_ns
    return None


def _all_but(folder: str, granted: Sequence[str]) -> Iterator[str]:
    for entry in () if folder in granted else list(os.scandir(folder)):
        if entry.is_symlink():
            continue
        if not any(within(each, entry.path) for each in granted):
            yield entry.path
        elif entry.is_dir():
            yield from _all_but(entry.path, granted)


def _holds(path: str, data: bytes) -> bool:
    with contextlib.suppress(OSError):
        return (version := disk.load(path)) is not None and version.data == data
    return False
