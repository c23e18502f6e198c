import threading

from arbiter_protocol.methods.conversations import Create, Get
from arbiter_protocol.methods.folders import CreateFolder
from tests.support import seeding
from tests.support.chat import Chat
from tests.support.script import Fail, Say, call
from tests.support.waiting import eventually


def titles(tui):
    return [" ".join(row.partition("now")[0].split()) for row in tui.sidebar]


async def furnish(client):
    await client.call(CreateFolder("Home"))
    for title, folder_id in (("Bread", 1), ("Paint", None), ("Tides", None)):
        await client.call(Create(title, folder_id=folder_id))


async def test_keys_walk_the_tree_and_open_in_this_pane_only(attach, client):
    await furnish(client)
    tui, other = await attach(), await attach()
    tree = ["Folders", "[-] Home", "│ Bread", "Chats", "▸Tides", "Paint"]
    await tui.sees("Bread")
    assert titles(tui) == ["+ New conversation", *tree, "All conversations", "Trash"]

    await tui.press("Ctrl-w v Ctrl-w b")
    visited = []
    for key in ("k", "Up", "Ctrl-p", "k", "k", "Down", "j", "Ctrl-n", "j", "End", "Home", "PgDn", "PgUp"):
        await tui.press(key)
        visited.append(tui.selected.removesuffix(" now").split()[-1])
    new = "conversation"
    assert visited[:9] == ["Bread", "Home", new, "Trash", "conversations", "Trash", new, "Home", "Bread"]
    assert visited[9:] == ["Trash", new, "Trash", new]

    await tui.press("j Enter")
    await other.sees("[+] Home")
    assert "Bread" not in other.screen + (await attach()).screen
    await tui.press("Enter")
    await tui.sees("Bread")
    await tui.press("j Enter h i")
    assert [pane.conversation_id for pane in tui.app.panes.all] == [3, 1] and "› hi" in tui.screen
    assert other.pane.conversation_id == 3
    await tui.click("Paint")
    assert "Paint [2]" in tui.screen
    await tui.press("Ctrl-w b Esc")
    assert not tui.selected


async def test_new_conversations_go_in_the_selected_folder(attach, client, home):
    await furnish(client)
    tui = await attach()
    await tui.sees("Bread")
    folders = []
    for keys in ("Home j n", "n", "Home Enter", "n", "Home j m n"):
        await tui.press(f"Ctrl-w b {keys}")
        made = await client.call(Get(tui.pane.conversation_id))
        folders.append((made.id, made.folder_id, made.cwd))
    assert folders == [(n, folder, str(home.work)) for n, folder in enumerate([1, 1, None, None, 1], 4)]
    await tui.press("Ctrl-w n")
    assert "Untitled [9]" in tui.screen


async def test_the_menus_rename_move_and_delete(attach, client):
    await furnish(client)
    tui, other = await attach(), await attach()
    await tui.press("Ctrl-w b j m")
    assert all(each in tui.screen for each in ("o  Open", "r  Rename", "v  Move to…", "d  Delete"))
    await tui.press("j Enter Ctrl-u")
    await tui.enter("Shed 日本語")
    await tui.press("m v Enter")
    await other.sees("│ Shed 日本語")
    assert tui.selected.startswith("│ Shed")
    await tui.press("m v Down Enter m o")
    assert "Shed 日本語 [2]" in tui.screen and "│ Shed" not in tui.screen

    await tui.press("Ctrl-w b f")
    await tui.enter("Work")
    assert tui.selected == "[-] Work"
    await tui.press("Home m")
    assert tui.selected == "f New folder"
    await tui.press("Enter")
    await tui.enter("Play")
    await tui.press("Home j m")
    assert all(each in tui.screen for each in ("Rename", "New chat here", "Delete folder"))
    await tui.press("r")
    await tui.enter("stead")
    await other.sees("[-] Homestead", "[-] Work", "[-] Play")
    await tui.press("m d")
    await tui.press("Enter")
    assert "Homestead" in tui.screen
    await tui.press("m d")
    await tui.press("y")
    await other.until(
        lambda: titles(other)[2:8] == ["[-] Work", "[-] Play", "Chats", "▸Tides", "Shed 日本語", "Bread"]
    )

    await tui.sees("Bread")
    await tui.press("End k k m d")
    assert "Move “Bread” [1] to the trash?" in tui.screen
    await tui.press("y")
    await other.loses("Bread")
    await tui.press("Delete")
    await tui.press("y")
    await other.loses("Shed")


async def test_the_trash_restores_and_purges_after_naming_the_title(attach, client, home):
    await furnish(client)
    tui = await attach()
    await tui.enter("/chat delete 1")
    await tui.enter("/chat delete 2")
    await tui.click("Trash")
    assert tui.selected.startswith("Paint")
    await tui.press("Enter r")
    await tui.until(lambda: tui.selected.startswith("Bread"))
    await tui.press("Delete")
    assert "Erase “Bread” [1] for good?" in tui.screen
    await tui.press("Enter Enter p")
    await tui.press("y")
    await tui.sees("The trash is empty.")
    left = [("Paint", 0), ("Tides", 0)]
    await eventually(lambda: home.sql("SELECT title, deleted_at FROM conversations") == left)


async def test_rows_show_what_unwatched_conversations_are_doing_and_ring(attach, client, model, home):
    away = await Chat.open(client, title="Away", cwd=str(home.work))
    await client.call(Create("Here"))
    tui, hold = await attach(2), threading.Event()
    model.script(Say("working", hold=hold))
    await away.send("go")
    await tui.until(lambda: "Away ◐" in titles(tui))
    hold.set()
    await tui.until(lambda: "Away ✓" in titles(tui))
    await tui.turn("watched")
    assert tui.alerts == ["“Away” [1] has finished."]
    await tui.click("Away")
    await away.until(lambda state: not state.conversation.unseen)

    await tui.feed("focus out")
    model.script(call("fetch", url=model.root))
    await away.send("again")
    await tui.until(lambda: "▸Away !" in titles(tui))
    assert tui.alerts[1:] == ["“Away” [1] needs approval."]


async def test_long_lists_are_fetched_only_as_far_as_they_are_seen(home, attach):
    with seeding.database(home) as db:
        for number in range(1, 1001):
            seeding.thread(db, [], title=f"Chat {number}")
    tui = await attach(height=50)
    assert len(tui.app.window.sidebar.rows) < 110
    while "Chat 870 " not in tui.screen:
        await tui.feed(("mouse press", 5, 3, 3))
    assert len(tui.app.window.sidebar.rows) < 310
    await tui.press("Ctrl-w b")
    while tui.selected != "Trash":
        await tui.press("PgDn")
    await tui.press("k k")
    assert tui.selected == "Chat 1 now" and len(tui.app.window.sidebar.rows) == 1005

    await tui.press("Ctrl-w o")
    while not tui.selected.startswith("Chat 1 "):
        await tui.press("End")
    assert len(tui.context.dialog.items) == 1000


async def test_a_failed_or_interrupted_turn_is_not_shown_as_finished(attach, client, model, home):
    failing = await Chat.open(client, title="Failing")
    asking = await Chat.open(client, title="Asking", cwd=str(home.work))
    await client.call(Create("Here"))
    tui = await attach(3)
    model.script(Fail(400, "no"), call("fetch", url=model.root))
    await failing.send("go")
    await tui.until(lambda: "Failing ✗" in titles(tui))
    assert tui.alerts == ["“Failing” [1] has failed."]
    await asking.send("go")
    await tui.until(lambda: "Asking !" in titles(tui))
    home.kill()
    home.start()
    await tui.until(lambda: "Asking ■" in titles(tui))
    await tui.press("Ctrl-w o")
    assert "✓" not in tui.screen
