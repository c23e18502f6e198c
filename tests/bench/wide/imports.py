"""Histories in other programs' formats. Each function returns a file's name and its bytes."""

import random

import orjson

from tests.bench import corpus

_CHAT_MESSAGES = 20


def _pi(messages):
    lines = [{"type": "session", "id": "wide", "cwd": "/"}]
    for n, role, text in messages:
        place = {"id": str(n + 1), "parentId": str(n) if n else None}
        lines.append({"type": "message", **place, "message": {"role": role, "content": text}})
    return "pi.jsonl", b"\n".join(map(orjson.dumps, lines))


def _opencode(messages):
    listed = [
        {"info": {"id": f"msg_{n}", "role": role}, "parts": [{"type": "text", "text": text}]}
        for n, role, text in messages
    ]
    return "opencode.json", orjson.dumps({"info": {"id": "ses_wide"}, "messages": listed})


def _gemini(messages):
    lines = [{"sessionId": "wide", "projectHash": "0"}]
    for n, role, text in messages:
        lines.append({"id": str(n), "type": "user" if role == "user" else "gemini", "content": text})
    return "gemini.jsonl", b"\n".join(map(orjson.dumps, lines))


def _claude_ai(messages):
    """Unlike the others, this export holds many short conversations."""
    listed = [
        {"uuid": str(n), "sender": "human" if role == "user" else role, "text": text}
        for n, role, text in messages
    ]
    chats = [
        {"uuid": f"chat-{start}", "chat_messages": listed[start : start + _CHAT_MESSAGES]}
        for start in range(0, len(listed), _CHAT_MESSAGES)
    ]
    return "conversations.json", orjson.dumps(chats)


FORMATS = {"pi": _pi, "opencode": _opencode, "Gemini CLI": _gemini, "claude.ai": _claude_ai}


def history_file(ours, program):
    """Write 100 messages, or 10,000 for the large home, and return the file's path."""
    rng, count = random.Random(program), 10_000 if ours.is_large else 100
    messages = [(n, "assistant" if n % 2 else "user", corpus.block(rng)) for n in range(count)]
    name, data = FORMATS[program](messages)
    (path := ours.work / name).write_bytes(data)
    return str(path)
