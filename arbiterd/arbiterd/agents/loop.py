"""Runs a turn: asks the model, runs its tools, and repeats until it answers without any."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.stop_reasons import STEP_LIMIT
from arbiter_protocol.types import DEFAULT_AGENT, ContextUse, Question, Status
from arbiterd.agents.budget import Budget, Paused
from arbiterd.agents.compaction.compactor import Compactor
from arbiterd.agents.definitions import Agent
from arbiterd.agents.helpers import Helpers
from arbiterd.agents.interfaces import Services, TurnConversation
from arbiterd.agents.prepared import NoticeSink, PreparedAgent, resolve_model
from arbiterd.agents.prompt.host_facts import HostFacts, read_host_facts
from arbiterd.agents.prompt.system import system_prompt
from arbiterd.agents.step import step
from arbiterd.agents.tool_calls.approvals import add_reason, require_approval
from arbiterd.agents.tool_calls.checkpoints import TurnCheckpoints
from arbiterd.agents.tool_calls.hooks import run_after_hooks, run_before_hooks
from arbiterd.agents.tool_calls.repeated_failures import RepeatedFailures
from arbiterd.agents.tool_calls.running import ToolCallbacks, mask_secrets, pending_question, run_calls
from arbiterd.agents.turn_end import TurnEnd, TurnEndCallbacks, refresh_project
from arbiterd.excerpts import RESULT_CHARS
from arbiterd.providers.base import Fault, ModelError, Prompt, Reply, Request, Sink
from arbiterd.records import Handover, TurnToRun
from arbiterd.tools.base import Invoke, ToolContext, ToolError

_MIN_RESULT_CHARS = 1000
_USE_A_HELPER = "Leave out `agent` for a fresh helper."
_ADVISOR = "Another agent asks your advice. Answer concretely."


@dataclass(frozen=True)
class Sender:
    """Who a turn is run for. `environment` is None if no client handed one over."""

    owner: bool
    invoke: Invoke
    environment: Mapping[str, str] | None = None
    unattended: bool = False


@dataclass
class TurnLoop:
    """One turn of a conversation, with the work that its agent delegates."""

    services: Services
    conversation: TurnConversation
    compactor: Callable[[str], Compactor]
    to_run: TurnToRun
    sender: Sender
    early_facts: asyncio.Future[HostFacts] | None = None  # These were read while the message was being saved.
    _busy: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    _prepared: dict[str, PreparedAgent] = field(default_factory=dict)
    _used_tools: bool = False

    def __post_init__(self) -> None:
        self.steps, self.budget = self.handover.steps, Budget(spent=self.handover.spent)
        self._helpers, self._failures = Helpers(self.services, self.conversation), RepeatedFailures()
        approve = partial(require_approval, self.to_run.options.allow)
        checkpoints = self._checkpoints = TurnCheckpoints(self.services.checkpoints, self.to_run.agent)
        self.callbacks = ToolCallbacks(
            before=[run_before_hooks, approve, checkpoints.before_tool],
            after=[self._failures.count, run_after_hooks, add_reason, mask_secrets],
        )
        self.end_callbacks = TurnEndCallbacks(
            self._close_tools, checkpoints.at_end, self._update_task, refresh_project
        )

    @property
    def handover(self) -> Handover:
        return self.to_run.options.handover or Handover()

    async def run(self) -> PreparedAgent:
        """Returns once the turn is complete and on disk; any other end is an exception."""
        self._used_tools = self.to_run.resumed
        if self.conversation.conversation.task:
            await self.services.tasks().before_turn(self.conversation, self._tool_environment())
        await self.services.toolbox.host.jobs.stop_those_that_see_secrets(self.conversation.conversation.id)
        agent = await self.prepare_agent(self.to_run.agent)
        self.budget.limit = self.to_run.options.max_cost or agent.tool_context.settings.max_cost
        await self._checkpoints.before_turn(agent)
        async with agent.tool_context.cleanups:
            if self.to_run.resumed:
                await run_calls(agent, agent.context.unanswered(), self.callbacks)
                await self.conversation.close_open_calls()  # A delegate that could not go on may leave some.
            await self._run_steps(agent)
        return agent

    async def end(self, status: Status) -> None:
        """Run the end-of-turn callbacks that have not run yet."""
        has_agent = self.to_run.agent in self._prepared
        await self.end_callbacks.run(
            TurnEnd(self.conversation, self.to_run.turn_id, has_agent, self._used_tools, status)
        )

    async def _close_tools(self, end: TurnEnd) -> None:
        """Nothing of a turn's sandbox may be left when clients hear that the turn has ended."""
        if end.has_agent:
            await self._prepared[self.to_run.agent].tool_context.cleanups.aclose()

    async def _update_task(self, end: TurnEnd) -> None:
        if end.conversation.conversation.task and end.has_agent:
            await self.services.tasks().after_turn(end.conversation)

    async def prepare_agent(self, agent_id: str) -> PreparedAgent:
        return await self._prepare(agent_id, self.services.agents.get(agent_id), depth=0)

    async def _prepare(self, agent_id: str, definition: Agent, depth: int) -> PreparedAgent:
        services, conversation, sender = self.services, self.conversation, self.sender
        sink = NoticeSink(conversation, agent_id)
        requested = self.to_run.options.model or conversation.conversation.model
        chosen = (definition.model or requested) if depth else (requested or definition.model)
        model_id = chosen or services.models.default(sender.environment)
        model = await resolve_model(services, model_id, sender.environment, sink, wait=sender.unattended)
        host_facts = await self._host_facts()
        tool_context = ToolContext(
            tenant_id=conversation.tenant_id,
            owner=sender.owner,
            conversation_id=conversation.conversation.id,
            turn_id=self.to_run.turn_id,
            agent=agent_id,
            depth=depth,
            workspace=host_facts.workspace,
            environment=self._tool_environment(),
            invoke=sender.invoke,
            delegate=partial(self._delegate, agent_id, depth + 1),
            consult=partial(self._consult, agent_id),
            host=services.toolbox.host,
            # One result may take about a quarter of a small window, at four characters a token.
            max_result_chars=max(_MIN_RESULT_CHARS, min(model.window or RESULT_CHARS, RESULT_CHARS)),
            read_permissions=lambda: conversation.conversation.permissions,
            project=host_facts.project,
            instruction_folders=host_facts.folders,
            skill_folders=host_facts.skill_folders,
        )
        tools = await services.toolbox.offer(
            definition.capabilities, tool_context, sink if model.takes_tools else None
        )
        excluded = (DEFAULT_AGENT, agent_id, self.to_run.agent)
        others = [each for each in services.agents.all() if not each.error and each.id not in excluded]
        if definition.helper_of or depth >= tool_context.settings.max_depth:
            tools.pop("delegate", None)
        if depth:  # Only the agent that the user addressed can end the turn with a question.
            tools.pop("ask", None)
        if not host_facts.skills:
            tools.pop("skill", None)
        if not definition.advisor_model:
            tools.pop("advisor", None)
        usable = tools if model.takes_tools else ()
        if mcp_instructions := services.toolbox.mcp.instructions(tool_context.conversation_id, usable):
            host_facts = replace(host_facts, mcp_instructions=mcp_instructions)
        prompt = system_prompt(definition, tool_context.workspace, host_facts, usable, others, model.window)
        context = await conversation.context(agent_id)
        self._prepared[agent_id] = PreparedAgent(
            services,
            conversation,
            definition,
            tool_context,
            model,
            prompt,
            tools,
            context,
            self.budget,
            sender.environment,
        )
        return self._prepared[agent_id]

    async def _host_facts(self) -> HostFacts:
        conversation = self.conversation
        if not self.sender.owner:
            return HostFacts(conversation.conversation.cwd)
        early, self.early_facts = self.early_facts, None
        facts = await early if early else None
        host, workspace = self.services.toolbox.host, conversation.conversation.cwd
        if facts is None or facts.workspace != workspace or facts.settings is not host.config.settings:
            facts = await read_host_facts(host, self._tool_environment(), conversation.conversation)
        if saving := conversation.save_project(facts.workspace, facts.project, facts.branch):
            await asyncio.shield(saving)
        return facts

    def _tool_environment(self) -> Mapping[str, str] | None:
        """Return the sender's environment or, after a restart, its stored part over the daemon's."""
        if self.sender.environment is None and (stored := self.handover.environment):
            return os.environ | stored
        return self.sender.environment

    async def _run_steps(self, agent: PreparedAgent) -> str:
        compactor, is_lead = self.compactor(agent.id), agent.tool_context.depth == 0
        while True:
            if is_lead and (question := pending_question(agent)):
                return await self._end_with_question(agent, question)
            self._check_limits(agent.tool_context.settings.max_steps)
            if is_lead:
                await self.conversation.take_steering(agent.id)
            reply = await step(agent, compactor)
            done = not reply.calls and not reply.cut_short
            if done and is_lead:
                await self.end("complete")
            await self._record(agent, reply, completes=done and is_lead)
            if reply.cut_short:
                raise Paused(f"{reply.cut_short} Use /continue for the rest.")
            if done:
                if not agent.definition.helper_of:
                    compactor.start_if_due(agent)
                return reply.text
            self._used_tools = True
            await run_calls(agent, reply.calls, self.callbacks)
            self._failures.check(agent.id)
            await agent.refresh_mcp_tools()

    async def _end_with_question(self, agent: PreparedAgent, question: Question) -> str:
        entry = agent.entry("assistant", question.as_reply(), question=question)
        await self.end("complete")
        await self.conversation.append(entry, completes=self.to_run.turn_id)
        return entry.text

    def _check_limits(self, max_steps: int) -> None:
        if self.steps >= max_steps:
            raise Paused(f"{STEP_LIMIT.format(self.steps)} Use /continue to go on.")
        self.budget.check()
        self.steps += 1

    async def _record(self, agent: PreparedAgent, reply: Reply, completes: bool) -> None:
        assert reply.usage
        entry = agent.entry("assistant", reply.text, reasoning=reply.reasoning, tool_calls=reply.calls)
        entry.model, entry.usage, entry.native = agent.model.id, reply.usage, reply.native
        entry.status = "interrupted" if reply.cut_short else "complete"
        entry.is_plan = completes and agent.tool_context.permissions == "plan"
        tokens = reply.usage.input_tokens + reply.usage.output_tokens
        use = None if agent.definition.helper_of else ContextUse(tokens, agent.model.id, agent.model.window)
        await self.conversation.append(entry, use, self.to_run.turn_id if completes else None)

    async def _delegate(self, parent_id: str, depth: int, agent_id: str, task: str) -> str:
        if not task.strip():
            raise ToolError("`task` is blank.")
        parent = self._prepared[parent_id]
        if not agent_id:
            return await self._delegate_to_helper(parent, depth, task)
        try:
            definition = self.services.agents.get(agent_id)
        except ArbiterError as error:
            raise ToolError(f"{error.message} {_USE_A_HELPER}") from None
        # The default agent has every tool, so it would bypass an agent's capabilities.
        if definition.id == DEFAULT_AGENT:
            raise ToolError(f"{DEFAULT_AGENT} takes no delegated work. {_USE_A_HELPER}")
        # Only the lead waits for a busy agent, so two agents can never wait for each other.
        if definition.id == self.to_run.agent or (depth > 1 and self._busy[definition.id].locked()):
            raise ToolError(f"{definition.id} is already at work in this turn. {_USE_A_HELPER}")
        async with self._busy[definition.id]:
            return await self._run_task(parent, definition, depth, task)

    async def _delegate_to_helper(self, parent: PreparedAgent, depth: int, task: str) -> str:
        helper = await self._helpers.define(parent, task, self.to_run.resumed)
        async with self._helpers.running:
            try:
                return await self._run_task(parent, helper, depth, task)
            finally:
                self._prepared.pop(helper.id, None)
                self.conversation.release_context(helper.id)

    async def _run_task(self, parent: PreparedAgent, definition: Agent, depth: int, task: str) -> str:
        may_resume = self.to_run.resumed and definition.id not in self._prepared
        agent = await self._prepare(definition.id, definition, depth)
        try:
            async with agent.tool_context.cleanups:
                if may_resume and _was_given(task, agent, parent):
                    return await self._resume(agent)
                await self.conversation.append(agent.entry("user", task))
                return await self._run_steps(agent)
        except (Paused, ArbiterError) as error:
            await self._keep_unfinished(agent)
            raise ToolError(f"{agent.id} did not finish: {error}") from None

    async def _resume(self, agent: PreparedAgent) -> str:
        """Go on with a delegated task that a restart cut off."""
        last = agent.context.records[-1]
        if last.role == "assistant" and last.status == "complete" and not last.tool_calls:
            return last.text
        await run_calls(agent, agent.context.unanswered(), self.callbacks)
        return await self._run_steps(agent)

    async def _keep_unfinished(self, agent: PreparedAgent) -> None:
        if streamed := self.conversation.streamed(agent.id):
            text, reasoning = streamed.get("text", ""), streamed.get("reasoning", "")
            entry = agent.entry("assistant", text, reasoning=reasoning, status="failed")
            await self.conversation.append(entry)

    async def _consult(self, agent_id: str, question: str) -> str:
        agent = self._prepared[agent_id]
        model = await agent.advisor_model()
        request = Request(agent.definition.advisor_prompt or _ADVISOR, [Prompt(question.strip() or "?")])
        try:
            reply = await self.budget.call_model(model, request, Sink())
        except Paused as pause:
            raise ToolError(f"The advisor was not asked. {pause}") from None
        if reply.usage:
            entry = agent.entry("notice", f"Consulted {model.id}.", model=model.id, usage=reply.usage)
            await self.conversation.append(entry)
        if reply.cut_short:
            raise ModelError(Fault.FINAL, f"{reply.text}\n[{reply.cut_short}]")
        if not reply.text.strip():
            raise ModelError(Fault.FINAL, f"{model.id} sent an empty reply.")
        return reply.text


def _was_given(task: str, delegate: PreparedAgent, parent: PreparedAgent) -> bool:
    """Return whether the delegate's latest task is this one, and came from the parent's last reply."""
    prompt = next((each for each in reversed(delegate.context.records) if each.role == "user"), None)
    reply = parent.context.last_reply()
    return bool(prompt and reply and prompt.text == task and prompt.position > reply.position)
