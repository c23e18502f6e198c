import threading

from msgspec.structs import replace

from arbiter_clients.connection.mirror import Mirror
from arbiter_clients.tui.transcript import layout
from arbiter_protocol import events
from arbiter_protocol.types import Attachment, Conversation, Entry, ToolCall
from tests.support import seeding
from tests.support.chat import Chat
from tests.support.script import Say, call
from tests.support.widgets import Screen, painted


class Played:
    """A mirror that a test feeds with events itself."""

    def __init__(self, **size):
        self.mirror = Mirror(0, 50)
        self.mirror.apply(events.Snapshot(Conversation(0, "", None, "tui", "", 0, 0, 0, 0)))
        self.screen = Screen(None, self.mirror, **size)
        self.view = self.screen.view
        self._ids = iter(range(1, 10**6))

    def add(self, role, text, agent="index", status="complete", **fields):
        self.mirror.apply(
            events.EntryAdded(Entry(next(self._ids), agent, role, text, status, turn_id=1, **fields))
        )

    def lines(self):
        return [row.strip() for row in self.screen.rows() if row.strip()]


async def seeded(home, connect, texts, **screen):
    with seeding.database(home) as db:
        conversation_id = seeding.thread(db, texts)
    home.start()
    chat = await Chat.open(await connect(), conversation_id)
    return chat, Screen(chat.client, chat.mirror, **screen)


async def test_a_turn_reads_as_it_happens_and_then_folds():
    play = Played(height=30)
    play.mirror.apply(events.TurnStarted(1, "index"))
    play.add("user", "List them", attachments=(Attachment("a.png", "image/png", 2048, ""),))
    play.mirror.apply(events.Progress("reasoning", "index", "", "Use ls."))
    assert play.lines() == ["▌ List them", "▌ + a.png · 2.0kB", "▸ Thinking…", "Use ls."]

    calls = (ToolCall("a", "shell", '{"command": "ls"}'), ToolCall("b", "edit", '{"path": "x.py"}'))
    play.add("assistant", "", reasoning="Use ls.", tool_calls=calls)
    play.mirror.apply(events.Progress("output", "index", "a", "\x1b[32mkale\x1b[0m\n10%\r99%"))
    assert play.lines()[2:] == ["▸ Thought  Use ls.", "● shell ls", "kale", "99%", "○ edit x.py"]

    play.add("tool", "kale\nleek\n", call_id="a", tool="shell")
    play.add("tool", "Changed.", call_id="b", tool="edit", diff="--- a\n+++ b\n@@ -1 +1 @@\n-old\n+new\n")
    play.mirror.apply(events.Delta("Two **se"))
    assert play.lines()[3:] == [
        *["✓ shell ls · 2 lines", "✓ edit x.py · +1 −1", "1 -old", "1 +new", "Two **se"]
    ]
    play.view.toggle_folds()
    assert play.lines()[2:8] == [
        "▾ Thought",
        "Use ls.",
        "✓ shell ls · 2 lines",
        "command: ls",
        "kale",
        "leek",
    ]


async def test_other_agents_and_what_is_no_message_are_marked():
    play = Played(height=40)
    play.mirror.apply(events.TurnStarted(1, "index"))
    play.add("user", "How far apart?", "gardener", depth=1)
    play.mirror.apply(events.Progress("text", "gardener", "", "45 cm"))
    assert play.lines() == ["┆ → gardener", "┆ How far apart?", "┆", "┆ gardener", "┆ 45 cm"]

    play.add("assistant", "45 cm", "gardener", depth=1)
    play.add("assistant", "Half a", status="interrupted")
    play.add("tool", "No such file.", tool="read", status="failed")
    play.add("summary", "They spoke of kale.")
    play.add("trim", "Shortened old output.")
    play.add("reset", "Cleared what index sees.")
    play.add("notice", "The server \x1b]0;x\x07is down.", status="failed")
    play.view.note("rejoined", "marker")
    assert play.lines()[5:] == [
        *["Half a", "■ interrupted", "✗ read", "No such file.", "── ▸ earlier messages summarised ──"],
        *[
            "── Shortened old output ──",
            "── Cleared what index sees ──",
            "The server ␛]0;x␇is down.",
            "── rejoined ──",
        ],
    ]
    for width in range(1, 81):
        play.view.toggle_folds()
        assert len(painted(play.view.layout(width, width % 7 + 1), width, width % 7 + 1)) == width % 7 + 1


async def test_the_view_stays_put_through_new_text_a_resize_a_snapshot_and_the_finished_entry():
    play = Played(height=8)
    play.mirror.apply(events.TurnStarted(1, "index"))
    text = " ".join(f"w{n}" for n in range(400))
    play.mirror.apply(events.Delta(text))
    play.screen.rows()
    play.view.page(-1)
    before = play.lines()
    play.mirror.apply(events.Delta("\n\nmore" * 30))
    assert play.lines() == before and not play.view.following

    play.screen.size = (33, 5)
    assert before[0].split()[0] in play.lines()[0].split()
    play.screen.size = (60, 8)
    play.mirror.apply(replace(play.mirror.state))
    assert play.lines() == before
    play.add("assistant", text + "\n\nmore" * 30)
    assert play.lines() == before
    play.view.scroll(3)
    assert play.lines()[0] == before[3]
    play.view.scroll(1000)
    assert play.view.following and play.lines()[-1] == "more"


async def test_an_entry_is_selected_unfolded_and_copied():
    play = Played()
    play.add("tool", "secret output", tool="shell")
    play.add("assistant", "Try\n```sh\nls\n```\nor\n```\n\tpwd\n```")
    assert [await play.view.copy_text(n) for n in (1, 2, 3)] == ["\tpwd\n", "ls\n", None]
    play.view.select(-1)
    play.view.select(-1)
    play.view.toggle_folds()
    assert play.view.selected_entry().role == "tool"
    assert play.lines()[:2] == ["┃  ✓ shell · 1 line", "┃    secret output"]
    assert await play.view.copy_text() == "secret output"
    play.view.select(1)
    play.view.select(1)
    assert play.view.selected_entry() is None


async def test_an_unfolded_call_hides_no_part_of_its_arguments():
    play = Played()
    play.add("assistant", "", tool_calls=(ToolCall("a", "shell", r'{"command": "rm x;\rls \u001b[1m"}'),))
    play.add("tool", "", call_id="a", tool="shell")
    play.view.toggle_folds()
    assert play.lines()[1:] == ["command: rm x;␍ls ␛[1m"]


async def test_a_pane_that_is_never_painted_holds_a_bounded_number_of_entries():
    play = Played()
    for n in range(2500):
        play.add("user", f"m{n}")
    assert len(play.view._window.entries) <= 700
    assert play.lines()[-1] == "▌ m2499"


async def test_fifty_thousand_messages_scroll_jump_and_are_searched(home, connect):
    texts = [f"message {n}." for n in range(50_000)]
    texts[7] = texts[49_000] = "a Needle(s) here"
    chat, screen = await seeded(home, connect, texts)
    view = screen.view
    assert screen.text().endswith("message 49999.")
    view.to_top()
    assert (await screen.shows("message 0.")).startswith(" ▌ message 0.")
    view.scroll(2 * 1500)
    assert (await screen.shows("message 1500.")).startswith(" ▌ message 1500.")
    assert len(view._window.entries) <= 700

    await chat.turn("while reading")
    assert screen.text().startswith(" ▌ message 1500.")
    assert await view.jump(25_001) and not await view.jump(10**9)
    assert "┃▌ message 25000." in screen.rows()

    found = []
    for _ in range(3):
        assert await view.find("needle(S", backwards=True)
        found.append(view.selected_entry().id)
        assert "a Needle(s) here" in screen.text()
    assert found == [49_001, 8, 49_001]
    view.to_bottom()
    await screen.shows("echo: while reading")


async def test_find_matches_what_a_call_is_about(tui, model, home):
    (home.work / "leeks.txt").write_text("Sow in March.")
    model.script(call("read", path="leeks.txt"), Say("Read it."))
    await tui.enter("go")
    await tui.sees("✓ read leeks.txt", "Read it.")
    await tui.enter("/find LEEKS")
    assert "No match" not in tui.screen and tui.pane.transcript.selected_entry().tool == "read"
    await tui.press("F3")
    assert "No match" not in tui.screen and tui.pane.transcript.selected_entry().tool == "read"


async def test_a_five_megabyte_message_is_fetched_when_its_end_is_seen_and_laid_out_only_there(home, connect):
    text = "".join(f"Paragraph {n} of a *very* long reply, which goes on.\n\n" for n in range(95_000))
    layout.rows.cache_clear()
    _, screen = await seeded(home, connect, ["question", text])
    await screen.shows("Paragraph 94999")
    assert layout.rows.cache_info().misses < 100
    assert await screen.view.copy_text() == text
    assert await screen.view.find("paragraph 60000 ")
    assert "Paragraph 60000 " in screen.text()
    assert not await screen.view.find("absent")


async def test_a_streamed_reply_that_is_stored_clipped_keeps_its_end_on_screen(chat, model):
    screen = Screen(chat.client, chat.mirror)
    model.script(
        Say(
            "a line\n\n" * 40_000 + "nearly",
            hold=(hold := threading.Event()),
            rest=" done",
            chunk_chars=50_000,
        )
    )
    turn_id = await chat.send("long")
    await screen.shows("nearly")
    hold.set()
    await chat.wait(turn_id)
    assert chat.state.entries[1].clipped and "nearly" in screen.text()
    assert "loading" not in await screen.shows("nearly done")


async def test_a_sibling_starts_empty_and_a_reader_keeps_their_place_over_a_reconnect(home, connect, model):
    chat, sibling = await seeded(home, connect, [f"old {n}." for n in range(300)], replay=False)
    reader = Screen(chat.client, chat.mirror)
    reader.view.scroll(-40)
    place = reader.text()
    assert sibling.text() == ""
    model.script(Say("Half", hold=threading.Event()))
    await chat.send("new")
    assert (await sibling.shows("Half")).split() == ["▌", "new", "Half"]

    home.stop()
    home.start()
    assert "old" not in await sibling.shows("■ interrupted")
    assert sibling.text().count("Half") == 1 and reader.text() == place
    sibling.view.scroll(-3)
    await sibling.shows("old 299.")
