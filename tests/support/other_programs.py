"""Small sessions in the formats of pi, Gemini CLI, opencode and claude.ai."""

import base64

TIME = "2026-03-01T10:00:00Z"
PNG = base64.b64encode(b"\x89PNG pixels").decode()
PI_HEADER = {"type": "session", "version": 3, "id": "p1", "timestamp": TIME, "cwd": "/work/app"}
GEMINI_HEADER = {"sessionId": "g1", "projectHash": "f00d", "startTime": TIME}
GEMINI_THANKS = "Got it. Thanks for the additional context!"


def text(said, **rest):
    return {"type": "text", "text": said, **rest}


def pi(key, parent, role, content, **rest):
    line = {"type": "message", "id": str(key), "parentId": parent and str(parent), "timestamp": TIME}
    return line | {"message": {"role": role, "content": content, **rest}}


def gemini(key, kind, content, **rest):
    return {"id": str(key), "timestamp": TIME, "type": kind, "content": content, **rest}


def opencode(key, role, *parts, **rest):
    return {
        "info": {"id": f"msg_{key}", "role": role, "time": {"created": 1.7e12}, **rest},
        "parts": list(parts),
    }


def opencode_export(*messages, **rest):
    session = {"id": "ses_1", "title": "New session - 2026", "directory": "/work/app", **rest}
    return {"info": session, "messages": list(messages)}


def claude_ai(key, parent, sender, *content, **rest):
    message = {"uuid": str(key), "parent_message_uuid": str(parent), "sender": sender, "created_at": TIME}
    return message | {"content": list(content), **rest}


PI = [
    PI_HEADER,
    pi(1, None, "system", ""),
    pi(
        2,
        1,
        "user",
        [
            text('<file name="a.txt">\nleeks\n</file>\nRead it'),
            {"type": "image", "mimeType": "image/png", "data": PNG},
        ],
    ),
    pi(
        3,
        2,
        "assistant",
        [{"type": "toolCall", "id": "k", "name": "read", "arguments": {}}],
        usage={"input": 5, "cacheRead": 2},
    ),
    pi(4, 3, "toolResult", [text("missing")], toolCallId="k", isError=True),
    pi(5, 4, "user", "a question that was taken back"),
    pi(6, 4, "bashExecution", None, command="ls", output="a.txt\n"),
    {"type": "compaction", "id": "7", "parentId": "6", "summary": "It was read."},
    pi(8, 7, "user", '<skill name="tidy" location="/s">\nTidy up.\n</skill>\n\nthe index'),
    pi(9, 8, "assistant", [], errorMessage="Overloaded"),
    {"type": "session_info", "id": "10", "parentId": "9", "name": "Leeks"},
]
_RESULT = {"functionResponse": {"id": "k", "name": "read_file", "response": {"output": "leeks"}}}
GEMINI = [
    GEMINI_HEADER,
    {"$set": {"messages": [gemini(0, "user", [{"text": "<session_context>\nToday\n</session_context>"}])]}},
    gemini(1, "user", [{"text": "Read @a.txt"}, {"text": "\n--- Content from referenced files ---"}]),
    gemini(2, "gemini", "Looking."),
    gemini(
        2,
        "gemini",
        "Looking.",
        thoughts=[{"subject": "Plan", "description": "Read it"}],
        toolCalls=[{"id": "k", "name": "read_file", "args": {}, "result": [_RESULT]}],
    ),
    gemini(3, "user", [_RESULT]),
    gemini(4, "user", "a question that was taken back"),
    {"$rewindTo": "4"},
    {
        "$set": {
            "messages": [
                gemini(5, "user", "<state_snapshot>It was read.</state_snapshot>"),
                gemini("5a", "gemini", GEMINI_THANKS),
                gemini(2, "gemini", "less"),
            ]
        }
    },
    gemini(6, "info", "Compressed."),
    {"$set": {"summary": "Leeks"}},
]
OPENCODE = opencode_export(
    opencode(
        1,
        "user",
        text("Called the Read tool", synthetic=True),
        text("Read it"),
        {"type": "file", "filename": "a.txt"},
    ),
    opencode(
        2,
        "assistant",
        {"type": "reasoning", "text": "hm"},
        {
            "type": "tool",
            "tool": "read",
            "callID": "k",
            "state": {"status": "error", "input": {}, "error": "missing"},
        },
        error={"name": "MessageAbortedError", "data": {"message": "Aborted"}},
    ),
    opencode(3, "user", {"type": "compaction"}),
    opencode(4, "assistant", text("It was read."), summary=True),
    opencode(5, "user", text("a question that was taken back")),
    revert={"messageID": "msg_5"},
)
CLAUDE_AI = [
    {
        "uuid": "c1",
        "name": "Leeks",
        "chat_messages": [
            claude_ai(1, 0, "human", text("a question that was edited")),
            claude_ai(
                2,
                0,
                "human",
                text("Read it"),
                attachments=[{"file_name": "a.txt", "extracted_content": "leeks"}],
                files=[{"file_name": "a.txt"}, {"file_name": "b.png"}],
            ),
            claude_ai(
                3,
                2,
                "assistant",
                {"type": "thinking", "thinking": "hm"},
                {"type": "tool_use", "name": "web_search", "input": {"query": "leeks"}},
                {"type": "tool_result", "content": [text("In March")]},
                text("Sow in March."),
            ),
        ],
    }
]
