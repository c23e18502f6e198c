"""The systemd user units of this home: which they are, their text, and `systemctl`."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from arbiter_clients.target import Unreachable
from arbiter_protocol import paths
from arbiter_protocol.errors import invalid

KINDS = ("service", "socket")
_PLAIN = "arbiterd"


def folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "systemd/user")


def installed() -> str | None:
    """The name of this home's units. Units that name no home, like those shipped, serve the default one."""
    is_default = paths.home() == os.path.realpath(os.path.expanduser("~/.arbiter"))
    for unit in sorted(folder().glob(f"{_PLAIN}*.service")):
        text = os.fsdecode(unit.read_bytes()) if unit.is_file() else ""
        if _variable("ARBITER_HOME", paths.home()) in text.splitlines():
            return unit.stem
        if is_default and unit.stem == _PLAIN and text and "ARBITER_HOME=" not in text:
            return unit.stem
    return None


def enabled() -> str | None:
    name = installed()
    return name if name and any(folder().glob(f"*.wants/{name}.*")) else None


def choose_name() -> str:
    """The first home to install its units gets the plain name."""
    if name := installed():
        return name
    if not any(os.path.lexists(folder() / f"{_PLAIN}.{kind}") for kind in KINDS):
        return _PLAIN
    import hashlib

    return f"{_PLAIN}-{hashlib.sha256(os.fsencode(paths.home())).hexdigest()[:8]}"


def units(name: str) -> list[str]:
    return [f"{name}.{kind}" for kind in KINDS]


def render(name: str, arguments: Sequence[str], settings: Mapping[str, str]) -> dict[str, str]:
    """The shipped units, by file name, made to run this installation on this home."""
    script = Path(sys.executable).with_name("arbiterd")
    program, *rest = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "arbiterd"]
    if not (program + paths.home() + paths.socket_path()).isprintable() or set(program) & set("\"'\\"):
        raise invalid(f"systemd cannot take a character in {program!r} or {paths.socket_path()!r}.")
    command = " ".join(
        [_quoted(program), *(_quoted(each).replace("$", "$$") for each in [*rest, *arguments])]
    )
    variables = [_variable(*each) for each in {"ARBITER_HOME": paths.home(), **settings}.items()]
    lines = {
        "ExecStart": "\n".join([f"ExecStart={command}", *variables]),
        "ListenStream": f"ListenStream={paths.socket_path().replace('%', '%%')}",
        "Requires": f"Requires={name}.socket",
        "After": f"After={name}.socket",
        "Also": f"Also={name}.socket",
    }
    return {
        f"{name}.{kind}": "".join(f"{lines.get(line.partition('=')[0], line)}\n" for line in _shipped(kind))
        for kind in KINDS
    }


def _shipped(kind: str) -> list[str]:
    package = Path(__file__).parent
    # An editable install has them only in the checkout.
    source = package / "units" if (package / "units").is_dir() else package.parents[1] / "systemd"
    return (source / f"{_PLAIN}.{kind}").read_text(encoding="utf-8").splitlines()


def _quoted(text: str) -> str:
    """As systemd.syntax(7) has it."""
    return '"' + text.translate({0x5C: r"\\", 0x22: r"\"", 0x25: "%%", 0x0A: r"\n", 0x0D: r"\r"}) + '"'


def _variable(name: str, value: str) -> str:
    return f"Environment={_quoted(f'{name}={value}')}"


def systemctl(*arguments: str, check: bool = True) -> None:
    command = ["systemctl", "--user", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        problem = done.returncode and (done.stderr.strip() or f"exit status {done.returncode}")
    except FileNotFoundError:
        problem = "this machine has no systemctl"
    if problem and check:
        raise Unreachable(f"`{' '.join(command)}` failed: {problem}")


def start(name: str) -> None:
    """Returns once the daemon is ready."""
    systemctl("reset-failed", *units(name), check=False)
    try:
        # A restart, since the socket unit may be running with its file deleted.
        systemctl("restart", f"{name}.socket")
        systemctl("start", f"{name}.service")
    except Unreachable as error:
        raise Unreachable(
            f"{error}\nThis home's daemon is systemd's to start. "
            "See `arbiterctl doctor`, or undo that with `arbiterctl service uninstall`."
        ) from None
