"""Applies a project's settings to a checkout: the files to copy, the set-up command and the check."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

from arbiterd.settings.tables import ProjectSettings, for_project
from arbiterd.store.tasks import Task
from arbiterd.tasks.cancellation import Cancellation
from arbiterd.tasks.messages import listed
from arbiterd.tasks.repositories import checkouts
from arbiterd.tools.files import disk
from arbiterd.tools.files.resolving import ResolvedPath
from arbiterd.tools.host import Host
from arbiterd.tools.sandbox.commands import runner_for_folder
from arbiterd.tools.sandbox.shell_commands import in_bash
from arbiterd.tools.secrets.files import is_secret
from arbiterd.tools.secrets.known_values import KnownValues, Value, values_in

_FAILED_BOTH_WAYS = """On an agent's code, set-up gets the network or the `copy` files, and never both.

With the network: {}

With the files: {}"""


class CommandFailed(Exception):
    """The set-up command or the check failed. The message ends with its output."""


@dataclass(frozen=True)
class ProjectCommands:
    """`sender` is the environment of the client that asked. `cancellation` can end a command."""

    host: Host
    task: Task
    settings: ProjectSettings
    sender: Mapping[str, str] | None
    cancellation: Cancellation

    @classmethod
    async def of(
        cls, host: Host, task: Task, sender: Mapping[str, str] | None, cancellation: Cancellation
    ) -> "ProjectCommands":
        settings = await asyncio.to_thread(for_project, host.config.current().projects, task.project)
        return cls(host, task, settings, sender, cancellation)

    async def set_up(self, checkout: str, *, has_agents_code: bool) -> list[str]:
        """Make a new checkout ready for use. Returns remarks for the user.

        An agent's code never gets both the network and the copied files, which may hold secrets. So set-up runs
        on it before they are copied. If that fails, it runs again with them and without the network.
        """
        if not has_agents_code or not await self._copied_paths(self.task.project):
            remarks = await self._copy_files(checkout)
            await self._run_setup(checkout, network=True, copied=await self._copied_paths(checkout))
            return remarks
        try:
            await self._run_setup(checkout, network=True, copied=[])
        except CommandFailed as first:
            remarks = await self._copy_files(checkout)
            try:
                await self._run_setup(checkout, network=False, copied=await self._copied_paths(checkout))
            except CommandFailed as second:
                raise CommandFailed(_FAILED_BOTH_WAYS.format(first, second)) from None
            return remarks
        return await self._copy_files(checkout)

    async def check(self, checkout: str) -> None:
        copied = await self._copied_paths(checkout)
        await self._run("The check", self.settings.check, checkout, network=False, copied=copied)

    async def _run_setup(self, checkout: str, network: bool, copied: list[str]) -> None:
        if self.settings.setup:
            await self._run("The set-up command", self.settings.setup, checkout, network, copied)

    async def _copy_files(self, checkout: str) -> list[str]:
        copying = asyncio.get_running_loop().run_in_executor(
            None, checkouts.copy_files, self.task.project, checkout, self.settings.copy
        )
        try:
            unmatched = await asyncio.shield(copying)
        except asyncio.CancelledError:
            # Otherwise the thread would fill the checkout again once it is erased.
            await asyncio.wait([copying])
            raise
        return [f"The project has no {listed(unmatched)} to copy."] if unmatched else []

    async def _copied_paths(self, folder: str) -> list[str]:
        return await asyncio.to_thread(checkouts.copied_paths, self.task.project, folder, self.settings.copy)

    def _copied_secrets(self) -> KnownValues:
        """Return the values in the likely secrets that are copied, since a failure's output may go to the agent."""
        project, values = self.task.project, set[Value]()
        for path in filter(is_secret, checkouts.copied_paths(project, project, self.settings.copy)):
            with contextlib.suppress(OSError):
                if file := disk.load(path):
                    values.update(*values_in(file.data.decode(errors="replace")))
        return KnownValues(values)

    async def _run(self, name: str, command: str, checkout: str, network: bool, copied: list[str]) -> None:
        """The command gets an empty /tmp. In the conversation's, it could leave a secret for the agent."""
        runner = await runner_for_folder(
            self.host, checkout, self.task.project, sender=self.sender, network=network
        )
        # The user named these files as needed, so they are not hidden even if they hold secrets.
        runner = replace(runner, read=[ResolvedPath(each, each, each, secret=True) for each in copied])
        async with self.cancellation.allowed():
            result = await runner.run(in_bash(command), self.settings.timeout_seconds)
        if result.code or result.stopped:
            output = await result.masked_end(await asyncio.to_thread(self._copied_secrets))
            ending = result.stopped or f"Exit code {result.code}."
            raise CommandFailed(f"{name}, `{command}`, failed. {ending}\n{output}".strip())
