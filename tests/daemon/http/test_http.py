import asyncio
import contextlib
import re
import socket

import pytest

from arbiter_protocol.methods.conversations import Get
from arbiter_protocol.methods.tokens import RevokeToken
from arbiterd.http.table import routes
from tests.support.api import LISTEN, Typist, address, api_of
from tests.support.chat import Chat
from tests.support.script import Fail, Say, call
from tests.support.waiting import eventually


@pytest.fixture
def daemon(home):
    home.configure(tables=LISTEN)
    return home.start()


@pytest.fixture
async def api(home, client):
    async with api_of(home, client, "default") as opened:
        yield opened


@pytest.fixture
async def guest(home, client, api):
    async with api_of(home, client, "guest") as opened:
        yield opened


async def test_http_and_the_terminal_share_everything(api, client, model, home):
    made = await api("POST /v1/conversations", {"title": "Over HTTP"}, 201)
    chat, path = await Chat.open(client, made["id"]), f"/v1/conversations/{made['id']}"
    for _ in range(2):
        frames = await api(f"POST {path}/messages", {"message": "hello"}, **{"Idempotency-Key": "k"})
        assert "".join(data["delta"] for name, data in frames if name == "text") == "echo: hello"
        assert (frames[0][0], frames[-1][0], frames[-1][1]["ok"]) == ("request_received", "done", True)
    assert len(model.requests) == 1
    await chat.until(lambda state: len(state.entries) == 2)
    assert [each["content"] for each in (await api(f"GET {path}/messages"))["messages"]] == [
        "hello",
        "echo: hello",
    ]
    await Typist(chat)("/mem add entry user Tea\nsencha\n/endmem")
    assert (await api("GET /v1/memory/entries?q=sencha&type=user,project"))["entries"][0]["title"] == "Tea"
    await api("POST /v1/memory/entries", {"type": "user", "title": "Coffee"}, 201)
    assert "Coffee" in await Typist(chat)("/mem search coffee")
    assert "rerank" in (await api("GET /v1/memory/entries?rerank=x", status=400))["error"]
    assert "agent_def" in (await api("POST /v1/conversations", {"agent_def": {}}, 400))["error"]
    await api("POST /v1/todos", {"subject": "a"}, 201)
    patched = await api("PATCH /v1/todos", [{"id": 1, "status": "completed"}, {"id": 9}])
    assert (patched["ok"], patched["errors"]) == (1, 1)
    assert len((await api("GET /v1/todos?conversation_id=tenant"))["todos"]) == 1
    await api(f"DELETE {path}")
    await api(f"GET {path}", status=404)
    assert (await chat.call(Get)).deleted
    await client.call(RevokeToken(1))
    await api("GET /v1/todos", status=401)
    assert api.token.encode() not in b"".join(each.read_bytes() for each in home.path.glob("tenants.db*"))
    assert api.token not in home.log()


async def test_another_tenant_s_id_is_not_found_on_any_route(api, guest, chat, model):
    model.script(call("schedule", when="tomorrow", text="x"))
    await chat.send("plan")
    await chat.until(lambda state: state.approvals)
    entry, link = (
        {"type": "user", "title": "secret"},
        {"source_id": 1, "target_id": 2, "relation": "supports"},
    )
    made = {
        "/v1/conversation-folders": {"name": "secret"},
        "/v1/memory/entries": entry,
        "/v1/memory/relations": link,
        "/v1/todos": {"subject": "secret"},
        "/v1/schedules": {"schedule": "tomorrow", "message": "secret"},
    }
    await api("POST /v1/memory/entries", entry)
    for path, body in made.items():
        await api(f"POST {path}", body)
    await Typist(chat)("/mem write secret")
    needed = {"message": "hi", "decision": "allow", "status": "paused"}
    for route in routes():
        line = f"{route.verb} {re.sub(r'{[a-z]+_id}', '1', route.path).replace('{agent}', 'index')}"
        if "/1" in line.removeprefix(f"{route.verb} /v1"):
            body = {name: needed[name] for name in route.fields if name in needed and "todos" not in line}
            await guest(line, body or None, 404)
        elif route.verb == "GET":
            assert "secret" not in str(await guest(line))
        for name in {"conversation_id", "source_id"} & set(route.fields) - set(route.in_path):
            if route.verb == "GET":
                await guest(f"{line}?{name}=1", status=404)
            else:
                await guest(line, made[route.path] | {name: 1}, 404)
    await guest("POST /v1/conversations", {"folder_id": 1}, 404)
    await guest("POST /v1/memory/entries", entry | {"supersedes_ids": [1]}, 404)
    assert (await guest("GET /v1/approvals"))["approvals"] == []
    await api("POST /v1/approvals/1", {"decision": "deny"})


async def test_a_plan_is_accepted_and_an_approval_denied_with_a_reason(api, client, model, home):
    made = await api("POST /v1/conversations", {"cwd": str(home.work), "permissions": "plan"}, 201)
    chat, path = await Chat.open(client, made["id"]), f"/v1/conversations/{made['id']}"
    model.script(Say("A plan."), call("write", path="a", content="x"))
    await api(f"POST {path}/messages", {"message": "plan"})
    turn_id = (await api(f"POST {path}/accept-plan", {}))["turn_id"]
    [approval] = (await chat.until(lambda state: state.approvals)).approvals
    await api(f"POST /v1/approvals/{approval.id}", {"decision": "deny", "reason": "Call it b."})
    await chat.wait(turn_id)
    assert "Call it b." in model.requests[-1].last
    assert (await api(f"PATCH {path}", {"permissions": "plan"}))["permissions"] == "plan"


async def test_another_tenant_gets_nothing_of_the_host(guest, model, home):
    for body in (
        {"cwd": str(home.work)},
        {"model": "local/x.gguf"},
        {"agent_id": "cook"},
        {"permissions": "auto"},
    ):
        await guest("POST /v1/conversations", body, 403)
    made = await guest("POST /v1/conversations", {})
    model.script(Say("hi"))
    await guest(f"POST /v1/conversations/{made['id']}/messages", {"message": "hello"})
    assert set(model.requests[0].tools) <= {"memory", "notes", "todo", "schedule", "recall"}


async def test_another_tenant_is_not_told_why_the_model_failed(api, guest, model, home):
    model.script(*[Fail(400, "cannot read /srv/private/model.gguf")] * 2)
    told = []
    for caller in (api, guest):
        path = f"/v1/conversations/{(await caller('POST /v1/conversations', {}))['id']}/messages"
        told.append(dict(await caller(f"POST {path}", {"message": "hello"})))
    assert [("/srv/private" in str(each), each["done"]["ok"]) for each in told] == [
        (True, False),
        (False, False),
    ]
    assert "/srv/private" in home.log()
    [(notice,)] = home.sql("SELECT max(id) FROM entries WHERE role = 'notice'")
    model.script(call("recall"), call("recall", entry=notice), call("recall", query="gguf"), Say("done"))
    assert dict(await guest(f"POST {path}", {"message": "what happened?"}))["done"]["content"] == "done"
    assert "/srv/private" not in repr(model.requests)


async def test_the_original_s_shapes_and_switches_that_are_off_are_kept(api):
    folder = await api("POST /v1/conversation-folders", {"name": "Work"}, 201)
    assert set(folder) == {"id", "tenant_id", "name", "position", "created_at", "updated_at"}
    assert (await api("GET /v1/conversation-folders"))["folders"] == [folder]
    assert folder["created_at"]
    await api("POST /v1/memory/entries", {"type": "user", "title": "Tea", "artifact_id": None}, 201)
    await api("POST /v1/memory/entries", {"type": "user", "title": "Tea", "artifact_id": 3}, 400)
    assert (await api("GET /v1/memory/entries?q=tea&decay=false&intent=off"))["count"] == 1
    assert (await api("GET /v1/memory/entries?q=tea&decay="))["count"] == 1
    assert "decay" in (await api("GET /v1/memory/entries?q=tea&decay=true", status=400))["error"]


async def test_null_in_a_body_and_nothing_in_a_query_mean_the_default(api):
    made = await api(
        "POST /v1/memory/entries", {"type": "user", "title": "Tea", "content": None, "tags": None}
    )
    assert (await api("GET /v1/memory/entries?q=&tag=&limit="))["entries"] == [made]
    await api("POST /v1/conversation-folders", {"name": "Work"})
    assert (await api("POST /v1/conversations", {"folder_id": 1}))["folder_id"] == 1
    assert (await api("PATCH /v1/conversations/1", {"folder_id": None}))["folder_id"] is None


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        home.configure(tables=f'[http]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"')
        ended = home.run("arbiterd")
    assert ended.returncode
    assert "`http.listen`" in ended.stderr


@pytest.mark.parametrize("examples", [2, pytest.param(40, marks=pytest.mark.torture)])
async def test_schemathesis_meets_no_server_error(guest, home, examples):
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    arguments = ["run", f"{address(home)}/v1/openapi.json", "-H", f"Authorization: Bearer {guest.token}"]
    arguments += ["--checks", checks, "--phases", "fuzzing", "--seed", "1", "--max-examples", examples]
    ended = await asyncio.to_thread(home.run, "schemathesis", *arguments)
    assert ended.returncode == 0, ended.stdout + ended.stderr


async def test_a_stream_shows_an_approval_and_ends_when_its_turn_is_cancelled(api, chat, model):
    path = f"/v1/conversations/{chat.id}"
    model.script(call("schedule", when="tomorrow", text="x"))
    streaming = asyncio.create_task(
        api(f"POST {path}/messages", {"message": [{"type": "text", "text": "plan"}]})
    )
    await chat.until(lambda state: state.approvals)
    await api(f"POST {path}/cancel")
    frames = dict(await streaming)
    assert frames["approval"]["approval"]["tool"] == "schedule"
    assert not frames["done"]["ok"]
    assert (await api(f"GET /v1/memory/entries?q={'喫茶' * 5000}"))["count"] == 0


async def test_a_client_that_never_reads_is_dropped_and_the_turn_ends(api, chat, home, model):
    model.script(Say("茶" * 7_000_000, chunk_chars=100_000, delay=0.02))
    body = '{"message": "go"}'
    head = (
        f"POST /v1/conversations/{chat.id}/messages HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.token}"
    )
    await chat.client.detach(chat.mirror)
    with socket.create_connection(("127.0.0.1", int(address(home).rpartition(":")[2])), 30) as stalled:
        stalled.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        await eventually(lambda: home.sql("SELECT state FROM turns") == [("complete",)])
        received = bytearray()
        with contextlib.suppress(ConnectionError):
            while more := stalled.recv(2**20):
                received += more
    assert b"event: request_received" in received
    assert b"event: done" not in received
