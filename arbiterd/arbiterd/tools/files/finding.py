"""Lists and searches files, and says what was left out."""

import asyncio
import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TypeVar

from arbiter_protocol.limits import MIB
from arbiterd.system.text import first_few, is_utf8
from arbiterd.tools.base import ToolError
from arbiterd.tools.files.disk import open_exactly
from arbiterd.tools.files.matching_lines import START_BYTES, UTF16_MARKS, is_binary, read_lines
from arbiterd.tools.files.search_programs import GitGrep, Match, Ripgrep, SearchRunner, choose_program
from arbiterd.tools.files.selection import FileQuery, FileSelection, UnsafeIgnoreFile
from arbiterd.tools.secrets.files import is_secret

T = TypeVar("T")

SECONDS = 60.0
_NAMED_FILES = 5
# Up to this size, a search looks at every file, to name those that it cannot search. Past it, the note is general.
_INSPECTED_FILES = 1000
_INSPECTED_BYTES = 16 * MIB

_MORE = "[There is more. Narrow it with path or glob.]"
_IGNORED = "[Ignored files were skipped. To look in them, give their folder or name as `path`.]"
_SECRETS_SKIPPED = "[Files that may hold secrets were skipped.]"
_NOT_INSPECTED = "[Matches may be missed in text that is not UTF-8.]"


@dataclass(frozen=True)
class _Shown:
    """How a search shows what it finds. `around` is the number of lines on each side of a match."""

    max_chars: int
    masked: bool
    around: int


async def workspace_files(
    workspace: str, hidden: Sequence[str], seconds: float = SECONDS, most: int = sys.maxsize
) -> list[str]:
    """Return the sorted, relative names of a workspace's files, as `list` finds them. Raises `ToolError`.

    `workspace` has no symlinks in it, and `hidden` is `Host.hidden`. The listing stops at about `most` files.
    """
    return await _in_thread(
        FileQuery(workspace, workspace, hidden), lambda finder: finder.names(most), seconds
    )


async def list_files(query: FileQuery, max_chars: int, seconds: float) -> str:
    """Return a folder's entries or, with a glob, the matching files at any depth."""
    is_folder = await asyncio.to_thread(os.path.isdir, query.path)
    if query.glob and is_folder:
        return await _in_thread(query, lambda finder: finder.listing(max_chars), seconds)
    return await asyncio.to_thread(folder_entries, query, max_chars)


async def search_files(
    query: FileQuery, pattern: str, max_chars: int, seconds: float, *, unmask: bool, around: int = 0
) -> str:
    shown = _Shown(max_chars, masked=not (unmask or query.secrets), around=around)
    return await _in_thread(query, lambda finder: finder.search(pattern, shown), seconds)


async def _in_thread(query: FileQuery, work: Callable[["_Finder"], T], seconds: float) -> T:
    runner = SearchRunner()

    def run() -> T:
        try:
            return work(_Finder(query, choose_program(query.workspace), runner))
        except UnsafeIgnoreFile:
            return work(_Finder(query, choose_program(query.workspace, ripgrep=False), runner))

    try:
        return await asyncio.wait_for(asyncio.to_thread(run), seconds)
    except TimeoutError:
        advice = "Use a simpler pattern or a narrower path."
        raise ToolError(f"Stopped at the time limit of {seconds:g} s. {advice}") from None
    finally:
        runner.stop()


def folder_entries(query: FileQuery, max_chars: int) -> str:
    """Return the names in a folder, one to a line. It blocks."""
    if not os.path.isdir(query.path):
        os.stat(query.path)
        return query.name(query.path)
    paths = {os.path.join(query.path, each) for each in os.listdir(query.path)} - {*query.hidden, "/proc"}
    names = (query.name(each) + ("/" if os.path.isdir(each) else "") for each in sorted(paths))
    return "\n".join(_first(names, max_chars)) or "Nothing was found."


class _Finder:
    """One listing or search with one program. Its methods block."""

    def __init__(self, query: FileQuery, program: Ripgrep | GitGrep, runner: SearchRunner) -> None:
        self._query, self._program, self._runner = query, program, runner
        self._not_utf8: set[str] = set()

    def names(self, most: int) -> list[str]:
        return list(FileSelection(self._query, self._program, self._runner).listed(most))

    def listing(self, max_chars: int) -> str:
        selection = FileSelection(self._query, self._program, self._runner)
        found = _first((self._query.name(selection.path(each)) for each in selection.listed()), max_chars)
        return self._report(found, [] if found else [_IGNORED], selection.withheld)

    def search(self, pattern: str, shown: _Shown) -> str:
        if not os.path.isdir(self._query.path):
            return self._search_file(pattern, shown)
        selection = FileSelection(self._query, self._program, self._runner)
        # The search starts first, so that it runs while the files are listed and inspected.
        with self._runner.matches(self._program.search(selection.scope, pattern)) as matches:
            names = self._runner.names(self._program.list_files(selection.scope), _INSPECTED_FILES)
            is_small = len(names) <= _INSPECTED_FILES
            inspected = is_small and self._inspect(
                [selection.path(each) for each in names if selection.is_searched(each)]
            )
            found = self._lines(selection.scope.top, matches, selection.is_searched, shown)
        notes = ([] if found else [_IGNORED]) + ([] if inspected else [_NOT_INSPECTED])
        if is_small:
            return self._report(found, notes, selection.withheld)
        # Here only the secret files that matched are known, and to name those would tell what they hold.
        return self._report(found, [*notes, _SECRETS_SKIPPED])

    def _search_file(self, pattern: str, shown: _Shown) -> str:
        path = self._query.path
        with open(open_exactly(path), "rb") as file:
            if is_binary(file.read(START_BYTES)):
                self._not_utf8.add(path)
                return self._report([], [])
        notes = [] if self._inspect([path]) else [_NOT_INSPECTED]
        folder, name = os.path.split(path)
        with self._runner.matches(self._program.search_file(folder, name, pattern)) as matches:
            return self._report(self._lines(folder, matches, lambda name: True, shown), notes)

    def _inspect(self, paths: Iterable[str]) -> bool:
        """Note the text files in which the program may miss matches. Returns whether all were looked at."""
        left = _INSPECTED_BYTES
        for path in paths:
            with contextlib.suppress(OSError), open(path, "rb", opener=_open_plainly) as file:
                data = file.read(START_BYTES) or b""
                if is_binary(data) or (self._program.reads_utf16 and data.startswith(UTF16_MARKS)):
                    continue
                data += file.read(left + 1) or b""
                if (left := left - len(data)) < 0:
                    return False
                if b"\0" in data or not is_utf8(data):
                    self._not_utf8.add(path)
        return True

    def _lines(
        self,
        folder: str,
        matches: Iterator[Match],
        is_searched: Callable[[str], bool],
        shown: _Shown,
    ) -> list[str]:
        """Return the matching lines in order of file, and stop once there are enough."""
        found: dict[str, list[str]] = defaultdict(list)
        left, around = shown.max_chars, shown.around
        for name, in_file in groupby(matches, key=lambda match: match[0]):
            if not is_searched(name):
                continue
            path = os.path.join(folder, name)
            columns = {number: column for _, number, column in islice(in_file, left + 1)}
            near = {n: 1 for each in columns for n in range(max(1, each - around), each + around + 1)}
            try:
                for number, text in read_lines(path, near | columns, masked=shown.masked):
                    mark = ":" if number in columns else "-"
                    found[name].append(line := f"{self._query.name(path)}{mark}{number}{mark}{text}")
                    if (left := left - len(line) - 1) < 0:
                        break
            except OSError:
                self._runner.unreadable.add(path)
            if left < 0:
                break
        return _first((line for name in sorted(found) for line in found[name]), shown.max_chars)

    def _report(self, found: list[str], notes: list[str], withheld: Iterable[str] = ()) -> str:
        failed = [each for each in self._runner.unreadable if self._query.secrets or not is_secret(each)]
        named = {
            "Not searched, as they may hold secrets": sorted(withheld),
            "Not UTF-8 text, so matches may be missed (use iconv in the shell)": sorted(self._not_utf8),
            "Could not be read or searched": sorted(failed),
        }
        notes = notes + [f"[{note}: {self._some(paths)}]" for note, paths in named.items() if paths]
        return "\n".join([*(found or ["Nothing was found."]), *notes])

    def _some(self, paths: list[str]) -> str:
        return first_few(paths, _NAMED_FILES, self._query.name)


def _open_plainly(path: str, flags: int) -> int:
    """This is quicker than `open_exactly`, and enough where none of the file's text is shown."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _first(lines: Iterable[str], max_chars: int) -> list[str]:
    """Return as many lines as fit, and a note if there are more."""
    kept: list[str] = []
    for line in lines:
        if (max_chars := max_chars - len(line) - 1) < 0:
            return [*kept, _MORE]
        kept.append(line)
    return kept
