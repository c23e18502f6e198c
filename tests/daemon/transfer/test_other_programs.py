"""What is imported from each program, and that no message goes uncounted."""

import contextlib
import json
import sqlite3
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arbiterd.records import record
from arbiterd.transfer.importing.merge import Merge
from arbiterd.transfer.importing.readers.common import ABANDONED, INJECTED
from tests.support import other_programs as other
from tests.support.pasts import Read, chatgpt, claude, codex, lines


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("read") / "source"


def test_pi_keeps_the_live_branch_and_shows_prompts_as_typed(file):
    read = Read(file, lines(*other.PI))
    assert read.said == [
        ("user", "Read it\n\na.txt:\n```\nleeks\n```"),
        ("assistant", ""),
        ("tool", "missing"),
        ("notice", "!ls\na.txt"),
        ("summary", "It was read."),
        ("user", "/skill:tidy the index"),
        ("notice", "Overloaded"),
    ]
    [found] = read.conversations
    assert (found.title, found.cwd, found.total_tokens) == ("Leeks", "/work/app", 7)
    assert read.records[0].files and (read.records[2].tool, read.records[2].status) == ("read", "failed")
    assert read.skipped == [INJECTED, ABANDONED]


def test_gemini_applies_updates_and_rewinds_and_finds_the_workspace(tmp_path):
    (tmp_path / "chats").mkdir()
    (tmp_path / ".project_root").write_text("/work/app\n")
    read = Read(tmp_path / "chats/session.jsonl", lines(*other.GEMINI))
    assert read.said == [
        ("user", "Read @a.txt"),
        ("assistant", "Looking."),
        ("tool", "leeks"),
        ("summary", "It was read."),
        ("notice", "Compressed."),
    ]
    assert (read.conversations[0].title, read.conversations[0].cwd) == ("Leeks", "/work/app")
    assert (read.records[1].reasoning, read.skipped) == ("Plan\nRead it", [INJECTED, ABANDONED, INJECTED])


@pytest.mark.parametrize(
    "prompt", ["What is <state_snapshot> for?", "<state_snapshot>a</state_snapshot> Explain this."]
)
def test_a_gemini_prompt_that_mentions_the_summarys_tag_stays_a_prompt(file, prompt):
    said = [other.gemini(1, "user", prompt), other.gemini(2, "gemini", "Leek")]
    for text in (lines(other.GEMINI_HEADER, *said), json.dumps(other.GEMINI_HEADER | {"messages": said})):
        assert Read(file, text).said == [("user", prompt), ("assistant", "Leek")]


def test_a_quoted_file_cannot_close_its_fence(file):
    read = Read(file, lines(other.PI_HEADER, other.pi(1, None, "user", '<file name="a.md">\n````\n</file>')))
    assert read.said == [("user", "a.md:\n`````\n````\n`````")]


@pytest.mark.parametrize("indent", [None, 2])
def test_gemini_reads_its_older_single_document(file, indent):
    said = [other.gemini(1, "user", "Name a soup"), other.gemini(2, "gemini", "Leek")]
    read = Read(file, json.dumps(other.GEMINI_HEADER | {"messages": said}, indent=indent))
    assert (read.said, read.skipped) == ([("user", "Name a soup"), ("assistant", "Leek")], [])


def test_opencode_reads_the_same_from_its_export_and_its_database(file, tmp_path):
    read = Read(file, json.dumps(other.OPENCODE))
    assert read.said == [
        ("user", "Read it\n[a.txt]"),
        ("assistant", ""),
        ("tool", "missing"),
        ("notice", "Aborted"),
        ("summary", "It was read."),
    ]
    assert (read.conversations[0].title, read.skipped) == ("Read it [a.txt]", [INJECTED, ABANDONED])

    with contextlib.closing(sqlite3.connect(tmp_path / "opencode.db")) as db, db:
        db.executescript("""
            CREATE TABLE session (id, parent_id, directory, title, revert, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id INTEGER PRIMARY KEY, message_id, data);
            CREATE TABLE session_message (id, session_id, type, seq, data);
            INSERT INTO session VALUES ('ses_1', NULL, '/work/app', '', '{"messageID": "msg_5"}', 1),
                ('ses_2', NULL, '/work/app', 'Newer', NULL, 2);
            INSERT INTO session_message VALUES ('a', 'ses_2', 'user', 1, '{"text": "hi"}'),
                ('b', 'ses_2', 'assistant', 2, '{"content": [{"type": "text", "text": "hello"}]}'),
                ('c', 'ses_2', 'assistant', 3, '{broken');
        """)
        for message in other.OPENCODE["messages"]:
            key = message["info"]["id"]
            db.execute("INSERT INTO message VALUES (?, 'ses_1', 1, ?)", (key, json.dumps(message["info"])))
            db.executemany(
                "INSERT INTO part VALUES (NULL, ?, ?)", [(key, json.dumps(each)) for each in message["parts"]]
            )
    stored = Read(tmp_path / "opencode.db")
    assert stored.said == [*read.said, ("user", "hi"), ("assistant", "hello")]
    assert stored.conversations[0].keys == read.conversations[0].keys
    assert stored.skipped == [*read.skipped, "damaged record"]


def test_a_claude_ai_zip_keeps_documents_and_the_order_of_calls(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("conversations.json", json.dumps(other.CLAUDE_AI))
    read = Read(file)
    assert read.said == [
        ("user", "Read it\n\n[b.png]\n\na.txt:\n```\nleeks\n```"),
        ("assistant", ""),
        ("tool", "In March"),
        ("assistant", "Sow in March."),
    ]
    assert (read.records[1].reasoning, read.records[2].tool, read.skipped) == (
        "hm",
        "web_search",
        [ABANDONED],
    )


def test_a_shell_line_that_claude_code_hangs_on_an_old_line_rewinds_nothing(file):
    session = [
        claude(1, None, "user", "Caveat", isMeta=True),
        claude(2, 1, "user", "<command-name>/clear</command-name>"),
        claude(3, 2, "user", "Rename it"),
        claude(4, 3, "assistant", "Renamed."),
        claude(5, 1, "user", "<bash-input>make</bash-input>"),
        claude(6, 5, "user", "<bash-stdout>\x1b[1mok\x1b[0m</bash-stdout><bash-stderr></bash-stderr>"),
        claude(7, 6, "user", "Commit it"),
    ]
    said = [text for _, text in Read(file, lines(*session)).said]
    assert said == ["/clear", "Rename it", "Renamed.", "!make", "ok", "Commit it"]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (
            "<command-message>tidy</command-message>\n<command-name>/tidy</command-name>\n<command-args>it</command-args>",
            "/tidy it",
        ),
        ("<system-reminder>\nBe brief.\n</system-reminder>\nFix it", "Fix it"),
        (["<ide_opened_file>a.py is open</ide_opened_file>", "Fix it"], "Fix it"),
        ("What is a <system-reminder> for?", "What is a <system-reminder> for?"),
    ],
)
def test_no_wrapper_of_claude_code_shows_in_a_prompt_or_title(file, stored, typed):
    session = [
        claude(1, None, "user", stored),
        claude(2, 1, "user", "Tidy.", isMeta=True),
        claude(3, 2, "assistant", "Done"),
    ]
    read = Read(file, lines(*session))
    assert (read.said[0], read.conversations[0].title) == (("user", typed), typed)


def test_what_an_editor_adds_to_a_codex_prompt_is_left_out(file):
    stored = "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\nFix it\n"
    read = Read(file, lines(codex("response_item", type="message", role="user", content=stored)))
    assert read.said == [("user", "Fix it")]


def test_chatgpt_citation_marks_become_links_and_names(file):
    cite = "\ue200cite\ue202turn0search1\ue201"
    references = [{"matched_text": cite, "items": [{"title": "Leeks", "url": "https://example.com/leeks"}]}]
    reply = f'\ue203In \ue200entity\ue202["place","Wales",0]\ue201.\ue204 {cite}\ue200filecite\ue202turn0file0\ue201'
    chat = chatgpt(
        "c", ("user", "Where?"), ("assistant", reply, {"metadata": {"content_references": references}})
    )
    assert Read(file, json.dumps([chat])).said[1][1] == "In Wales. [Leeks](https://example.com/leeks)"


def test_messages_that_the_first_release_imported_with_markup_are_not_added_again():
    stored = [
        record("index", "assistant", "In March. \ue200cite\ue201", created_at=9, position=2),
        record("index", "notice", "<command-name>/tidy</command-name>", created_at=5, position=1),
    ]
    again = [
        record("index", "user", "/tidy", created_at=5),
        record("index", "assistant", "In March.", created_at=9),
        record("index", "assistant", "Or April.", created_at=9),
    ]
    assert [each.text for each in Merge(stored).new_records(again, 0)] == ["Or April."]


@pytest.mark.parametrize(
    ("name", "prompt", "reply"),
    [
        ("claude-shell-line-after-clear.jsonl", "Rename the soup module", "It is now broth.py"),
        ("claude-slash-command.jsonl", "/tidy sort the recipe index", "The index is sorted"),
        (
            "chatgpt-citation-marks.json",
            "When are leeks sown?",
            "In March. [Leeks](https://example.com/leeks)",
        ),
        ("gemini-session.json", "Name a soup", "Leek"),
    ],
)
def test_the_samples_that_were_once_misread(samples, name, prompt, reply):
    said = Read(samples / "inputs" / name).said
    assert [each for each in said if each[0] != "notice"] == [("user", prompt), ("assistant", reply)]


def as_claude_code(said):
    return lines(
        *(
            claude(n, up, "assistant" if role == "assistant" else "user", text, isMeta=role == "system")
            for n, up, role, text in said
        )
    )


def as_codex(said):
    return lines(
        *(codex("response_item", type="message", role=role, content=text) for _, _, role, text in said)
    )


def as_chatgpt(said):
    chat = chatgpt("c", *((role, text) for _, _, role, text in said))
    for n, up, _, _ in said:
        chat["mapping"][str(n)]["parent"] = str(up)
    return json.dumps([chat])


def as_pi(said):
    return lines(other.PI_HEADER, *(other.pi(*each) for each in said))


def as_gemini(said):
    kinds = {"user": "user", "assistant": "gemini", "system": "info"}
    written = [other.GEMINI_HEADER]
    for n, up, role, text in said:
        written += [{"$rewindTo": str(up + 1)}, other.gemini(n, kinds[role], text)]
    return lines(*written)


def as_opencode(said):
    return json.dumps(
        other.opencode_export(*(other.opencode(n, role, other.text(text)) for n, _, role, text in said))
    )


def as_claude_ai(said):
    listed = [other.claude_ai(n, up, role, other.text(text)) for n, up, role, text in said]
    return json.dumps([{"uuid": "c", "chat_messages": listed}])


def as_navigator(said):
    return json.dumps({"chat": [{"role": role, "content": text or "-"} for _, _, role, text in said]})


@pytest.mark.parametrize(
    "write", [as_claude_code, as_codex, as_chatgpt, as_pi, as_gemini, as_opencode, as_claude_ai, as_navigator]
)
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.sampled_from(["user", "assistant", "system"]), st.booleans()),
        min_size=1,
    )
)
def test_each_message_is_imported_or_counted_with_a_reason(file, write, drawn):
    said = [
        (n, max(0, n - back), role, f"message {n}" if has_text else "")
        for n, (back, role, has_text) in enumerate(drawn, 1)
    ]
    read = Read(file, write(said))
    counted = [each for each in read.skipped if each != "conversation with no messages"]
    assert len(read.records) + len(counted) == len(said)
    assert not read.failures and not any("damaged" in each for each in counted)
