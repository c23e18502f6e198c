import asyncio
import contextlib
import shutil
from pathlib import Path

from tests.bench import seed
from tests.bench.peers.base import Link, end, lines
from tests.bench.screen import Screen
from tests.bench.script import Script
from tests.bench.wide import work
from tests.bench.wide.projects import changed_task, make_project, prepare_approval
from tests.bench.wide.suite import interface
from tests.support.home import BIN

_PLUGIN = Path(__file__).parents[3] / "clients" / "nvim"


class _Editor(Link):
    def __init__(self, process):
        super().__init__()
        self._process, self.said = process, []
        self._listen(lines(process.stdout))

    async def prompt(self, session, text):
        """Return what the agent said in answer."""
        self.said.clear()
        await self.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])
        return "".join(self.said)

    async def _write(self, data):
        self._process.stdin.write(data + b"\n")

    def _event(self, message):
        if (update := message["params"].get("update", {})).get("sessionUpdate") == "agent_message_chunk":
            self.said.append(update["content"]["text"])


@contextlib.asynccontextmanager
async def _acp_editor(ours):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        BIN / "arbiter", "acp", stdin=pipe, stdout=pipe, env=ours.full_environment(), start_new_session=True
    )
    editor = _Editor(process)
    try:
        yield editor
    finally:
        await editor.close()
        await end(process)


@interface
async def through_acp(ours, step):
    """the Agent Client Protocol"""
    place = {"cwd": str(ours.work), "mcpServers": []}
    async with _acp_editor(ours) as editor:
        await step("start", editor.call("initialize", protocolVersion=1))
        await step("list", editor.call("session/list"))
        await step(
            "load the long thread", editor.call("session/load", sessionId=str(ours.ids["long"]), **place)
        )
        session = (await step("new session", editor.call("session/new", **place)))["sessionId"]
        turns = [(name, script.prompt, script) for name, script in work.TURNS.items()]
        for name, text, script in [*turns, ("1 MB message", work.PASTE, work.PASTED)]:
            assert script.reply in await step(name, editor.prompt(session, text))


@interface
async def through_project_acp(ours, step):
    """work on a git project, by the Agent Client Protocol"""
    place = {"cwd": make_project(ours), "mcpServers": []}
    task = str(await changed_task(ours, place["cwd"], "amended"))
    async with _acp_editor(ours) as editor:
        await editor.call("initialize", protocolVersion=1)
        session = (await editor.call("session/new", **place))["sessionId"]
        option = {"sessionId": session, "configId": "permissions", "value": "auto"}
        await step("change permissions", editor.call("session/set_config_option", **option))
        assert "skill-0" in await step("list skills", editor.prompt(session, "/skills"))
        skill = editor.prompt(session, f"/skill-0 {work.SHORT.marker}")
        assert work.SHORT.reply in await step("run a skill", skill)
        await step("list jobs", editor.prompt(session, "/jobs"))
        new_task = editor.prompt(session, f"/task {work.SHORT.marker}")
        assert work.SHORT.reply in await step("new task and its first turn", new_task)
        await editor.call("session/load", sessionId=task, **place)
        await step("land", editor.prompt(task, "/land"))
        assert "amended" in Path(place["cwd"], "changed/0.txt").read_text()


@contextlib.asynccontextmanager
async def _neovim(ours, step):
    """Give a function that runs an `:Arbiter` command until a word is on screen. With a name, it is timed."""
    assert shutil.which("nvim"), "Neovim is not installed"
    async with Screen.open(ours, ["nvim", "--clean", "--cmd", f"set runtimepath+={_PLUGIN}"]) as screen:

        async def command(name, line, word):
            await asyncio.sleep(0.3)
            action = screen.after(f":Arbiter {line}\r", word)
            await (step(name, action) if name else action)

        await screen.shows("[No Name]")
        yield command


@interface
async def through_neovim(ours, step):
    """the Neovim plugin, from the command to the result on screen"""
    async with _neovim(ours, step) as command:
        await command("attach to the long thread", f"open {ours.ids['long']}", seed.LAST.last_word)
        await command("switch", f"open {ours.ids['usual']}", Script(seed=1).last_word)
        for name, script in work.TURNS.items():
            await command(name, f"send {script.marker}", script.last_word)


@interface
async def through_project_neovim(ours, step):
    """work on a git project in the Neovim plugin"""
    project, asking = make_project(ours), await prepare_approval(ours)
    task = await changed_task(ours, project, "zebrawood")
    thread = await ours.link.new_thread(cwd=project)
    await ours.link.turn(thread, opening := Script(seed=1))
    async with _neovim(ours, step) as command:
        await command(None, f"open {thread}", opening.last_word)
        await command("run a skill", f"send /skill-0 {work.SHORT.marker}", work.SHORT.last_word)
        await command(None, f"send {asking.marker}", "REASON")
        await command("approve a command", "allow", asking.last_word)
        await command("task's diff", f"diff {task}", "zebrawood")
        await command("inbox", "inbox", "Type number")
