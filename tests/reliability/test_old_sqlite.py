import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiterd.store.opening import open_for_writing
from tests.support.script import Say, call
from tests.support.waiting import wait_until
from tests.support.wire import Wire

# `.ci/run` installs this.
LIBRARY = Path(
    os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "arbiter/ci-sqlite-3.37/lib/libsqlite3.so.0"
)


@pytest.fixture
def wire(home):
    """A connection to a daemon that runs on SQLite 3.37."""
    if not LIBRARY.exists():
        pytest.skip("SQLite 3.37 is not installed")
    preload = {"LD_PRELOAD": str(LIBRARY)}
    probe = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    if not subprocess.check_output(probe, env=os.environ | preload).startswith(b"3.37."):
        pytest.skip("this Python has its own SQLite built in")
    home.start(**preload)
    with Wire() as opened:
        yield opened


def test_the_features_work_on_the_oldest_supported_sqlite(wire, home, model):
    model.script(call("todo", action="list"), Say("Penguins swim.", prompt_tokens=70))
    here = {"conversation_id": wire.call("conversation.create", title="Birds")["id"]}
    for turn in [wire.call("turn.send", **here, text=text) for text in ("Tell me of penguins", "And auks")]:
        assert wire.call("turn.wait", **here, **turn)["state"] == "complete"
    assert "mock/scripted" in str(wire.call("conversation.usage", **here))
    assert (
        wire.call("conversation.search", query="Where do the birds go swimming?", project="/")["hits"] == []
    )
    assert wire.call("conversation.search", query="Where do the birds go swimming?")["hits"]

    memory = wire.call("memory.add", type="user", title="Likes penguins", content="Emperors, mostly")
    assert "Emperors" in str(wire.call("memory.search", q="penguin"))
    wire.call("memory.delete", entry_id=memory["id"])
    wire.call("folder.create", name="Zoo")
    wire.call("schedule.create", schedule="in 1 second", message="ping")
    wait_until(lambda: home.sql("SELECT 1 FROM task_runs WHERE status = 'succeeded'"))

    exported = home.work / "birds.json"
    exported.write_text(home.run("arbiterctl", "export", here["conversation_id"], "--format", "json").stdout)
    for each in (wire.call("conversation.fork", **here)["id"], here["conversation_id"]):
        wire.call("conversation.purge", conversation_id=each)
    assert wire.call("conversation.search", query="swimming")["hits"] == []
    traces = (
        b"enguin",
        b"mperor",
        b"irds",
    )  # An index leaves out the start that a word shares with the last.
    wait_until(
        lambda: not any(word in each.read_bytes() for word in traces for each in home.path.glob("*.db*"))
    )
    assert home.run("arbiterctl", "import", exported).returncode == 0
    assert wire.call("conversation.search", query="swimming")["hits"]
    assert wire.call("daemon.status")["failing_work"] == {}


def test_an_older_sqlite_is_named_with_the_fix_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(ArbiterError, match=r"needs SQLite 3\.37 .* uses 3\.34\.1.*uv tool install"):
        open_for_writing(str(tmp_path / "tenants.db"))
    assert not any(tmp_path.iterdir())
