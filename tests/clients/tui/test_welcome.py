import asyncio
import tomllib

from arbiterd.store import meta
from tests.support import seeding


async def test_the_first_run_offers_a_model_and_enter_takes_the_embedded_one(attach, home):
    (home.path / "config.toml").write_text("")
    tui = await attach()
    await tui.sees("Choose a model")
    offered = tui.selected
    assert offered.startswith("local/")
    await tui.enter("jake's question")
    await tui.sees("› jake's question")
    assert tomllib.loads((home.path / "config.toml").read_text())["model"] == offered
    again = await attach()
    await again.press("x")
    assert "Choose a model" not in again.screen


async def test_notices_show_once_and_an_idle_client_does_not_paint(home, attach):
    with seeding.database(home) as db:
        meta.add_notice(db, "Your history was converted.")
    await (await attach()).sees("Your history was converted.")
    second = await attach()
    await second.turn("hello")
    await second.sees("Scripted Title")
    assert "converted" not in second.screen
    await asyncio.sleep(0.4)
    frames = second.frames
    await asyncio.sleep(0.3)
    assert second.frames == frames
