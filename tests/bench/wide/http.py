import asyncio
import contextlib

import aiohttp
import orjson

from tests.bench import corpus
from tests.bench.wide import work
from tests.bench.wide.projects import make_project, prepare_approval
from tests.bench.wide.suite import HTTP_PORT, interface


@contextlib.asynccontextmanager
async def _api(ours):
    """Give a function that makes a request, and returns the response's text."""
    token = (await ours.run("arbiterctl", "token", "create", "default")).strip()
    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(f"http://127.0.0.1:{HTTP_PORT}/v1/", headers=headers) as session:

        async def ask(method, path, **body):
            async with session.request(method, path, json=body or None) as response:
                text = await response.text()
                assert response.ok, text
                return text

        yield ask


@interface
async def through_http(ours, step):
    """the HTTP API"""
    long, usual = (f"conversations/{ours.ids[name]}" for name in ("long", "usual"))
    async with _api(ours) as ask:
        await step("list", ask("GET", "conversations"))
        await step("first page", ask("GET", f"{long}/messages"))
        assert orjson.loads(await step("search", ask("GET", f"search?q={corpus.COMMON_WORD}")))["hits"]
        turns = [(name, script.prompt, script) for name, script in work.TURNS.items()]
        for name, prompt, script in [*turns, ("1 MB message", work.PASTE, work.PASTED)]:
            assert script.last_word in await step(name, ask("POST", f"{usual}/messages", message=prompt))
        await step("add a memory", ask("POST", "memory/entries", type="user", title="Likes tea"))
        await step("search memory", ask("GET", f"memory/entries?q={corpus.COMMON_WORD}"))
        await step("delete the long thread", ask("DELETE", long))


@interface
async def through_project_http(ours, step):
    """work on a git project, by the HTTP API"""
    thread = f"conversations/{await ours.link.new_thread(cwd=make_project(ours))}"
    asking = await prepare_approval(ours)
    async with _api(ours) as ask:

        def send(message):
            return ask("POST", f"{thread}/messages", message=message)

        assert work.SHORT.last_word in await step("first turn", send(work.SHORT.prompt))
        assert work.SHORT.last_word in await step("run a skill", send(f"/skill-0 {work.SHORT.marker}"))
        turn = asyncio.create_task(send(asking.prompt))
        while not (approvals := orjson.loads(await ask("GET", "approvals"))["approvals"]):
            assert not turn.done(), turn.result()
            await asyncio.sleep(0.01)
        allow = ask("POST", f"approvals/{approvals[0]['id']}", decision="allow")
        assert asking.last_word in (await step("approve a command", asyncio.gather(allow, turn)))[1]
        await step("change permissions", ask("PATCH", thread, permissions="auto"))
