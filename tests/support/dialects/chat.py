"""Chat Completions, held to the rules of the strictest servers that speak it."""

import json
import os
import re

from tests.support.script import Fail, Seen, require

PATH = "/v1/chat/completions"
CONTENT_TYPE = "text/event-stream"


def read(body):
    require(body.get("stream") is True, "only streams are served")
    require(body.get("tools") != [], "tools must not be empty")
    messages = list(body["messages"])
    system = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
    require(messages and messages[0]["role"] == "user", "the first message must be the user's")
    require(messages[-1]["role"] != "assistant", "the last message must not be the assistant's")
    waiting, ids, seen = [], set(), []
    for message in messages:
        role, content = message["role"], message.get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        if role == "tool":
            require(message["tool_call_id"] in waiting, "a tool message must answer a call just before it")
            waiting.remove(message["tool_call_id"])
        else:
            require(role in ("user", "assistant"), f"unknown role {role}")
            require(not waiting, "every tool call needs a result")
            require(not seen or seen[-1][0] != role, "roles must alternate")
        require(text.strip() or message.get("tool_calls"), "a message must not be empty")
        for each in message.get("tool_calls", ()):
            require(re.fullmatch(r"[\w-]{1,40}", each["id"]) and each["id"] not in ids, "bad tool call id")
            require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", each["function"]["name"]), "bad function name")
            require(
                isinstance(json.loads(each["function"]["arguments"]), dict), "arguments must be an object"
            )
            ids.add(each["id"])
            waiting.append(each["id"])
        seen.append((role, text))
    require(not waiting, "every tool call needs a result")
    return Seen(
        "chat",
        body["model"],
        system,
        seen,
        [each["function"]["name"] for each in body.get("tools", ())],
        body,
    )


def overflow(tokens, window):
    message = f"This model's maximum context length is {window} tokens. However, you sent {tokens} tokens."
    return Fail(400, {"error": {"message": message, "code": "context_length_exceeded"}})


def _event(**fields):
    chunk = {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "scripted",
        **fields,
    }
    return f"data: {json.dumps(chunk)}\n\n".encode()


def _delta(finish=None, **delta):
    return _event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


def stream(say, seen):
    """The frames of a reply. None marks where it is held or dropped."""
    yield _delta(role="assistant")
    yield from (_delta(reasoning_content=piece) for piece in say.pieces(say.reasoning))
    yield from (_delta(content=piece) for piece in say.pieces(say.text))
    yield None
    yield from (_delta(content=piece) for piece in say.pieces(say.rest))
    for index, (name, arguments) in enumerate(say.arguments()):
        start = {"index": index, "id": f"call_{os.urandom(6).hex()}", "type": "function"}
        yield _delta(tool_calls=[start | {"function": {"name": name, "arguments": ""}}])
        for piece in say.pieces(arguments):
            yield _delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield _delta("length" if say.length else "tool_calls" if say.calls else "stop")
    prompt, output = say.prompt_tokens or seen.tokens, len(say.text + say.rest) // 4 + 1
    yield _event(
        choices=[],
        usage={"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output},
    )
    yield b"data: [DONE]\n\n"
