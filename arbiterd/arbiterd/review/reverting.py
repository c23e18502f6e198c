"""Reverts one file of a diff, and undoes that. A notice tells the user and the agent of both."""

import asyncio
import os
from dataclasses import dataclass

from arbiter_protocol.errors import conflict
from arbiter_protocol.methods.agents import RestoredFiles
from arbiterd.checkpoints import versions
from arbiterd.checkpoints.planning import Change
from arbiterd.checkpoints.restoring import Restorer
from arbiterd.checkpoints.snapshots import EntryPair, TreeEntry
from arbiterd.checkpoints.versions import SYMLINK, SavedVersion
from arbiterd.git.listings import as_text
from arbiterd.records import record
from arbiterd.review import other_authors, turn_changes
from arbiterd.review.other_authors import OwnChange
from arbiterd.review.service import Comparison, ConversationDiffs
from arbiterd.review.turn_changes import TurnChanges
from arbiterd.tasks.messages import listed, readable
from arbiterd.tasks.repositories.project import Project


@dataclass(frozen=True)
class Reverter:
    diffs: ConversationDiffs

    async def revert(self, name: str, turn_id: int | None, dry_run: bool) -> list[str]:
        """Return the paths that change. `name` is as the diff gives it."""
        self._restorer.require_idle()
        await self._require_checkout()
        async with self.diffs.compare(turn_id) as comparison:
            builder = comparison and await self.diffs.builder(comparison, turn_id)
            files = await builder.files() if builder else []
            paths = next((each for each in files if as_text(each[-1]) == name), None)
            if not (comparison and builder and paths):
                raise conflict(f"{name} is not in the diff.")
            history = await turn_changes.changes(comparison.checkpoints)
            own = {
                path: await self._own_change(comparison, history, path, builder.changes[path])
                for path in paths
            }
            if all(each.old == each.new for each in own.values()):
                raise conflict(f"Nothing is left to revert in {name}.")
            if dry_run:
                return list(map(as_text, paths))
            result = await self._restorer.revert(await self._saved_changes(comparison, history, own))
        whose = "the agent's changes" if turn_id is None else "one turn's changes"
        await self._tell(
            result,
            f"Reverted {whose} to {listed(paths)}.",
            f"The user reverted {whose} to a file. Do not redo them unasked, and read it again if you need it",
        )
        return list(map(as_text, paths))

    async def undo(self) -> list[str]:
        await self._require_checkout()
        result = await self._restorer.undo_last_revert()
        await self._tell(
            result,
            f"Undid the revert of {listed(list(map(self._short, result.restored)))}.",
            "The user undid their revert, so the agent's changes to a file are back",
        )
        return list(map(self._short, result.restored))

    @property
    def _restorer(self) -> Restorer:
        loaded = self.diffs.loaded
        return Restorer(
            self.diffs.db, self.diffs.checkpoints, loaded.conversation, lambda: loaded.state.turn is not None
        )

    async def _require_checkout(self) -> None:
        conversation = self.diffs.loaded.conversation
        if conversation.task and conversation.task.landed:
            raise conflict("The task has landed. To take back a change, use git in the project.")
        if conversation.task and not await asyncio.to_thread(os.path.isdir, conversation.cwd):
            raise conflict("The task has no checkout now. A message to it brings that back.")

    async def _own_change(
        self, comparison: Comparison, history: TurnChanges, path: str, shown: EntryPair
    ) -> OwnChange:
        """Return the version to go back to and the present one, or refuse if that would lose another's change."""
        repository, steps = comparison.repository, list(history.steps.get(path, ()))
        if comparison.task:
            # A task goes back to its base, which may have moved since its first turn.
            last = steps[0][1] if steps else await self._after_last_turn(comparison, path, shown)
            steps[:1] = [(await self._checked_out(comparison, path, shown[0]), last)]
        change = await other_authors.combine(repository, steps)
        change = (await other_authors.up_to_now(repository, {path: change}))[path]
        if change.mixed or path in history.shared:
            raise conflict(
                f"{readable(path)} is left alone: someone else changed the agent's work in it, and a revert "
                "would lose that."
            )
        return change

    async def _after_last_turn(self, comparison: Comparison, path: str, shown: EntryPair) -> TreeEntry | None:
        """Return a file that no turn changed, as it was when the last one ended."""
        assert comparison.task
        if not comparison.checkpoints:
            return await self._checked_out(comparison, path, shown[1])
        trees = (comparison.checkpoints[-1].after.tree, comparison.task.now)
        [since] = await comparison.repository.tree_differences([trees])
        return since[path][0] if path in since else shown[1]

    async def _checked_out(
        self, comparison: Comparison, path: str, entry: TreeEntry | None
    ) -> TreeEntry | None:
        """Return a version from a task's project as a checkout has it, with its line endings and its LFS content."""
        assert comparison.task
        if entry is None or entry.git_mode == SYMLINK:
            return entry
        if entry.is_submodule:
            raise conflict(f"{readable(path)} is a submodule. Use git to move it back.")
        if (project := await Project.find(comparison.task.repository.top)) is None:
            raise conflict(f"The project {comparison.task.repository.top} is gone.")
        data = (await project.git("cat-file", "--filters", f"--path={path}", entry.blob)).output
        return TreeEntry(entry.git_mode, await comparison.repository.write_blob(data))

    async def _saved_changes(
        self, comparison: Comparison, history: TurnChanges, own: dict[str, OwnChange]
    ) -> list[Change]:
        """Copy both versions of each file to the conversation's checkpoints, so that the revert can be undone."""
        repository, conversation = comparison.repository, self.diffs.loaded.conversation
        store = await self.diffs.checkpoints.store_for(conversation, repository)

        async def saved(entry: TreeEntry | None, permissions: int | None) -> SavedVersion | None:
            if entry is None:
                return None
            blob = await store.write_blob(await repository.read_blob(entry.blob))
            return SavedVersion(blob, store.folder.name, entry.git_mode, permissions)

        changes = []
        for path, each in own.items():
            now = await asyncio.to_thread(versions.load, full := os.path.join(repository.top, path))
            present = await saved(each.new, now.status.st_mode & 0o777 if now else None)
            if each.old != each.new:
                changes.append(
                    Change(
                        full, present, await saved(each.old, None if now else history.permissions.get(path))
                    )
                )
        return changes

    async def _tell(self, result: RestoredFiles, notice: str, note: str) -> None:
        """Record what was put back, and raise if anything was not."""
        loaded = self.diffs.loaded
        if result.restored:
            asked = (
                each.agent
                for each in reversed(loaded.state.entries)
                if each.role == "user" and not each.depth
            )
            notes = {"revert": f"{note}: {listed(list(map(self._short, result.restored)))}"}
            entry = record(next(asked, loaded.conversation.agent), "notice", notice, notes=notes)
            await loaded.commit(lambda transaction: transaction.append(entry))
            if loaded.conversation.task:
                await self.diffs.tasks.trees(loaded.id)  # This also brings the task's summary up to date.
        if result.skipped:
            reasons = (
                f"{self._short(path)} is left alone: {result.reasons[path]}." for path in result.skipped
            )
            raise conflict(" ".join(reasons))

    def _short(self, path: str) -> str:
        return path.removeprefix(os.path.join(self.diffs.loaded.conversation.cwd, ""))
