import asyncio
import base64
import shutil
import subprocess
import sys
import threading

import pytest
from acp import RequestError, schema

from arbiter_protocol.methods.conversations import Get
from arbiter_protocol.methods.turns import Answer
from tests.support import seeding
from tests.support.chat import Chat
from tests.support.editors import AcpEditor
from tests.support.git import commit_all
from tests.support.home import BIN
from tests.support.script import Fail, Say, call
from tests.support.sshd import sshd
from tests.support.waiting import eventually

PNG = b"\x89PNG\r\n\x1a\n"
MCP_SERVER = """
import json, os, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "ide", "version": "1"}},
    "tools/list": {"tools": [{"name": "cursor", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "line " + os.environ["LINE"]}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        known = request["method"] in RESULTS
        body = {"result": RESULTS[request["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
"""


async def test_a_session_is_a_conversation_that_streams_cancels_fails_and_is_shared(home, model, connect):
    async with AcpEditor.start() as editor:
        session = (await editor.agent.new_session(cwd=str(home.work), mcp_servers=[])).session_id
        chat = await Chat.open(await connect(), int(session))
        assert chat.state.conversation.cwd == str(home.work)

        model.script(Say("Hello there", reasoning="Greet them."))
        source = schema.TextResourceContents(uri="file:///a%20b.py", text="print(1)")
        picture = schema.ImageContentBlock(
            type="image", data=base64.b64encode(PNG).decode(), mime_type="image/png"
        )
        embedded = schema.EmbeddedResourceContentBlock(type="resource", resource=source)
        assert await editor.prompt(session, "See", embedded, picture) == "end_turn"
        # A slow step, such as scaling the image, shows as a thought too.
        (kind, thought), reply = editor.messages()
        assert (kind, thought.endswith("Greet them."), reply) == ("thought", True, ("agent", "Hello there"))
        asked = (await chat.history())[0]
        assert asked.text == "See /a b.py"
        assert [each.media_type for each in asked.attachments] == ["text/plain", "image/png"]

        await chat.turn("from a terminal")
        await editor.shows("echo: from a terminal")
        assert editor.messages()[2] == ("user", "from a terminal")
        await eventually(
            lambda: "Scripted Title" in [each.title for each in editor.of("session_info_update")]
        )

        model.script(Say("Half", hold=threading.Event()))
        prompt = asyncio.create_task(editor.prompt(session, "long"))
        await editor.shows("Half")
        await editor.agent.cancel(session)
        assert await prompt == "cancelled"
        assert editor.messages()[-1][1].endswith("Half\n\n> Interrupted.")

        model.script(Fail(400, "No such model."))
        with pytest.raises(RequestError, match="No such model"):
            await editor.prompt(session, "fail")

        model.script(Say("Goes", hold=(hold := threading.Event()), rest=" on"))
        prompt = asyncio.create_task(editor.prompt(session, "last"))
        await editor.shows("Goes")
    await asyncio.gather(prompt, return_exceptions=True)
    hold.set()
    await chat.until(lambda state: state.entries[-1].text == "Goes on")


async def test_sessions_are_listed_loaded_whole_and_take_slash_commands(home, connect):
    texts = [f"m{n}" for n in range(1100)] + ["big " * 100_000]
    with seeding.database(home) as db:
        session = str(seeding.thread(db, texts, cwd=str(home.work), title="Mine"))
        others = [seeding.thread(db, ["x"], cwd="/elsewhere") for _ in range(120)]
    async with AcpEditor.start() as editor:
        agent = editor.agent
        listed = (await agent.list_sessions(cwd=str(home.work))).sessions
        assert [(each.session_id, each.title) for each in listed] == [(session, "Mine")]
        assert (
            len((await agent.list_sessions(cursor=(await agent.list_sessions()).next_cursor)).sessions) == 21
        )
        for unknown in ("999", "abc"):
            with pytest.raises(RequestError) as refusal:
                await agent.load_session(cwd=str(home.work), session_id=unknown, mcp_servers=[])
            assert refusal.value.code == -32002

        loaded = await agent.load_session(cwd=str(home.work), session_id=session, mcp_servers=[])
        assert editor.messages() == [(("user", "agent")[n % 2], text) for n, text in enumerate(texts)]
        assert loaded.modes.current_mode_id == "index"
        with pytest.raises(RequestError, match="no agent nobody"):
            await agent.set_session_mode(session_id=session, mode_id="nobody")

        [offered] = await eventually(lambda: editor.of("available_commands_update"))
        assert {"tokens", "compact", "chat"} <= {each.name for each in offered.available_commands}
        for line, reply in [("/tokens", "No tokens used yet."), ("/nonsense", "There is no /nonsense.")]:
            assert await editor.prompt(session, line) == "end_turn"
            assert reply in editor.messages()[-1][1]
        editor.answers = ["no"]
        await editor.prompt(session, f"/chat purge {others[0]}")
        assert len(editor.questions) == 1 and await (await connect()).call(Get(others[0]))
        await editor.prompt(session, "/chat new Fresh")
        await editor.prompt(session, "hello")
        assert editor.messages()[-1][1].endswith("echo: hello")
        assert home.sql("SELECT message_count FROM threads ORDER BY conversation_id DESC")[0] == (2,)


async def test_tools_permissions_and_the_editors_mcp_servers(home, model, client):
    variable = schema.EnvVariable(name="LINE", value="42")
    server = schema.McpServerStdio(
        name="ide", command=sys.executable, args=["-c", MCP_SERVER], env=[variable]
    )
    async with AcpEditor.start() as editor:
        session = (await editor.agent.new_session(cwd=str(home.work), mcp_servers=[server])).session_id
        chat = await Chat.open(client, int(session))

        model.script(call("write", path="a.txt", content="one\n"), Say("Done."))
        editor.answers = ["allow"]
        await editor.prompt(session, "write")
        [started], finished = editor.of("tool_call"), editor.of("tool_call_update")[-1]
        assert (started.title, started.kind) == ("write a.txt", "edit")
        assert (finished.tool_call_id, finished.status) == (started.tool_call_id, "completed")
        assert (finished.content[0].path, finished.content[0].new_text) == (str(home.work / "a.txt"), "one\n")

        model.script(call("shell", command="touch denied", network=True), Say("Fine."))
        editor.answers = ["deny"]
        await editor.prompt(session, "run")
        assert "touch denied" in editor.questions[-1][0].content[-1].content.text
        assert editor.of("tool_call_update")[-1].status == "failed" and not (home.work / "denied").exists()

        [tool] = [name for name in model.requests[-1].tools if "cursor" in name]
        model.script(call(tool), Say("Seen."))
        editor.questions.clear()
        prompt = asyncio.create_task(editor.prompt(session, "where am I?"))
        [(asked, _)] = await eventually(lambda: editor.questions)
        await client.call(Answer((await chat.until(lambda state: state.approvals)).approvals[0].id, "allow"))
        assert await prompt == "end_turn"
        await eventually(lambda: editor.withdrawn == [asked.tool_call_id])
        assert "line 42" in editor.of("tool_call_update")[-1].content[0].content.text

        commit_all(home.work)
        model.script(*(call("write", path=name, content="x") for name in "bc"), call(tool))
        editor.questions, editor.answers = [], ["auto-conversation", "deny"]
        await editor.prompt(session, "write twice")
        assert [each.kind for each, _ in editor.questions] == ["edit", "other"]
        await editor.prompt(session, "/permissions plan")
        model.script(call(tool), Say("A plan."), Say("Carried out."))
        await editor.prompt(session, "plan")
        assert "`plan`" in editor.of("tool_call_update")[-1].content[0].content.text
        await editor.prompt(session, "/accept")
        await eventually(lambda: editor.messages()[-1][1].endswith("Carried out."))


@pytest.mark.torture
def test_acpx_runs_a_prompt_with_a_tool(home, model):
    if not shutil.which("acpx"):
        pytest.skip("acpx is not installed: npm install -g acpx")
    model.script(call("write", path="a.txt", content="one\n"), Say("Written by acpx."))
    command = ["acpx", "--agent", f"{BIN / 'arbiter'} acp", "--approve-all", "exec", "write a file"]
    done = subprocess.run(command, cwd=home.work, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0 and "Written by acpx." in done.stdout, done
    assert (home.work / "a.txt").read_text() == "one\n"


async def test_resuming_replays_nothing_and_closing_stops_only_the_editors_own_turn(chat, home, model):
    await chat.turn("earlier")
    session, cwd = str(chat.id), str(home.work)
    async with AcpEditor.start() as editor:
        await editor.agent.resume_session(cwd=cwd, session_id=session)
        model.script(Say("Mine", hold=threading.Event()))
        prompt = asyncio.create_task(editor.prompt(session, "go"))
        await editor.shows("Mine")
        assert editor.messages() == [("agent", "Mine")]
        await editor.agent.close_session(session_id=session)
        assert await prompt == "cancelled"
        await chat.until(lambda state: not state.turn)
        with pytest.raises(RequestError):
            await editor.prompt(session, "closed")

        model.script(Say("Theirs", hold=(hold := threading.Event()), rest=" goes on"))
        await chat.send("from a terminal")
        await editor.agent.resume_session(cwd=cwd, session_id=session)
        await editor.shows("Theirs")
        await editor.agent.close_session(session_id=session)
        hold.set()
        await chat.until(lambda state: state.entries[-1].text == "Theirs goes on")


async def test_over_ssh_the_editors_folder_and_servers_stay_here(
    daemon, home, connect, tmp_path, monkeypatch
):
    server = schema.McpServerStdio(name="ide", command="false", args=[], env=[])
    with sshd(tmp_path, home) as command:
        monkeypatch.setenv("ARBITER_SSH", command)
        async with AcpEditor.start("--ssh", "box") as editor:
            session = (await editor.agent.new_session(cwd=str(home.work), mcp_servers=[server])).session_id
            assert await editor.prompt(session, "hi") == "end_turn"
            await editor.shows("Not using ide")
            await editor.shows("echo: hi")
    assert (await (await connect()).call(Get(int(session)))).cwd == ""
