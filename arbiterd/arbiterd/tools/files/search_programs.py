"""Runs ripgrep, or else git, to list files and find lines. All of this blocks: use a thread.

Neither program reads any settings, since an agent may have written those, and they can name programs to start.
"""

import contextlib
import io
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from arbiter_protocol.limits import MIB
from arbiterd.system.programs import find_program
from arbiterd.tools.base import ToolError

SKIPPED_NAMES = (".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv")

_MEMORY_BYTES = 2048 * MIB
_MATCHES_IN_A_FILE = 10_000  # This is more than any result can show.
_ERROR_BYTES = 64 * 1024
# These parts of a pattern mean one thing to Python and another to the programs.
_PYTHON_SPELLINGS = {r"\A": "^", r"\Z": "$", **{f"\\{each}": each for each in "<>/\"'"}}
_NEEDS_PCRE = r"\(\?(<?[=!]|[>(#]|P=)|\\[1-9]"

Match = tuple[str, int, int]  # This is a file's name, a line, and a column in bytes.


@dataclass(frozen=True)
class Scope:
    """The files to look at. The program runs in `top`, and reads no ignore file above it.

    `folder`, `excluded` and `candidates` are relative to `top`. `file_names` are globs, and `candidates` the only
    files that can be wanted. Both only save time: a program may return other files too.
    """

    top: str
    folder: str = ""
    file_names: Sequence[str] = ()
    excluded: Sequence[str] = ()
    candidates: Sequence[str] = ()


@dataclass(frozen=True)
class SearchCommand:
    words: Sequence[str]
    cwd: str
    stdin: str = ""
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ripgrep:
    path: str
    reads_utf16 = True

    def list_files(self, scope: Scope) -> SearchCommand:
        return self._walk(scope, "--files")

    def list_candidates(self, scope: Scope) -> SearchCommand:
        """List the files that fit `file_names`, even ignored ones. Ripgrep then checks no file against ignore rules."""
        globs = (f"--glob=**/{each}" for each in scope.file_names)
        return self._walk(replace(scope, file_names=()), "--files", *globs)

    def search(self, scope: Scope, pattern: str) -> SearchCommand:
        return self._walk(scope, *self._matching(pattern))

    def search_file(self, folder: str, name: str, pattern: str) -> SearchCommand:
        options = ("--no-config", "--null", "--text", *self._matching(pattern))
        return SearchCommand([self.path, *options, f"./{name}"], folder)

    def _matching(self, pattern: str) -> list[str]:
        output = ["--with-filename", "--line-number", "--column", "--max-columns=1"]
        options = [*output, f"--max-count={_MATCHES_IN_A_FILE}", "--engine=auto", "--crlf"]
        if re.search(_NEEDS_PCRE, pattern):
            # This is slower, but PCRE gives up on a file that is not UTF-8.
            options.append("--encoding=utf-8")
        return [*options, "--regexp", _portable(pattern)]

    def _walk(self, scope: Scope, *options: str) -> SearchCommand:
        only_gitignore = [
            f"--no-ignore-{each}" for each in ("dot", "exclude", "global", "parent", "messages")
        ]
        skipped = [*SKIPPED_NAMES, *(f"/{_escaped(each)}" for each in scope.excluded)]
        words = [self.path, "--no-config", "--null", "--hidden", "--no-require-git", *only_gitignore]
        words += [*options, *(f"--glob=!{each}" for each in skipped)]  # The last glob that fits decides.
        if scope.file_names and not any(":" in each for each in scope.file_names):
            # With --glob, a file that matches would be searched even if .gitignore names it.
            words += [*(f"--type-add=wanted:{each}" for each in scope.file_names), "--type=wanted"]
        rules = _ignore_all_but_files(scope.candidates) if scope.candidates else _ignore_all_but(scope.folder)
        return SearchCommand([*words, "--ignore-file=/dev/stdin", "./"], scope.top, "\n".join(rules))


@dataclass(frozen=True)
class GitGrep:
    path: str
    reads_utf16 = False

    def list_files(self, scope: Scope) -> SearchCommand:
        """List the files in which no line fails to match the empty pattern, which is all of them."""
        return self._walk(scope, "--files-without-match", "--invert-match", "-e", "")

    def search(self, scope: Scope, pattern: str) -> SearchCommand:
        return self._walk(scope, "-I", *self._matching(pattern))

    def search_file(self, folder: str, name: str, pattern: str) -> SearchCommand:
        return self._grep(folder, "--text", *self._matching(pattern), "--", f":(literal){name}")

    def _matching(self, pattern: str) -> list[str]:
        return ["--line-number", "--column", "--perl-regexp", "-e", f"(*ANYCRLF)(*UCP){_portable(pattern)}"]

    def _walk(self, scope: Scope, *options: str) -> SearchCommand:
        paths = [f":(literal){scope.folder}" if scope.folder else "."]
        paths += [f":(exclude,glob)**/{each}/**" for each in SKIPPED_NAMES]
        paths += [f":(exclude,literal){each}" for each in scope.excluded]
        return self._grep(scope.top, "--exclude-standard", *options, "--", *paths)

    def _grep(self, cwd: str, *options: str) -> SearchCommand:
        """Git is given no repository and no home, so it finds no settings. Its output is read as it comes."""
        environment = {"GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C.UTF-8"}
        return SearchCommand([self.path, "grep", "--no-index", "--null", *options], cwd, "", environment)


def choose_program(workspace: str, *, ripgrep: bool = True) -> Ripgrep | GitGrep:
    if ripgrep and (path := find_program("rg", outside=workspace)):
        return Ripgrep(path)
    if path := find_program("git", outside=workspace):
        return GitGrep(path)
    raise ToolError("This needs ripgrep or git. Use the shell, and tell the user to install ripgrep.")


def _portable(pattern: str) -> str:
    def respell(match: re.Match[str]) -> str:
        return f"{{0,{match[1]}}}" if match[1] else _PYTHON_SPELLINGS.get(match[0], match[0])

    return re.sub(r"\\.|\{,(\d+)\}", respell, pattern)


def _escaped(name: str) -> str:
    return re.sub(r"[\\*?\[\]{} ]", r"\\\g<0>", name)


def _ignore_all_but(folder: str) -> Iterator[str]:
    """Yield the lines of an ignore file that leaves only this folder."""
    above = ""
    for name in filter(None, folder.split("/")):
        yield f"{above}/*"
        above += f"/{_escaped(name)}"
        yield f"!{above}/"


def _ignore_all_but_files(names: Sequence[str]) -> list[str]:
    """Return the lines of an ignore file that leaves only these files."""
    kept = {str(each) for name in names for each in (name, *PurePath(name).parents[:-1])}
    return ["*", *(f"!/{_escaped(each)}" for each in kept)]


class SearchRunner:
    """Runs commands for one thread. Another thread may `stop` them. `unreadable` gathers the files that failed."""

    def __init__(self) -> None:
        self.unreadable: set[str] = set()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        for process in self._processes:
            process.kill()

    def names(self, command: SearchCommand, most: int = sys.maxsize) -> list[str]:
        """Return the names that a listing prints. It is stopped once it has printed over `most`."""
        printed, count = bytearray(), 0
        with self._output(command, lambda output: output.read1(MIB)) as pieces:
            for data in pieces:
                printed += data
                if (count := count + data.count(0)) > most:
                    break
        return os.fsdecode(b"\0" + printed).replace("\0./", "\0").split("\0")[1:-1]

    @contextlib.contextmanager
    def matches(self, command: SearchCommand) -> Iterator[Iterator[Match]]:
        """Start a search, and give its matches as they come. The program is stopped on the way out."""
        with self._output(command, io.BufferedReader.readline) as lines:
            yield _parse_matches(lines)

    @contextlib.contextmanager
    def _output(
        self, command: SearchCommand, read: Callable[[io.BufferedReader], bytes]
    ) -> Iterator[Iterator[bytes]]:
        """Start a program, and give its output in pieces. If it failed, `ToolError` follows the last piece."""

        def pieces() -> Iterator[bytes]:
            assert isinstance(process.stdout, io.BufferedReader)
            while data := read(process.stdout):
                yield data
            code = process.wait()
            stderr.seek(0)
            self._check(command, code, os.fsdecode(stderr.read(_ERROR_BYTES)))

        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
            stdin.write(os.fsencode(command.stdin))
            stdin.seek(0)
            with subprocess.Popen(
                command.words,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=command.cwd,
                env=command.environment,
                start_new_session=True,
            ) as process:
                self._processes.append(process)
                try:
                    if self._stopped:
                        raise ToolError("The search was stopped.")
                    _limit_memory(process.pid)
                    yield pieces()
                finally:
                    process.kill()

    def _check(self, command: SearchCommand, code: int, errors: str) -> None:
        failed = re.findall(r"(?m)^(?:rg: )?\./(.+?): ", errors)
        self.unreadable.update(os.path.join(command.cwd, each) for each in failed)
        if code in (0, 1) or (code == 2 and failed):
            return
        if re.search(r"(?i)regex|PCRE|^fatal: (-e option|command line)", errors):
            raise ToolError(f"`pattern` is not a regular expression that can be used:\n{errors.strip()}")
        raise ToolError(f"{os.path.basename(command.words[0])} failed with code {code}. {errors[:1000]}")


def _parse_matches(lines: Iterator[bytes]) -> Iterator[Match]:
    record = b""
    for line in lines:
        record += line  # A file's name may hold a newline.
        if match := re.match(rb"(?:\./)?([^\0]*)\0(\d+)[:\0](\d+)", record):
            yield os.fsdecode(match[1]), int(match[2]), int(match[3])
            record = b""


def _limit_memory(pid: int) -> None:
    """A .gitignore may be a link to /dev/zero, which ripgrep would read as one endless line."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            resource.prlimit(pid, resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
