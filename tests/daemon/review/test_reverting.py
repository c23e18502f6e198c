"""Reverting files and sending comments, through the daemon and real git."""

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.agents import UndoRestore
from arbiter_protocol.methods.conversations import Fork, Purge
from arbiter_protocol.methods.diffs import (
    DiffComment,
    GetDiff,
    ListComments,
    RevertFile,
    SendComments,
    SetComment,
    UndoRevert,
)
from tests.support.chat import Chat
from tests.support.file_turns import files
from tests.support.git import commit_all, needs_git, sh
from tests.support.tasks import Project
from tests.support.tools import needs_bubblewrap
from tests.support.waiting import eventually

pytestmark = needs_git


@pytest.mark.parametrize("isolate", [False, pytest.param(True, marks=needs_bubblewrap)])
async def test_each_kind_of_change_is_reverted_and_comes_back(home, client, turn, isolate):
    sh(home.work, r"seq 50 > old.txt; printf '\0\1' > data; echo x > run; chmod +x run; ln -s run link")
    commit_all(home.work, {"a.bat": "one\r\n", ".gitattributes": "*.bat eol=crlf\n"})
    chat = await Chat.open(client, cwd=str(home.work), isolate=isolate)
    before = files(folder := chat.state.conversation.cwd)
    await turn(
        r"""mkdir in; mv old.txt in/new.txt; printf '\0\2' > data; rm run; ln -sf data link
            printf 'two\r\n' >> a.bat; echo > "$(printf 'odd\377')" """,
        chat=chat,
    )
    after, changed = files(folder), (await chat.call(GetDiff)).files
    assert (await chat.call(RevertFile, "in/new.txt", dry_run=True)).paths == ["old.txt", "in/new.txt"]
    assert files(folder) == after and len(changed) == 6
    for each in changed:
        await chat.call(RevertFile, each.path)
    assert files(folder) == before
    assert not isolate or chat.state.conversation.task.file_count == 0
    for method, arguments, problem in [
        (RevertFile, ["../x"], "not in the diff"),
        (UndoRestore, [], "No restore"),
    ]:
        with pytest.raises(ArbiterError, match=problem):
            await chat.call(method, *arguments)
    for _ in changed:
        await chat.call(UndoRevert)
    assert files(folder) == after
    with pytest.raises(ArbiterError, match="No revert"):
        await chat.call(UndoRevert)


async def test_a_revert_keeps_later_changes_and_the_agent_is_told_once(home, chat, turn, model, connect):
    commit_all(home.work, {"a.txt": "1\n2\n3\n4\n5\n", "b.txt": "b\n"})
    first = await turn("sed -i s/2/two/ a.txt; echo agent >> b.txt")

    async def refused():
        with pytest.raises(ArbiterError, match="A turn is running"):
            await chat.call(RevertFile, "a.txt")

    await turn("sed -i s/5/five/ a.txt", meanwhile=refused)
    sh(home.work, "sed -i s/3/mine/ a.txt; sed -i s/agent/mine/ b.txt; echo more >> b.txt")
    await chat.call(RevertFile, "a.txt", first.turn_id)
    assert (home.work / "a.txt").read_text() == "1\n2\nmine\n4\nfive\n"
    with pytest.raises(ArbiterError, match="would lose that"):
        await chat.call(RevertFile, "b.txt", first.turn_id)
    await chat.call(RevertFile, "a.txt")
    assert (home.work / "a.txt").read_text() == "1\n2\nmine\n4\n5\n"

    home.kill()
    home.start()
    chat = await Chat.open(await connect(), chat.id)
    for text in ("next", "and again"):
        await chat.turn(text)
    assert ["".join(each.notes).count("The user reverted") for each in model.requests[-2:]] == [2, 2]
    sh(home.work, "echo later >> a.txt")
    with pytest.raises(ArbiterError, match=r"a\.txt is left alone: someone else changed it"):
        await chat.call(UndoRevert)


@needs_bubblewrap
async def test_a_task_and_its_fork_keep_what_the_user_changed_in_the_checkout(home, client):
    project = Project(home)
    task = await project.task(client, "sed -i s/2/two/ a.txt; git commit -qam two")
    fork = await Chat.open(client, (await task.call(Fork)).id)
    for chat in (task, fork):
        folder = chat.state.conversation.cwd
        sh(folder, "sed -i s/3/mine/ a.txt; echo mine >> b.txt")
        await chat.call(RevertFile, "a.txt")
        assert sh(folder, "head -3 a.txt") == "1\n2\nmine"
        with pytest.raises(ArbiterError, match="Nothing is left to revert"):
            await chat.call(RevertFile, "b.txt")
    await task.land()
    with pytest.raises(ArbiterError, match="has landed"):
        await task.call(RevertFile, "a.txt")


async def test_comments_outlast_a_kill_and_go_as_one_message(home, client, connect, model):
    commit_all(home.work, {"sub/a.py": ""})
    chat = await Chat.open(client, cwd=str(home.work / "sub"))
    for each in (
        DiffComment("1", "sub/b.py", "Split this."),
        DiffComment("2", "sub/a.py", "A draft", 7, 8),
        DiffComment("2", "sub/a.py", "Why?", 7, 8, "new", "+```\n+x"),
        DiffComment("3", "sub/a.py", "Keep it.", 2, 2, "old", "-y"),
        DiffComment("4", "sub/a.py", "Never mind"),
        DiffComment("4", "sub/a.py", " "),
    ):
        await chat.call(SetComment, each)
    home.kill()
    home.start()
    chat = await Chat.open(await connect(), chat.id)
    await chat.wait((await chat.call(SendComments)).turn_id)
    assert (await chat.said())[0][1] == (
        f"Please address my review comments on your changes. Paths start at {home.work}.\n\n"
        "sub/a.py:2 (as numbered before your change)\n```diff\n-y\n```\nKeep it.\n\n"
        "sub/a.py:7-8\n````diff\n+```\n+x\n````\nWhy?\n\n"
        "sub/b.py\nSplit this."
    )
    assert (await chat.call(ListComments)).comments == []
    with pytest.raises(ArbiterError, match="no comments"):
        await chat.call(SendComments)
    await chat.call(SetComment, DiffComment("5", "a", "private"))
    await chat.call(Purge)
    await eventually(lambda: home.sql("SELECT * FROM diff_comments") == [])


async def test_a_deleted_line_goes_back_before_the_line_that_the_user_edited(home, chat, turn):
    commit_all(home.work, {"a.py": "check(f)\ndelete(f)\n"})
    await turn("sed -i 1d a.py")
    (home.work / "a.py").write_text("delete(f, now)\n")
    await chat.call(RevertFile, "a.py")
    assert (home.work / "a.py").read_text() == "check(f)\ndelete(f, now)\n"
