import asyncio
import json
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arbiter_protocol import events
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import Purge, Search
from arbiter_protocol.methods.transfer import Import
from arbiterd.records import record
from arbiterd.transfer.importing.merge import Merge
from tests.support import other_programs as other
from tests.support.chat import Chat
from tests.support.pasts import bring, chatgpt, claude, claude_chat, lines, listed, messages
from tests.support.script import Say


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


async def test_every_sample_imports_is_searchable_and_takes_a_turn(client, samples):
    before = contents(samples / "transcripts")
    report = await bring(client, samples / "transcripts")
    assert (report.created, report.failures) == (10, [])
    for conversation_id in report.conversation_ids:
        chat = await Chat.open(client, conversation_id)
        prompt = next(text for role, text in await chat.said() if role == "user")
        assert (await client.call(Search(prompt, conversation_id=conversation_id))).hits
        assert (await chat.turn("and next?")).state == "complete"
    again = await bring(client, samples / "transcripts")
    assert (again.created, again.entries, again.unchanged) == (0, 0, 10)
    assert contents(samples / "transcripts") == before


async def test_importing_again_adds_only_what_is_new_and_attached_clients_see_it(client, home, model):
    path, heard = home.work / "s.jsonl", []
    await client.watch(heard.append)
    dry = await bring(client, path, claude_chat("one", "two"), dry_run=True)
    assert (dry.created, dry.entries, await listed(client)) == (1, 2, {})
    [made] = (await bring(client, path)).conversation_ids
    assert events.Stale("conversations") in heard
    assert events.JobProgress("import", path.stat().st_size, path.stat().st_size) in heard
    chat = await Chat.open(client, made)
    assert (chat.state.conversation.cwd, chat.state.conversation.updated_at) == ("/work/app", 1740823202)
    await chat.turn("said here")

    compacted = lines(
        claude(5, 4, "user", "All about numbers.", isCompactSummary=True), claude(6, 5, "user", "six")
    )
    grown = await bring(
        client, home.work / "moved.jsonl", claude_chat("one", "two", "three", "four") + compacted
    )
    assert (grown.created, grown.extended, grown.entries) == (0, 1, 4)
    assert [each.text for each in chat.state.entries][2:6] == [
        "said here",
        "echo: said here",
        "three",
        "four",
    ]
    await chat.turn("go on")
    sent = [text for _, text in model.requests[-1].messages]
    assert "All about numbers." in sent[0] and "said here" in sent and "one" not in sent

    await client.call(Purge(made))
    assert (await bring(client, path)).created == 1
    assert home.sql("SELECT count(*) FROM sources WHERE conversation_id = ?", made) == [(0,)]


SAID = [
    (1, "user", "covered"),
    (2, "assistant", "covered too"),
    (3, "user", "kept"),
    (4, "assistant", "kept too"),
]
SUMMARY = "All about numbers."
IN_GEMINI = [other.gemini(n, role.replace("assistant", "gemini"), text) for n, role, text in SAID]
COMPACTED = {
    "pi": lines(
        other.PI_HEADER,
        *(other.pi(n, n - 1, role, text) for n, role, text in SAID[:2]),
        {"type": "model_change", "id": "m", "parentId": "2"},
        other.pi(3, "m", "user", "kept"),
        other.pi(4, 3, "assistant", "kept too"),
        {"type": "compaction", "id": "5", "parentId": "4", "summary": SUMMARY, "firstKeptEntryId": "m"},
    ),
    "pi's first format": lines(
        other.PI_HEADER,
        *({"type": "message", "message": {"role": role, "content": text}} for _, role, text in SAID),
        {"type": "compaction", "summary": SUMMARY, "firstKeptEntryIndex": 3},
    ),
    "opencode": json.dumps(
        other.opencode_export(
            *(other.opencode(n, role, other.text(text)) for n, role, text in SAID),
            other.opencode(5, "user", {"type": "compaction", "tail_start_id": "msg_3"}),
            other.opencode(6, "assistant", other.text(SUMMARY), summary=True),
        )
    ),
    "opencode's newer format": json.dumps(
        other.opencode_export(
            *(other.opencode(n, role, other.text(text)) for n, role, text in SAID),
            other.opencode(5, "compaction", summary=SUMMARY, recent="kept\nkept too"),
        )
    ),
    "Claude Code": lines(
        *(claude(n, n - 1, role, text) for n, role, text in SAID),
        {"type": "system", "uuid": "5", "compactMetadata": {"preservedSegment": {"headUuid": "3"}}},
        claude(6, 5, "user", SUMMARY, isCompactSummary=True),
    ),
    "Gemini CLI": lines(
        other.GEMINI_HEADER,
        *IN_GEMINI,
        other.gemini(5, "user", f"Here it is. <state_snapshot>{SUMMARY}</state_snapshot>"),
        {"$set": {"messages": [other.gemini(6, "gemini", other.GEMINI_THANKS), *IN_GEMINI[2:]]}},
    ),
}


@pytest.mark.parametrize("program", COMPACTED)
async def test_the_model_sees_the_messages_that_an_imported_summary_left_out(client, home, model, program):
    [made] = (await bring(client, home.work / "s.jsonl", COMPACTED[program])).conversation_ids
    await (await Chat.open(client, made)).turn("go on")
    sent = "\n".join(text for _, text in model.requests[-1].messages)
    assert SUMMARY in sent and "kept\nkept too" in sent and "covered" not in sent


async def test_a_running_conversation_is_left_for_later(client, home, model):
    path, hold = home.work / "s.jsonl", threading.Event()
    chat = await Chat.open(client, (await bring(client, path, claude_chat("one", "two"))).conversation_ids[0])
    model.script(Say("so far", hold=hold))
    turn_id = await chat.send("busy")
    report = await bring(client, path, claude_chat("one", "two", "three"))
    assert (report.entries, report.unchanged) == (0, 0) and "in use" in report.skipped[0].reason
    hold.set()
    await chat.wait(turn_id)
    assert (await bring(client, path)).entries == 1


async def test_two_imports_at_once_make_one_conversation(client, home, connect):
    (home.work / "c.json").write_text(json.dumps([chatgpt("a", *[("user", f"m{n}") for n in range(450)])]))
    reports = await asyncio.gather(bring(client, home.work), bring(await connect(), home.work))
    assert sorted(each.created for each in reports) == [0, 1]
    assert [each.message_count for each in (await listed(client)).values()] == [450]
    with pytest.raises(ArbiterError, match="whole path"):
        await client.call(Import(["relative.json"]))


def test_the_command_counts_what_it_took_and_skipped_and_why(daemon):
    (daemon.work / "app").mkdir()
    (daemon.work / "app/.conversation_history.json").write_text(
        json.dumps({"a": messages("hi", "ho"), "b": []})
    )
    (daemon.work / "app/s.jsonl").write_text(claude_chat("one") + "\0\0\n{cut")
    (daemon.work / "app/package.json").write_text('{"name": "\\u001b[2J"}')
    os.mkfifo(daemon.work / "app/pipe.json")
    done = daemon.run("arbiterctl", "import", "app")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Imported 3 entries: 2 new conversations" in done.stdout
    assert "Skipped 2: damaged line" in done.stdout and "package.json: not a format" in done.stdout
    failed = daemon.run(
        "arbiterctl", "import", "--dry-run", "app/package.json", "app/pipe.json", "nowhere", "app"
    )
    assert failed.returncode == 1 and "Would import 0 entries" in failed.stdout
    assert [line.rpartition(": ")[2] for line in failed.stderr.splitlines()] == [
        "not a format that Arbiter reads",
        "not a file",
        "no such file or folder",
    ]


def merged(stored, texts):
    source = [record("index", "user", text, position=n) for n, text in enumerate(texts, 1)]
    new = Merge(reversed(stored)).new_records(source, undated=1)
    return [
        *stored,
        *(record("index", "user", each.text, position=len(stored) + n) for n, each in enumerate(new, 1)),
    ]


@given(st.text("ab", max_size=8), st.text("ab", max_size=8), st.text("abc", max_size=8))
def test_a_source_that_grows_arrives_once_and_no_import_repeats(first, more, other):
    grown = merged(merged([], first), first + more)
    assert "".join(each.text for each in grown) == first + more
    mixed = merged(grown, other)
    assert merged(mixed, other) == mixed == merged(mixed, first + more)


def test_a_source_that_forgets_its_oldest_messages_still_adds_its_newest():
    assert "".join(each.text for each in merged(merged([], "aybc"), "ybcyd")) == "aybcyd"
