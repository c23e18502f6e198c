"""Reads Gemini CLI's sessions. Older ones are one JSON document, and newer ones are lines that update one."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from arbiter_protocol.types import DEFAULT_AGENT
from arbiterd.records import Record, record
from arbiterd.transfer.importing.model import Conversations, ImportedConversation
from arbiterd.transfer.importing.readers import common
from arbiterd.transfer.importing.source import SkippedMessage, Source, objects_with_list, whole_document
from arbiterd.transfer.importing.values import as_dict, as_keyword, as_list, as_str, digest, text_of

_INJECTED = ("<session_context>", "<hook_context>", "This is the Gemini CLI. We are setting up the context")
_SUMMARY_START, _SUMMARY_END = "<state_snapshot>", "</state_snapshot>"
_REPLY_TO_SUMMARY = "Got it. Thanks for the additional context!"
_REFERENCED_FILES = "\n--- Content from referenced files ---"


def recognises(outline: Any) -> bool:
    return as_dict(outline).keys() >= {"sessionId", "projectHash"}


def read(source: Source) -> Conversations:
    _, first = next(source.lines(quietly=True), (0, {}))
    if recognises(first) and "messages" not in first:
        log = _UpdateLog(source)
        yield _conversation(source, log.fields, log.messages(), log.summaries)
        return
    for _, fields, messages in objects_with_list(source, whole_document, "messages"):
        placed = ((f"message {n}", each) for n, each in enumerate(messages, 1))
        yield _conversation(source, fields, placed, summaries={})


class _UpdateLog:
    """A session as lines. A message is written again whenever it grows, so a first pass finds each one's last line.

    Resuming or compressing a session lists its messages anew, with less detail and the wrong times. Such a list
    counts only for the messages that are new in it.

    A summary is logged as a user's message, and only the fixed reply that follows tells it from a prompt.
    `summaries` maps the id of each summary to the id of the first message that it does not cover.
    """

    def __init__(self, source: Source) -> None:
        self.fields: dict[str, Any] = {}
        self.summaries: dict[str, str] = {}
        self._source = source
        self._replies_to_summaries: set[str] = set()
        self._last_line: dict[str, int] = {}
        self._rewound: set[str] = set()
        order: list[str] = []
        possible_summary = None
        for number, line in source.lines(quietly=True):
            if (target := as_str(line.get("$rewindTo"))) in self._last_line:
                while order and target not in self._rewound:
                    self._rewound.add(order.pop())
            listed = _messages_in(line)
            for index, (key, message) in enumerate(listed):
                text = text_of(as_dict(message).get("content"))
                if key not in self._last_line:
                    order.append(key)
                    if possible_summary and text == _REPLY_TO_SUMMARY:
                        self._replies_to_summaries.add(key)
                        self.summaries[possible_summary] = (
                            listed[index + 1][0] if index + 1 < len(listed) else ""
                        )
                    possible_summary = key if _SUMMARY_START in text else None
                if key not in self._last_line or message is line:
                    self._last_line[key] = number
            if "id" not in line:
                self.fields |= as_dict(line.get("$set", line)) | {"messages": None}

    def messages(self) -> Iterator[tuple[str, Any]]:
        for number, line in self._source.lines():
            for key, message in _messages_in(line):
                if self._last_line.get(key) != number:
                    continue
                if key in self._rewound:
                    self._source.skip(common.ABANDONED, f"line {number}")
                elif key in self._replies_to_summaries:
                    self._source.skip(common.INJECTED, f"line {number}")
                else:
                    yield f"line {number}", message


def _messages_in(line: dict[str, Any]) -> list[tuple[str, Any]]:
    listed = [line] if "id" in line else as_list(as_dict(line.get("$set")).get("messages"))
    return [(str(as_dict(each).get("id")), each) for each in listed]


def _conversation(
    source: Source, fields: dict[str, Any], messages: Iterator[tuple[str, Any]], summaries: Mapping[str, str]
) -> tuple[ImportedConversation, Iterator[Record]]:
    conversation = ImportedConversation(
        [f"gemini:{digest(fields.get('sessionId'))}"], as_str(fields.get("summary"))
    )
    with contextlib.suppress(OSError, ValueError):
        conversation.cwd = (source.path.parent.parent / ".project_root").read_text(encoding="utf-8").strip()
    return conversation, common.join_replies(
        _records(source, messages, summaries, fields.get("kind") == "subagent")
    )


def _records(
    source: Source, messages: Iterator[tuple[str, Any]], summaries: Mapping[str, str], is_sub_agent: bool
) -> Iterator[Record]:
    answered: set[str | None] = set()  # A result is logged both in its call and as a user's message.
    positions = common.Positions()
    for where, message in messages:
        with source.reading(where):
            if is_sub_agent:
                raise SkippedMessage(common.SUB_AGENT)
            positions.note_id(key := str(message.get("id")))
            made = common.dated(_message(message, is_summary=key in summaries), message.get("timestamp"))
            for each in positions.numbered(made, summaries.get(key, "")):
                if each.call_id is None or each.call_id not in answered:
                    answered.add(each.call_id)
                    yield each


def _message(message: dict[str, Any], is_summary: bool) -> list[Record]:
    kind, parts = as_keyword(message["type"]), common.blocks(message.get("content") or [])
    text = "".join(as_str(each.get("text")) for each in parts if not each.get("thought"))
    if text.lstrip().startswith(_INJECTED):
        raise SkippedMessage(common.INJECTED)
    if kind == "user" and is_summary:
        summary = text.partition(_SUMMARY_START)[2].rsplit(_SUMMARY_END, 1)[0].strip()
        return [record(DEFAULT_AGENT, "summary", summary)]
    if kind == "user":
        entry = record(DEFAULT_AGENT, "user", text_of(message.get("displayContent")))
        entry.text = entry.text or text.partition(_REFERENCED_FILES)[0]
        for file in (each["inlineData"] for each in parts if "inlineData" in each):
            common.attach_or_name(entry, file.get("mimeType"), file.get("data"))
        return [*(_result(each["functionResponse"]) for each in parts if "functionResponse" in each), entry]
    return _reply(message, parts, text) if kind == "gemini" else [record(DEFAULT_AGENT, "notice", text)]


def _reply(message: dict[str, Any], parts: list[dict[str, Any]], text: str) -> list[Record]:
    entry = record(DEFAULT_AGENT, "assistant", text, model=as_str(message.get("model")) or None)
    thoughts = [[each.get("subject"), each.get("description")] for each in message.get("thoughts") or ()]
    entry.reasoning = text_of(thoughts) or text_of([each for each in parts if each.get("thought")])
    used = as_dict(message.get("tokens"))
    entry.usage = common.usage(used.get("input"), used.get("output"), used.get("cached"))
    calls = message.get("toolCalls") or [each["functionCall"] for each in parts if "functionCall" in each]
    entry.tool_calls = tuple(
        common.tool_call(each.get("id"), each.get("name"), each.get("args")) for each in calls
    )
    results = [
        _result(part["functionResponse"] | {"id": call.get("id")})
        for call in calls
        for part in common.blocks(call.get("result") or [])
        if "functionResponse" in part
    ]
    return [entry, *results]


def _result(result: dict[str, Any]) -> Record:
    response = as_dict(result.get("response"))
    output = response.get("error") or response.get("output", response)
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    return common.tool_result(result.get("id"), text, response.get("error"))
