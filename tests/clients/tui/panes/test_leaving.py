"""What was opened for one conversation must not act on the next one that its pane shows."""

from arbiter_protocol.methods.conversations import Delete, Get
from arbiter_protocol.methods.models import DescribeModel
from tests.support.chat import Chat
from tests.support.tasks import Project
from tests.support.tools import needs_bubblewrap


async def trash_shown(tui, client):
    """Delete the pane's conversation from another window."""
    shown = tui.pane.conversation_id
    await client.call(Delete(shown))
    await tui.until(lambda: tui.pane.conversation_id != shown)


@needs_bubblewrap
async def test_the_diff_of_a_trashed_task_closes_and_lands_nothing(attach, client, home):
    project = Project(home)
    await project.task(client, "echo unseen > other.txt")
    reviewed, before = await project.task(client, "echo seen > one.txt"), project.state()
    tui = await attach(reviewed.id)
    await tui.press("Ctrl-w d")
    await tui.sees("All changes", "+seen")
    await tui.press("f")
    await trash_shown(tui, client)
    assert not tui.context.dialogs
    await tui.press("L")
    assert (tui.pane.composer.text, project.state()) == ("L", before)


async def test_a_choice_is_never_applied_to_the_next_conversation(attach, client, home):
    chats = [await Chat.open(client, cwd=str(home.work)) for _ in range(4)]
    tui = await attach(chats[-1].id)
    await tui.enter("/permissions")
    await tui.sees("Permissions, now ask")
    await trash_shown(tui, client)
    assert not tui.context.dialogs

    async with tui.slow_answer(DescribeModel):
        await tui.enter("/model mock/other")
        await trash_shown(tui, client)
    await tui.until(lambda: not tui.pane.running_commands)
    assert (await client.call(Get(tui.pane.conversation_id))).model is None

    await tui.press("Ctrl-w a")
    await tui.type("Add one")
    await trash_shown(tui, client)
    await tui.press("Enter")
    await tui.sees("The task was not started", "› /task Add one")
