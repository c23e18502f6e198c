"""The one way that Arbiter runs git on a repository outside the sandbox.

An agent may have written a repository's settings, hooks and attributes, so nothing there may make git start a
program or reach a server: see `settings.py`. Git also gets none of the daemon's keys.
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from subprocess import PIPE, Popen
from typing import IO

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.limits import MIB
from arbiter_protocol.tasks import Tasks
from arbiterd.git import settings as git_settings
from arbiterd.git.listings import split_paths
from arbiterd.git.repository import Repository
from arbiterd.system import subprocesses
from arbiterd.system.programs import SYSTEM_PATH, find_program

SECONDS = 60.0
OUTPUT_BYTES = 256 * MIB
_ERROR_BYTES = 2000
_FULL_BYTES = MIB
_PROGRESS_LINE = rb"[^\r\n]*\r(?!\n)"
_CLEAN_UP_SECONDS = 1.0
_PASSED = ("HOME", "XDG_CONFIG_HOME", "TZ", "TMPDIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
_VARIABLES = {
    "PATH": SYSTEM_PATH,
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_EDITOR": "true",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_PAGER": "cat",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
_SETTINGS = {
    "color.ui": "false",
    "commit.gpgSign": "false",
    "core.alternateRefsCommand": "true",
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "diff.autoRefreshIndex": "false",
    "diff.submodule": "short",
    "gc.auto": "0",
    "gpg.program": "false",
    "gpg.ssh.program": "false",
    "gpg.x509.program": "false",
    "log.showSignature": "false",
    "maintenance.auto": "false",
    "merge.verifySignatures": "false",
    "status.submoduleSummary": "false",
    "submodule.recurse": "false",
    "tag.gpgSign": "false",
}
_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_DIFF_OPTIONS = ("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
_OPTIONS = dict.fromkeys(("diff", "diff-files", "diff-index", "diff-tree", "log", "show"), _DIFF_OPTIONS) | {
    "status": ("--ignore-submodules=dirty",)
}
_READ_NO_FILES = (
    *("commit-tree", "config", "for-each-ref", "merge-base", "rev-list", "rev-parse", "show-ref"),
    *("symbolic-ref", "unpack-objects", "update-ref"),
)
# No other command is run, since one such as `add` starts git in each submodule, with that submodule's settings.
_STAY_OUT_OF_SUBMODULES = frozenset(
    (
        *_OPTIONS,
        *_READ_NO_FILES,
        *("cat-file", "check-ignore", "hash-object", "ls-files", "ls-tree", "merge-tree"),
        *("check-attr", "checkout-index", "pack-objects", "read-tree", "update-index", "write-tree"),
    )
)


class GitError(ArbiterError):
    """Git is missing, failed, or passed a limit. The message says which, in git's own words if it gave any."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.CONFLICT, message)


@dataclass(frozen=True)
class GitResult:
    output: bytes
    errors: str
    code: int

    @property
    def text(self) -> str:
        """Return the output without its last newline. Bytes that are not UTF-8 are kept, as in file names."""
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def fields(self) -> list[str]:
        """Return the output of a command that was given `-z`, split at its zero bytes."""
        return split_paths(self.output)


def program() -> str | None:
    """Return the path of git, or None if it is not installed."""
    return find_program("git")


async def run(
    repository: Repository,
    *arguments: str,
    stdin: bytes | IO[bytes] = b"",
    seconds: float = SECONDS,
    ok: Collection[int] = (0,),
    variables: Mapping[str, str] | None = None,
    settings: Mapping[str, str] | None = None,
    own_settings: bool = False,
    known_settings: Mapping[str, str] | None = None,
    on_errors: Callable[[bytes], None] | None = None,
) -> GitResult:
    """Run `git ARGUMENTS` at the top of a repository, and raise `GitError` unless its exit code is in `ok`.

    The first argument is the command's name. Cancelling the call ends git. Filters are off, Git LFS's too.
    Only `settings` can turn one on. `on_errors` is given the standard error as it comes, for progress.
    `own_settings` is for a repository that Arbiter made and no agent can reach: only its own settings are read.
    `known_settings` is an earlier result of `read_settings`, which spares reading them again.
    """
    name = arguments[0]
    assert own_settings or name in _STAY_OUT_OF_SUBMODULES, f"git {name} is not known to be safe"
    words = (name, *_OPTIONS.get(name, ()), *arguments[1:])
    variables, settings = dict(variables or {}), dict(settings or {})
    try:
        async with asyncio.timeout(seconds), contextlib.AsyncExitStack() as stack:
            if own_settings:
                variables |= _NO_USER_SETTINGS
            elif name not in _READ_NO_FILES:
                found = known_settings or await read_settings(repository)
                common_dir = await stack.enter_async_context(_private_common_dir(repository, found))
                variables |= _NO_USER_SETTINGS | {"GIT_COMMON_DIR": common_dir}
                settings = git_settings.harmless(found) | settings
            elif only_format := await asyncio.to_thread(git_settings.format_if_in_task, repository):
                common_dir = await stack.enter_async_context(_private_common_dir(repository, only_format))
                variables |= {"GIT_COMMON_DIR": common_dir}
            result = await _start(repository, words, stdin, variables, settings, on_errors)
    except TimeoutError:
        raise GitError(f"git {name} took over {seconds:g} s in {repository.top}, and was stopped.") from None
    if result.code not in ok:
        reason = result.errors or result.output[-_ERROR_BYTES:].decode(errors="replace").strip()
        message = f"git {name} failed: {reason or f'exit code {result.code}'}"
        raise await failure(message, repository.common_dir, repository.top)
    return result


async def failure(message: str, *folders: str) -> GitError:
    """Return an error that says if one of the folders is on a full disk. Git often says only that a write failed."""

    def find_full() -> str | None:
        for folder in folders:
            with contextlib.suppress(OSError):
                if shutil.disk_usage(folder).free < _FULL_BYTES:
                    return folder
        return None

    full = await asyncio.to_thread(find_full)
    return GitError(f"The disk is full at {full}. {message}" if full else message)


async def read_settings(repository: Repository) -> dict[str, str]:
    """Return the settings that the user's git has in a repository. A task's own are left out."""
    listed = await run(repository, "config", "--list", "-z")
    if git_settings.FORMAT_VERSION not in (found := git_settings.parse(listed.text)):
        raise GitError(f"git cannot read the settings of {repository.top}. {listed.errors}".rstrip())
    return found


@contextlib.asynccontextmanager
async def _private_common_dir(repository: Repository, settings: Mapping[str, str]) -> AsyncIterator[str]:
    try:
        folder = await asyncio.to_thread(git_settings.make_common_dir, repository, settings)
    except OSError as error:
        raise GitError(f"git could not start, as no temporary folder could be made: {error}.") from None
    try:
        yield folder.name
    finally:
        await asyncio.to_thread(folder.cleanup)


async def _start(
    repository: Repository,
    arguments: Sequence[str],
    stdin: bytes | IO[bytes] = b"",
    variables: Mapping[str, str] | None = None,
    settings: Mapping[str, str] | None = None,
    on_errors: Callable[[bytes], None] | None = None,
) -> GitResult:
    if (git := program()) is None:
        raise GitError("git is not installed.")
    environment = {name: os.environ[name] for name in _PASSED if name in os.environ}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", **(variables or {}), **_VARIABLES}
    environment |= git_settings.as_variables({**(settings or {}), **_SETTINGS})
    try:
        process = Popen(  # This returns as soon as git has started.
            (git, f"--git-dir={repository.git_dir}", f"--work-tree={repository.top}", *arguments),
            bufsize=0,
            stdin=PIPE if isinstance(stdin, bytes) else stdin,
            stdout=PIPE,
            stderr=PIPE,
            cwd=repository.top,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise GitError(f"git could not start in {repository.top}: {error.strerror}.") from None
    code = subprocesses.watch_exit(process)
    try:
        output, errors = await _exchange(process, stdin, on_errors)
        return GitResult(output, errors.decode(errors="replace").strip(), await asyncio.shield(code))
    finally:
        await _end(process, code)


async def _exchange(
    process: Popen[bytes], stdin: bytes | IO[bytes], on_errors: Callable[[bytes], None] | None
) -> tuple[bytes, bytes]:
    """Give git its input. Returns its output, and the end of its errors."""
    assert process.stdout and process.stderr
    tasks = Tasks()
    if process.stdin and isinstance(stdin, bytes):
        tasks.spawn("write git's input", subprocesses.write_and_close(process.stdin, stdin))
    errors = tasks.spawn("read git's errors", _last_bytes(process.stderr.fileno(), on_errors))
    try:
        output = bytearray()
        while data := await subprocesses.read(process.stdout.fileno()):
            output += data
            if len(output) > OUTPUT_BYTES:
                raise GitError(f"git printed over {OUTPUT_BYTES // MIB} MiB, and was stopped.")
        return bytes(output), await errors
    finally:
        await tasks.close()


async def _last_bytes(pipe: int, show: Callable[[bytes], None] | None) -> bytes:
    kept = b""
    while data := await subprocesses.read(pipe):
        if show:
            show(data)
        kept = re.sub(_PROGRESS_LINE, b"", (kept + data)[-_ERROR_BYTES:])
    return kept


async def _end(process: Popen[bytes], code: asyncio.Future[int]) -> None:
    """End git and its children. SIGTERM comes first, since it lets git remove its lock files."""
    try:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, number)
                await asyncio.wait([code], timeout=_CLEAN_UP_SECONDS)
    finally:
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()
