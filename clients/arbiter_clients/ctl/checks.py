"""Runs the checks of `arbiterctl doctor`."""

import contextlib
import importlib.util
import os
import shlex
import shutil
import sqlite3
import stat
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from arbiter_clients.connection.blocking import BlockingClient, connect
from arbiter_clients.connection.target import Target, Unreachable
from arbiter_clients.daemon_control import lifecycle, service
from arbiter_protocol import __version__, paths
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.limits import MIB
from arbiter_protocol.methods.daemon import GetStatus
from arbiter_protocol.methods.lifecycle import GetInvocation, GetPrograms, GetSandbox
from arbiter_protocol.methods.models import DescribeModel, GetModel, ListModels

_ANSWER_SECONDS = 30
_LOW_DISK_BYTES = 100 * MIB
_APPARMOR_SETTING = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = """AppArmor keeps programs from making user namespaces. Load its profile for bubblewrap:
  sudo apt install bubblewrap apparmor-profiles
  sudo cp -n /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
  arbiterctl restart"""


class Finding(NamedTuple):
    """The result of one check. `status` is `ok`, `warning`, `failed` or `skipped`."""

    status: str
    detail: str
    fix: str = ""


_NO_DAEMON = Finding("skipped", "This needs the daemon.")


def examine(target: Target) -> Iterator[tuple[str, Finding]]:
    yield "settings", _settings()
    with contextlib.ExitStack() as stack:
        daemon = None
        try:
            daemon = stack.enter_context(connect(target, timeout=_ANSWER_SECONDS))
            greeting = daemon.hello()
        except (Unreachable, ArbiterError, OSError) as error:
            daemon = None
            yield "socket", Finding("failed", str(error), "Put that right, then run `arbiterctl restart`.")
        else:
            yield "socket", _guarded(partial(_socket, daemon, greeting.pid))
        for name, check in (
            ("versions", _versions),
            ("keys", _keys),
            ("model", _model),
            ("sandbox", _sandbox),
            ("search", _search),
        ):
            yield name, _guarded(partial(check, daemon)) if daemon else _NO_DAEMON
        yield "database", _guarded(partial(_database, daemon))
        if daemon and (work := _guarded(partial(_background_work, daemon))).status != "ok":
            yield "background", work
    if service.enabled():
        yield "linger", _linger()


def _guarded(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except (Unreachable, ArbiterError, OSError) as error:
        return Finding("failed", str(error), "Put that right, then run `arbiterctl doctor` again.")


def _settings() -> Finding:
    path = Path(paths.home(), "config.toml")
    if problem := lifecycle.settings_problem(dict(os.environ)):
        return Finding("failed", problem, "Correct that. A running daemon reads config.toml again by itself.")
    return Finding(
        "ok", f"{path} has no mistakes." if path.exists() else f"There is no {path}; defaults apply."
    )


def _socket(daemon: BlockingClient, pid: int) -> Finding:
    path = paths.socket_path()
    if (theirs := daemon.call(GetStatus()).home) != paths.home():
        detail = f"The daemon on {path} serves {theirs}, not {paths.home()}."
        return Finding("warning", detail, "Unset ARBITER_SOCKET, or set ARBITER_HOME to match.")
    for each, mode in ((path, 0o600), (paths.home(), 0o700)):
        if stat.S_IMODE(os.stat(each).st_mode) & 0o077:
            return Finding("failed", f"Other users can open {each}.", f"chmod {mode:o} {shlex.quote(each)}")
    keeper = f", as {name}.service" if (name := service.enabled()) else ""
    return Finding("ok", f"The daemon (pid {pid}) answers on {path}{keeper}.")


def _linger() -> Finding:
    if service.lingers():
        return Finding("ok", "systemd keeps the daemon running when you log out.")
    return Finding("failed", "systemd stops the daemon and its turns when you log out.", service.linger_fix())


def _versions(daemon: BlockingClient) -> Finding:
    if (theirs := daemon.call_any_version(GetStatus())["version"]) == __version__:
        return Finding("ok", f"The daemon and this client are both {__version__}.")
    detail = f"The daemon is {theirs}, and this client is {__version__}."
    return Finding("failed", detail, "Run `arbiterctl restart` from the newer installation.")


def _keys(daemon: BlockingClient) -> Finding:
    stored = Path(paths.home(), "credentials.json")
    if stored.exists() and stored.stat().st_mode & 0o077:
        return Finding("failed", f"{stored} is not private.", f"chmod 600 {shlex.quote(str(stored))}")
    model = daemon.call(GetModel()).model
    if missing := daemon.call(DescribeModel(model)).note:
        return Finding("failed", missing, f"arbiterctl login {model.partition('/')[0]}")
    return Finding("ok", f"{model} has its key, or needs none.")


def _model(daemon: BlockingClient) -> Finding:
    described = daemon.call(DescribeModel(daemon.call(GetModel()).model))
    model = described.id
    provider, _, name = model.partition("/")
    if described.note:
        return Finding("skipped", f"{model} cannot be asked without its key.")
    if provider == "local":
        if importlib.util.find_spec("xllamacpp"):
            return Finding("ok", f"{model} runs on this machine, and is downloaded when first used.")
        fix = (
            "Install Arbiter again with its `local` extra, or choose another model: see `arbiterctl models`."
        )
        return Finding("failed", f"{model} needs the embedded server, which is not installed.", fix)
    try:
        served = daemon.call(ListModels(provider)).models
    except ArbiterError as error:
        if error.code != Code.MODEL:
            raise
        fix = f"Start {provider}'s server, or correct its address or key in config.toml."
        return Finding("failed", error.message, fix)
    if not served:  # Not every server lists its models.
        fix = "If turns fail, check its base_url."
        return Finding("warning", f"{provider} answers, but lists no models.", fix)
    if unlisted := daemon.call(DescribeModel(model, ask_server=True)).note:
        return Finding("warning", unlisted, "If turns fail, choose a model from `arbiterctl models`.")
    return Finding("ok", f"{provider} answers, and serves {name}.")


def _sandbox(daemon: BlockingClient) -> Finding:
    sandbox, unconfined = daemon.call(GetSandbox()), "so shell commands run unconfined"
    if not sandbox.enabled:
        return Finding(
            "warning", f"The sandbox is off, {unconfined}.", "Remove `sandbox = false` from [tools]."
        )
    if not sandbox.problem:
        return Finding("ok", f"Shell commands run in {sandbox.program}.")
    return Finding("warning", f"{sandbox.problem}, {unconfined}.", _sandbox_fix())


def _sandbox_fix() -> str:
    if sys.platform != "linux":
        return ""
    with contextlib.suppress(OSError):
        if _APPARMOR_SETTING.read_text().strip() == "1":
            return _APPARMOR_FIX
    return "Install the package `bubblewrap`, and let it make user namespaces. Then run `arbiterctl restart`."


def _search(daemon: BlockingClient) -> Finding:
    programs = daemon.call(GetPrograms())
    if programs.ripgrep:
        return Finding("ok", f"Files are searched with ripgrep ({programs.ripgrep}).")
    instead = "files are searched with git, which is slower" if programs.git else "files cannot be searched"
    return Finding(
        "warning", f"The daemon does not find ripgrep, so {instead}.", "Install the package `ripgrep`."
    )


def _background_work(daemon: BlockingClient) -> Finding:
    if not (failing := daemon.call(GetStatus()).failing_work):
        return Finding("ok", "No background work is failing.")
    detail = " ".join(
        f"The background work `{name}` is failing ({error})." for name, error in failing.items()
    )
    fix = "The daemon keeps trying. See `arbiterctl logs` for the cause; after an upgrade, run `arbiterctl restart`."
    return Finding("failed", detail, fix)


def _database(daemon: BlockingClient | None) -> Finding:
    path = Path(daemon.call(GetInvocation()).database if daemon else f"{paths.home()}/tenants.db")
    if daemon and (error := daemon.call(GetStatus()).write_error):
        return Finding(
            "failed", error, "Put that right, and leave the daemon running: it then saves what it holds."
        )
    if str(path) == ":memory:":
        return Finding(
            "warning", "The database is :memory:, so nothing is kept.", "Start without that option."
        )
    if not path.exists():
        return Finding("skipped", f"There is no {path} yet.")
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            [(verdict,)] = db.execute("PRAGMA quick_check(1)")
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        fix = "Stop the daemon and move the file aside. Put a backup there, or what sqlite3's `.recover` salvages."
        return Finding("failed", f"{path} is damaged: {verdict}", fix)
    if (free := shutil.disk_usage(path).free) < _LOW_DISK_BYTES:
        return Finding("warning", f"The disk of {path} has {free // MIB} MiB left.", "Make room on it.")
    return Finding("ok", f"{path} is sound ({path.stat().st_size / MIB:.1f} MiB).")
