"""How long another client waits while a very large message goes to the model."""

import base64
import io
import random

import aiohttp
import orjson
from PIL import Image

from tests.bench import corpus
from tests.bench.pinger import pinging
from tests.bench.run import group
from tests.bench.script import Script
from tests.bench.table import OURS, Goal, Row
from tests.bench.wide.suite import HTTP_PORT, Listening

_SCRIPT = Script(seed=6)
_SUBSCRIBERS = 3


def _prompt(size):
    """One emoji makes Python keep four bytes for each character, which is the slowest case."""
    lines = "\n".join(corpus.sentence(random.Random(number)) for number in range(2000)).encode()
    text = (lines * (size // len(lines) + 1))[:size].decode(errors="ignore")
    return f"{text} \N{PARTY POPPER} {_SCRIPT.prompt}"


def _png(size):
    side, file = int((size / 3) ** 0.5), io.BytesIO()
    Image.frombytes("RGB", (side, side), random.randbytes(side * side * 3)).save(
        file, "PNG", compress_level=0
    )
    return base64.b64encode(file.getvalue()).decode()


@group
async def large_message(run):
    """a ping while a very large prompt or image is sent"""
    prompt, image = _prompt(run.size(30 * 10**6)), _png(run.size(20 * 10**6))
    async with run.arbiter(kind=Listening) as ours, pinging(ours.socket) as take:
        await run.warm(ours, 2)
        token = (await ours.run("arbiterctl", "token", "create", "default")).strip()
        subscribers = [await ours.connect() for _ in range(_SUBSCRIBERS)]

        async def by_socket(thread, text, contents):
            files = [{"name": "large", "data": each} for each in contents]
            await ours.link.call("turn.send", conversation_id=thread, text=text, attachments=files)

        async def by_http(thread, text, images):
            parts = [{"type": "image", "source": {"type": "base64", "data": each}} for each in images]
            body = io.BytesIO(orjson.dumps({"message": [{"type": "text", "text": text}, *parts]}))
            url = f"http://127.0.0.1:{HTTP_PORT}/v1/conversations/{thread}/messages"
            async with aiohttp.request(
                "POST", url, data=body, headers={"Authorization": f"Bearer {token}"}
            ) as reply:
                assert _SCRIPT.last_word in await reply.text()

        async def longest_ping(send, text, images):
            thread = await ours.link.new_thread()
            for each in subscribers:
                await each.follow(thread)
            heard = [each.expect(thread) for each in subscribers]
            await take()
            await send(thread, text, images)
            for each in heard:
                await each.check(_SCRIPT)
            return max(await take())

        for what, text, images in (("30 MB prompt", prompt, []), ("20 MB image", _SCRIPT.prompt, [image])):
            for way, send in (("the socket", by_socket), ("HTTP", by_http)):
                slowest = await longest_ping(send, text, images)
                yield Row(
                    f"Longest ping during a turn with a {what}, by {way} (ms)", {OURS: slowest}, Goal(100)
                )
        text_file = base64.b64encode(_prompt(run.size(20 * 10**6)).encode()).decode()
        slowest = await longest_ping(by_socket, _SCRIPT.prompt, [text_file])
        yield Row(
            "Longest ping during a turn with a 20 MB text file, by the socket (ms)",
            {OURS: slowest},
            Goal(100),
        )
