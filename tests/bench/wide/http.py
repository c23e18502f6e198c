import aiohttp

from tests.bench import corpus
from tests.bench.wide import work
from tests.bench.wide.suite import HTTP_PORT, interface


@interface
async def through_http(ours, step):
    """the HTTP API"""
    token = (await ours.run("arbiterctl", "token", "create", "default")).strip()
    headers = {"Authorization": f"Bearer {token}"}
    long, usual = (f"conversations/{ours.ids[name]}" for name in ("long", "usual"))
    async with aiohttp.ClientSession(f"http://127.0.0.1:{HTTP_PORT}/v1/", headers=headers) as session:

        async def ask(method, path, **body):
            async with session.request(method, path, json=body or None) as response:
                text = await response.text()
                assert response.ok, text
                return text

        await step("list", ask("GET", "conversations"))
        await step("first page of the long thread", ask("GET", f"{long}/messages"))
        turns = [(name, script.prompt, script) for name, script in work.TURNS.items()]
        for name, prompt, script in [*turns, ("1 MB message", work.PASTE, work.PASTED)]:
            assert script.last_word in await step(name, ask("POST", f"{usual}/messages", message=prompt))
        await step("add a memory", ask("POST", "memory/entries", type="user", title="Likes tea"))
        await step("search memory", ask("GET", f"memory/entries?q={corpus.COMMON_WORD}"))
        await step("delete the long thread", ask("DELETE", long))
