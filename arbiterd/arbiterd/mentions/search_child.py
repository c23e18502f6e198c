"""This child process keeps the lists of a few workspaces' files, and answers each `NameQuery` from them."""

import asyncio
import concurrent.futures
import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from frizbee import Haystacks, Match, Matcher, Scoring

from arbiter_protocol.methods.mentions import FileMatches
from arbiterd.mentions.search import NameQuery
from arbiterd.system.children import Parent
from arbiterd.tools.base import ToolError
from arbiterd.tools.files.finding import workspace_files

_MOST_FILES = 500_000
_MOST_WORKSPACES = 4
# A query waits a moment for the list of a small workspace, and so needs no second try.
_SMALL_PATHS, _LISTING_WAIT_SECONDS = 5000, 0.025
# The start of a text counts for little more than the start of a word, and `readme` matches README in full.
_SCORING = Scoring(prefix_bonus=5, matching_case_bonus=0)
_CANDIDATES = 500
_SWITCH_SECONDS = 0.0005  # A thread that lists files lets a query go first after this long.


class NameIndex:
    """An index ranks a workspace's paths against a query. Of equal matches, the shortest path comes first."""

    def __init__(self, files: Iterable[str]) -> None:
        self._children: dict[str, list[str]] = defaultdict(list)
        for path in filter(str.isprintable, files):
            self._add(path)
        self._paths = sorted((path for each in self._children.values() for path in each), key=len)
        self._whole_paths = Haystacks(self._paths)
        self._last_names = Haystacks(map(_last_name, self._paths))

    def __len__(self) -> int:
        return len(self._paths)

    def best(self, query: str, limit: int) -> list[str]:
        query = query.removeprefix("./")
        if not query or query in self._children:
            return sorted(self._children.get(query, []), key=_hidden_last)[:limit]
        # A match at the start of a text scores more, so a path gets the better of its own score and its last name's.
        matcher = Matcher(query, max_items=_CANDIDATES, scoring=_SCORING)
        matches = [*matcher.match_list(self._whole_paths), *matcher.match_list(self._last_names)]
        matches.sort(key=lambda match: (-self._score(match, query), match.index))
        return list(dict.fromkeys(self._paths[match.index] for match in matches))[:limit]

    def _score(self, match: Match, query: str) -> int:
        """A name that lacks only its extension counts as an exact match."""
        stem, dot, _ = _last_name(self._paths[match.index]).rpartition(".")
        return match.score + (_SCORING.exact_match_bonus if dot and stem.lower() == query.lower() else 0)

    def _add(self, path: str) -> None:
        folder = path[: path.rfind("/", 0, -1) + 1]
        if folder and folder not in self._children:
            self._add(folder)
        self._children[folder].append(path)


def _last_name(path: str) -> str:
    return path.removesuffix("/").rpartition("/")[2]


def _hidden_last(path: str) -> tuple[bool, str]:
    return _last_name(path).startswith("."), path.lower()


def _list(query: NameQuery) -> NameIndex:
    return NameIndex(asyncio.run(workspace_files(query.workspace, query.hidden, most=_MOST_FILES)))


class _Workspace:
    """The last list of a workspace's files answers queries while a thread makes the next."""

    def __init__(self) -> None:
        self._index = NameIndex([])
        self._listed = False
        self._listing: Future[NameIndex] | None = None

    def search(self, query: NameQuery, threads: ThreadPoolExecutor) -> FileMatches:
        if query.refresh:
            with contextlib.suppress(ToolError, OSError):  # The new listing may not have that error.
                self._use_finished_listing()
        if self._listing is None and (query.refresh or not self._listed):
            self._listing = threads.submit(_list, query)
            if len(self._index) <= _SMALL_PATHS:
                concurrent.futures.wait([self._listing], _LISTING_WAIT_SECONDS)
        self._use_finished_listing()
        return FileMatches(self._index.best(query.query, query.limit), listing=self._listing is not None)

    def _use_finished_listing(self) -> None:
        if self._listing and self._listing.done():
            finished, self._listing = self._listing, None
            self._index, self._listed = finished.result(), True


def main() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    parent, threads = Parent(), ThreadPoolExecutor(_MOST_WORKSPACES)
    workspaces: dict[str, _Workspace] = {}  # The least recently used comes first.
    for query in parent.messages(NameQuery):
        workspace = workspaces[query.workspace] = workspaces.pop(query.workspace, _Workspace())
        if len(workspaces) > _MOST_WORKSPACES:
            del workspaces[next(iter(workspaces))]
        try:
            parent.send(workspace.search(query, threads))
        except (ToolError, OSError) as error:
            parent.send(f"The workspace's files cannot be listed. {error}")
    os._exit(0)  # A normal exit would wait for the threads.


if __name__ == "__main__":
    main()
