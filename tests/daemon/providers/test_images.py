"""Images in prompts and tool results, from the tool to the request."""

import json
import os
import sqlite3
from contextlib import closing
from io import BytesIO

import pytest
from PIL import Image

from arbiter_protocol.methods.context import Compact
from arbiter_protocol.methods.conversations import Create, Delete, Fork, GetAttachment, History, Purge
from arbiter_protocol.methods.transfer import Export
from arbiter_protocol.methods.turns import Send, Upload, Wait
from arbiter_protocol.types import Attachment, ToolCall
from arbiterd.agents.compaction.plan import TRIMMED_CHARS, trimming_gain
from arbiterd.agents.context import Context
from arbiterd.providers.images.child import scale
from arbiterd.tools.base import PreparedCall, Tool, ToolImage, ToolResult
from arbiterd.tools.toolbox import Toolbox
from tests.support.adapters import APIS, PNG, WEATHER, add
from tests.support.chat import Chat
from tests.support.in_process import running
from tests.support.script import Fail, Say, call


@pytest.fixture
def camera(monkeypatch):
    """Gives every agent one tool, which returns the images in this list."""
    images = [ToolImage("shot.png", PNG)]

    async def run(show):
        return ToolResult("Taken.", images=tuple(images))

    async def prepare(arguments, context):
        return PreparedCall(run)

    async def tools(*arguments, **fields):
        return {WEATHER.name: Tool(WEATHER, "read", prepare)}

    monkeypatch.setattr(Toolbox, "offer", tools)
    return images


def every_api(home):
    tables = (f'[providers.{api}-box]\napi = "{api}"\nbase_url = "{home.model.url}"\n' for api in APIS)
    home.configure(top="auto_title = false", tables="".join(tables))


async def turn(daemon, conversation_id, text="go", **fields):
    sent = await daemon.ask(Send(conversation_id, text, **fields))
    ended = await daemon.ask(Wait(conversation_id, sent.turn_id))
    assert ended.state == "complete", ended


async def test_a_tools_image_reaches_every_api_and_goes_with_a_fork_an_export_and_a_purge(
    home, model, camera
):
    every_api(home)
    camera.append(ToolImage("drawing.svg", b"<svg/>"))
    async with running(home) as daemon:
        first = (await daemon.ask(Create(cwd=str(home.work)))).id
        model.script(call(WEATHER.name))
        await turn(daemon, first)
        assert model.requests[-1].images == [PNG]
        fork = (await daemon.ask(Fork(first))).id
        await daemon.ask(Delete(first))
        await daemon.ask(Purge(first))
    async with running(home) as daemon:
        for api in APIS:
            await turn(daemon, fork, model=f"{api}-box/m")
            assert (model.requests[-1].api, model.requests[-1].images) == (api, [PNG])
        [result] = [each for each in (await daemon.ask(History(fork))).entries if each.role == "tool"]
        assert result.text.startswith("Taken.\n[drawing.svg was left out")
        assert (await daemon.ask(GetAttachment(fork, result.attachments[0].sha256))).data == PNG
        assert "- Image: shot.png" in (await daemon.ask(Export(fork, "markdown"))).text
        [exported] = json.loads((await daemon.ask(Export(fork, "json"))).text)["conversations"]
        assert [each["role"] for each in exported["entries"] if each.get("files")] == ["tool"]
        await daemon.ask(Compact(fork))
        assert "[image]" in model.summaries[-1].last
        await daemon.ask(Delete(fork))
        await daemon.ask(Purge(fork))
        await daemon.eraser.erase()
    with closing(sqlite3.connect(home.path / "tenants.db")) as db:
        assert db.execute("SELECT count(*) FROM attachments").fetchall() == [(0,)]


async def test_a_model_that_cannot_see_gets_a_line_of_text_in_place_of_a_tools_image(home, model, camera):
    model.script(call(WEATHER.name))
    model.respond = lambda seen: Fail(400, "image input is not supported") if seen.images else Say("fine")
    async with running(home) as daemon:
        await turn(daemon, (await daemon.ask(Create(cwd=str(home.work)))).id)
    role, text = model.requests[-1].messages[-1]
    assert role == "tool" and "cannot be shown" in text and text.endswith("Taken.")


def test_a_trim_takes_a_results_image_and_says_so():
    context = Context()
    add(context, "user", "look")
    add(context, "assistant", "", tool_calls=(ToolCall("a", "f", "{}"),))
    picture = Attachment("shot.png", "image/png", len(PNG), "h")
    add(context, "tool", "Taken.", call_id="a", attachments=(picture,))
    before, gain = context.size, trimming_gain(context.items(), TRIMMED_CHARS)
    add(context, "trim", "", first_kept=4, model_chars=TRIMMED_CHARS)
    [result] = context.items()[-1].results
    assert (result.text, result.images) == ("Taken.\n[The image shot.png is no longer shown.]", ())
    assert before - context.size == pytest.approx(gain, abs=100) and gain > 1000


def encoded(image, name, **options):
    output = BytesIO()
    image.save(output, name, **options)
    return output.getvalue()


def noise(side):
    return Image.frombytes("RGB", (side, side), os.urandom(3 * side * side))


@pytest.mark.filterwarnings("ignore:Image size")
def test_an_image_is_changed_only_as_far_as_some_api_needs():
    def scaled(data, most=10**6):
        made = scale(data, most)
        assert len(made.data) <= most
        return made, Image.open(BytesIO(made.data))

    assert scaled(PNG)[0].data == PNG
    made, image = scaled(encoded(Image.new("P", (9000, 90)), "PNG"))
    assert (image.size, made.note) == ((2000, 20), "was scaled from 9000x90 to 2000x20 pixels")
    for name in ("GIF", "WEBP"):
        made, _ = scaled(encoded(noise(8), name, save_all=True, append_images=[noise(8)]))
        assert (made.media_type, made.note) == ("image/png", "")
    made, image = scaled(encoded(noise(300), "PNG"), 20_000)
    assert made.media_type == "image/jpeg" and 100 < image.width < 300

    turned = Image.Exif()
    turned[0x0112] = 6  # A phone stores a photo on its side, with this tag.
    assert scaled(encoded(Image.new("CMYK", (40, 20)), "JPEG", exif=turned))[1].size == (20, 40)
    clear = noise(300).convert("RGBA")
    clear.putalpha(0)
    clear.putpixel((299, 299), (0, 0, 0, 255))
    assert scaled(encoded(clear, "PNG"), 20_000)[1].getpixel((0, 0)) == (255, 255, 255)
    assert scaled(encoded(Image.new("I;16", (2100, 9), 32768), "PNG"))[1].getpixel((0, 0)) == (128, 128, 128)
    assert "damaged" in scale(PNG[:45], 10**6).note
    assert "million pixels" in scale(encoded(Image.new("1", (11_000, 11_000)), "PNG"), 10**6).note


async def test_large_images_are_scaled_and_the_oldest_trimmed_and_the_originals_kept(
    chat, home, model, connect
):
    home.configure(top="auto_title = false", provider='api = "anthropic"')
    model.respond = lambda seen: Say("Seen.", reasoning="Looking.", prompt_tokens=1000)
    wide = encoded(Image.new("L", (9000, 90)), "PNG")
    await chat.turn("first", attachments=[Upload("wide.png", wide), Upload("cut.png", PNG[:45])])
    assert model.requests[0].last.splitlines() == [
        "[The image wide.png was scaled from 9000x90 to 2000x20 pixels.]",
        "[The image cut.png is damaged, so it is not shown.]",
        "first",
    ]
    large = encoded(noise(570), "PNG", compress_level=0)  # It has nearly 1 MiB.
    for n in range(3):
        await chat.turn(f"more {n}", attachments=[Upload(f"{n}.png", large)] * 3)
    await chat.turn("hi")
    assert [len(seen.images) for seen in model.requests] == [1, 4, 7, 3, 3]
    before = model.requests[-1]
    assert before.messages[0][1].startswith("[The image wide.png is no longer shown.]")

    home.kill()
    home.start()
    chat = await Chat.open(await connect(), chat.id)
    assert (await chat.turn("again")).state == "complete"
    assert model.requests[-1].raw.startswith(before.raw[:-2])
    history = await chat.history()
    assert [each.role for each in history].count("trim") == 1
    assert (await chat.call(GetAttachment, history[0].attachments[0].sha256)).data == wide
