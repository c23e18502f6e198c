import os
import random
import re
import signal
import threading
from pathlib import Path

import pytest

from tests.support import seeding
from tests.support.script import Say
from tests.support.waiting import wait_until

READY = "› Message index"


def client_pid(window):
    shell = window.tmux("display", "-p", "#{pane_pid}").strip()
    return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())


def record(window, path):
    window.tmux("pipe-pane", f"cat > {path}")
    return lambda: path.read_text(errors="replace") if path.exists() else ""


def test_two_terminals_share_a_live_reply_and_a_kill_loses_nothing(terminal, model, home):
    hold = threading.Event()
    model.script(
        Say("The first half", hold=hold, rest=" and the rest."), Say("Cut short", hold=threading.Event())
    )
    first = terminal()
    first.wait_for(READY)
    first.enter("a question")
    first.wait_for("The first half")
    second = terminal()
    second.wait_for("The first half")
    hold.set()
    second.wait_for("The first half and the rest.")
    second.enter("another")
    second.enter("queued behind")
    first.wait_for("queued queued behind")
    wait_until(lambda: "Cut short" in str(home.sql("SELECT * FROM partials")))

    first.type("an unsent draft")
    first.wait_for("› an unsent draft")
    first.close()
    wait_until(lambda: home.sql("SELECT text FROM drafts") == [("an unsent draft",)])
    home.kill()
    screen = second.wait_for("held queued behind")
    assert "Cut short" in screen and "/continue" in screen
    second.wait_for("› an unsent draft")
    second.close()
    terminal().wait_for("› an unsent draft")


def test_panes_folders_the_navigator_and_the_mouse(terminal, daemon):
    window = terminal()
    window.wait_for(READY)
    window.enter("/chat title First")
    window.enter("hello")
    window.wait_for("echo: hello")
    window.keys("C-w", "v", "C-w", "b", "f", "Work", "Enter", "n", "/chat title Second", "Enter")
    column = window.wait_for("│▸Second").splitlines()[5].rindex("│")
    window.type(f"\x1b[<0;{column + 1};6M\x1b[<32;{column - 9};6M\x1b[<0;{column - 9};6m")
    wait_until(lambda: window.screen().splitlines()[5].rindex("│") == column - 10, window.screen)
    window.keys("C-w", "o", "fir", "Enter")
    window.wait_for("── rejoined ──")
    window.keys("C-d")
    window.wait_for("exited with 0")
    screen = terminal().wait_for("echo: hello")
    assert screen.count("First [1]") == 2 and screen.count("echo: hello") == 1
    assert screen.splitlines()[5].rindex("│") == column - 10


def test_a_paste_is_one_draft_whatever_its_size(terminal, daemon, model):
    window = terminal()
    window.wait_for(READY)
    for extended in ("off", "on", "always"):
        window.tmux("set", "-s", "extended-keys", extended)
        window.paste(f"{extended} one\n\ttwo\nthree\n")
        assert re.search(rf"› {extended} one\n.* two\n.* three\n", window.wait_for("three"))
        window.keys("C-c")
        window.wait_for(READY)
    assert model.requests == []
    text = "a line of 日本語 in a big paste\n" * 30_000 + "the end"
    window.paste(text)
    window.keys("Enter")
    wait_until(lambda: model.requests)
    assert model.requests[0].last == text


def test_a_stream_rewrites_only_its_own_rows_and_leaves_a_reader_in_place(terminal, model, home):
    with seeding.database(home) as db:
        seeding.thread(db, [f"old message {number};" for number in range(200)], title="Long")
    hold = threading.Event()
    model.script(Say("word " * 200, chunk_chars=5, delay=0.005, hold=hold, rest="more " * 100 + "Finis."))
    window = terminal()
    window.wait_for(READY)
    written = record(window, home.work / "output")
    window.enter("go")
    wait_until(lambda: window.screen().count("word") == 200, window.screen)
    assert "\x1b[2J" not in written() and written().count("old message 199;") < 25

    window.keys("PageUp", "PageUp")
    top = re.search(r"old message \d+;", window.wait_for("old message 160;"))[0]
    hold.set()
    window.resize(100, 30)
    window.wait_gone("is working")
    wait_until(lambda: re.findall(r"old message \d+;", window.screen())[:1] == [top], window.screen)
    window.keys("C-End")
    window.wait_for("Finis.")


def test_the_terminal_is_restored_however_the_client_ends(terminal, daemon, home):
    modes = "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"
    for end in (signal.SIGTERM, signal.SIGINT):
        window = terminal("stty -g > before; arbiter attach; echo code $?; stty -g > after")
        window.wait_for(READY)
        assert window.tmux("display", "-p", modes).startswith("11")
        os.kill(client_pid(window), end)
        assert "code 0" in window.wait_for("exited with")
        assert window.tmux("display", "-p", modes) == "001\n"
        assert (home.work / "before").read_text() == (home.work / "after").read_text()
    terminal("arbiter attach 99").wait_for("There is no conversation 99.\nexited with 1")
    assert "arbiter send" in home.run("arbiter", "attach").stderr


def test_the_editor_the_clipboard_the_bell_and_no_color(terminal, daemon, home):
    window = terminal("NO_COLOR=1 VISUAL='read -r more; echo $more >>' arbiter attach")
    window.wait_for(READY)
    written = record(window, home.work / "output")
    window.keys("from ", "C-x", "C-e")
    window.wait_gone("New conversation")
    window.enter("the `editor`")
    window.wait_for("› from the `editor`")
    window.keys("Enter")
    window.wait_for("echo: from the editor")
    window.enter("/copy")
    wait_until(lambda: "\x1b]52;c;ZWNobzogZnJvbSB0aGUgYGVkaXRvcmA=" in written())
    assert not re.search(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])(;\d+)*m", written())
    assert home.run("arbiter", "send", "elsewhere").returncode == 0
    window.wait_for("has finished.")
    wait_until(lambda: "\x07\x1b" in written().partition("YGVkaXRvcmA=\x07")[2])


def test_text_typed_before_the_first_frame_or_without_a_daemon_is_kept(terminal, daemon, home, model):
    window = terminal("until [ -e go ]; do sleep 0.01; done; arbiter attach")
    window.tmux("set", "-s", "extended-keys", "on")
    window.enter("early")
    window.wait_for("early")
    (home.work / "go").touch()
    window.wait_for("› early")
    home.stop()
    window.wait_for("Sending a message starts it.")
    window.keys("S-Enter", "and", "S-Space", "late")
    window.wait_for("and late")
    window.close()
    home.start()
    assert re.search(r"› early\n.*  and late\n", terminal().wait_for("and late"))
    assert model.requests == []


@pytest.mark.torture
@pytest.mark.parametrize("seed", range(3))
def test_random_keys_clicks_and_sizes_in_a_real_terminal_meet_no_fault(terminal, daemon, seed):
    chance, window = random.Random(seed), terminal()
    window.wait_for(READY)
    keys = "Enter Escape Tab Up Down PageUp End DC BSpace F1 F3 C-o C-r C-y M-Up M-w M-q M-s y n m f d"
    chords = [f"C-w {each}" for each in "bbtsonvhwczfr/<+=id"] + ["C-c Left"]  # Ctrl-c twice would quit.
    lines = [
        "日本 **語**",
        "/chat delete",
        "/chat purge 1",
        "/chat search echo",
        "/find e",
        "/rewind",
        "/reset",
    ]
    for _ in range(800):
        match chance.randrange(10):
            case 0:
                window.resize(chance.randint(2, 160), chance.randint(2, 45))
            case 1:
                place = f"{chance.choice([0, 0, 32, 64, 65])};{chance.randint(1, 99)};{chance.randint(1, 30)}"
                window.type(f"\x1b[<{place}M")
            case 2 | 3:
                window.enter(chance.choice(lines))
            case _:
                window.keys(*chance.choice(keys.split() + chords).split())
    window.resize(120, 60)
    os.kill(client_pid(window), signal.SIGTERM)
    screen = window.wait_for("exited with")
    assert "exited with 0" in screen, screen
