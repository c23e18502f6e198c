"""Whatever a sandbox can write is kept in folders outside the home, away from keys and the database."""

import os
from functools import lru_cache
from pathlib import Path

from arbiterd.system.paths import within

_DEFAULT = "~/.local/state"
TASKS = "tasks"  # Each folder of this kind is open to the tools of a conversation whose workspace is in it.


def roots(home: Path) -> list[str]:
    """List the real paths of the folders that hold the state of every home. The first is in use.

    The second is the default, which a daemon that was started without XDG_STATE_HOME would use.
    """
    chosen = os.environ.get("XDG_STATE_HOME", "")
    bases = [chosen, _DEFAULT] if os.path.isabs(chosen) else [_DEFAULT]
    return [_real_root(os.path.expanduser(f"{base}/arbiter"), str(home)) for base in bases]


@lru_cache(maxsize=8)
def _real_root(root: str, home: str) -> str:
    """A root stays put while the daemon runs, and each tool call asks for it several times."""
    real = os.path.realpath(root)
    return os.path.realpath(f"{home}-state") if within(real, home) else real


def home_key(home: Path) -> str:
    """Return the name that keeps one home's folders apart from another's."""
    import hashlib

    return hashlib.sha256(os.fsencode(home)).hexdigest()[:12]


def folder(home: Path, kind: str) -> Path:
    """Return where a home keeps its folders of one kind. The folder need not exist yet."""
    return Path(roots(home)[0], home_key(home), kind)


def create(path: Path) -> None:
    """Make a folder, and any that are missing above it, for this user alone. It blocks: use a thread."""
    if not path.is_dir():
        create(path.parent)
        path.mkdir(0o700, exist_ok=True)


def erase(path: Path) -> bool:
    """Delete a folder, even if it is very deep or partly read-only. Returns whether it is gone. It blocks."""
    import subprocess

    for command in (("rm", "-rf"), ("chmod", "-R", "u+rwX"), ("rm", "-rf")):
        if os.path.lexists(path):
            subprocess.run([*command, path], env={"PATH": os.defpath}, capture_output=True)
    return not os.path.lexists(path)
