"""Decides which files are hidden from tools, and which environment variables they get."""

import os
import re
import site
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from arbiter_protocol import paths
from arbiterd.providers.models import Models
from arbiterd.settings.config import Config
from arbiterd.store.engine.connection import MEMORY
from arbiterd.store.store import Store
from arbiterd.system import state_folders
from arbiterd.tools.jobs.service import ShellJobs
from arbiterd.tools.scratch import ScratchFolders
from arbiterd.tools.secrets.known_values import KnownValues, Value
from arbiterd.tools.secrets.masking import TOKEN_SHAPES, secrets_in

_SECRET_NAME = (
    r"(?i)(?!GIT_CONFIG_KEY_\d+$|SSH_AUTH_SOCK$)"
    r".*((KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE)S?|(^|_)(AUTH|PASS|PAT|DSN)|_PWD)\d*(_|$)"
)
# This is looser than the patterns for masking, since wrongly leaving out a variable costs little.
_SECRET_VALUE = rf"^({'|'.join(map(re.escape, TOKEN_SHAPES))})[\w-]{{12}}|PRIVATE KEY-|://[^/@\s:]*:[^/@\s]+@"
_TOKEN = "atr_" + TOKEN_SHAPES["atr_"]
_OFTEN_LINKED = ("config.toml", "mcp.json", "mcp-tokens", "agents", "credentials.json", "openrouter_api_key")
_STORABLE_NAME = r"PATH|LANG|LC_[A-Z]+|TZ|[A-Z]+ENV_VERSION|RUSTUP_TOOLCHAIN"
_SHORTEST_KEY = 8  # A stand-in such as "none" is also the value of innocent variables.


@dataclass
class Host:
    """The daemon's settings, database and keys, as tools use them."""

    config: Config
    store: Store
    models: Models

    @cached_property
    def scratch(self) -> ScratchFolders:
        return ScratchFolders(self.config.home, self.store)

    @cached_property
    def jobs(self) -> ShellJobs:
        return ShellJobs(self.store)

    @property
    def hidden(self) -> tuple[str, ...]:
        """Return the daemon's own files, which no approval opens."""
        home, *others = self._in_use
        linked = [_followed(f"{home}/{name}") for name in _OFTEN_LINKED]
        return home, *others, *state_folders.roots(self.config.home), *linked

    @cached_property
    def _in_use(self) -> list[str]:
        """Return the real paths of the home, the socket and the database, which stay put while the daemon runs."""
        found = [os.path.realpath(self.config.home), os.path.realpath(paths.socket_path())]
        if self.store.path != MEMORY:
            database = os.path.realpath(self.store.path)
            found += [database, _followed(f"{database}-wal"), _followed(f"{database}-shm")]
        return found

    def task_folder(self, workspace: str) -> str | None:
        """Return the task's folder that holds a real path. It is the one hidden folder that a workspace opens."""
        middle = f"/{state_folders.home_key(self.config.home)}/{state_folders.TASKS}/"
        for root in state_folders.roots(self.config.home) if middle in workspace else ():
            if workspace.startswith(tasks := root + middle):
                return tasks + workspace.removeprefix(tasks).partition("/")[0]
        return None

    def sandbox_program(self) -> tuple[str | None, str]:
        """Return bubblewrap's path, or None and why commands are not sandboxed. It blocks."""
        from arbiterd.tools.bubblewrap import find_bubblewrap

        return (
            find_bubblewrap() if self.config.settings.tools.sandbox else (None, "the sandbox is turned off")
        )

    def configured_rules(self) -> Sequence[str]:
        return self.config.current().tools.allow

    def without_keys(self, sender: Mapping[str, str] | None) -> dict[str, str]:
        """Return the sender's environment, or the daemon's, without providers' keys and HTTP tokens."""
        source, names = os.environ if sender is None else sender, self.models.key_variables()
        keys = {each.get(name, "").strip() for name in names for each in (source, os.environ)}
        keys = {key for key in keys | self.models.keys.all_stored() if len(key) >= _SHORTEST_KEY}
        return {
            name: value
            for name, value in source.items()
            if name not in names and not any(key in value for key in keys) and not re.search(_TOKEN, value)
        }

    def environment(self, sender: Mapping[str, str] | None) -> dict[str, str]:
        """Return the environment for a program that a tool starts."""
        passed = self.config.settings.tools.pass_env
        kept = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.path.expanduser("~")}
        for name, value in self.without_keys(sender).items():
            usable = name and "=" not in name and "\0" not in name + value
            if usable and (name in passed or not looks_secret(name, value)):
                kept[name] = value
        return kept

    def secret_values(self, sender: Mapping[str, str]) -> KnownValues:
        """Return the values of the variables that tools are not given, except paths and very short ones."""
        passed = self.environment(sender)
        values = {value.strip() for name, value in sender.items() if name not in passed}
        values |= self.models.keys.all_stored()
        return KnownValues(
            Value(each) for each in values if len(each) >= _SHORTEST_KEY and not os.path.isabs(each)
        )

    def storable_environment(self, sender: Mapping[str, str]) -> dict[str, str]:
        """Return PATH, the locale, toolchain versions, and variables that name existing files. It blocks.

        These are stored so that tools still work after a restart. Any other value could be a secret.
        """
        return {
            name: value
            for name, value in self.without_keys(sender).items()
            if not looks_secret(name, value) and (re.fullmatch(_STORABLE_NAME, name) or _names_files(value))
        }


def _followed(path: str) -> str:
    """Resolve a path whose folder is real already. Every tool call needs this, and `realpath` is far slower."""
    return os.path.realpath(path) if os.path.islink(path) else path


def _names_files(value: str) -> bool:
    return all(os.path.isabs(each) and os.path.exists(each) for each in value.strip(":").split(":"))


@cache
def own_code() -> tuple[str, ...]:
    """Return the folders that Arbiter runs from. Whoever can write there can act as the daemon."""
    packages = (str(Path(__file__).parents[2]), str(Path(paths.__file__).parents[1]))
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return tuple(os.path.realpath(each) for each in (sys.prefix, sys.base_prefix, *packages, *user))


def looks_secret(name: str, value: str) -> bool:
    return bool(re.match(_SECRET_NAME, name) or re.search(_SECRET_VALUE, value) or secrets_in(value))
