import os
from pathlib import Path
from urllib.parse import quote

import pytest

from arbiter_clients.tui.editor import clipboard, syntax
from arbiter_protocol.methods.conversations import Create, Purge
from arbiter_protocol.methods.daemon import Flush
from arbiter_protocol.methods.turns import Send
from arbiter_protocol.methods.views import RememberInput
from tests.support.skills import put
from tests.support.tools import running
from tests.support.waiting import eventually

PNG = b"\x89PNG\r\n\x1a\n"
LONG = "".join(f"line {number} of a long paste\n" for number in range(1000))


def last_prompt(tui):
    return [each for each in tui.pane.state.entries if each.role == "user"][-1]


async def sent(tui):
    """Press Enter, and return the message once its turn has ended."""
    count = tui.pane.state.conversation.message_count
    await tui.press("Enter")
    await tui.until(lambda: tui.pane.state.conversation.message_count == count + 2)
    return last_prompt(tui)


async def test_a_typed_command_runs_and_shows_in_every_window(attach, model, home):
    tui = await attach()
    other = await attach(tui.pane.conversation_id)
    await tui.type("!seq 101 140; sleep 100")
    await tui.sees("Runs in your shell")
    await tui.press("Enter")
    await other.sees("▌ !seq 101 140", "▸ earlier output", "140", "Esc stops it")
    await tui.enter("!echo second")
    await tui.sees("still running", "› !echo second")
    await other.press("Esc")
    await tui.sees("■ Stopped by the user", "▸ 25 earlier lines")
    await tui.press("Enter")
    await other.sees("  second")
    assert not model.requests

    await tui.type("\\!touch typed")
    assert (await sent(tui)).text == "!touch typed"
    await tui.paste("!touch pasted")
    assert (await sent(tui)).text == "!touch pasted"
    tui.pane.fill("!touch rewound")
    assert (await sent(tui)).text == "!touch rewound"
    assert not os.listdir(home.work)


async def test_one_popup_offers_files_and_commands(attach, model, home):
    for name in ("src/main.py", "src/my notes.md", "config/a.toml", ".env"):
        put(home.work / name, f"Text of {name}")
    put(home.work / ".claude/commands/code-review.md", "---\ndescription: Looks it over\n---\nReview $1.")
    tui = await attach()
    await tui.type("mail me@src about @mnot")
    await tui.press("Tab")
    await tui.type("and @sr")
    await tui.until(lambda: tui.selected == "src/")
    await tui.press("Enter")
    await tui.until(lambda: tui.selected == "src/main.py")
    await tui.press("Down Up Enter")
    await tui.type("@.env, in ")
    await tui.paste("@config\n# comment\nclass A: ...")
    prompt = await sent(tui)
    assert prompt.text.startswith('mail me@src about @"src/my notes.md" and @src/main.py @.env, in @config\n')
    assert [each.name for each in prompt.attachments] == ["src/my notes.md", "src/main.py"]
    assert "Text of src/main.py" in str(model.requests[0].body) and "Text of .env" not in str(
        model.requests[0].body
    )
    await tui.sees(".env was not attached")

    await tui.type("/")
    await tui.sees("/attach PATH", "Send an image")
    await tui.type("de-rev")
    await tui.sees("/code-review  Looks it over")
    await tui.press("Tab")
    await tui.type("@config/")
    assert [each.name for each in (await sent(tui)).attachments] == ["config/"]
    await tui.press("Up Up")  # A recalled line opens no popup, which would take the arrows.
    assert tui.pane.composer.text == prompt.text


async def test_a_paste_that_comes_back_in_another_terminal_sends_no_outside_file(attach, home, user_home):
    put(user_home / "diary.md", "Dear diary")
    put(home.work / "a.txt", "Text of a")
    first = await attach()
    await first.type("See @a.txt and ")
    await first.paste('a log\nthat names @"~/"diary.md here')
    await first.until(lambda: "here" in first.pane.state.draft)

    tui = await attach()
    await tui.press("Ctrl-u Ctrl-y")
    assert "diary.md here" in tui.pane.composer.text
    assert [each.name for each in (await sent(tui)).attachments] == ["a.txt"]
    await tui.sees("may have come from a paste: ~/diary.md")
    await tui.press("Up")
    assert [each.name for each in (await sent(tui)).attachments] == ["a.txt"]

    await tui.paste("one\ntwo")
    await tui.type(" @~/diary.md please")
    assert [each.name for each in (await sent(tui)).attachments] == ["~/diary.md"]
    await tui.press("Up")
    assert [each.name for each in (await sent(tui)).attachments] == ["~/diary.md"]


async def with_draft_from_another_terminal(attach, pasted):
    first = await attach()
    await first.paste(pasted)
    await first.until(lambda: first.pane.state.draft == pasted)
    return await attach()


@pytest.mark.parametrize(
    ("pasted", "typed"), [("a log\n@~/diary.md here", "Why: "), ("a log\nx` @~/diary.md `here", "`")]
)
async def test_typing_before_a_pasted_mention_sends_no_outside_file(attach, user_home, pasted, typed):
    put(user_home / "diary.md", "Dear diary")
    tui = await with_draft_from_another_terminal(attach, pasted)
    await tui.press("Ctrl-a")
    await tui.type(typed)
    assert not (await sent(tui)).attachments


async def test_typing_only_the_at_sign_again_sends_the_outside_file(attach, user_home):
    put(user_home / "diary.md", "Dear diary")
    tui = await with_draft_from_another_terminal(attach, "a log\n@~/diary.md here")
    await tui.press("Ctrl-a Delete")
    await tui.type("@")
    await tui.press("Ctrl-e")
    assert [each.name for each in (await sent(tui)).attachments] == ["~/diary.md"]


@pytest.mark.parametrize(
    ("log", "path"),
    [("a log", "~/diary.md"), ("no rule for `all'", "~/diary.md"), ("a log", "~/diary.md.old")],
)
async def test_a_mention_typed_after_a_paste_sends_only_its_own_file(attach, user_home, log, path):
    put(user_home / "diary.md", "Dear diary")
    put(user_home / "diary.md.old", "Old diary")
    tui = await with_draft_from_another_terminal(attach, f"{log}\n@~/diary.md here")
    await tui.type(f" @{path} ")
    assert [each.name for each in (await sent(tui)).attachments] == [path]


async def test_a_mention_completed_with_tab_sends_the_outside_file(attach, user_home):
    put(user_home / "diary.md", "Dear diary")
    tui = await with_draft_from_another_terminal(attach, "a log\n@~/diary.md")
    await tui.press("Ctrl-a Ctrl-k")
    await tui.type("@~/dia")
    await tui.press("Left Right Tab")  # Moving the cursor closes the popup.
    await tui.until(lambda: tui.pane.composer.text.endswith("@~/diary.md "))
    assert [each.name for each in (await sent(tui)).attachments] == ["~/diary.md"]


async def test_files_are_listed_ahead_only_for_a_user_who_mentions_them(attach, home):
    def is_listing():
        children = " ".join(map(Path.read_text, Path(f"/proc/{home.process.pid}/task").glob("*/children")))
        return any(str(pid) in children.split() for pid in running("arbiterd.mentions.search_child"))

    tui = await attach()
    await tui.type("mail me@example.com")
    await sent(tui)
    await tui.client.call(Flush())
    tui = await attach()
    await tui.type("Hello")
    await sent(tui)
    assert not is_listing()
    await tui.client.call(RememberInput("Explain @README"))
    await tui.client.call(Flush())
    tui = await attach()
    await tui.type("Explain")
    await eventually(is_listing)


async def test_a_long_paste_is_folded_only_on_the_screen(attach, home):
    tui = await attach()
    await tui.type("see ")
    await tui.paste(LONG)
    await tui.sees("› see [Pasted text 1: 1,000 lines]", "Alt-o unfold")
    await tui.until(lambda: tui.pane.state.draft == f"see {LONG}")
    await tui.press("Alt-o")
    await tui.sees("line 999 of")
    await tui.press("Alt-o")
    await tui.sees("[Pasted text 1")
    assert (await sent(tui)).text == f"see {LONG}"
    await tui.press("Up")
    await tui.sees("› see [Pasted text 1")
    assert (await attach()).context.history.lines == [f"see {LONG}"]

    huge = [letter * 800_000 for letter in "abc"]
    for text in ("short", *huge):
        await tui.client.call(RememberInput(text, tui.pane.conversation_id))
    await tui.client.call(Flush())
    assert (await attach()).context.history.lines == ["short", *huge[1:]]


async def test_dropped_and_copied_images_are_attached(attach, home, tmp_path, monkeypatch):
    tui = await attach()
    shot = tmp_path / "my shot.PNG"
    shot.write_bytes(PNG)
    await tui.paste(f"'{shot}' ")
    await tui.sees("attached my shot.PNG")
    await tui.paste(f"{tmp_path}/gone.png")
    assert tui.pane.composer.text == f"{tmp_path}/gone.png" and len(tui.pane.uploads) == 1

    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    await tui.press("Ctrl-c Ctrl-v")
    await tui.sees("wl-paste or xclip")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for program, desktop in (("xclip", "DISPLAY"), ("wl-paste", "WAYLAND_DISPLAY")):
        answers = f"*TARGETS|--list-types) echo text/plain; echo image/png;; *image/png) cat '{shot}';;"
        put(tmp_path / program, f'#!/bin/sh\ncase "$*" in {answers} esac')
        (tmp_path / program).chmod(0o755)
        monkeypatch.setenv(desktop, "test")
        await tui.press("Ctrl-c Ctrl-v")
        assert [(each.name, each.data) for each in tui.pane.uploads] == [("clipboard.png", PNG)]


async def test_attach_looks_where_tab_does_outside_the_workspace(attach, client, home, tmp_path, monkeypatch):
    made = await client.call(Create(cwd=str(home.work)))
    (tmp_path / "shot.png").write_bytes(PNG)
    (home.work / "shore.png").write_bytes(PNG)
    monkeypatch.chdir(tmp_path)
    tui = await attach(made.id)
    await tui.type("/attach sho")
    await tui.press("Tab Enter")
    await tui.sees("attached shot.png")


async def test_a_purge_leaves_no_line_in_an_open_terminal(attach, client):
    kept, doomed = [await client.call(Create(title)) for title in ("Kept", "Doomed")]
    typist = await attach(doomed.id)
    await typist.turn("private words")
    await client.call(Send(doomed.id, "private, from an older client"))
    await client.call(RememberInput("private, from an older client"))
    tui = await attach(kept.id)
    await tui.turn("public words")
    await tui.type("draft")
    await tui.press("Ctrl-p Ctrl-p Ctrl-p")
    assert tui.pane.composer.text == "private words"
    await client.call(Purge(doomed.id))
    await tui.sees("› draft")
    await typist.until(lambda: not typist.context.history.lines)
    await tui.until(lambda: tui.context.history.lines == ["public words"])
    for each in (tui, typist):
        await each.press("Ctrl-_ Ctrl-_")
        assert "private" not in each.pane.composer.text


@pytest.mark.parametrize(
    ("pasted", "paths"),
    [
        ("/a/b c.png", ["/a/b c.png"]),
        ("/a/b\\ c.jpg ", ["/a/b c.jpg"]),
        ("/a/it's.png", ["/a/it's.png"]),
        ("\"/a/b c.png\" '/d.webp'", ["/a/b c.png", "/d.webp"]),
        (f"file://{quote('/a/é #.gif')}\r\nfile://localhost/b.jpeg\r\n", ["/a/é #.gif", "/b.jpeg"]),
        ("see /a/b.png", []),
        ("b.png", []),
        ("/a/b.txt", []),
        (" ", []),
    ],
)
def test_image_paths_are_read_as_terminals_drop_them(pasted, paths):
    assert clipboard.image_paths(pasted) == paths


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("@a and (@b/c.py) @a", ["a", "b/c.py)"]),
        (syntax.as_mention('a "b" \\c') + " x", ['a "b" \\c']),
        ("me@example.com, a @ b, \\@a", []),
        ("` @a` ```\n@b\n``` @c", ["c"]),
        ("@cache\ndef f(): ...", []),
    ],
)
def test_mentions_start_a_word_outside_code(text, paths):
    assert syntax.mentions(text) == paths
