"""A conversation as a test drives it."""

import asyncio

from arbiter_protocol.methods.conversations import Create, History
from arbiter_protocol.methods.turns import Send, Wait
from tests.support.waiting import PATIENCE


class Chat:
    @classmethod
    async def open(cls, client, conversation_id=None, **create):
        chat = cls()
        chat.client, chat.events = client, []
        chat.id = conversation_id or (await client.call(Create(**create))).id
        chat.mirror = await client.attach(chat.id, chat.events.append)
        return chat

    @property
    def state(self):
        return self.mirror.state

    async def call(self, method, *arguments, **fields):
        """Call a method whose first param is the conversation's id."""
        return await self.client.call(method(self.id, *arguments, **fields))

    async def send(self, text, **fields):
        return (await self.call(Send, text, **fields)).turn_id

    async def wait(self, turn_id):
        return await asyncio.wait_for(self.call(Wait, turn_id), PATIENCE)

    async def turn(self, text, **fields):
        """Send, and return the turn's state once it has ended."""
        return await self.wait(await self.send(text, **fields))

    async def until(self, condition):
        return await asyncio.wait_for(self.mirror.until(condition), PATIENCE)

    async def history(self):
        entries, more = [], True
        while more:
            page = await self.call(History, limit=1000, before=entries[0].id if entries else None)
            entries, more = page.entries + entries, page.more
        return entries

    async def said(self):
        """(role, text) of every message and tool result."""
        return [
            (each.role, each.text)
            for each in await self.history()
            if each.role in ("user", "assistant", "tool")
        ]
