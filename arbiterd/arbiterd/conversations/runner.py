"""Runs one conversation's turns, one at a time, and the work that follows them."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol, TypeVar

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import Status
from arbiterd.agents.budget import Paused
from arbiterd.agents.compaction.compactor import Compactor
from arbiterd.agents.interfaces import Services, TurnConversation
from arbiterd.agents.loop import Sender, TurnLoop
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.agents.prompt.host_facts import HostFacts, read_host_facts
from arbiterd.agents.titles import suggest_title
from arbiterd.records import Handover, TurnOptions, TurnToRun
from arbiterd.store.transaction import ConversationTransaction

T = TypeVar("T")
log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_OWN_FAULT = "The daemon met a fault of its own; `arbiterctl logs` has the details."
_OUT_OF_MEMORY = "The daemon ran out of memory during this turn. Use /continue to try again."


class Committer(TurnConversation, Protocol):
    """A loaded conversation, as its runner, its approvals and the user's shell see it."""

    def flush(self) -> None: ...

    def commit(
        self,
        change: Callable[[ConversationTransaction], T],
        *,
        retry_until_saved: bool = False,
        before_publish: Callable[[T], None] | None = None,
    ) -> asyncio.Future[T]: ...

    def commit_in_background(
        self, change: Callable[[ConversationTransaction], None]
    ) -> asyncio.Future[None]: ...


def log_fault(commit: asyncio.Future[None]) -> None:
    if (error := commit.exception()) and not isinstance(error, ArbiterError):
        log.error("A change could not be saved", exc_info=error)


class Runner:
    """The tasks of one conversation: its running turn, its compactions and the search for its title."""

    def __init__(
        self,
        conversation: Committer,
        services: Services,
        default_sender: Sender,
        on_idle: Callable[[], None],
    ) -> None:
        self._conversation = conversation
        self._services = services
        self._default_sender = self.last_sender = default_sender
        self._on_idle = on_idle
        self._senders: dict[int, Sender] = {}
        self._early_facts: tuple[Sender, asyncio.Future[HostFacts]] | None = None
        self._current: tuple[int, asyncio.Task[None]] | None = None
        self._stopped_turn: TurnLoop | None = None  # This turn was running when the runner closed.
        self._compactors: dict[str, Compactor] = {}
        self._tasks = Tasks()
        self._cancelled: int | None = None  # This is the last turn that someone asked to stop.
        self._titling = self._closed = False

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @property
    def turn_id(self) -> int | None:
        return self._current[0] if self._current else None

    async def cancel(self, turn_id: int | None) -> None:
        """Stop the running turn. Given an id, stop only that turn."""
        if self._current and turn_id in (None, self.turn_id):
            self._cancelled, task = self._current
            if not task.cancelling():  # A second cancel would cut its clean-up short.
                task.cancel()
            await asyncio.wait([task])
        elif (turn := self._conversation.state.turn) and turn_id in (None, turn.turn_id):
            # No task runs the turn, as when a restart has left it for the next daemon.
            self._finish(turn.turn_id, "interrupted", None)

    async def prepare_agent(self, sender: Sender, agent: str) -> PreparedAgent:
        """Prepare an agent as its next turn would."""
        return await self._turn(TurnToRun(0, agent, TurnOptions()), sender).prepare_agent(agent)

    def compactor(self, agent: str) -> Compactor:
        if agent not in self._compactors:
            self._compactors[agent] = Compactor(self._tasks)
        return self._compactors[agent]

    async def close(self) -> None:
        self._closed = True
        await self._tasks.close()

    async def handovers(self) -> dict[int, Handover]:
        """Collect what the next daemon needs to run the open turns as this one would have."""
        by_turn = {
            turn_id: Handover(environment)
            for turn_id, sender in list(self._senders.items())
            if (environment := await self._storable_environment(sender))
        }
        if turn := self._stopped_turn:
            environment = await self._storable_environment(turn.sender) or turn.handover.environment
            by_turn[turn.to_run.turn_id] = Handover(environment, turn.budget.spent, turn.steps)
        return by_turn

    async def _storable_environment(self, sender: Sender) -> dict[str, str] | None:
        if not sender.environment:
            return None
        return await asyncio.to_thread(self._services.toolbox.host.storable_environment, sender.environment)

    def set_sender(self, sender: Sender, turn_ids: Iterable[int]) -> None:
        self._senders.update(dict.fromkeys(turn_ids, sender))

    def read_ahead(self, sender: Sender) -> None:
        """Start reading the instructions and skills for the turn that this sender is about to start.

        A task's turn reads them itself, since its checkout may not be ready yet.
        """
        conversation = self._conversation.conversation
        if sender.owner and not (conversation.task or sender.unattended):
            facts = read_host_facts(self._services.toolbox.host, sender.environment, conversation)
            # The turn reports any error. This keeps asyncio from logging one that no turn came to read.
            facts.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._early_facts = sender, facts

    def _turn(self, to_run: TurnToRun, sender: Sender) -> TurnLoop:
        return TurnLoop(self._services, self._conversation, self.compactor, to_run, sender)

    def start(self, to_run: TurnToRun) -> None:
        sender = self.last_sender = self._senders.get(to_run.turn_id, self._default_sender)
        waiting = {each.turn_id for each in self._conversation.state.queue}
        self._senders = {turn_id: each for turn_id, each in self._senders.items() if turn_id in waiting}
        turn = self._turn(to_run, sender)
        early, self._early_facts = self._early_facts, None
        if early and early[0] is sender:
            turn.early_facts = early[1]
        if self._closed:
            self._stopped_turn = turn
            return
        task = self._tasks.spawn(f"turn {to_run.turn_id}", self._run(turn))
        task.add_done_callback(partial(self._ended, turn))
        self._current = (to_run.turn_id, task)

    async def _run(self, turn: TurnLoop) -> None:
        turn_id = turn.to_run.turn_id
        try:
            prepared = await self._run_with_end_callbacks(turn)
        except Paused as pause:
            self._finish(turn_id, "interrupted", str(pause), pause=True)
        except ArbiterError as error:
            self._finish(turn_id, "failed", error.message)
        else:
            titled = self._conversation.conversation.titled or self._titling
            if not titled and self._services.config.settings.auto_title:
                self._titling = True
                self._tasks.spawn("title", self._title(prepared))

    async def _run_with_end_callbacks(self, turn: TurnLoop) -> PreparedAgent:
        try:
            try:
                return await turn.run()  # A turn that completes runs the callbacks itself.
            except Exception as error:
                await turn.end("interrupted" if isinstance(error, Paused) else "failed")
                raise
        except asyncio.CancelledError:
            if not self._closed:
                await turn.end("interrupted")
            raise

    def _ended(self, turn: TurnLoop, task: asyncio.Task[None]) -> None:
        turn_id = turn.to_run.turn_id
        # This is not in `_run`, which never starts if it is cancelled at once, and can fail in its handlers.
        if task.cancelled() and (turn_id == self._cancelled or not self._closed):
            self._finish(turn_id, "interrupted", None)
        elif task.cancelled():
            self._stopped_turn = self._stopped_turn or turn
        elif error := task.exception():
            self._finish(turn_id, "failed", _OUT_OF_MEMORY if isinstance(error, MemoryError) else _OWN_FAULT)
        if turn_id == self.turn_id:
            self._current = None
        self._on_idle()

    def _finish(self, turn_id: int, status: Status, error: str | None, pause: bool = False) -> None:
        """End a turn on disk. If there is no memory even for that, try again until there is."""

        def retry_if_out_of_memory(commit: asyncio.Future[None]) -> None:
            if isinstance(commit.exception(), MemoryError):
                commit.get_loop().call_later(_RETRY_SECONDS, self._finish, turn_id, status, error, pause)

        with contextlib.suppress(MemoryError):  # The turn must end, even without its last streamed words.
            self._conversation.flush()
        finish = partial(
            ConversationTransaction.finish, turn_id=turn_id, status=status, error=error, pause=pause
        )
        self._conversation.commit_in_background(finish).add_done_callback(retry_if_out_of_memory)

    async def _title(self, prepared: PreparedAgent) -> None:
        title = await suggest_title(prepared)
        self._conversation.commit_in_background(lambda transaction: transaction.suggest_title(title))
