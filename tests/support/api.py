"""A client of a test daemon's HTTP API, and a surface for slash commands."""

import contextlib
import json
import re

import aiohttp

from arbiter_clients.commands.table import run
from arbiter_protocol.methods.tokens import CreateToken
from tests.support.waiting import wait_until

LISTEN = '[http]\nlisten = "127.0.0.1:0"'


def address(home):
    return "http://" + wait_until(lambda: re.findall(r"HTTP API is listening on (\S+)", home.log()))[-1]


class Api:
    def __init__(self, session, token):
        self.session, self.token = session, token

    async def __call__(self, line, body=None, status=None, **headers):
        """The reply as JSON, as a list of (event, data), or as text. Any success passes unless `status` is set."""
        verb, path = line.split(maxsplit=1)
        async with self.session.request(verb, path, json=body, headers=headers) as response:
            text = await response.text()
        assert response.status == status or (status is None and response.ok), (line, response.status, text)
        if response.content_type == "text/event-stream":
            return [(name, json.loads(data)) for name, data in re.findall(r"event: (.*)\ndata: (.*)\n", text)]
        return json.loads(text) if response.content_type == "application/json" else text


@contextlib.asynccontextmanager
async def api_of(home, client, tenant):
    token = (await client.call(CreateToken(tenant))).token
    async with aiohttp.ClientSession(address(home), headers={"Authorization": f"Bearer {token}"}) as session:
        yield Api(session, token)


class Typist:
    """Types slash commands in a conversation, and agrees to whatever is asked."""

    agent = "index"

    def __init__(self, chat):
        self.client, self.conversation_id, self.shown = chat.client, chat.id, []

    async def __call__(self, line):
        self.shown.clear()
        await run(self, line)
        return "\n".join(self.shown)

    def show(self, text):
        self.shown.append(text)

    def use(self, agent):
        self.agent = agent

    async def confirm(self, question):
        return True

    async def switch(self, conversation_id, entry_id=None):
        self.conversation_id = conversation_id
