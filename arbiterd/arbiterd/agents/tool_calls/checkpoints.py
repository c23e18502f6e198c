"""The callbacks that save a checkpoint before a turn's first change, and finish it as the turn ends."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from arbiterd.agents.interfaces import TurnConversation
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.agents.tool_calls.running import ToolUse
from arbiterd.agents.turn_end import TurnEnd
from arbiterd.checkpoints import FAILURES, selection
from arbiterd.records import record
from arbiterd.system.text import encodable, first_few
from arbiterd.tools.base import ToolError

if TYPE_CHECKING:
    from arbiterd.checkpoints.service import Checkpoints
    from arbiterd.checkpoints.snapshots import CheckoutSnapshot

_CHANGING_FAMILIES = ("write", "exec", "mcp")
_SAVING = "Saving a checkpoint"
_SAVING_THE_FIRST = "First checkpoint: copying git's history and reading each file"
_QUIET_SECONDS = 0.5
_AFTER_CANCEL_SECONDS = 10.0  # Nothing else can stop a turn that is already cancelled.


class TurnCheckpoints:
    """One turn's checkpoints. Input that steers the turn begins a new one, so that it can be rewound to.

    In a task each step begins one, so that a fork from the middle of a turn gets the files as they stood.
    """

    def __init__(self, checkpoints: Callable[[], "Checkpoints"], lead: str) -> None:
        self._checkpoints = checkpoints
        self._lead = lead
        self._covered: tuple[str, int] | None = None  # This holds a workspace, and the position of an entry.
        # This checkpoint could not be saved. It is tried again only if the permissions are `auto`.
        self._failed: tuple[str, int] | None = None
        self._begun = False
        self._beginning = asyncio.Lock()

    async def before_turn(self, agent: PreparedAgent) -> None:
        """While a job runs, every message gets an empty checkpoint, from which the job's changes can be undone."""
        context = agent.tool_context
        if context.host.jobs.running(context.conversation_id):
            with contextlib.suppress(*FAILURES):  # A call that changes something tries again, and reports it.
                await self._begin(agent)
                await self._checkpoints().finish(context.conversation_id)

    async def _begin(self, agent: PreparedAgent) -> "CheckoutSnapshot | None":
        context = agent.tool_context
        with _activity(agent.conversation) as explain_first:
            return await self._checkpoints().begin(
                context.conversation_id, context.turn_id, context.workspace, context.project, explain_first
            )

    async def before_tool(self, use: ToolUse) -> None:
        """This must come after the approval, so that what the user does while it waits is not in the turn."""
        agent, context = use.agent, use.agent.tool_context
        if not _may_change_files(use):
            return
        async with self._beginning:
            wanted = (context.workspace, await self._start_of_checkpoint(agent.conversation))
            if wanted == self._covered or (wanted == self._failed and context.permissions != "auto"):
                return
            try:
                snapshot = await self._begin(agent)
            except FAILURES as error:
                problem = encodable(f"No checkpoint could be saved, so /rewind cannot undo commands. {error}")
                await agent.notice_once(problem)
                if context.permissions == "auto":
                    raise ToolError(
                        f"{problem}\nNothing was run. Tell the user, who can switch to `ask`."
                    ) from None
                self._failed = wanted
                return
            if snapshot:  # Outside git it is tried again, since a command may make a repository.
                self._covered, self._begun = wanted, True
                if notice := _about_large_files(snapshot):
                    await agent.notice_once(notice)

    async def at_end(self, end: TurnEnd) -> None:
        if not self._begun:
            return
        try:
            with _activity(end.conversation):
                async with asyncio.timeout(_AFTER_CANCEL_SECONDS if end.status == "interrupted" else None):
                    await self._checkpoints().finish(end.conversation.conversation.id)
        except FAILURES as error:
            problem = encodable(
                f"This turn's checkpoint is unfinished, and is tried again when needed. {error}"
            )
            await end.conversation.append(record(self._lead, "notice", problem, turn_id=end.turn_id))

    async def _start_of_checkpoint(self, conversation: TurnConversation) -> int:
        role = "assistant" if conversation.conversation.task else "user"
        records = (await conversation.context(self._lead)).records
        return next((each.position for each in reversed(records) if each.role == role), 0)


def _may_change_files(use: ToolUse) -> bool:
    family = use.agent.tools[use.call.name].family
    if use.approval:
        return (family in _CHANGING_FAMILIES or use.approval.undoable) and not use.approval.read_only
    # A command needs no approval only if the sandbox keeps it read-only. A job goes on while the agent waits for it.
    return family == "mcp" or (family == "exec" and use.call.name != "shell")


@contextlib.contextmanager
def _activity(conversation: TurnConversation) -> Iterator[Callable[[], None]]:
    """Show that a checkpoint is being saved, if that is slow. Call the yielded function if it is the first one."""
    text = _SAVING

    def explain_first() -> None:
        nonlocal text
        text = _SAVING_THE_FIRST

    timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, lambda: conversation.activity(text))
    try:
        yield explain_first
    finally:
        timer.cancel()
        conversation.activity(None)


def _about_large_files(snapshot: "CheckoutSnapshot") -> str | None:
    large = [
        path
        for path, (reason, *_) in snapshot.unsaved.items()
        if reason in (selection.TOO_LARGE, selection.TOO_MUCH)
    ]
    if not large:
        return None
    return (
        f"Too large for checkpoints, so /rewind cannot bring back: {first_few(sorted(large), 1, encodable)}."
    )
