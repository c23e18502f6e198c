"""Runs a command in a sandbox, or unconfined where there is no sandbox.

    runner = await prepare_runner(context)                       # in a tool call
    runner = await runner_for_folder(host, workspace, project)   # anywhere else
    result = await runner.run(["git", "status"], seconds=10)

Nothing here asks for approval. A caller that must not run unconfined checks `runner.bubblewrap` first.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

from arbiterd.git.repository import find_even_if_broken
from arbiterd.system.paths import expand_home, user_home, within
from arbiterd.tools import processes
from arbiterd.tools.base import ToolContext, ToolError
from arbiterd.tools.files import tmp_paths
from arbiterd.tools.files.resolving import ResolvedPath, resolve_path, workspace
from arbiterd.tools.host import Host
from arbiterd.tools.jobs.network import PrivateNetwork
from arbiterd.tools.sandbox import package_caches, variables
from arbiterd.tools.sandbox.layout import SandboxLayout
from arbiterd.tools.sandbox.mounts import mount_points
from arbiterd.tools.sandbox.sandbox import Sandbox
from arbiterd.tools.scratch import ScratchFolder
from arbiterd.tools.secrets.known_values import NO_VALUES, KnownValues
from arbiterd.tools.secrets.masking import mask
from arbiterd.tools.turn_cache import TurnCache

_ERROR_CHARS = 8000
# With a session of its own, a command that signals its process group does not reach bubblewrap.
_OWN_SESSION = ["/usr/bin/setsid"] if os.path.exists("/usr/bin/setsid") else []


@dataclass(frozen=True)
class CommandResult(processes.ProcessResult):
    """`cwd` is the folder that the command ran in. `stood_in` lists the files that it saw a stand-in for."""

    cwd: str = ""
    stood_in: Sequence[str] = ()

    async def masked_end(self, known: KnownValues = NO_VALUES) -> str:
        """Return the end of the output, for an error. It is masked first, since a cut could split a secret."""
        return (await asyncio.to_thread(mask, self.output, known=known))[-_ERROR_CHARS:].strip()


@dataclass(frozen=True)
class RunningCommand:
    """A started command. It has a sandbox with this `layout` or else, as it runs unconfined, a `reaper`."""

    running: processes.RunningProcess
    cwd: str
    layout: SandboxLayout | None
    reaper: processes.OrphanReaper | None
    private_network: PrivateNetwork | None

    async def finish(
        self,
        seconds: float,
        show: Callable[[str], None],
        before_kill: Callable[[], Awaitable[None]] | None = None,
    ) -> CommandResult:
        result = await processes.finish(self.running, seconds, show, before_kill)
        if self.reaper and not result.stopped:
            self.reaper.spare()
        return self.result_of(result)

    def result_of(self, result: processes.ProcessResult) -> CommandResult:
        return CommandResult(
            **vars(result), cwd=self.cwd, stood_in=self.layout.stood_in if self.layout else ()
        )


@dataclass(frozen=True)
class CommandRunner:
    """Runs commands with the access that was asked for. Its methods raise `ToolError`."""

    host: Host
    sender: Mapping[str, str] | None  # This is the sender's environment, if there is one.
    workspace: str  # It is empty if the conversation has none.
    project: str
    scratch: ScratchFolder | None
    bubblewrap: str | None
    why_unconfined: str
    network: bool = False
    read_only: bool = False
    read: Sequence[ResolvedPath] = ()
    write: Sequence[ResolvedPath] = ()
    skill_folders: Sequence[str] = ()
    shared: Sequence[str] = ()  # These files are shown as if `sandbox_read` named them.
    history: str | None = None  # This is a `.git` outside the workspace that the command may commit to.
    given_workspace: str = ""
    conversation_id: int | None = None
    reaches_jobs: bool = field(default=False, compare=False)  # Offline, it shares its conversation's network.
    turn_cache: TurnCache = field(default_factory=TurnCache, compare=False)
    resolve_again: Callable[[], "CommandRunner"] | None = field(default=None, compare=False)

    @property
    def real_tmp_grants(self) -> list[str]:
        return [each.path for each in (*self.read, *self.write) if each.scratch or within("/tmp", each.path)]

    @property
    def joins_jobs(self) -> bool:
        """Return whether a command would now run in the private network of its conversation's jobs."""
        return self.reaches_jobs and self.host.jobs.has_network(self.conversation_id or 0)

    async def run(
        self,
        program: Sequence[str],
        seconds: float,
        show: Callable[[str], None] = lambda text: None,
        *,
        stdin: bytes = b"",
        stdout: IO[bytes] | None = None,
    ) -> CommandResult:
        """Run a program. With a `stdout` file, the result's output is only its standard error."""
        async with self.start(program, stdin=stdin, stdout=stdout) as command:
            return await command.finish(seconds, show)

    @contextlib.asynccontextmanager
    async def start(
        self,
        program: Sequence[str],
        *,
        background: bool = False,
        stdin: bytes = b"",
        stdout: IO[bytes] | None = None,
    ) -> AsyncIterator[RunningCommand]:
        """Start a program, and kill all that it started on the way out."""
        scratch, cwd, scratch_use = self.scratch, self.workspace, None
        async with contextlib.AsyncExitStack() as stack:
            if scratch and (self.bubblewrap or not cwd):
                scratch_use = await stack.enter_async_context(self.host.scratch.in_use(scratch))
            if scratch and not cwd:
                cwd = await asyncio.to_thread(scratch.new_working_folder)
                stack.push_async_callback(asyncio.to_thread, scratch.put_away, cwd)
            network = await self._join_network(stack, background)
            descriptors: list[int] = []
            stack.callback(lambda: list(map(os.close, descriptors)))
            environment, layout, prefix = await asyncio.to_thread(self._prepare, cwd, descriptors, network)
            if scratch_use and layout:
                scratch_use.mount_points = mount_points(layout.mounts)
            if background:
                environment = variables.IN_BACKGROUND | environment
            reaper = None if layout else await stack.enter_async_context(processes.OrphanReaper())
            starting = processes.start(
                [*prefix, *program],
                cwd,
                environment | reaper.mark if reaper else environment,
                descriptors,
                stdin=stdin,
                stdout=stdout,
            )
            yield RunningCommand(await stack.enter_async_context(starting), cwd, layout, reaper, network)

    async def _join_network(
        self, stack: contextlib.AsyncExitStack, background: bool
    ) -> PrivateNetwork | None:
        """A job makes the conversation's private network, and other commands use it while it lasts."""
        jobs, conversation_id = self.host.jobs, self.conversation_id
        if self.network or not self.bubblewrap or conversation_id is None:
            return None
        if background or self.joins_jobs:
            return await stack.enter_async_context(jobs.network(conversation_id, self.bubblewrap))
        return None

    def _prepare(
        self, cwd: str, descriptors: list[int], network: PrivateNetwork | None
    ) -> tuple[dict[str, str], SandboxLayout | None, list[str]]:
        """Return the command's environment, its sandbox's layout, and the words that go before the program."""
        layout, environment = self.layout_now(cwd), self._environment(cwd)
        if not (self.bubblewrap and layout):
            return environment, None, []
        prefix = [self.bubblewrap, *layout.arguments(descriptors)]
        if network:
            prefix = [*network.enter, *prefix, "--share-net"]
        return environment | variables.IN_SANDBOX, layout, [*prefix, "--", *_OWN_SESSION]

    def layout_now(self, cwd: str) -> SandboxLayout | None:
        """Check that a command may still run, and return its sandbox's layout, if it has one. It blocks."""
        if self.resolve_again and self.resolve_again() != self:
            raise ToolError("A path now leads somewhere other than what was approved, so nothing was run.")
        if self.read_only and not self.bubblewrap:
            raise ToolError(f"A command cannot be kept read-only, as {self.why_unconfined}.")
        if not self.bubblewrap:
            return None
        if self.scratch:
            self.scratch.create()
        return self.sandbox(cwd).layout()

    def _environment(self, cwd: str) -> dict[str, str]:
        environment = self.turn_cache.once("environment", lambda: self.host.environment(self.sender))
        return {**environment, **variables.NON_INTERACTIVE, "PWD": cwd}

    def sandbox(self, cwd: str) -> Sandbox:
        environment = self._environment(cwd)
        home, host = environment["HOME"], self.host

        def expanded(paths: Sequence[str]) -> list[str]:
            return [os.path.normpath(expand_home(each, home)) for each in paths]

        shared = [
            *expanded(host.config.settings.tools.sandbox_read),
            *filter(os.path.isfile, expanded(self.shared)),
        ]
        # XDG_STATE_HOME may have changed since the scratch folder was made.
        hidden = (*host.hidden, str(self.scratch.path.parent)) if self.scratch else host.hidden
        home_skills = [
            each for each in self.skill_folders if within(each, os.path.realpath(host.config.home))
        ]
        shared += [each for each in self.skill_folders if each in home_skills or not within(each, cwd)]
        readable = []
        task = host.task_folder(cwd)
        if task and (origin := find_even_if_broken(self.project, os.path.realpath(home))):
            # A task borrows its project's objects.
            readable = [f"{origin.common_dir}/objects", f"{origin.common_dir}/lfs/objects"]
        return Sandbox(
            cwd,
            hidden,
            environment,
            shared,
            read=[each.path for each in self.read],
            write=[each.path for each in self.write],
            network=self.network,
            scratch=self.scratch,
            read_only=self.read_only,
            readable=list(filter(os.path.exists, readable)),
            task_folder=task,
            home_skills=home_skills,
            history=self.history,
            given_workspace=self.given_workspace,
            package_caches=package_caches.folder_of(host.config.home, self.project) if self.project else None,
            turn_cache=self.turn_cache,
        )


async def prepare_runner(
    context: ToolContext,
    *,
    network: bool = False,
    read_only: bool = False,
    read: Sequence[str] = (),
    write: Sequence[str] = (),
    commits: bool = False,
) -> CommandRunner:
    """Resolve the workspace and the extra paths. The runner refuses to run if they later lead elsewhere.

    With `read_only`, a command can write only to the conversation's own /tmp. Without a sandbox it is refused.
    With `commits`, it can write to the repository's history even if that is outside the workspace.
    """
    if read_only and write:
        raise ToolError("A read-only command cannot ask to `write`.")
    scratch = await context.scratch_folder()

    def resolve() -> CommandRunner:
        bubblewrap, why_unconfined = context.host.sandbox_program()
        root = workspace(context) if context.workspace else ""
        writes = _resolve_grants(context, scratch, write) if bubblewrap else []
        history = _outside_history(context, root) if commits and bubblewrap and not read_only else None
        return CommandRunner(
            context.host,
            context.environment,
            root,
            context.project or context.workspace,
            scratch,
            bubblewrap,
            why_unconfined,
            network,
            read_only,
            read=_resolve_grants(context, scratch, read, reading=True) if bubblewrap else [],
            write=[each for each in writes if each.path != history],
            skill_folders=context.skill_folders,
            history=history,
            given_workspace=os.path.normpath(context.workspace) if root else "",
            conversation_id=context.conversation_id,
            # Through a job's port, a read-only command could change files without anyone's approval.
            reaches_jobs=not read_only or context.permissions == "auto",
            turn_cache=context.turn_cache,
            resolve_again=resolve,
        )

    return await asyncio.to_thread(resolve)


async def runner_for_folder(
    host: Host,
    folder: str,
    project: str,
    *,
    sender: Mapping[str, str] | None = None,
    network: bool = False,
    read_only: bool = False,
) -> CommandRunner:
    """Return a runner for work outside a tool call, with `folder` as its workspace. Each command has an empty /tmp."""

    def resolve() -> CommandRunner:
        if not os.path.isdir(folder):
            raise ToolError(f"The folder {folder} is gone, so nothing was run.")
        return CommandRunner(
            host,
            sender,
            os.path.realpath(folder),
            project,
            None,
            *host.sandbox_program(),
            network=network,
            read_only=read_only,
        )

    return await asyncio.to_thread(resolve)


def _outside_history(context: ToolContext, root: str) -> str | None:
    home = os.path.realpath(user_home(context.environment))
    checkout = find_even_if_broken(root, home) if root else None
    if checkout and os.path.isdir(checkout.common_dir) and not within(checkout.common_dir, root):
        return checkout.common_dir
    return None


def _resolve_grants(
    context: ToolContext, scratch: ScratchFolder, paths: Sequence[str], *, reading: bool = False
) -> list[ResolvedPath]:
    if len(paths) > 100:
        raise ToolError("Ask for at most 100 paths.")
    targets = [
        resolve_path(context, tmp_paths.without_prefix(each), scratch, reading=reading) for each in paths
    ]
    # The conversation's own /tmp is open already.
    targets = [
        each for each in targets if not (each.in_own_tmp or tmp_paths.only_own_exists(each.path, scratch))
    ]
    if missing := [each for each in targets if each.outside and not os.path.exists(each.path)]:
        raise ToolError(f"{missing[0].path} does not exist. Ask for a folder that does.")
    # The workspace and the skills are open already, but for its secrets and what git and Arbiter run.
    return [each for each in targets if os.path.exists(each.path) and (each.warning or each.runs_unconfined)]
