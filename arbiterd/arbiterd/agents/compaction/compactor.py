"""Keeps one agent's requests inside its model's window.

Old tool output is trimmed first; if that frees too little, older rounds are summarised. Both only append an
entry. The work runs in the background, and a turn waits for it only if its request would not fit.
"""

import asyncio
import logging
from functools import partial

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import ContextUse
from arbiterd.agents.budget import Paused
from arbiterd.agents.compaction.plan import TRIMMED_CHARS, CompactionPlan, plan_compaction, trimming_gain
from arbiterd.agents.compaction.summary import Summariser, shorten, transcript
from arbiterd.agents.context import BYTES_PER_TOKEN
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.providers.base import Fault, ModelError, Round
from arbiterd.providers.http.faults import Refusal
from arbiterd.records import Record, record

log = logging.getLogger(__name__)

_ASSUMED_WINDOW = 100_000  # This stands in for an unknown window. At 75%, it allows 300,000 bytes.
_FULL = 0.92  # Past this share of the window, a reply has no room.
_KEPT_SHARE = 0.3  # Recent rounds keep this share of the space under the threshold.
_LATEST_SHARE = 0.85  # The last few tool results may keep this share of it.
_LEAST_GAIN = 0.05  # Freeing less than this share of the window is not worth a model call.
_LEAST_SUMMARY_TOKENS, _MOST_SUMMARY_TOKENS = 64, 3000
_FIRST_BACKOFF = 8  # This many entries must pass after a failure. Each failure doubles it.


class Compactor:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._task: asyncio.Task[int | ArbiterError] | None = None
        self._show_progress = False
        self._focus = ""  # The user asked that the summary under way keep this.
        # Overflows revealed these windows. The key holds the model's stated window, so a new setting starts afresh.
        self._learned_windows: dict[tuple[str, int | None], int] = {}
        self._backoff, self._retry_from = _FIRST_BACKOFF, 0

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def window(self, agent: PreparedAgent) -> int:
        return self._known_window(agent) or _ASSUMED_WINDOW

    def start_if_due(self, agent: PreparedAgent) -> None:
        """Start compacting if the threshold is passed."""
        due = self._share_used(agent) >= agent.tuning.compact_threshold
        if due and agent.context.position >= self._retry_from:
            self._start(agent)

    async def compact_if_needed(self, agent: PreparedAgent) -> None:
        """Start compacting if it is due, and wait for it only if the next request would not fit."""
        self.start_if_due(agent)
        if not self._known_window(agent) or agent.tuning.compact_disabled or self._share_used(agent) < _FULL:
            return
        if self.busy and isinstance(await self._wait(agent), ArbiterError):
            return
        if self._share_used(agent) >= _FULL and agent.context.position >= self._retry_from:
            self._start(agent)
            await self._wait(agent)

    async def after_overflow(self, agent: PreparedAgent, window: int | None, attempt: int) -> bool:
        """The provider refused a request as too long. Returns whether the next one will be shorter."""
        if window:
            self._learned_windows[agent.model.id, agent.model.window] = window
        elif agent.model.window and agent.model.window / 2 < agent.tokens() < self.window(agent):
            # The provider counts differently, or keeps space for the reply.
            self._learned_windows[agent.model.id, agent.model.window] = agent.tokens()
        before = agent.context.size
        if self.busy:
            await self._wait(agent)
        if agent.context.size >= before:
            believed = min(self.window(agent), agent.tokens())
            self._start(agent, window=max(1, believed >> attempt), forced=True)
            if isinstance(failure := await self._wait(agent), ArbiterError):
                raise ModelError(
                    Fault.FINAL,
                    f"The conversation is too long for {agent.model.id}, and could not be summarised. "
                    f"{failure.message} Try again, choose another model, or use /reset.",
                )
        return agent.context.size < before

    async def force(self, agent: PreparedAgent, focus: str) -> int:
        """Summarise now. Returns the number of entries covered."""
        while self.busy:
            await self._wait(agent, show=False)
        self._start(agent, forced=True, manual=True, focus=focus)
        result = await self._wait(agent, show=False)
        if isinstance(result, ArbiterError):
            raise result
        return result

    def _known_window(self, agent: PreparedAgent) -> int | None:
        return self._learned_windows.get((agent.model.id, agent.model.window)) or agent.model.window

    def _share_used(self, agent: PreparedAgent) -> float:
        if window := self._known_window(agent):
            return agent.tokens() / window
        return agent.context.size / BYTES_PER_TOKEN / _ASSUMED_WINDOW

    def _start(
        self,
        agent: PreparedAgent,
        window: int | None = None,
        forced: bool = False,
        manual: bool = False,
        focus: str = "",
    ) -> None:
        """Start compacting unless that is under way. A second summary would undo part of the first."""
        if not self.busy:
            self._focus = focus
            work = self._attempt(agent, window or self.window(agent), forced, manual)
            self._task = self._tasks.spawn(f"compact {agent.id}", work)

    async def _wait(self, agent: PreparedAgent, show: bool = True) -> int | ArbiterError:
        task = self._task
        assert task
        self._show_progress = show
        try:
            self._show(agent, 0)
            await asyncio.wait([task])  # Cancelling the turn leaves the work running.
        finally:
            if self._show_progress:
                agent.conversation.activity(None)
            self._show_progress = False
        return 0 if task.cancelled() else task.result()

    def _show(self, agent: PreparedAgent, done: float) -> None:
        if self._show_progress:
            agent.conversation.activity("Summarising earlier messages" + (f" ({done:.0%})" if done else ""))

    async def _attempt(
        self, agent: PreparedAgent, window: int, forced: bool, manual: bool
    ) -> int | ArbiterError:
        if agent.tuning.compact_disabled and not manual:
            await agent.notice_once(
                "The context is filling up and automatic compaction is off. Use /compact."
            )
            self._retry_from = agent.context.position + _FIRST_BACKOFF
            return 0
        try:
            covered = await self._compact(agent, window, forced, manual)
        except Paused:
            await agent.notice_once(
                "The spending limit left no room to summarise earlier messages. /compact has no such limit."
            )
            return 0
        except ArbiterError as error:
            log.warning("Compaction of %s failed: %s", agent.id, error.message)
            if not manual:
                warning = f"Could not summarise earlier messages, so they are sent in full. {error.message}"
                await agent.conversation.append(record(agent.id, "notice", warning, status="failed"))
            self._retry_from, self._backoff = agent.context.position + self._backoff, self._backoff * 2
            return error
        self._backoff, self._retry_from = _FIRST_BACKOFF, 0
        return covered

    async def _compact(self, agent: PreparedAgent, window: int, forced: bool, manual: bool) -> int:
        context, per_token = agent.context, agent.bytes_per_token()
        threshold = min(agent.tuning.compact_threshold, _FULL)
        target_bytes = (window * threshold - agent.overhead_tokens()) * per_token
        max_bytes = (window * _FULL - agent.overhead_tokens()) * per_token
        if target_bytes <= 0 and not forced:
            await agent.notice_once(
                f"The instructions and tools alone ({agent.overhead:,} bytes) leave little of the model's "
                f"{window:,} tokens, and compaction cannot shrink them. Shorten AGENTS.md, give the agent "
                "fewer capabilities, or use a model with a larger window.",
            )
            if context.size < max_bytes or max_bytes <= 0:
                return 0
        target_bytes = target_bytes if target_bytes > 0 else max(max_bytes, 0)
        latest_bytes = 0 if forced else target_bytes * _LATEST_SHARE
        plan = plan_compaction(context, target_bytes * _KEPT_SHARE, latest_bytes=latest_bytes, forced=forced)
        # Where a summary has not brought the count down, the next needs real text to work on.
        least_gain = window * _LEAST_GAIN * (max(per_token, 2) if context.summary else per_token)
        covered = 0
        if plan and not manual and _trimming_is_enough(context.size, plan, target_bytes):
            await self._trim(agent, plan.first_kept, TRIMMED_CHARS)
        elif plan and (forced or context.size >= max_bytes or plan.gain >= least_gain):
            covered = sum(each.position < plan.first_kept for each in context.records) - len(plan.pinned)
            most = max(_LEAST_SUMMARY_TOKENS, min(int(target_bytes / per_token / 5), _MOST_SUMMARY_TOKENS))
            try:
                await self._summarise(agent, plan, most, max(1, per_token))
            except ModelError as error:
                if manual or not forced or not _is_permanent(error):
                    raise
                await self._excerpt(agent, plan, int(most * per_token), error)
        if context.size >= target_bytes and not manual:
            await self._trim_recent(agent, target_bytes)
        return covered

    async def _trim_recent(self, agent: PreparedAgent, target_bytes: float) -> None:
        """Trim the rounds that must stay, as a last resort when they alone are too large. The latest goes last."""
        items = agent.context.closed_items()
        rounds = [item for item in items if isinstance(item, Round) and item.results]
        for kept in rounds[1:]:
            gain = trimming_gain([item for item in items if item.position < kept.position], TRIMMED_CHARS)
            if agent.context.size - gain < target_bytes * _LATEST_SHARE or kept is rounds[-1]:
                await self._trim(agent, kept.position, TRIMMED_CHARS)
                break
        if agent.context.size < target_bytes:
            return
        items = agent.context.closed_items()
        results = [each for item in items if isinstance(item, Round) for each in item.results]
        if long := [each for each in results if len(each.text) > 2 * TRIMMED_CHARS]:
            results = long
        fixed = agent.context.size - sum(len(each.text) for each in results)
        most = max(TRIMMED_CHARS // 2, int((target_bytes * 0.8 - fixed) / max(1, len(results))) - 100)
        await self._trim(agent, agent.context.position + 1, most)

    async def _trim(self, agent: PreparedAgent, before: int, most: int) -> None:
        if trimming_gain([item for item in agent.context.items() if item.position < before], most):
            text = "Shortened earlier tool output for the model."
            await self._store(agent, record(agent.id, "trim", text, first_kept=before, model_chars=most), 0)

    async def _summarise(
        self, agent: PreparedAgent, plan: CompactionPlan, most_tokens: int, per_token: float
    ) -> None:
        model = await agent.advisor_model()
        window = self.window(agent) if model is agent.model else model.window or _ASSUMED_WINDOW
        summariser = Summariser(model, agent.budget, window, most_tokens, per_token, self._focus)
        try:
            text = await summariser.summarise(_old_summary(agent), plan.covered, partial(self._show, agent))
        except (ArbiterError, Paused, asyncio.CancelledError):
            if summariser.usage.input_tokens:
                agent.conversation.spend(agent.id, model.id, summariser.usage)
            raise
        summary = record(agent.id, "summary", text, model=model.id, usage=summariser.usage)
        await self._store_summary(agent, plan, summary)

    async def _excerpt(
        self, agent: PreparedAgent, plan: CompactionPlan, most_chars: int, why: ModelError
    ) -> None:
        """Use an excerpt as the summary. This lets the conversation go on when no model can write one."""
        earlier = _old_summary(agent)
        most_chars = min(most_chars, len(earlier) + plan.gain // 2)
        covered = shorten(await asyncio.to_thread(transcript, plan.covered), 2 * most_chars)
        text = shorten(f"{earlier}\n\n{covered}".strip(), most_chars)
        await self._store_summary(agent, plan, record(agent.id, "summary", text))
        warning = f"Earlier messages no longer fit, so the model sees only their start and end. {why.message}"
        await agent.conversation.append(record(agent.id, "notice", warning, status="failed"))

    async def _store_summary(self, agent: PreparedAgent, plan: CompactionPlan, summary: Record) -> None:
        summary.first_kept, summary.pinned = plan.first_kept, self._pins(agent, plan)
        await self._store(agent, summary, plan.gain - len(summary.text) + len(_old_summary(agent)))

    def _pins(self, agent: PreparedAgent, plan: CompactionPlan) -> tuple[int, ...]:
        """Return the prompts to keep word for word. There are none if the kept part starts with a new prompt."""
        kept = next((each for each in agent.context.records if each.position >= plan.first_kept), None)
        return () if kept and kept.role == "user" and not kept.steered else plan.pinned

    async def _store(self, agent: PreparedAgent, entry: Record, gain: int) -> None:
        tokens = max(0, agent.tokens() - int(gain / agent.bytes_per_token()))
        await agent.conversation.append(entry, ContextUse(tokens, agent.model.id, agent.model.window))


def _trimming_is_enough(size: int, plan: CompactionPlan, target_bytes: float) -> bool:
    """Return whether trimming leaves plenty of room, or frees nearly as much as a summary would."""
    left = size - trimming_gain(plan.covered, TRIMMED_CHARS)
    kept = size - plan.gain
    return left < target_bytes * 0.6 or left < min(target_bytes, kept + target_bytes * 0.2)


def _old_summary(agent: PreparedAgent) -> str:
    return agent.context.summary.text if agent.context.summary else ""


def _is_permanent(error: ModelError) -> bool:
    """Return whether the error would remain after waiting or with a better key."""
    refused_for_now = isinstance(error, Refusal) and not error.about_request
    return error.fault is Fault.OVERFLOW or (error.fault is Fault.FINAL and not refused_for_now)
