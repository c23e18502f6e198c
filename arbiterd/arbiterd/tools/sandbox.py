"""The bubblewrap sandbox. All of this blocks: use a thread.

It starts empty. The system, toolchains and the checkout around the workspace are added read-only, and the
workspace and its git history writable. Then the daemon's files, sockets and likely secrets in what was added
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

from arbiterd.tools import disk
from arbiterd.tools.base import ToolError
from arbiterd.tools.checkout import Checkout
from arbiterd.tools.host import own_code
from arbiterd.tools.secrets import is_secret, is_secret_entry, within

MOST_COVERS = 2000  # bubblewrap takes 9,000 arguments.
_MOST_STAND_INS = 200  # Each is an open file.
_GIT_SECONDS = 10

_Mounts = dict[str, list[str]]  # The arguments that go before each path.
_ISOLATE = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt", "/sys"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/snap", "/var/lib/dpkg", "/var/cache/fontconfig"),
)
_TOOLCHAINS = (
    *(".gitconfig", ".config/git", ".cargo", ".rustup", "go", ".nvm", ".volta", ".bun", ".deno", ".pyenv"),
    *(".rbenv", ".gem", ".asdf", ".sdkman", ".m2/repository", ".nuget/packages", ".conda/envs", ".local/lib"),
    *("miniconda3", "anaconda3", "miniforge3", "micromamba"),
    *(f".local/share/{name}" for name in ("uv", "mise", "pipx", "pnpm", "virtualenvs")),
    *(f".cache/{name}" for name in ("pypoetry", "ms-playwright")),
)
_INSTALLATION = ("lib", "lib64", "libexec", "include", "share", "src", "pkg", "ssl", "conf", "pyvenv.cfg")
_TOOLCHAIN_SECRETS = (
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".config/git/credentials"),
    ".local/share/uv/credentials",
)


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
        writable = _outermost([self.workspace, *history, *self.write])
        projects = [checkout.top, *self.read] if checkout else [*self.read]
        mounts, visible = self._open(home, writable, projects)

        own = [each for each in self.hidden if os.path.exists(each) and _under(each, visible)]
        guarded = self._guarded(writable, checkout)
        for folder in (str(parent) for each in (*own, *guarded) for parent in Path(each).parents):
            # A mount point cannot be renamed, which would carry off what it holds.
            if _under(folder, writable) and not _under(folder, guarded):
                mounts[folder] = ["--bind", folder]
        mounts |= {each: ["--ro-bind", each] for each in guarded}
        mounts |= {each: ["--bind", each] for each in self.write if _under(each, guarded)}

        shared = filter(os.path.exists, map(os.path.realpath, self.shared))
        covered = _outermost([*own, *self._secrets([*writable, *projects, *shared, "/etc"], visible, home)])
        if len(covered) > MOST_COVERS:
            raise ToolError(
                f"The sandbox cannot hide over {MOST_COVERS:,} likely secrets. Use a narrower folder."
            )
        folders = list(filter(os.path.isdir, covered))
        mounts = {path: how for path, how in mounts.items() if not _under(path, folders)}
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
            if path in covered and not _under(path, self.hidden) and _holds(path, data):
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
            for each in filter(os.path.exists, (*_SYSTEM, *self._programs(home), *self.shared))
            # A link that an agent can move must not decide what is mounted.
            if not _under(each, writable) and not _under(os.path.realpath(each), self.hidden)
        ]
        readable = _outermost([*map(os.path.realpath, named), *projects])
        readable = [each for each in readable if not _under(each, writable)]
        links = [each for each in (*named, self._given_home) if os.path.realpath(each) != each]
        made = {home: ["--dir"], "/tmp": ["--tmpfs"], f"{home}/.cache": ["--tmpfs"]}
        made |= {each: ["--symlink", os.path.realpath(each)] for each in _outermost(links)}
        mounts = {path: how for path, how in made.items() if not _under(path, [*readable, *writable])}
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
            if _under(each, writable) and not _under(each, asked) and not within(self.workspace, each)
        ]

    def _programs(self, home: str) -> Iterator[str]:
        """The folders on PATH, each with the rest of its installation."""
        yield from (f"{home}/{name}" for name in _TOOLCHAINS)
        broad = (f"{home}/.local/share", f"{home}/.config", self.workspace, "/tmp", "/var", "/run")
        folders = list(map(os.path.normpath, filter(os.path.isabs, os.get_exec_path(self.environment))))
        # A virtual environment's interpreter is a link into another installation.
        outside = [
            each for each in folders if not _under(os.path.realpath(each), [self.workspace, *self.write])
        ]
        folders += [os.path.dirname(os.path.realpath(f"{each}/python3")) for each in outside]
        for folder in dict.fromkeys(folders):
            parts = [os.path.join(os.path.dirname(folder), name) for name in _INSTALLATION]
            for each in filter(os.path.exists, [folder, *parts] if folder.endswith("/bin") else [folder]):
                real = os.path.realpath(each)
                if not any(within(wide, real) for wide in broad) and not is_secret(real):
                    yield each

    def _secrets(self, searched: list[str], visible: list[str], home: str) -> Iterator[str]:
        granted = [*self.read, *self.write]
        found = [f"{home}/{name}" for name in _TOOLCHAIN_SECRETS]
        for root in _outermost(searched):
            found += _find_secrets(root, self.hidden)
        for path in map(os.path.realpath, found):
            if os.path.exists(path) and _under(path, visible) and not within(path, "/dev"):
                if not any(within(each, path) for each in (*granted, self.workspace)):
                    yield path
                elif os.path.isdir(path):  # One key was approved, and not its neighbours.
                    yield from _all_but(path, [*granted, self.workspace])


def _under(path: str, folders: Sequence[str]) -> bool:
    return any(within(path, folder) for folder in folders)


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
