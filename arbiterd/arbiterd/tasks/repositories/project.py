"""The user's repository, as tasks use it."""

import asyncio
import os
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from arbiter_protocol.errors import conflict
from arbiter_protocol.tasks import Tasks
from arbiterd.git import commands, repository
from arbiterd.git.commands import GitError, GitResult
from arbiterd.git.listings import join_lines
from arbiterd.git.repository import Repository
from arbiterd.store.tasks import Task
from arbiterd.tasks.repositories import lfs

LONGEST_SECONDS = 3600.0
_FINISH_SECONDS = 5.0
_NOBODY = {"user.name": "Arbiter", "user.email": "arbiter@localhost"}
_DURABLE = {"core.fsync": "committed,reference", "core.fsyncMethod": "batch", "core.safecrlf": "false"}
# These describe the user's own index, and must not apply to a task's.
_WHOLE_INDEX = dict.fromkeys(
    ("core.ignoreStat", "core.sparseCheckout", "core.splitIndex", "core.untrackedCache", "index.sparse"),
    "false",
) | {"checkout.workers": "0"}
_IN_PROGRESS = {
    "rebase-merge": "A rebase",
    "rebase-apply": "A rebase",
    "MERGE_HEAD": "A merge",
    "CHERRY_PICK_HEAD": "A cherry-pick",
    "REVERT_HEAD": "A revert",
}


def operation_in_progress(git_dir: str) -> str | None:
    """Name the rebase, merge or the like that waits in a checkout, if any does. It blocks: use a thread."""
    return next((what for name, what in _IN_PROGRESS.items() if os.path.exists(f"{git_dir}/{name}")), None)


async def _finish_even_if_cancelled(command: Coroutine[Any, Any, GitResult]) -> GitResult:
    """Give git time to end by itself. If a signal reaches it just as it creates a lock file, it leaves that file."""
    tasks = Tasks()
    running = tasks.spawn("update refs", command, expected=(GitError,))
    try:
        await asyncio.wait([running])
    except asyncio.CancelledError:
        await asyncio.wait([running], timeout=_FINISH_SECONDS)
        await tasks.close()
        raise
    return running.result()


@dataclass(frozen=True)
class Project:
    """The user's repository, with the `config` that git reads there.

    With `index`, git uses that file as its index. `has_other_files` is set by `with_files`.
    """

    repository: Repository
    config: Mapping[str, str]
    index: str | None = None
    has_other_files: bool = False

    @classmethod
    async def find(cls, folder: str) -> "Project | None":
        if (found := await asyncio.to_thread(repository.find, folder)) is None:
            return None
        return cls(found, await commands.read_settings(found))

    @classmethod
    async def of(cls, task: Task) -> "Project":
        if commands.program() is None:
            raise conflict(
                f"A task needs git, which is not installed. The task's files are in {task.checkout}."
            )
        found = await cls.find(task.project)
        if found is None or found.repository.top != task.project:
            raise conflict(
                f"The project {task.project} is gone. If it has moved, say where with /workspace PATH. "
                f"The task's files are in {task.checkout}."
            )
        return found

    @property
    def objects(self) -> str:
        return f"{self.repository.common_dir}/objects"

    @property
    def lfs_objects(self) -> str | None:
        """Return the folder of large files, if the user has Git LFS."""
        if "filter.lfs.clean" not in self.config and "filter.lfs.process" not in self.config:
            return None
        return os.path.join(self.repository.common_dir, self.config.get("lfs.storage", "lfs"), "objects")

    @property
    def identity(self) -> dict[str, str]:
        return {name: self.config.get(name) or otherwise for name, otherwise in _NOBODY.items()}

    def with_files(self, folder: str, index: str) -> "Project":
        """Return this repository with other working files. The `.git` among those files is never opened."""
        return replace(
            self, repository=replace(self.repository, top=folder), index=index, has_other_files=True
        )

    async def git(
        self,
        *arguments: str,
        stdin: bytes | IO[bytes] = b"",
        ok: Collection[int] = (0,),
        on_errors: Callable[[bytes], None] | None = None,
    ) -> GitResult:
        variables, settings = {"GIT_PROGRESS_DELAY": "0"}, _DURABLE | self.identity
        if self.index:
            variables["GIT_INDEX_FILE"] = self.index
        if self.has_other_files:
            settings |= _WHOLE_INDEX
        if self.lfs_objects:
            settings |= lfs.filter_settings(self.lfs_objects)
        command = commands.run(
            self.repository,
            *arguments,
            stdin=stdin,
            seconds=LONGEST_SECONDS,
            ok=ok,
            variables=variables,
            settings=settings,
            known_settings=self.config,
            on_errors=on_errors,
        )
        return await (_finish_even_if_cancelled(command) if arguments[0] == "update-ref" else command)

    async def resolve(self, name: str) -> str | None:
        return (await self.git("rev-parse", "--quiet", "--verify", name, ok=(0, 1))).text or None

    async def tip(self, branch: str | None) -> str | None:
        """Return the commit of the branch with exactly this name."""
        found = await self.refs(f"refs/heads/{branch}") if branch else {}
        return found.get(f"refs/heads/{branch}")

    async def tree_of(self, commit: str) -> str:
        return (await self.git("rev-parse", "--verify", f"{commit}^{{tree}}")).text

    async def contains(self, commit: str, earlier: str) -> bool:
        return not (await self.git("merge-base", "--is-ancestor", earlier, commit, ok=(0, 1))).code

    async def has_commits(self, commit: str, beyond: Sequence[str]) -> bool:
        """Return whether a commit's history holds anything that the history of some others lacks."""
        return bool((await self.git("rev-list", "-1", commit, "--not", *beyond, "--")).text)

    async def refs(self, *patterns: str) -> dict[str, str]:
        lines = (await self.git("for-each-ref", "--format=%(refname) %(objectname)", *patterns)).text
        return dict(line.rpartition(" ")[::2] for line in lines.split("\n") if line)

    async def update_refs(self, instructions: Iterable[str]) -> None:
        """Run lines for `git update-ref --stdin` together. The reflog keeps their old commits from `git gc`."""
        if lines := join_lines(instructions):
            await self.git("update-ref", "--create-reflog", "-m", "arbiter", "--stdin", stdin=lines)

    async def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [word for each in parents for word in ("-p", each)]
        return (await self.git("commit-tree", *options, tree, stdin=f"{message.strip()}\n".encode())).text

    async def checked_out_in(self, branch: str) -> str | None:
        """Return the user's checkout that is on a branch, or is rebasing it."""

        def look() -> str | None:
            tops = [self.repository.top, self.repository.project]
            for link in Path(self.repository.common_dir).glob("worktrees/*/gitdir"):
                tops.append(os.path.dirname(link.parent / os.fsdecode(link.read_bytes()).removesuffix("\n")))
            found = filter(None, map(repository.find, tops))
            ours = (each for each in found if each.common_dir == self.repository.common_dir)
            return next((each.top for each in ours if each.branch() == branch), None)

        return await asyncio.to_thread(look)
