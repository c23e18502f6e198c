"""Finds the bubblewrap program, and copies folders with it. All of this blocks: use a thread."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache

from arbiterd.system.programs import find_program

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt", "/sys"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/snap", "/var/lib/dpkg", "/var/cache/fontconfig"),
)
# Start bubblewrap in a new session, so that it cannot reach the daemon's terminal. Its own `--new-session` is not
# used: that leaves our process group before `--die-with-parent` holds, so a sandbox could outlive a killed daemon.
ISOLATE = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")


def run_to_end(
    command: Sequence[str], environment: Mapping[str, str], stdin: bytes = b"", seconds: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        command, input=stdin, env=environment, capture_output=True, timeout=seconds, start_new_session=True
    )


@cache
def find_bubblewrap() -> tuple[str | None, str]:
    """Return bubblewrap's path, or None and why it cannot be used."""
    if not shutil.which("bwrap") or (program := find_program("bwrap")) is None:
        return None, "bubblewrap is not installed"
    trial = (program, *ISOLATE, *"--ro-bind / / --proc /proc --dev /dev /bin/sh -c :".split())  # noqa: SIM905
    if (tried := run_to_end(trial, {})).returncode:
        return None, f"bubblewrap does not work here ({tried.stderr.decode(errors='replace').strip()})"
    return program, ""


@cache
def binds_open_files() -> bool:
    """Return whether bubblewrap has `--bind-fd`, which came with version 0.10."""
    program = find_bubblewrap()[0]
    return bool(program and b"--bind-fd" in run_to_end([program, "--help"], {}).stdout)


def copy_folder(source: str, target: str) -> str:
    """Copy a folder that a command may be changing. Returns what went wrong, if anything.

    The copy is confined, so a link that is slipped in meanwhile leads to none of the user's files.
    """
    command = ["cp", "-a", f"{source}/.", target]
    if program := find_bubblewrap()[0]:
        readable = [word for each in (*SYSTEM, source) for word in ("--ro-bind-try", each, each)]
        command = [program, *ISOLATE, *readable, "--bind", target, target, "--", *command]
    return run_to_end(command, {"PATH": os.defpath}).stderr.decode(errors="replace").strip()
