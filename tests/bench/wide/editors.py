import asyncio
import shutil
from pathlib import Path

from tests.bench import seed
from tests.bench.peers.base import Link, end, lines
from tests.bench.screen import Screen
from tests.bench.script import Script
from tests.bench.wide import work
from tests.bench.wide.suite import interface
from tests.support.home import BIN

_PLUGIN = Path(__file__).parents[3] / "clients" / "nvim"


class _Editor(Link):
    def __init__(self, process):
        super().__init__()
        self._process, self.said = process, []
        self._listen(lines(process.stdout))

    async def _write(self, data):
        self._process.stdin.write(data + b"\n")

    def _event(self, message):
        if (update := message["params"].get("update", {})).get("sessionUpdate") == "agent_message_chunk":
            self.said.append(update["content"]["text"])


@interface
async def through_acp(ours, step):
    """the Agent Client Protocol"""
    pipe, place = asyncio.subprocess.PIPE, {"cwd": str(ours.work), "mcpServers": []}
    process = await asyncio.create_subprocess_exec(
        BIN / "arbiter", "acp", stdin=pipe, stdout=pipe, env=ours.full_environment(), start_new_session=True
    )
    editor = _Editor(process)
    try:
        await step("start", editor.call("initialize", protocolVersion=1))
        await step("list", editor.call("session/list"))
        await step(
            "load the long thread", editor.call("session/load", sessionId=str(ours.ids["long"]), **place)
        )
        session = await step("new session", editor.call("session/new", **place))
        turns = [(name, script.prompt, script) for name, script in work.TURNS.items()]
        for name, text, script in [*turns, ("1 MB message", work.PASTE, work.PASTED)]:
            prompt = [{"type": "text", "text": text}]
            await step(name, editor.call("session/prompt", sessionId=session["sessionId"], prompt=prompt))
            assert script.reply in "".join(editor.said)
    finally:
        await editor.close()
        await end(process)


@interface
async def through_neovim(ours, step):
    """the Neovim plugin, from the command to the result on screen"""
    assert shutil.which("nvim"), "Neovim is not installed"
    async with Screen.open(ours, ["nvim", "--clean", "--cmd", f"set runtimepath+={_PLUGIN}"]) as screen:

        async def command(name, line, word):
            await asyncio.sleep(0.3)
            await step(name, screen.after(f":Arbiter {line}\r", word))

        await screen.shows("[No Name]")
        await command("attach to the long thread", f"open {ours.ids['long']}", seed.LAST.last_word)
        await command("switch", f"open {ours.ids['usual']}", Script(seed=1).last_word)
        for name, script in work.TURNS.items():
            await command(name, f"send {script.marker}", script.last_word)
