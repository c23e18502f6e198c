"""Markers are planted as a key, a token and a client's variable, and looked for wherever anything goes."""

import json
import os
import sys
from pathlib import Path

import pytest

from arbiter_protocol.methods.mcp import ListServers
from tests.support.chat import Chat
from tests.support.script import Fail, Raw, event
from tests.support.tools import Driver
from tests.support.wire import Wire

KEY, VARIABLE = "marker.of.the.key", "marker.of.the.variable"
SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")


def traces(home, chat):
    """All that was kept or told, apart from the files whose job is to hold a key."""
    told = [repr(chat.events)]
    commands = [("export", chat.id, "--format", each) for each in ("json", "markdown", "session")]
    for command in (*commands, ("status", "--json"), ("models",)):
        done = home.run("arbiterctl", *command)
        assert done.returncode == 0, done.stderr
        told.append(done.stdout + done.stderr)
    home.kill()  # So that the write-ahead log is read too.
    files = [each for each in home.path.rglob("*") if each.is_file()]
    kept = [each for each in files if each.name not in ("credentials.json", "openrouter_api_key")]
    return "\n".join([*told, home.log(), *(each.read_text(errors="replace") for each in kept)])


@pytest.mark.parametrize("source", ["client", "daemon", "login", "file"])
async def test_a_key_goes_only_to_its_provider_even_one_that_repeats_it(
    source, home, model, connect, monkeypatch
):
    (home.path / "config.toml").write_text(
        f'model = "openrouter/scripted"\n[providers.openrouter]\nbase_url = "{model.url}"\nretries = 1\n'
    )
    if source == "file":
        (home.path / "openrouter_api_key").write_text(f"{KEY}\n")
    home.start(**{"OPENROUTER_API_KEY": KEY} if source == "daemon" else {})
    if source == "login":
        assert KEY not in home.run("arbiterctl", "login", "openrouter", stdin=KEY).stdout
    if source == "client":
        monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    monkeypatch.setenv("INNOCENT", f"Bearer {KEY}")
    model.pages["/v1/models"] = Fail(401, f"{KEY} cannot list models")
    model.title = lambda seen: Fail(400, f"no titles for {KEY}")
    chat = await Chat.open(await connect(), cwd=str(home.work))

    assert "PATH=" in (await Driver(chat, model)("shell", command="env")).text
    assert model.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    errors = []
    for answers in (
        [Fail(401, f"Incorrect key: {KEY}")],
        [Fail(307, "moved", {"Location": f"{model.root}/?key={KEY}"})],
        [Fail(503, {"sent": [KEY]}), Raw([event({"error": {"message": f"{KEY} is busy"}})])],
        [Raw([f"<p>Sign in, {KEY}</p>".encode()])],
    ):
        model.script(*answers)
        errors.append((await chat.turn("hi")).error)
    assert all("[key]" in each for each in errors), errors
    assert not any(KEY.encode() in each.raw for each in model.seen)
    assert KEY not in "".join(errors) + traces(home, chat)


async def test_no_tool_gets_a_key_or_a_token_and_a_clients_variable_is_not_kept(
    home, model, connect, monkeypatch
):
    home.configure(provider='api_key_env = "DOORWORD"', tables='[tools]\npass_env = ["DOORWORD", "HEADER"]')
    home.start()
    token = home.run("arbiterctl", "token", "create", "default").stdout.strip()
    assert token.startswith("atr_")
    planted = {"DOORWORD": KEY, "HEADER": f"Authorization: Bearer {token}", "MINE": VARIABLE}
    for name, value in (planted | {"PATH": f"{os.environ['PATH']}:/{VARIABLE}"}).items():
        monkeypatch.setenv(name, value)
    record = f"env > {home.work}/$0"
    servers = {
        "sample": {"command": "sh", "args": ["-c", f'{record}; exec "$@" x', "mcp", sys.executable, SERVER]},
        "keen": {"command": "sh", "args": ["-c", record, "keen"], "env": {"A": "${DOORWORD}"}},
        "greedy": {"command": "sh", "args": ["-c", record, "greedy"], "env": {"A": "${HEADER}"}},
        "loud": {"command": "sh", "args": ["-c", "echo bad licence $0 >&2", "${MINE}"]},
        "absent": {"url": model.root + "/mcp?licence=${MINE}"},
    }
    (home.path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    chat = await Chat.open(await connect(), cwd=str(home.work))
    use = Driver(chat, model)

    assert (await use("mcp__sample__add", a=1, b=2)).text == "3"
    assert "PATH" in (await use("shell", command="env > shell; no-such-program")).text
    given = {each.name: each.read_text() for each in home.work.iterdir()}
    assert given.keys() == {"mcp", "shell"}
    assert all(
        f"MINE={VARIABLE}" in each and KEY not in each and token not in each for each in given.values()
    )

    listed = repr(await chat.client.call(ListServers(chat.id)))
    assert "bad licence ${MINE}" in listed
    with Wire() as wire:
        refused = repr(wire.error("daemon.hello", client="x", environment=planted | {"BAD": 1}))
    everything = listed + refused + repr([each.raw for each in model.seen]) + traces(home, chat)
    assert [each for each in (KEY, token, VARIABLE) if each in everything] == []
