"""These tests check what a prompt leaves behind when it is stopped or refused."""

import asyncio

import pytest
from acp import RequestError, schema

from arbiter_protocol.methods.conversations import Delete, Restore
from tests.support.chat import Chat
from tests.support.editors import AcpEditor
from tests.support.tasks import Project
from tests.support.tools import long_sleep, needs_bubblewrap, running
from tests.support.waiting import eventually


async def new_session(editor, home):
    return (await editor.agent.new_session(cwd=str(home.work), mcp_servers=[])).session_id


@needs_bubblewrap
async def test_stop_cancels_the_set_up_of_this_sessions_task_and_sends_nothing(daemon, model):
    project = Project(daemon)
    async with AcpEditor.start() as editor:
        started = []
        for seconds in (long_sleep(), long_sleep()):
            project.configure(setup=f"sleep {seconds}")
            session = await new_session(editor, daemon)
            started.append((session, seconds, asyncio.create_task(editor.prompt(session, "/task Add one"))))
            await eventually(lambda seconds=seconds: running(seconds))
        for session, seconds, prompt in reversed(started):
            assert running(seconds)
            await editor.agent.cancel(session)
            assert await prompt == "cancelled"
            await eventually(lambda seconds=seconds: not running(seconds))

        # This Stop comes before the task has an id.
        block = schema.TextContentBlock(type="text", text="/task Add two")
        reply, _ = await asyncio.gather(
            editor.agent.prompt(session_id=session, prompt=[block]), editor.agent.cancel(session)
        )
        assert reply.stop_reason == "cancelled"
        assert daemon.sql("SELECT * FROM tasks") == [] and model.requests == []

        project.configure()
        assert await editor.prompt(session, "/task Add three") == "end_turn"
        await editor.shows("echo: Add three")


async def test_attached_files_outlast_a_refusal_but_the_prompts_own_do_not(client, home):
    for name in ("kept.txt", "dropped.txt"):
        (home.work / name).write_text(name)
    source = schema.TextResourceContents(uri="file:///own.py", text="print(1)")
    async with AcpEditor.start() as editor:
        session = await new_session(editor, home)
        chat = await Chat.open(client, int(session))
        for line in (home.work / "dropped.txt", "--clear", home.work / "kept.txt"):
            await editor.prompt(session, f"/attach {line}")
        await chat.call(Delete)
        with pytest.raises(RequestError, match="trash"):
            await editor.prompt(
                session, "See", schema.EmbeddedResourceContentBlock(type="resource", resource=source)
            )
        await chat.call(Restore)
        await editor.prompt(session, "See again")
        assert [each.name for each in (await chat.history())[0].attachments] == ["kept.txt"]
