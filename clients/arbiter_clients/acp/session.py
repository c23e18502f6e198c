"""Runs the prompts and slash commands that are typed in one session of an editor."""

import asyncio
import contextlib
import os
from itertools import count
from typing import Any

import acp
from acp import schema

from arbiter_clients.acp import content
from arbiter_clients.acp.config_options import DEFAULT_MODEL, ConfigChoices, config_options
from arbiter_clients.acp.relay import UpdateRelay
from arbiter_clients.acp.updates import Update as SessionUpdate
from arbiter_clients.acp.updates import progress
from arbiter_clients.client import Client
from arbiter_clients.commands import table
from arbiter_clients.commands.frontend import CANCELLED_BEFORE_SENDING
from arbiter_clients.connection.target import Unreachable
from arbiter_clients.display.permissions import DESCRIPTIONS
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods.agents import ListAgents
from arbiter_protocol.methods.conversations import MarkSeen, Update
from arbiter_protocol.methods.mcp import McpServer, ProvideServers
from arbiter_protocol.methods.models import DescribeModel, GetModel, ListModels
from arbiter_protocol.methods.skills import SkillInfo
from arbiter_protocol.methods.turns import Cancel, Send, Upload, Wait
from arbiter_protocol.stop_reasons import stop_reason
from arbiter_protocol.tasks import Tasks
from arbiter_protocol.types import DEFAULT_AGENT, Conversation, Mode

_MODEL_LIST_SECONDS = 1  # A session opens after this long, and slower providers' models follow.
_STOP_REASONS: dict[str | None, schema.StopReason] = {
    "output_limit": "max_tokens",
    "refusal": "refusal",
    "step_limit": "max_turn_requests",
}
_YES_OR_NO = [
    schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once"),
    schema.PermissionOption(option_id="no", name="No", kind="reject_once"),
]


class EditorSession:
    """One ACP session, which follows one conversation at a time."""

    def __init__(
        self,
        client: Client,
        editor: acp.Client,
        session_id: str,
        servers: dict[str, McpServer],
        unusable: list[str],
    ) -> None:
        self.client = client
        self.agent = DEFAULT_AGENT
        self._editor = editor
        self._id = session_id
        # A server's command and keys belong to this machine.
        self._servers = servers if client.target.local else {}
        self._unusable = unusable + [name for name in servers if name not in self._servers]
        self._open_relay: UpdateRelay | None = None  # This is None while the session is closed.
        self._uploads: list[Upload] = []
        self._awaited: list[tuple[int, int]] = []  # Each pair is a conversation's id and a turn's.
        self._skills: list[SkillInfo] | None = None  # The editor was last offered these.
        self._choices = ConfigChoices()
        # The editor's options were last built from this.
        self._shown_choice: tuple[object, ...] | None = None
        self._stop_reason: schema.StopReason = "end_turn"
        self._cancels = 0
        self._cancels_before_prompt = 0  # `_cancels` had this value when the latest prompt began.
        self._running_commands = 0
        self._starting_tasks: list[int] = []  # The running commands have begun to start these.
        self._questions = count(1)
        self._tasks = Tasks()
        client.connection_listeners.append(self._connection_changed)

    @property
    def conversation_id(self) -> int:
        return self._relay.mirror.conversation_id

    @property
    def _relay(self) -> UpdateRelay:
        if not self._open_relay:
            raise ArbiterError(Code.NOT_FOUND, "The session is closed.")
        return self._open_relay

    @property
    def _prompt_is_cancelled(self) -> bool:
        return self._cancels != self._cancels_before_prompt

    async def open(self, conversation_id: int, cwd: str, replay: bool) -> None:
        self._choices.default_model = (await self.client.call(GetModel())).model
        await asyncio.wait(
            [self._tasks.spawn("list models", self._list_models())], timeout=_MODEL_LIST_SECONDS
        )
        await self._follow(conversation_id, replay)
        workspace = self._relay.mirror.state.conversation.cwd
        if self.client.target.local and workspace and os.path.realpath(workspace) != os.path.realpath(cwd):
            self.show(f"This conversation's tools work in {workspace}. `/workspace {cwd}` moves them here.")
        if self._unusable:
            why = "need stdio or HTTP" if self.client.target.local else "are not sent to another machine"
            self.show(f"Not using {', '.join(self._unusable)}: MCP servers {why}.")
        await self._offer_commands()

    async def modes(self) -> schema.SessionModeState:
        agents = (await self.client.call(ListAgents())).agents
        self._choices.agents = {each.id: each.role for each in agents if not each.error}
        modes = [
            schema.SessionMode(id=name, name=name, description=role)
            for name, role in self._choices.agents.items()
        ]
        return schema.SessionModeState(current_mode_id=self.agent, available_modes=modes)

    async def set_agent(self, agent: str) -> None:
        if agent not in [each.id for each in (await self.modes()).available_modes]:
            raise invalid(f"There is no agent {agent}.")
        self.use(agent)

    def options(self, conversation: Conversation | None = None) -> list[Any]:
        """Return the configuration options, which the caller must send to the editor."""
        self._shown_choice = self._choice()
        return config_options(
            self._choices, conversation or self._relay.mirror.state.conversation, self.agent
        )

    async def set_option(self, name: str, value: object) -> list[Any]:
        """Change one configuration option, and return them all."""
        update = Update(self.conversation_id)
        if name == "agent":
            await self.set_agent(str(value))
            return self.options()
        if name == "permissions" and (chosen := next((each for each in DESCRIPTIONS if each == value), None)):
            update.permissions = chosen
        elif name == "model" and value == DEFAULT_MODEL:
            update.model = None
        elif name == "model" and isinstance(value, str):
            await self.client.call(DescribeModel(value))  # This refuses an unknown provider.
            update.model = value
        else:
            raise invalid(f"There is no option {name} that can be {value}.")
        return self.options(await self.client.call(update))

    async def close(self) -> None:
        self.client.connection_listeners.remove(self._connection_changed)
        await self._tasks.close()
        await self._leave()

    async def prompt(self, text: str, uploads: list[Upload]) -> schema.StopReason:
        """Run a prompt until its turns have ended and been shown."""
        cancels = self._cancels_before_prompt = self._cancels
        self._stop_reason = "end_turn"
        self._relay.builder.prompted()
        try:
            await self._submit(text, uploads)
            while self._awaited:
                await self._finish(*self._awaited[0])
        except ArbiterError:
            if cancels == self._cancels:
                raise
        if self._open_relay:
            await self._relay.catch_up()
        return self._stop_reason if cancels == self._cancels else "cancelled"

    async def cancel(self, others_too: bool) -> None:
        """Stop what the editor started or, with `others_too` and nothing of its own, whichever turn is running."""
        self._cancels += 1
        async with self._relay.lock:  # This waits for a send that is under way.
            requests = [Cancel(*each) for each in reversed(self._awaited)]
        requests += map(Cancel, self._starting_tasks)
        if others_too and not requests:
            requests = [Cancel(self.conversation_id)]
        for each in requests:
            await self.client.call(each)

    # The slash commands use the methods below, which make this a `Frontend`.

    def show(self, text: str) -> None:
        self._relay.add(*self._relay.builder.note(content.fenced(text)))

    async def confirm(self, question: str) -> bool | None:
        call_id = f"question-{os.getpid()}-{next(self._questions)}"
        title, shown = question.partition("\n")[0], content.output(question)
        self._relay.add(schema.ToolCallStart(session_update="tool_call", tool_call_id=call_id, title=title))
        await self._relay.catch_up()
        call = schema.ToolCallUpdate(tool_call_id=call_id, title=title, content=shown)
        answer = await self._relay.ask(call, _YES_OR_NO)
        agreed = None if answer is None else answer == "yes"
        self._relay.add(progress(call_id, status="completed" if agreed else "failed"))
        return agreed

    async def choose(self, title: str, options: list[str]) -> int | None:
        self.show("\n".join([title, *options]))
        return None

    async def switch(self, conversation_id: int, entry_id: int | None = None) -> None:
        if conversation_id != self.conversation_id:
            await self._relay.catch_up()
            await self._follow(conversation_id, replay=False)
            self.use(self.agent)
            self.show(f"This session now goes on in conversation {conversation_id}.")

    def use(self, agent: str) -> None:
        self.agent = agent
        self._relay.add(schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=agent))

    def fill(self, text: str) -> None:
        self.show(f"To edit and send:\n{text}")

    def attach(self, upload: Upload) -> None:
        self._uploads.append(upload)

    def take_uploads(self) -> list[Upload]:
        uploads, self._uploads = self._uploads, []
        return uploads

    def set_starting_task(self, task_id: int) -> None:
        self._starting_tasks.append(task_id)
        if self._prompt_is_cancelled:  # The user pressed Stop before the task had an id.
            self._tasks.spawn("cancel a task", self._cancel_task(task_id))

    async def send(self, text: str, agent: str | None = None, mode: Mode = "queue") -> None:
        uploads = self.take_uploads()
        await self.send_request(
            Send(self.conversation_id, text, agent or self.agent, mode=mode, attachments=uploads)
        )

    async def send_request(self, request: Send) -> None:
        try:
            if self._prompt_is_cancelled:
                raise invalid(CANCELLED_BEFORE_SENDING)
            async with self._relay.lock:  # The prompt's entry must not be sent before it is known as our own.
                turn_id = (await self.client.call(request)).turn_id
                if request.conversation_id == self.conversation_id:
                    self._relay.builder.own_turns.add(turn_id)
                self._awaited.append((request.conversation_id, turn_id))
        except (ArbiterError, Unreachable):
            self._uploads[:0] = request.attachments
            raise

    async def _submit(self, text: str, uploads: list[Upload]) -> None:
        """A prompt's own files never wait for a later prompt, since the editor sends them again with a retry."""
        self._uploads += uploads
        try:
            await (self._command(text.strip()) if table.is_command(text.strip()) else self.send(text))
        finally:
            self._uploads = [each for each in self._uploads if each not in uploads]

    async def _cancel_task(self, task_id: int) -> None:
        with contextlib.suppress(ArbiterError, Unreachable):  # Its start may have failed already.
            await self.client.call(Cancel(task_id))

    async def _command(self, line: str) -> None:
        before = self._relay.mirror.state
        self._running_commands += 1
        try:
            await table.run(self, line)
        except ArbiterError as error:
            self.show(error.message)
        finally:
            self._running_commands -= 1
            if not self._running_commands:
                self._starting_tasks.clear()
        now = self._relay.mirror.state
        began = now.turn and not before.turn and now.conversation_id == before.conversation_id
        if now.turn and began and not self._awaited:
            self._awaited.append((now.conversation_id, now.turn.turn_id))
        await self._offer_commands()  # The command may have moved to a project with other skills.

    async def _offer_commands(self) -> None:
        skills = await table.runnable_skills(self.client, self.conversation_id)
        if skills != self._skills:
            self._skills = skills
            self._relay.add(content.available_commands(skills))

    async def _list_models(self) -> None:
        with contextlib.suppress(ArbiterError, Unreachable):
            self._choices.models = (await self.client.call(ListModels())).models
            if self._open_relay:
                self._relay.add()  # This wakes it, to send the new options.

    def _choice(self) -> tuple[object, ...]:
        now = self._relay.mirror.state.conversation
        return self.agent, now.permissions, now.model, bool(now.branch), len(self._choices.models)

    def _changed_options(self) -> list[SessionUpdate]:
        """A command, an approval or another client may have changed an option."""
        if not self._open_relay or self._shown_choice in (None, self._choice()):
            return []
        return [
            schema.ConfigOptionUpdate(session_update="config_option_update", config_options=self.options())
        ]

    async def _finish(self, conversation_id: int, turn_id: int) -> None:
        try:
            ended = await self.client.call(Wait(conversation_id, turn_id))
        finally:
            self._awaited = [each for each in self._awaited if each != (conversation_id, turn_id)]
        await self._relay.catch_up()
        await self.client.call(MarkSeen(conversation_id))
        self._stop_reason = _STOP_REASONS.get(stop_reason(ended.error), "end_turn")
        if ended.state == "failed":
            raise ArbiterError(Code.MODEL, ended.error or "The turn failed.")
        if ended.state == "held":
            self.show("This message is held. /continue sends it.")

    async def _follow(self, conversation_id: int, replay: bool) -> None:
        mirror = await self.client.attach(conversation_id)
        await self._leave()
        self._open_relay = UpdateRelay(
            self.client, self._editor, self._id, mirror, replay, self._changed_options
        )
        self.agent = mirror.state.conversation.agent
        await self._provide(self._servers)
        if replay:
            await self._relay.catch_up(live=False)
        self._relay.start()

    async def _leave(self) -> None:
        if relay := self._open_relay:
            if self.client.connected:
                with contextlib.suppress(ArbiterError, Unreachable):
                    await self._provide({})
            await relay.close()
        self._open_relay = None

    async def _provide(self, servers: dict[str, McpServer]) -> None:
        if self._servers:
            await self.client.call(ProvideServers(self.conversation_id, servers))

    def _connection_changed(self, problem: str | None) -> None:
        if problem is None and self._open_relay:  # A new daemon has not heard of the servers.
            self._tasks.spawn("provide MCP servers", self._provide(self._servers))
