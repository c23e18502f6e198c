"""Stops and replaces the daemon of this home, whatever its version and whatever state it is in."""

import contextlib
import os
import signal
import subprocess
import time
from typing import Any

from arbiter_clients import launcher
from arbiter_clients.blocking import ANSWER_SECONDS, Session, Silent
from arbiter_clients.target import Disconnected, Target, Unreachable
from arbiter_protocol import occupancy, paths
from arbiter_protocol.errors import ArbiterError, Code

_EXIT_SECONDS = 60
_FORCED_SECONDS = 3


class Running:
    """The daemon as it was found. `pid` is None if there is none."""

    def __init__(self, force: bool = False) -> None:
        self.pid: int | None = None
        self.arguments: list[str] = []
        self._force = force
        self._session: Session | None = None

    def __enter__(self) -> "Running":
        with contextlib.suppress(Unreachable), contextlib.ExitStack() as undo:
            timeout = _FORCED_SECONDS if self._force else ANSWER_SECONDS
            session = undo.enter_context(Session(Target(), start=False, timeout=timeout))
            try:
                self.arguments = session.call("daemon.invocation")["arguments"]
            except ArbiterError as error:
                if error.code != Code.METHOD_NOT_FOUND:  # It could not start, so the peer may be systemd.
                    raise Unreachable(error.message) from None
            self.pid, self._session = occupancy.peer_pid(session.socket), session
            undo.pop_all()
        if self._session and not self.pid:
            self._session.socket.close()
            raise ArbiterError(
                Code.CONFLICT, "The daemon runs in another pid namespace; run this command there."
            )
        if not self._session and occupancy.home_is_locked():
            self.pid = occupancy.recorded_pid()
            if not self.pid:
                raise Unreachable(
                    f"A daemon holds {paths.home()}, but does not answer, and its pid file is gone."
                )
        return self

    def __exit__(self, *error: object) -> None:
        if self._session:
            self._session.socket.close()

    def environment(self) -> dict[str, str]:
        """What it was started with, where the system tells. It is asked for nowhere else, as it holds keys."""
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/environ", "rb") as file:
            pairs = (os.fsdecode(each).partition("=") for each in file.read().split(b"\0"))
            return {name: value for name, _, value in pairs if name}
        return {}

    def stop(self, restart: bool) -> None:
        """Returns once it has exited. Unless forced, a daemon that cannot save is left running."""
        if not self.pid:
            return
        if not self._ask(restart):
            self._signal(signal.SIGTERM)
        if self._exits_within(_FORCED_SECONDS if self._force else _EXIT_SECONDS):
            return
        if self._force:
            self._signal(signal.SIGKILL)
        if not (self._force and self._exits_within(_EXIT_SECONDS)):
            raise ArbiterError(
                Code.CONFLICT, f"The daemon (pid {self.pid}) has not exited. --force kills it."
            )

    def _ask(self, restart: bool) -> bool:
        if not self._session:
            return False
        try:
            self._flush(self._session)
            try:
                self._session.call("daemon.stop", restart=restart)
            except ArbiterError as error:
                return error.code == Code.STOPPING
        except Silent:
            return False
        except Disconnected:
            pass  # It is on its way out.
        return True

    def _flush(self, session: Session) -> None:
        try:
            session.call("daemon.flush")
        except ArbiterError as error:
            if error.code == Code.STORAGE and not self._force:
                way_out = (
                    "The daemon was left running. Put that right, or give up what is unsaved with --force."
                )
                raise ArbiterError(error.code, f"{error.message}\n{way_out}") from None

    def _signal(self, number: int) -> None:
        assert self.pid
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def _exits_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (alive := self._alive()) and time.monotonic() < deadline:
            time.sleep(0.003)
        return not alive

    def _alive(self) -> bool:
        assert self.pid
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return False
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/status", "rb") as file:
            status = file.read()  # A zombie has closed its files only once its other threads are gone.
            return not (b"\nState:\tZ" in status and b"\nThreads:\t1\n" in status)
        return True


def settings_problem(environment: dict[str, str]) -> str | None:
    """Why a daemon of this installation would refuse to start with these variables, if it would."""
    done = subprocess.run(
        [*launcher.DAEMON, "--check"],
        env=launcher.daemon_environment(environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    return (done.stderr.strip().removeprefix("arbiterd: ") or "arbiterd failed.") if done.returncode else None


def successor_environment(old: Running) -> dict[str, str]:
    """The old daemon's variables under this shell's. Raises, with nothing stopped yet, if they won't do."""
    environment = old.environment() | launcher.shell_environment()
    if problem := settings_problem(environment):
        raise ArbiterError(Code.SETTINGS, f"{problem}\nThe daemon was left as it was.")
    return environment


def start_successor(old: Running, environment: dict[str, str]) -> Any:
    """Returns its status."""
    with Session(Target(), connection=launcher.start(old.arguments, environment)) as session:
        session.hello()  # A turn that is carried on may be waiting for a key.
        return session.call("daemon.status")
