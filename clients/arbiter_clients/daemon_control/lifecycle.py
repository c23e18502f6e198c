"""Stops and replaces the daemon of this home, whatever its version and whatever state it is in."""

import contextlib
import signal
import subprocess
from typing import Any

from arbiter_clients.connection.blocking import ANSWER_SECONDS, BlockingClient, NoAnswer
from arbiter_clients.connection.target import Disconnected, Unreachable
from arbiter_clients.daemon_control import launcher, processes, service
from arbiter_clients.daemon_control.local import LocalTarget
from arbiter_protocol import occupancy, paths
from arbiter_protocol.errors import ArbiterError, Code, conflict
from arbiter_protocol.methods.daemon import DaemonStatus, Flush, GetStatus, Stop
from arbiter_protocol.methods.lifecycle import GetInvocation

_EXIT_SECONDS = 60
_FORCED_SECONDS = 3


class RunningDaemon:
    """The daemon of this home, as it was found. `pid` is None if there is none."""

    def __init__(self, force: bool = False) -> None:
        self.arguments: list[str] = []
        self._force = force
        self._process: processes.Process | None = None
        self._client: BlockingClient | None = None
        self._unit: str | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def __enter__(self) -> "RunningDaemon":
        self._unit = service.listening()
        pid = self._shown_pid()
        if pid or not self._unit:  # Otherwise a connection would make systemd start a daemon.
            with contextlib.ExitStack() as undo:
                undo.push(self)
                status = self._connect()
                pid = self._shown_pid() or self._answering_pid(status)
                if not pid and (status or occupancy.home_is_locked()):
                    raise conflict(
                        "The daemon runs in another pid namespace or on another machine; run this command there."
                    )
                undo.pop_all()
        self._process = processes.Process(pid) if pid else None
        return self

    def __exit__(self, *error: object) -> None:
        if self._client:
            self._client.socket.close()

    def _shown_pid(self) -> int | None:
        """The daemon holds the home's lock. Before it takes that, only systemd knows which process it is."""
        return processes.lock_holder() or (service.main_pid(self._unit) if self._unit else None)

    def _answering_pid(self, status: dict[str, Any] | None) -> int | None:
        """Find a daemon whose lock is not in view. A relay, such as ssh, passes on a pid that is not its own."""
        if not (self._client and status):
            return None
        pid = processes.answering_pid(self._client)
        return pid if pid == status.get("pid") else None

    def _connect(self) -> dict[str, Any] | None:
        """Return the daemon's status, if it answers."""
        timeout = _FORCED_SECONDS if self._force else ANSWER_SECONDS
        try:
            self._client = BlockingClient(LocalTarget().connect(start=False), timeout=timeout)
            status = self._client.call_any_version(GetStatus())
            self.arguments = self._client.call(GetInvocation()).arguments
        except (Unreachable, ArbiterError) as error:
            self.__exit__()
            self._client = None
            if isinstance(error, NoAnswer) and not self._shown_pid():
                raise Unreachable(
                    f"Something listens on {paths.socket_path()} without answering, and is not known to be "
                    f"the daemon of {paths.home()}. It was left alone."
                ) from None
            return None
        if status.get("home", paths.home()) != paths.home() and processes.lock_holder() != status["pid"]:
            raise conflict(
                f"The daemon on {paths.socket_path()} serves {status['home']}, not {paths.home()}, and was left "
                "alone. Unset ARBITER_SOCKET, or set ARBITER_HOME to match."
            )
        return status

    def environment(self) -> dict[str, str]:
        """Read the daemon's variables from the system. No method returns them, since they hold keys."""
        return self._process.environment() if self._process else {}

    def stop(self, restart: bool) -> None:
        """Stop the daemon and wait until it has exited. Unless forced, a daemon that cannot save is left running."""
        if not self._exits_when_asked(restart) and not self._force:
            raise conflict(f"The daemon (pid {self.pid}) has not exited. --force kills it.")
        if restart:
            self._kill()
        elif self._unit:
            self._mark_stopped()
            with service.stopping(self._unit):
                self._kill()
            self._mark_stopped()  # A daemon that was just starting has removed the marks.
        elif self._process:
            self._mark_stopped()
            self._kill()

    def _exits_when_asked(self, restart: bool) -> bool:
        if not self._process:
            return True
        if not self._ask(restart):
            self._process.signal(signal.SIGUSR1 if restart and not self._client else signal.SIGTERM)
        return self._process.exits_within(_FORCED_SECONDS if self._force else _EXIT_SECONDS)

    def _kill(self) -> None:
        if self._process:
            self._process.signal(signal.SIGKILL)
            if not self._process.exits_within(_EXIT_SECONDS):
                raise conflict(f"The daemon (pid {self.pid}) was killed, but has not exited.")

    def _mark_stopped(self) -> None:
        """Tell open terminals not to start another daemon, which a daemon that hangs cannot do itself."""
        if processes.lock_holder() in (None, self.pid):
            occupancy.STOPPED.set()
            if self._unit:
                occupancy.DORMANT.set()

    def _ask(self, restart: bool) -> bool:
        if not self._client:
            return False
        try:
            self._flush(self._client)
            try:
                self._client.call_any_version(Stop(restart))
            except ArbiterError as error:
                return error.code == Code.STOPPING
        except NoAnswer:
            return False
        except Disconnected:
            pass  # The daemon is already exiting.
        return True

    def _flush(self, client: BlockingClient) -> None:
        try:
            client.call_any_version(Flush())
        except ArbiterError as error:
            if error.code == Code.STORAGE and not self._force:
                way_out = (
                    "The daemon was left running. Put that right, or give up what is unsaved with --force."
                )
                raise ArbiterError(error.code, f"{error.message}\n{way_out}") from None


def settings_problem(environment: dict[str, str]) -> str | None:
    """Return why a daemon of this installation would refuse to start with these variables, if it would."""
    done = subprocess.run(
        [*launcher.DAEMON, "--check"],
        env=launcher.daemon_environment(environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    return (done.stderr.strip().removeprefix("arbiterd: ") or "arbiterd failed.") if done.returncode else None


def successor_environment(old: RunningDaemon) -> dict[str, str]:
    """Return the old daemon's variables, overridden by this shell's. Raises if a daemon would refuse them."""
    environment = old.environment() | launcher.shell_environment()
    if problem := settings_problem(environment):
        raise ArbiterError(Code.SETTINGS, f"{problem}\nThe daemon was left as it was.")
    return environment


def start_successor(old: RunningDaemon, environment: dict[str, str]) -> DaemonStatus:
    """Start the daemon that replaces `old`, and return its status."""
    with BlockingClient(launcher.start(old.arguments, environment)) as client:
        client.hello()  # A turn that is carried on may be waiting for a key.
        return client.call(GetStatus())
