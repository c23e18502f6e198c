import json

import pytest

from arbiter_clients.commands import table
from arbiter_clients.commands.builtin.transfer import offer_local_history
from arbiter_protocol.errors import ArbiterError
from tests.support.pasts import listed, messages


class Pane:
    """Stands where a terminal's pane would, and answers every question alike."""

    def __init__(self, chat, answer=True):
        self.client, self.conversation_id, self.answer = chat.client, chat.id, answer
        self.shown, self.asked = [], 0
        self.show = self.shown.append

    async def confirm(self, question):
        self.asked += 1
        return self.answer


async def test_a_folders_history_is_offered_once(chat, home, monkeypatch):
    async def open_in(name, answer, imported=False):
        folder = home.work / name
        folder.mkdir()
        (folder / ".conversation_history.json").write_text(json.dumps({"s": messages(name, "ok")}))
        monkeypatch.chdir(folder)
        pane = Pane(chat, answer)
        if imported:
            await table.run(pane, "/import .")
        await offer_local_history(pane)
        await offer_local_history(pane)
        return pane.asked

    assert [await open_in("yes", True), await open_in("no", False), await open_in("done", True, True)] == [
        1,
        1,
        0,
    ]
    assert {each.title for each in (await listed(chat.client)).values()} == {"Untitled", "yes", "done"}


async def test_export_picks_a_free_name_and_import_names_what_is_wrong(chat, home, monkeypatch):
    monkeypatch.chdir(home.work)
    await chat.turn("hello")
    pane = Pane(chat)
    for line in ("/export", "/export", "/export SESSION", "/export all my history.json"):
        await table.run(pane, line)
    names = ["arbiter-1-2.md", "arbiter-1.md", "arbiter-1.session.json", "my history.json"]
    assert sorted(each.name for each in home.work.iterdir()) == names
    await table.run(pane, '/import "my history.json"')
    assert "1 already here" in pane.shown[-1]
    for line, says in (
        ("/export arbiter-1.md", "exists"),
        ("/export a/b", "Cannot write"),
        ("/import x", "no such"),
    ):
        with pytest.raises(ArbiterError, match=says):
            await table.run(pane, line)
