import time
from pathlib import Path

import pytest

from arbiter_clients.tui import reference
from arbiter_protocol.methods.conversations import Create, Get
from tests.support.chat import Chat
from tests.support.git import commit_all, needs_git, sh
from tests.support.script import Say, call
from tests.support.waiting import eventually


async def test_chat_commands_do_all_that_the_sidebar_does(attach, client, home):
    for title in ("Bread", "Paint", "Tides"):
        await client.call(Create(title))
    tui = await attach(width=80, height=40)
    for line, shown in (
        ("/chat folder new Home", "Made the folder “Home” [1]."),
        ("/chat folder rename 1 My house", "Folder 1 is now “My house”."),
        ("/chat folder move 2 1", "Moved “Paint” [2] to folder 1."),
        ("/chat folder move 1", "Moved “Tides” [3] to folder 1."),
        ("/chat folder move none", "Moved “Tides” [3] to Chats."),
        ("/chat folder list", "1   My house"),
        ("/chat list", "●  3   Tides"),
        ("/chat folder delete 1", "Removed folder 1."),
        ("/chat folder move 9", "There is no folder 9."),
        ("/chat switch 99", "There is no conversation 99."),
        ("/chat switch Bread", "Usage: /chat switch ID"),
        ("/CHAT switch #1", "Bread [1]"),
        ("/chat title Rye", "Rye [1]"),
        ("/chat delete", "Moved “Rye” [1] to the trash."),
        ("/chat trash", "1   Rye"),
        ("/chat restore 1", "Restored “Rye” [1]."),
        ("/chat new Seeds", "Seeds [4]"),
        ("/chat", "/chat folder new NAME"),
        ("/nonsense", "There is no /nonsense."),
        ("/help chat purge", "/chat purge ID — Erase"),
        ("/workspace nowhere", "nowhere is not a folder."),
        ("/chat purge 2", "Erase “Paint” [2] for good?"),
    ):
        await tui.enter(line)
        await tui.sees(shown)
    await tui.press("Enter")
    assert (await client.call(Get(2))).folder_id is None
    await tui.enter("/chat purge 2")
    await tui.press("y")
    await tui.sees("Erased “Paint” [2].")
    await eventually(lambda: home.sql("SELECT id FROM conversations WHERE id < 4") == [(1,), (3,)])


async def test_help_lists_commands_and_keys(tui):
    await tui.press("F1")
    await tui.type("split side")
    assert tui.selected == "Ctrl-w v Split the pane side by side"
    await tui.press("Esc Ctrl-w ?")
    await tui.enter("rewind files")
    assert tui.pane.composer.text == "/rewind "
    await tui.press("Ctrl-c")
    await tui.enter("/keys")
    await tui.type("zoom")
    assert tui.selected.startswith("Ctrl-w z") and "(zoom)" in tui.selected
    await tui.press("Ctrl-c")
    await tui.enter("/quit")
    assert tui.context.done.is_set()


async def test_search_follows_the_keys_filters_by_project_and_jumps_to_the_message(attach, client, home):
    old = await Chat.open(client, title="Old", cwd=str(home.work))
    await (await Chat.open(client, title="Far", cwd="")).turn("call elsewhere")
    await old.turn("call foo.bar( at the 喫茶店")
    for number in range(40):
        await old.turn(f"filler {number}")
    tui = await attach((await client.call(Create("New", str(home.work)))).id)
    await tui.enter("/chat search zebra")
    await tui.sees("Nothing matches.")
    await tui.press("Ctrl-u")
    await tui.type("cal")
    await tui.sees("Old [1] · user", "call foo.bar( at the", f"{home.work.name}  {time.strftime('%Y-%m-%d')}")
    await tui.type("l elsewhere")
    await tui.sees("Far [2] · user", "Old [1] · user · partial")
    marked = (
        text
        for row in tui.canvas.content()
        for style, _, text in row
        if "match" in getattr(style, "layers", [])
    )
    assert set(marked) == {b"call", b"elsewhere"}
    await tui.press("Tab")
    await tui.loses("Far [2]")
    assert "all projects" not in tui.screen and "Old [1]" in tui.screen
    await tui.press("Esc Ctrl-w /")
    await tui.enter("echo 喫茶")
    await tui.sees("Old [1]", "┃  echo: call foo.bar(")


async def test_fork_branches_after_any_message_and_sees_past_a_summary(attach, client, model):
    chat = await Chat.open(client, title="Trunk")
    for number in range(12):
        await chat.turn(f"step {number};")
    tui = await attach()
    await tui.enter("/compact")
    await chat.until(lambda state: state.entries[-1].role == "summary")
    before = await chat.history()
    await tui.enter("/fork")
    await tui.enter("echo step 1;")
    await tui.enter("")
    await tui.sees("Trunk (fork) [2]", "which is unchanged")
    await tui.turn("branch")
    assert [text for _, text in model.requests[-1].messages][-2:] == ["echo: step 11;", "branch"]

    await tui.enter("/chat switch 1")
    await tui.enter("/find echo: step 1;")
    await tui.press("Ctrl-w f")
    await tui.turn("early")
    assert [text for _, text in model.requests[-1].messages][::2] == ["step 0;", "step 1;", "early"]
    assert await chat.history() == before


async def test_rewind_offers_to_restore_files_and_says_what_it_did(attach, client, model, home):
    chat = await Chat.open(client, title="Job", cwd=str(home.work))
    await chat.turn("turn 1")
    for number, name in enumerate(("a.txt", "b.txt"), 2):
        model.script(call("write", path=name, content="agent"), Say("ok"))
        await chat.turn(f"turn {number}\nsecond line", allow=["write"])
    (home.work / "b.txt").write_text("mine")
    before, tui = await chat.history(), await attach()

    await tui.press("Ctrl-w r Down Enter")
    await tui.sees("Put back 1 file")
    await tui.press("Esc")
    assert (tui.pane.conversation_id, tui.pane.composer.text) == (chat.id, "")

    await tui.press("Ctrl-w r Down Enter")
    await tui.sees("Put back 1 file", "delete  a.txt", "Left alone", "b.txt: someone else changed it")
    await tui.press("n")
    await tui.sees("No files were restored.", "Job (fork) [2]")
    assert tui.pane.composer.text == "turn 2\nsecond line" and (home.work / "a.txt").exists()
    assert [each.text for each in tui.pane.mirror.state.entries] == ["turn 1", "echo: turn 1"]

    await tui.click("Job   ")
    await tui.enter(f"/rewind {before[1].id}")
    assert "is not one of yours" in tui.screen
    await tui.enter(f"/rewind {before[2].id}")
    await tui.press("y")
    await tui.sees("Restored 1 file", "Left alone", "b.txt")
    assert tui.pane.composer.text == "turn 2\nsecond line"
    assert {each.name: each.read_text() for each in home.work.iterdir()} == {"b.txt": "mine"}
    assert await chat.history() == before

    tui.pane.composer.editor.set_text("")
    await tui.enter("/rewind undo")
    await tui.sees("restore a.txt")
    await tui.press("y")
    await tui.sees("Put back 1 file as before the rewind.")
    assert (home.work / "a.txt").read_text() == "agent"


@needs_git
async def test_rewind_undoes_a_command_and_pages_a_long_list(attach, client, model, home):
    commit_all(home.work, {f"src/file{number:02}": "text" for number in range(50)})
    sh(home.work, "git branch spike")
    chat = await Chat.open(client, cwd=str(home.work))
    model.script(call("shell", command="rm -rf src; git branch -D spike"))
    await chat.turn("tidy", allow=["shell"])
    tui = await attach()

    await tui.enter("/rewind 1")
    await tui.sees("Put back 50 files", "? restore src/file00", "recovered/spike", "more lines")
    await tui.press("PgDn PgDn PgDn PgDn")
    await tui.sees("? restore src/file49")
    await tui.press("y")
    await tui.sees("Restored 50 files", "recovered/spike")
    assert not sh(home.work, "git status --porcelain")


@pytest.mark.parametrize(("path", "text"), reference.pages().items(), ids=list(reference.pages()))
def test_the_generated_pages_are_current(path, text):
    assert (Path(__file__).parents[3] / path).read_text() == text, f"Run `{reference.REGENERATE}`."
