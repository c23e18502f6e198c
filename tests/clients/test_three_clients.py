import asyncio
import re
import threading

from tests.support.activation import SocketUnit
from tests.support.chat import Chat
from tests.support.editors import AcpEditor, Neovim
from tests.support.script import Say


def words(text):
    return re.findall(r"interrupted|(?:ask|say)-\w+", text.replace("Interrupted", "interrupted"))


async def test_a_terminal_neovim_and_an_acp_editor_agree_after_a_restart_mid_reply(
    home, model, terminal, connect
):
    model.script(Say("say-one"), Say("say-half", hold=threading.Event()), Say("say-whole"), Say("say-three"))
    with Neovim(home.work) as nvim, SocketUnit(home) as unit:
        async with AcpEditor.start() as editor:
            session = (await editor.agent.new_session(cwd=str(home.work), mcp_servers=[])).session_id
            window = terminal(f"arbiter attach {session}")
            nvim.command(f"Arbiter open {session}")
            await asyncio.to_thread(window.wait_for, "›")
            window.enter("ask-terminal")
            await nvim.shows("say-one")
            await editor.shows("say-one")

            prompt = asyncio.create_task(editor.prompt(session, "ask-editor"))
            editor.typed("ask-editor")
            await nvim.shows("say-half")
            await editor.shows("say-half")
            window.wait_for("say-half")
            assert (await asyncio.to_thread(home.run, "arbiterctl", "restart")).returncode == 0
            assert await prompt == "end_turn"

            nvim.command("Arbiter send ask-neovim")
            await editor.shows("say-three")
            expected = ["ask-terminal", "say-one", "ask-editor", "say-half", "interrupted", "say-whole"]
            expected += ["ask-neovim", "say-three"]
            assert words(window.wait_for("say-three")) == expected
            assert words(await nvim.shows("say-three")) == expected
            assert words(" ".join(text for _, text in editor.messages())) == expected

        stored = await (await Chat.open(await connect(), int(session))).history()
        assert words(" ".join(f"{entry.text} {entry.status}" for entry in stored)) == expected
        assert len(unit.started) == 2
        window.close()  # Or it would start a daemon of its own once the unit is gone.
