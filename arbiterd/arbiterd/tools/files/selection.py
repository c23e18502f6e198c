"""Decides which files a listing or a search covers. All of this blocks: use a thread."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

from arbiterd.system.paths import within
from arbiterd.tools.base import ToolError
from arbiterd.tools.files.search_programs import GitGrep, Ripgrep, Scope, SearchRunner
from arbiterd.tools.secrets.files import is_secret_entry

_MOST_GLOBS = 256
_MOST_CANDIDATES = 1500  # This is more than most results can show.
_BRACES = re.compile(r"(.*)\{([^{}]*)\}(.*)")


class UnsafeIgnoreFile(Exception):
    """Ripgrep would read an ignore file that it should not, so git must do the work.

    It follows a .gitignore that is a symlink, perhaps to a secret. Before version 14 it always obeys .rgignore.
    """


@dataclass(frozen=True)
class FileQuery:
    """The files under `path`. `hidden` is `Host.hidden`. With `secrets`, the user approved a secret `path`."""

    workspace: str
    path: str
    hidden: Sequence[str]
    glob: str = ""
    secrets: bool = False

    def name(self, path: str) -> str:
        return path.removeprefix(self.workspace + "/")


class FileSelection:
    """Tells a program where to look, and checks each name that it returns. Names are relative to `scope.top`.

    An ignore file can make a program return more than it was asked for, so only these checks are relied on.
    """

    def __init__(self, query: FileQuery, program: Ripgrep | GitGrep, runner: SearchRunner) -> None:
        self.withheld: set[str] = set()  # These paths were left out since they may hold secrets.
        self._query, self._program, self._runner = query, program, runner
        self._may_enter = cache(self._check_folder)
        # The program starts in the workspace, whose ignore files count, unless they hide all of `path`.
        scope = self._scope(query.workspace if within(query.path, query.workspace) else query.path)
        if scope.folder and not self._has_files(scope):
            scope = self._scope(query.path)
        glob, negated = query.glob.removeprefix("!").removeprefix("./"), query.glob.startswith("!")
        globs = _alternatives(glob) if glob else []
        self._fits_glob = _glob_filter(globs, negated)
        self._prefix = f"{scope.folder}/" if scope.folder else ""
        self.scope = scope if negated or not globs else _narrowed(scope, globs)

    def path(self, name: str) -> str:
        return os.path.join(self.scope.top, name)

    def listed(self, most: int = sys.maxsize) -> Iterator[str]:
        return filter(self.is_listed, self._sorted_names(most))

    def _sorted_names(self, most: int) -> Iterator[str]:
        """Ignore rules take half of a listing's time, so a glob's matches are found first and checked afterwards."""
        scope, done = self.scope, set[str]()
        # Ripgrep would enter an ignored folder whose name fits, and few folders have an extension.
        have_extensions = all(re.search(r".\.\w+$", each) for each in scope.file_names)
        if scope.file_names and have_extensions and isinstance(self._program, Ripgrep):
            candidates = sorted(self._runner.names(self._program.list_candidates(scope)))
            first = list(takewhile(str.isprintable, candidates[:_MOST_CANDIDATES]))
            if done := set(first):
                kept = self._runner.names(self._program.list_files(replace(scope, candidates=first)))
                yield from sorted(done.intersection(kept))
            if len(first) == len(candidates):
                return
        names = self._runner.names(self._program.list_files(scope), most)
        yield from sorted(each for each in names if each not in done)

    def is_listed(self, name: str) -> bool:
        """The name of a secret file is shown, but not what a secret folder holds."""
        is_wanted = name.startswith(self._prefix) and self._fits_glob(name[len(self._prefix) :])
        return is_wanted and self._may_enter(name.rpartition("/")[0])

    def is_searched(self, name: str) -> bool:
        return self.is_listed(name) and self._may_open(self.path(name), is_folder=False)

    def _scope(self, top: str) -> Scope:
        path, start = self._query.path, len(top.rstrip("/")) + 1
        self._check_ignore_files(top)
        excluded = [each[start:] for each in (*self._query.hidden, "/proc") if within(each, path)]
        return Scope(top, path[start:], excluded=excluded)

    def _has_files(self, scope: Scope) -> bool:
        most = 100
        names = self._runner.names(self._program.list_files(scope), most)
        return len(names) > most or any(each.startswith(f"{scope.folder}/") for each in names)

    def _check_folder(self, folder: str) -> bool:
        if not folder:
            return True
        if not self._may_enter(folder.rpartition("/")[0]):
            return False
        self._check_ignore_files(path := self.path(folder))
        return within(self._query.path, path) or self._may_open(path, is_folder=True)

    def _may_open(self, path: str, is_folder: bool) -> bool:
        if not self._query.secrets and is_secret_entry(path, os.path.basename(path), is_folder):
            self.withheld.add(path)
            return False
        return path not in self._query.hidden

    def _check_ignore_files(self, folder: str) -> None:
        if not isinstance(self._program, Ripgrep):
            return
        if os.path.islink(f"{folder}/.gitignore") or os.path.lexists(f"{folder}/.rgignore"):
            raise UnsafeIgnoreFile


def _alternatives(glob: str) -> list[str]:
    """Expand braces, so that `*.{c,h}` becomes `*.c` and `*.h`."""
    globs = [glob]
    for each in globs:
        if braces := _BRACES.fullmatch(each):
            globs += [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
        if len(globs) > _MOST_GLOBS:
            raise ToolError("`glob` has too many alternatives.")
    return [each for each in globs if not _BRACES.fullmatch(each)]


def _file_name(glob: str) -> str:
    return glob.rpartition("/")[2] or "*"


def _narrowed(scope: Scope, globs: list[str]) -> Scope:
    """Save the program's time with the folder that all the globs start with, and the names that they end with."""
    shared = os.path.commonpath([os.path.dirname(each.strip("/")) for each in globs]).split("/")
    folders = takewhile(lambda name: re.fullmatch(r"[\w-][\w.-]*", name), shared)
    return replace(
        scope, folder=os.path.join(scope.folder, *folders), file_names=list(map(_file_name, globs))
    )


def _glob_filter(globs: list[str], negated: bool) -> Callable[[str], bool]:
    if not globs:
        return lambda name: True
    from pathspec import GitIgnoreSpec

    try:
        spec, names = GitIgnoreSpec.from_lines(globs), GitIgnoreSpec.from_lines(map(_file_name, globs))
    except (ValueError, re.error) as error:
        raise ToolError(f"`glob` is not valid: {error}") from None
    if negated:
        return lambda name: not spec.match_file(name)
    # A glob must fit the file's own name too, and not only that of a folder above it.
    return lambda name: spec.match_file(name) and names.match_file(name.rpartition("/")[2])
