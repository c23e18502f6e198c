"""Defines a tool. A call is first prepared, which changes nothing and says what to approve, and then run."""

import asyncio
import contextlib
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from arbiter_protocol.method import Method
from arbiter_protocol.types import Permissions, Question
from arbiterd.providers.base import ToolSpec
from arbiterd.settings.tables import ToolSettings
from arbiterd.store.store import Store
from arbiterd.tools.host import Host
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.scratch import ScratchFolder
from arbiterd.tools.secrets import tracked
from arbiterd.tools.turn_cache import TurnCache

A = TypeVar("A", bound=Struct)
R = TypeVar("R")


class Invoke(Protocol):
    def __call__(self, params: Method[R], /) -> Awaitable[R]: ...


class ToolError(Exception):
    """A failure that the model is told about, so that it can try something else."""


@dataclass(frozen=True)
class ToolContext:
    """Where and for whom a tool runs. Only the `owner` tenant may touch the host."""

    tenant_id: int
    owner: bool
    conversation_id: int
    turn_id: int
    agent: str
    depth: int
    workspace: str
    environment: Mapping[str, str] | None  # This is the sender's, with secrets, if there is one.
    invoke: Invoke  # This calls any protocol method as this tenant.
    delegate: Callable[[str, str], Awaitable[str]]
    consult: Callable[[str], Awaitable[str]]
    host: Host
    max_result_chars: int  # The model is shown this much of one result.
    read_permissions: Callable[[], Permissions] = lambda: "ask"
    project: str = ""  # This is the top of the user's repository, or else the workspace.
    # While a reply's edits are previewed, this has the bytes that the earlier ones would leave, by path.
    planned_files: dict[str, bytes] | None = None
    instruction_folders: InstructionFolders | None = None  # A guest has none.
    skill_folders: tuple[str, ...] = ()  # Tools may read these unasked.
    turn_cache: TurnCache = field(default_factory=TurnCache, compare=False)
    # This closes what tools keep open, once the agent has done its part of the turn.
    cleanups: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack, compare=False)

    @property
    def permissions(self) -> Permissions:
        """Return the conversation's permissions as they are now. The user may change them during a turn."""
        return self.read_permissions()

    @property
    def settings(self) -> ToolSettings:
        return self.host.config.settings.tools

    @property
    def store(self) -> Store:
        return self.host.store

    async def scratch_folder(self) -> ScratchFolder:
        return await self.turn_cache.once_async(
            ScratchFolder, lambda: self.host.scratch.assign(self.conversation_id)
        )

    async def tracked_secrets(self, *, refresh: bool = True) -> tracked.TrackedSecrets:
        """Without `refresh`, this turn's last answer will do.

        A task has its project's, since git never opens a task's repository outside the sandbox.
        """

        def choose_folder() -> str:
            return self.project if self.host.task_folder(os.path.realpath(self.workspace)) else self.workspace

        cache = self.turn_cache
        folder = await cache.once_async("folder of tracked secrets", lambda: asyncio.to_thread(choose_folder))
        if refresh or "tracked secrets" not in cache:
            cache["tracked secrets"] = await tracked.find(folder, refresh=refresh)
        secrets: tracked.TrackedSecrets = cache["tracked secrets"]
        return secrets


@dataclass(frozen=True)
class ApprovalRequest:
    """What a person is shown before a call may run (see `Approval`), and which rules cover the call.

    `always` is a rule's text. `covers` is given a rule's name and pattern; without it, only `always` and the
    tool's bare name cover the call. With `each_time`, only the rules that came with the turn count.
    With `shows_secrets`, the person is told that the call reads secrets, so its result is not masked.
    `plan` refuses a call that is not `read_only`. `auto` can cover one that is `undoable`: it stays offline and in
    the workspace, and opens no secret.
    """

    summary: str
    detail: str
    syntax: str = "text"
    warning: str | None = None
    always: str | None = None
    covers: Callable[[str, str], bool] | None = field(default=None, compare=False)
    each_time: bool = False
    shows_secrets: bool = False
    read_only: bool = False
    undoable: bool = False


@dataclass(frozen=True)
class ToolImage:
    """A PNG, JPEG, GIF or WebP image for the model. `attachments.image_type` says whether data is one."""

    name: str
    data: bytes


@dataclass(frozen=True)
class ToolResult:
    text: str
    failed: bool = False
    path: str | None = None
    diff: str = ""
    images: tuple[ToolImage, ...] = ()
    question: Question | None = None  # The turn ends with this as its reply.
    secrets_approved: bool = False  # `agents.tool_calls.running` sets this from the approval.


@dataclass(frozen=True)
class PreparedCall:
    """A call that is ready to run. `run` is handed a function that shows output live.

    A call that changes something, but needs no approval, sets `changes`, so that `plan` refuses it.
    """

    run: Callable[[Callable[[str], None]], Awaitable[ToolResult]]
    approval: ApprovalRequest | None = None
    changes: bool = False


@dataclass(frozen=True)
class Tool:
    """A tool, granted by the capability `family`. Calls to `concurrent` tools in one reply run together."""

    spec: ToolSpec
    family: str
    prepare: Callable[[dict[str, Any], ToolContext], Awaitable[PreparedCall]]
    concurrent: bool = False


def tool(
    name: str, arguments: type[A], *, family: str, concurrent: bool = False
) -> Callable[[Callable[[A, ToolContext], Awaitable[PreparedCall]]], Tool]:
    """Declare a tool. The docstring of `arguments` is what the model reads."""

    def declare(prepare: Callable[[A, ToolContext], Awaitable[PreparedCall]]) -> Tool:
        async def checked(given: dict[str, Any], context: ToolContext) -> PreparedCall:
            given = {key: value for key, value in given.items() if value is not None}
            if unknown := [key for key in given if key not in schema["properties"]]:
                raise ToolError(f"{name} has no {unknown[0]!r}. It takes: {', '.join(schema['properties'])}.")
            try:
                parsed = msgspec.convert(given, arguments, strict=False)
            except msgspec.ValidationError as error:
                raise ToolError(f"Wrong arguments for {name}: {error}") from None
            return await prepare(parsed, context)

        schema = msgspec.json.schema_components([arguments])[1][arguments.__name__]
        for each in schema["properties"].values():
            if not each.get("default"):  # An empty default would cost tokens in every request.
                each.pop("default", None)
        parameters = {key: schema[key] for key in ("type", "properties", "required")}
        return Tool(ToolSpec(name, inspect.getdoc(arguments) or "", parameters), family, checked, concurrent)

    return declare


def answering(
    work: Callable[[], Awaitable[str]], approval: ApprovalRequest | None = None, *, changes: bool = False
) -> PreparedCall:
    """Return a prepared call whose result is the text that `work` returns."""

    async def run(show: Callable[[str], None]) -> ToolResult:
        return ToolResult(await work())

    return PreparedCall(run, approval, changes)
