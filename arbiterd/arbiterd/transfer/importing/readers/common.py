"""Holds what the readers share: building tool calls, results, images and whole replies, and finding branches."""

import base64
import hashlib
import json
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from arbiter_protocol import limits
from arbiter_protocol.types import DEFAULT_AGENT, Attachment, ToolCall, Usage
from arbiterd.records import Record, record
from arbiterd.system.text import code_fence
from arbiterd.transfer.importing.source import SkippedMessage
from arbiterd.transfer.importing.values import as_count, as_str, as_time, text_of

# These are the reasons for which a sound message is not imported.
ABANDONED = "message on an abandoned branch"
EMPTY = "message with no text"
INJECTED = "instructions or context that the other program added"
SUB_AGENT = "sub-agent message"


class Positions:
    """Numbers a conversation's records, so that a summary can point at the first message that it does not cover."""

    def __init__(self) -> None:
        self._next = 1
        self._by_id: dict[str, int] = {}

    def note_id(self, source_id: str) -> None:
        """Note that what the source calls `source_id` comes next. It need not become a record."""
        if source_id:
            self._by_id.setdefault(source_id, self._next)

    def numbered(self, records: list[Record], first_kept_id: str) -> list[Record]:
        """Give the records their positions. If `first_kept_id` is unknown, a summary covers all that precedes it."""
        for each in records:
            each.position = self._next
            self._next += 1
            if each.role == "summary":
                each.first_kept = self._by_id.get(first_kept_id, self._next)
        return records


def dated(records: list[Record], time: object) -> list[Record]:
    """Return the records of one message that hold something, with its time. Raise `SkippedMessage` if none does."""
    kept = [
        each
        for each in records
        if each.role == "tool" or each.text or each.reasoning or each.tool_calls or each.files
    ]
    if not kept:
        raise SkippedMessage(EMPTY)
    for each in kept:
        each.created_at = as_time(time)
    return kept


def abandoned(parents: Mapping[str, str], order: Mapping[str, int], exempt: Container[str] = ()) -> set[str]:
    """Return the nodes of a tree that a later branch replaced. `parents` lists each node after its parent.

    At a fork, the branch that holds the highest `order` is live. One that starts with a node in `exempt` neither
    replaces another nor is replaced. Nodes with no parent are all live, so that a lost line hides nothing.
    """
    latest, live_child = dict(order), dict[str, str]()
    for node, parent in reversed(list(parents.items())):
        reached = latest.setdefault(node, 0)
        latest[parent] = max(latest.get(parent, 0), reached)
        if node not in exempt and reached > latest[live_child.setdefault(parent, node)]:
            live_child[parent] = node
    found: set[str] = set()
    for node, parent in parents.items():
        if parent in found or (parent and node not in exempt and live_child[parent] != node):
            found.add(node)
    return found


def blocks(content: Any) -> list[dict[str, Any]]:
    """Return a message's content as a list of blocks. It may also be one block, and a block may be plain text."""
    listed = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in listed]


def of_type(listed: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [each for each in listed if each.get("type") == kind]


def reply_from_blocks(
    model: object, listed: list[dict[str, Any]], call_type: str, arguments_key: str
) -> Record:
    """Return the reply that blocks of text, thinking and tool calls make up."""
    entry = record(DEFAULT_AGENT, "assistant", text_of(of_type(listed, "text")), model=as_str(model) or None)
    entry.reasoning = text_of([each.get("thinking") for each in of_type(listed, "thinking")])
    entry.tool_calls = tuple(
        tool_call(each.get("id"), each.get("name"), each.get(arguments_key))
        for each in of_type(listed, call_type)
    )
    return entry


def shell_line(command: object, output: object) -> Record:
    """Return a notice for a command that the user ran."""
    return record(DEFAULT_AGENT, "notice", f"!{as_str(command)}\n{as_str(output)}".rstrip())


def quoted_file(name: str, text: str) -> str:
    fence = code_fence(text)
    return f"{name}:\n{fence}\n{text.rstrip()}\n{fence}" if text else f"[{name}]"


def usage(input_tokens: object, output_tokens: object, cached_tokens: object = 0) -> Usage | None:
    """The counts are marked as estimated, since another program's prompt differs in size from ours."""
    used = Usage(as_count(input_tokens), as_count(output_tokens), as_count(cached_tokens), estimated=True)
    return used if used.input_tokens or used.output_tokens else None


def usage_with_cache_added(
    uncached: object, output: object, cache_read: object, cache_written: object
) -> Usage | None:
    """Return the usage from a program that does not count cached tokens as input."""
    return usage(sum(map(as_count, (uncached, cache_read, cache_written))), output, cache_read)


def tool_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """Arguments that are not an object, such as a patch, are wrapped in one."""
    given = arguments or {}
    if isinstance(given, str) and given.lstrip().startswith("{"):
        return ToolCall(as_str(call_id), as_str(name) or "tool", given)
    wrapped = given if isinstance(given, dict) else {"input": given}
    return ToolCall(as_str(call_id), as_str(name) or "tool", json.dumps(wrapped, ensure_ascii=False))


def tool_result(call_id: object, text: str, failed: object = False, **fields: Any) -> Record:
    status = "failed" if failed else "complete"
    return record(DEFAULT_AGENT, "tool", text, call_id=as_str(call_id) or None, status=status, **fields)


def attach(entry: Record, media_type: object, data: object) -> bool:
    """Attach an image, given as bytes or base64. Return False if no model would accept it."""
    if isinstance(data, str):
        try:
            data = base64.b64decode(data, validate=True)
        except ValueError:
            return False
    supported = media_type in ("image/png", "image/jpeg", "image/gif", "image/webp")
    if not (supported and isinstance(data, bytes) and 0 < len(data) <= limits.ATTACHMENT_BYTES):
        return False
    sha256, kind = hashlib.sha256(data).hexdigest(), str(media_type)
    entry.attachments += (Attachment(kind.replace("/", "."), kind, len(data), sha256),)
    entry.files = (entry.files or {}) | {sha256: data}
    return True


def attach_or_name(entry: Record, media_type: object, data: object, name: object = None) -> None:
    """Attach an image. Any other file is named at the end of the text."""
    if not attach(entry, media_type, data):
        kind = "image" if as_str(media_type).startswith("image") else "attachment"
        entry.text = f"{entry.text}\n[{as_str(name) or kind}]".lstrip()


def join_replies(records: Iterable[Record]) -> Iterator[Record]:
    """Join the parts of a reply that were logged apart, and give every call an id and its result a name."""
    reply: Record | None = None
    waiting: dict[str, str] = {}
    for n, each in enumerate(records):
        for index, call in enumerate(each.tool_calls):
            call.id = call.id or f"call_{n}_{index}"
        if each.role == "assistant" and reply and _continues(reply, each):
            reply.text = "\n\n".join(filter(None, (reply.text, each.text)))
            reply.reasoning = "\n\n".join(filter(None, (reply.reasoning, each.reasoning)))
            reply.tool_calls += each.tool_calls
            reply.usage, reply.model = each.usage or reply.usage, each.model or reply.model
            continue
        if reply:
            waiting = {call.id: call.name for call in reversed(reply.tool_calls)}
            yield reply
        reply = each if each.role == "assistant" else None
        if each.role == "tool":
            each.call_id = each.call_id or next(reversed(waiting), None)
            each.tool = waiting.pop(each.call_id or "", each.tool)
        if not reply:
            yield each
    if reply:
        yield reply


def _continues(reply: Record, part: Record) -> bool:
    if len(reply.tool_calls) >= 1000 or len(reply.text) + len(reply.reasoning) > limits.MIB:
        return False
    return bool(reply.tool_calls or not reply.text or not (part.text or part.reasoning))
