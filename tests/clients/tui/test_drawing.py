import random
import threading
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from arbiter_clients.tui import tiling
from arbiter_clients.tui.display import Pastes
from arbiter_clients.tui.drawing import Area, Sheet
from arbiter_clients.tui.keys import BINDINGS
from arbiter_clients.tui.transcript.cells import width_of, wrap
from arbiter_protocol.methods.conversations import Create
from arbiter_protocol.methods.folders import CreateFolder
from tests.support.script import Say, call

WIDE = "日本語 👩‍👩‍👧‍👦 é\x1b[31m 🇯🇵 ❤️ " * 3


def assert_whole(tui):
    width, height = tui.dimensions
    assert [width_of(line) for line in tui.lines] == [width] * height, tui.screen
    assert "\x1b" not in tui.screen
    assert tui.sheet.cursor is None or tui.sheet.area.holds(*tui.sheet.cursor)


async def test_wide_characters_line_up_at_every_size(attach, client, model, home):
    await client.call(CreateFolder(WIDE))
    await client.call(Create(WIDE, str(home.work), 1))
    tui = await attach()
    await tui.turn("hi")
    model.script(Say(WIDE, calls=[("write", {"path": "a", "content": WIDE})]))
    await tui.enter(WIDE)
    await tui.sees("asks to use")
    await tui.enter(WIDE)
    await tui.paste(WIDE)
    for keys in ("Ctrl-w s", "Ctrl-w v Ctrl-w h", "Ctrl-w b m", "r", "Esc Ctrl-w o", "Delete", "Esc Esc F1"):
        await tui.resize(120, 30)
        await tui.press(keys)
        for width in (*range(1, 14), *range(14, 100, 7)):
            await tui.resize(width, (1, 2, 3, 5, 9, 15)[width % 6])
            assert_whole(tui)


async def test_random_keys_clicks_and_sizes_break_nothing(tui, model):
    chance = random.Random(5)
    model.script(Say(WIDE, hold=threading.Event()), call("write", path="a", content="b"))
    keys = [keys for name, each in BINDINGS.items() if name != "external_editor" for keys in each.keys]
    for _ in range(600):
        point = [chance.randrange(each) for each in tui.dimensions]
        match chance.randrange(12):
            case 0:
                await tui.resize(chance.randint(1, 160), chance.randint(1, 40))
            case 1:
                await tui.feed(("mouse press", chance.choice([1, 1, 4, 5]), *point))
            case 2:
                await tui.feed(("mouse drag", 1, *point))
            case 3:
                await tui.enter(chance.choice([WIDE, "y", "d", "/chat list", "/conversations", "/fork"]))
            case _:
                await tui.press(chance.choice(keys))
        assert_whole(tui)


steps = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 7), st.booleans(), st.integers(-50, 50)), max_size=15
)


@given(steps, st.integers(30, 200), st.integers(1, 60))
def test_tiles_and_borders_cover_the_area_exactly_once(steps, width, height):
    root, area = tiling.Tile(), Area(3, 0, width, height)
    for action, index, vertical, cells in steps:
        tiling.arrange(root, area)
        leaves, orient = root.leaves(), "vertical" if vertical else "horizontal"
        tile = leaves[index % len(leaves)]
        if action == 0 and len(leaves) < 8:
            root = tiling.split(root, tile, tiling.Tile(), orient)
        elif action == 1 and len(leaves) > 1:
            root = tiling.remove(root, tile)
        else:
            tiling.grow(root, tile, orient, cells)
    borders = [each.area for each in tiling.arrange(root, area) if each.orient == "vertical"]
    parts = borders + [each.area for each in root.leaves()]
    assert all(tile.weight > 0 and len(tile.children) != 1 for tile in root.walk())
    for y in range(height):
        spans = sorted((each.x, each.width) for each in parts if each.y <= y < each.y + each.height)
        assert [x for x, _ in spans] + [3 + width] == [3] + [x + wide for x, wide in spans]


@given(st.lists(st.integers(0, 60), max_size=4))
def test_pastes_are_lifted_out_however_their_bytes_are_split(cuts):
    pastes, body = Pastes(), "a\r\nb\rc\x1b[106;5ud\x1b[A 日本".encode() + b"\x1b[201~y\x1b[200~\x1b[201~"
    places = [0, *sorted(min(cut, len(body) - 13) for cut in cuts), len(body)]
    chunks = [body[start:end] for start, end in pairwise(places)]
    assert b"".join(map(pastes.sift, [b"x\x1b[200~", *chunks])) == b"x\x1b[201~y\x1b[201~"
    assert [each.text for each in pastes.whole] == ["a\nb\nc\nd\x1b[A 日本", ""]


@given(st.lists(st.text("ab日", min_size=1, max_size=9), max_size=20), st.integers(2, 20))
def test_wrapped_text_is_drawn_whole(words, width):
    sheet, rows = Sheet(width, 200), wrap([("", " ".join(words))], width)
    sheet.lines(sheet.area, rows)
    assert b"".join(sheet.text).decode().replace(" ", "") == "".join(words)
