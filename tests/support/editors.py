"""Real editors: the ACP SDK's client on `arbiter acp`, and headless Neovim with the plugin."""

import asyncio
import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import acp
import msgspec
import pytest
from acp import schema

from tests.support.home import BIN
from tests.support.waiting import PATIENCE, eventually

PLUGIN = Path(__file__).parents[2] / "clients" / "nvim"
_ROLES = {"user_message_chunk": "user", "agent_message_chunk": "agent", "agent_thought_chunk": "thought"}


class AcpEditor:
    """`answers` are the options to pick, in order. With none left, a question waits until it is withdrawn."""

    def __init__(self):
        self.updates, self.questions, self.answers, self.withdrawn = [], [], [], []

    @classmethod
    @contextlib.asynccontextmanager
    async def start(cls, *arguments):
        editor = cls()
        options = {"env": dict(os.environ), "transport_kwargs": {"stderr": None, "limit": 2**25}}
        async with acp.spawn_agent_process(editor, str(BIN / "arbiter"), "acp", *arguments, **options) as (
            agent,
            _,
        ):
            editor.agent = agent
            editor.greeting = await agent.initialize(
                1, client_info=schema.Implementation(name="zed", version="1")
            )
            yield editor

    async def session_update(self, session_id, update, **rest):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **rest):
        self.questions.append((tool_call, options))
        if not self.answers:
            try:
                await asyncio.Future()
            finally:
                self.withdrawn.append(tool_call.tool_call_id)
        picked = schema.AllowedOutcome(outcome="selected", option_id=self.answers.pop(0))
        return schema.RequestPermissionResponse(outcome=picked)

    async def prompt(self, session_id, *blocks):
        blocks = [schema.TextContentBlock(type="text", text=b) if isinstance(b, str) else b for b in blocks]
        reply = await asyncio.wait_for(self.agent.prompt(session_id=session_id, prompt=blocks), PATIENCE)
        await asyncio.sleep(0)  # The SDK hands on each notification in a task.
        return reply.stop_reason

    def typed(self, text):
        """An editor shows its own prompts itself."""
        block = schema.TextContentBlock(type="text", text=text)
        self.updates.append(schema.UserMessageChunk(session_update="user_message_chunk", content=block))

    def of(self, kind):
        return [each for each in self.updates if each.session_update == kind]

    def messages(self):
        """(role, text), with neighbouring chunks joined as an editor joins them."""
        joined, last = [], None
        for update in self.updates:
            if role := _ROLES.get(update.session_update):
                earlier = joined.pop()[1] if role == last else ""
                joined.append((role, earlier + update.content.text))
            last = role or (None if update.session_update == "tool_call" else last)
        return joined

    async def shows(self, text):
        await eventually(lambda: any(text in said for _, said in self.messages()))


class Neovim:
    """Notifications are kept in `notices()`. A picker takes the item whose label holds `vim.g.pick`."""

    def __init__(self, cwd):
        if not shutil.which("nvim"):
            pytest.skip("nvim is not installed")
        folders = {f"XDG_{name}_HOME": str(cwd.parent / "nvim") for name in ("STATE", "CACHE", "DATA")}
        self._process = subprocess.Popen(
            ["nvim", "--clean", "--embed", "--headless", "-n", "--cmd", f"set rtp^={PLUGIN}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env=os.environ | folders | {"PATH": f"{BIN}:{os.environ['PATH']}"},
        )
        self.lua("""
            notices = {}
            vim.notify = function(text) table.insert(notices, text) end
            vim.ui.select = function(items, options, done)
              done(vim.iter(items):find(function(item) return options.format_item(item):find(vim.g.pick, 1, true) end))
            end""")

    def __enter__(self):
        return self

    def __exit__(self, kind, *error):
        with self._process:
            try:
                assert kind or "traceback" not in (said := self.command("messages")), said
            finally:
                self._process.kill()

    def lua(self, code, *arguments):
        self._process.stdin.write(msgspec.msgpack.encode([0, 1, "nvim_exec_lua", [code, arguments]]))
        self._process.stdin.flush()
        heard = b""
        while more := self._process.stdout.read1():
            heard += more
            with contextlib.suppress(msgspec.DecodeError):
                _, _, error, result = msgspec.msgpack.decode(heard)
                assert error is None, error
                return result
        raise AssertionError("Neovim exited")

    def command(self, line):
        return self.lua("return vim.api.nvim_exec2(..., { output = true }).output", line)

    def notices(self):
        return "\n".join(self.lua("return notices"))

    def text(self, buffer="arbiter://"):
        return "\n".join(self.lua("return vim.fn.getbufline(..., 1, '$')", buffer))

    async def shows(self, text, buffer="arbiter://"):
        with contextlib.suppress(TimeoutError):
            await eventually(lambda: text in self.text(buffer))
        shown = self.text(buffer)
        assert text in shown, (shown, self.notices(), self.command("messages"))
        return shown
