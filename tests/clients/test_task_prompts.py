"""These tests check what goes with the prompt of a task that is started in the terminal."""

import pytest

from arbiter_clients.tui.keys import queue
from arbiter_protocol.methods.conversations import Create, List
from tests.support.chat import Chat
from tests.support.tasks import Project
from tests.support.tools import needs_bubblewrap
from tests.support.tui import Tui
from tests.support.waiting import PATIENCE, eventually

pytestmark = needs_bubblewrap


@pytest.fixture
async def tui(chat, home, monkeypatch):
    Project(home)
    monkeypatch.chdir(home.work)
    monkeypatch.setattr(queue, "_HOLD_SECONDS", PATIENCE)
    async with Tui.open(chat.id) as tui:
        yield tui


async def attached_to_prompt(client, conversation_id):
    chat = await Chat.open(client, conversation_id)
    await chat.until(lambda state: any(each.role == "user" for each in state.entries))
    [prompt] = [each for each in chat.state.entries if each.role == "user"]
    return [each.name for each in prompt.attachments]


@pytest.mark.parametrize("in_dialog", [False, True])
async def test_a_mention_in_a_paste_stays_text(tui, client, chat, in_dialog):
    if in_dialog:
        await tui.press("Ctrl-w a")
    await tui.type("Read @a.txt and ")
    await tui.paste("a log\nthat names @b.txt here\n")
    await tui.press("Enter" if in_dialog else "Ctrl-w a")
    await tui.until(lambda: tui.pane.conversation_id != chat.id)
    assert await attached_to_prompt(client, tui.pane.conversation_id) == ["a.txt"]


async def test_a_paste_stays_text_after_an_external_editor_strips_its_newline(tui, client, chat, monkeypatch):
    monkeypatch.setenv("VISUAL", "true")
    await tui.paste("a log\nthat names @b.txt here\n")
    await tui.press(tui.context.keymap.label("external_editor"))
    await tui.press("Enter")
    assert await attached_to_prompt(client, chat.id) == []


async def test_files_go_with_the_prompt_although_the_user_went_elsewhere(tui, client, home):
    other = await client.call(Create(cwd=str(home.work)))
    await tui.enter("/attach b.txt ")
    async with tui.slow_answer(Create):
        await tui.enter("/task Read @a.txt now")
        await tui.enter(f"/chat switch {other.id}")
        await tui.turn("Something else")
    [task] = [each for each in (await client.call(List())).conversations if each.task]
    assert await attached_to_prompt(client, task.id) == ["b.txt", "a.txt"]
    assert await attached_to_prompt(client, other.id) == []
    await eventually(lambda: not tui.pane.running_commands)
    assert tui.pane.conversation_id == other.id
