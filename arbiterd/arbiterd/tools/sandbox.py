"""The bubblewrap sandbox. All of this blocks: use a thread.

It starts empty. The system, toolchains and the checkout around the workspace are added read-only, and the
workspace writable. Then the daemon's files, sockets and likely secrets in what was added
are covered over.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO

from arbiterd.tools import disk, toolchains
from arbiterd.tools.base import ToolError
from arbiterd.tools.checkout import Checkout
from arbiterd.tools.host import own_code
from arbiterd.tools.secrets import is_secret_entry, under, within

MOST_COVERS = 2000  # bubblewrap takes 9,000 arguments.
_MOST_STAND_INS = 200  # Each is an open file.
_GIT_SECONDS = 10

_Mounts = dict[str, list[str]]  # The arguments that go before each path.
_ISOLATE = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


@cache
def find_bubblewrap() -> tuple[str | None, str]:
    """Its path, or None and why it cannot be used."""
    # The system's copy comes first, since PATH may name folders that an agent can write to.
    folders = sorted(
        filter(os.path.isabs, os.get_exec_path()), key=lambda each: each not in ("/usr/bin", "/bin")
    )
    if (program := shutil.which("bwrap", path=os.pathsep.join(folders))) is None:
        return None, "bubblewrap is not installed"
    trial = (program, *_ISOLATE, *"--ro-bind / / --proc /proc --dev /dev /bin/sh -c :".split())  # noqa: SIM905
    tried = subprocess.run(trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if tried.returncode:
        return None, f"bubblewrap does not work here ({tried.stderr.strip()})"
    return program, ""


@dataclass(frozen=True)
class Sandbox:
    """`read` and `write` were approved for this command; `shared` is from the settings.

    `arguments` refers to `files`, which bubblewrap must inherit, and which the caller then closes.
    """

    workspace: str
    hidden: Sequence[str]
    environment: Mapping[str, str]
    shared: Sequence[str] = ()
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    network: bool = False
    files: list[IO[bytes]] = field(default_factory=list)

    def arguments(self) -> list[str]:
        home = os.path.realpath(self._given_home)
        checkout = Checkout.around(self.workspace, home)
        history = [checkout.store] if checkout and os.path.isdir(checkout.store) else []
        writable = _outermost([self.workspace, *self.write])
        projects = [checkout.top, *history, *self.read] if checkout else [*self.read]
        mounts, visible = self._open(home, writable, projects)

        own = [each for each in self.hidden if os.path.exists(each) and under(each, visible)]
        guarded = self._guarded(writable, checkout)
        for folder in (str(parent) for each in (*own, *guarded) for parent in Path(each).parents):
            # A mount point cannot be renamed, which would carry off what it holds.
            if under(folder, writable) and not under(folder, guarded):
                mounts[folder] = ["--bind", folder]
        mounts |= {each: ["--ro-bind", each] for each in guarded}
        mounts |= {each: ["--bind", each] for each in self.write if under(each, guarded)}

        shared = filter(os.path.exists, map(os.path.realpath, self.shared))
        covered = _outermost([*own, *self._secrets([*writable, *projects, *shared, "/etc"], visible, home)])
        if len(covered) > MOST_COVERS:
            raise ToolError(
                f"The sandbox cannot hide over {MOST_COVERS:,} likely secrets. Use a narrower folder."
            )
        folders = list(filter(os.path.isdir, covered))
        mounts = {path: how for path, how in mounts.items() if not under(path, folders)}
        mounts |= {each: ["--ro-bind", "/dev/null"] for each in covered}
        mounts |= {each: ["--tmpfs"] for each in folders}
        sealed = folders + ["/"] * ("/" not in writable)
        if checkout and (inside := [each for each in covered if within(each, checkout.top)]):
            self._keep_git_working(checkout, inside, mounts, sealed)
        return [*self._steps(mounts, sealed), *["--share-net"] * self.network]

    def _steps(self, mounts: _Mounts, sealed: list[str]) -> list[str]:
        steps = [word for path in sorted(mounts) for word in (*mounts[path], path)]
        seals = [word for path in sealed for word in ("--remount-ro", path)]
        return [*_ISOLATE, *steps, *seals, "--chdir", self.workspace]

    def _keep_git_working(
        self, checkout: Checkout, covered: list[str], mounts: _Mounts, sealed: list[str]
    ) -> None:
        """Git takes a covered file for a damaged or deleted one, so it must see none.

        What it tracks is shown as it is in the index, where a command could read it anyway. The rest is ignored.
        """

        def run(command: Sequence[str], stdin: bytes) -> bytes:
            # The repository may be an agent's work, so git is asked with the secrets covered, and cannot write.
            steps = ["--ro-bind" if word == "--bind" else word for word in self._steps(mounts, sealed)]
            return subprocess.run(
                [str(find_bubblewrap()[0]), *steps, "--", *command],
                input=stdin,
                env={"PATH": self.environment["PATH"], "HOME": self.environment["HOME"]},
                capture_output=True,
                timeout=_GIT_SECONDS,
            ).stdout

        stand_ins = checkout.excluding(covered) | checkout.staged(covered, run)
        for path, data in stand_ins.items():
            if path in covered and not under(path, self.hidden) and _holds(path, data):
                del mounts[path]
            elif len(self.files) < _MOST_STAND_INS:
                self.files.append(file := tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
                os.pwrite(file.fileno(), data, 0)
                mounts[path] = ["--ro-bind-data", str(file.fileno())]

    @property
    def _given_home(self) -> str:
        return os.path.normpath(os.path.join("/", self.environment["HOME"]))

    def _open(self, home: str, writable: list[str], projects: list[str]) -> tuple[_Mounts, list[str]]:
        """What is added, and the real folders that this shows."""
        named = [
            each
            for each in filter(
                os.path.exists, (*toolchains.needed(home, self.environment, writable), *self.shared)
            )
            # A link that an agent can move must not decide what is mounted.
            if not under(each, writable) and not under(os.path.realpath(each), self.hidden)
        ]
        readable = _outermost([*map(os.path.realpath, named), *projects])
        readable = [each for each in readable if not under(each, writable)]
        links = [each for each in (*named, self._given_home) if os.path.realpath(each) != each]
        made = {home: ["--dir"], "/tmp": ["--tmpfs"]} | {
            f"{home}/{name}": ["--tmpfs"] for name in toolchains.CACHES
        }
        made |= {each: ["--symlink", os.path.realpath(each)] for each in _outermost(links)}
        mounts = {path: how for path, how in made.items() if not under(path, [*readable, *writable])}
        mounts |= {each: ["--ro-bind", each] for each in readable}
        mounts |= {each: ["--dev-bind" if within(each, "/dev") else "--bind", each] for each in writable}
        return mounts | {"/proc": ["--proc"], "/dev": ["--dev"]}, [*readable, *writable]

    def _guarded(self, writable: list[str], checkout: Checkout | None) -> list[str]:
        """What git or Arbiter would run, outside the sandbox. It stays read-only unless it was asked for."""
        controls = checkout.controls() if checkout else ()
        asked = [each for each in self.write if not within(self.workspace, each)]
        return [
            each
            for each in (*controls, *own_code())
            if os.path.exists(each) and os.path.realpath(each) == each
            if under(each, writable) and not under(each, asked) and not within(self.workspace, each)
        ]

    def _secrets(self, searched: list[str], visible: list[str], home: str) -> Iterator[str]:
        granted = [*self.read, *self.write]
        found = [f"{home}/{name}" for name in toolchains.CREDENTIALS]
        for root in _outermost(searched):
            found += _find_secrets(root, self.hidden)
        for path in map(os.path.realpath, found):
            if os.path.exists(path) and under(path, visible) and not within(path, "/dev"):
                if not any(within(each, path) for each in (*granted, self.workspace)):
                    yield path
                elif os.path.isdir(path):  # One key was approved, and not its neighbours.
                    yield from _all_but(path, [*granted, self.workspace])


def _outermost(paths: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda each: each.split("/")):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


def _find_secrets(root: str, skipped: Sequence[str]) -> Iterator[str]:
    """Likely secrets, sockets, and folders that cannot be looked into."""
    folders = [root] if os.path.isdir(root) else []
    while folders:
        try:
            entries = list(os.scandir(folder := folders.pop()))
        except OSError:
            if folder == root:
                raise
            yield folder
            continue
        for entry in entries:
            linked = entry.is_symlink()
            is_folder = os.path.isdir(entry.path) if linked else entry.is_dir()
            if is_secret_entry(entry.path, entry.name, is_folder):
                yield entry.path
            elif linked or entry.is_file():
                continue
            elif not is_folder:
                yield from [entry.path] * Path(entry.path).is_socket()
            elif entry.path not in (*skipped, "/proc", "/sys", "/dev"):
                folders.append(entry.path)


def _all_but(folder: str, granted: Sequence[str]) -> Iterator[str]:
    for entry in () if folder in granted else list(os.scandir(folder)):
        if not any(within(each, entry.path) for each in granted):
            yield from [entry.path] * (not entry.is_symlink())
        elif entry.is_dir(follow_symlinks=False):
            yield from _all_but(entry.path, granted)


def _holds(path: str, data: bytes) -> bool:
    with contextlib.suppress(OSError):
        return (version := disk.load(path)) is not None and version.data == data
    return False
