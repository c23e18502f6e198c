"""Reads Claude Code's session files, whose lines form a tree through `uuid` and `parentUuid`."""

from collections.abc import Iterator
from typing import Any

from arbiter_protocol.types import DEFAULT_AGENT
from arbiterd.records import Record, record
from arbiterd.transfer.importing.model import Conversations, ImportedConversation
from arbiterd.transfer.importing.readers import claude_code_markup as markup
from arbiterd.transfer.importing.readers import common
from arbiterd.transfer.importing.source import SkippedMessage, Source
from arbiterd.transfer.importing.values import as_dict, as_keyword, as_str, digest, text_of

_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}  # The first one wins.
_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def recognises(outline: Any) -> bool:
    line = as_dict(outline)
    message = "message" in line and (line.get("type") in ("user", "assistant") or "isSidechain" in line)
    return message or ("type" in line and any(key in line for key in ("sessionId", "leafUuid", "snapshot")))


def read(source: Source) -> Conversations:
    tree = _SessionTree(source)
    keys = [f"claude-code:{digest(tree.session or source.path)}"]
    title = markup.as_shown(markup.without_context(next(filter(None, map(tree.titles.get, _TITLES)), "")))
    yield ImportedConversation(keys, title, cwd=tree.cwd), common.join_replies(_records(source, tree))


class _SessionTree:
    """The result of a first pass: the titles, the rewound lines, and the slash commands that got a reply."""

    def __init__(self, source: Source) -> None:
        self.titles: dict[str, str] = {}
        self.session = self.cwd = command = ""
        self.last_line: dict[str, int] = {}  # A reply is logged as one line for each block.
        self.answered_commands: set[str] = set()
        parents, replies, order = dict[str, str](), dict[str, str](), dict[str, int]()
        # Claude Code gives commands and shell lines an old line as their parent, though nothing was rewound.
        local: set[str] = set()
        for number, line in source.lines(quietly=True):
            kind, uuid = as_keyword(line.get("type")), as_str(line.get("uuid"))
            if kind in _TITLES:
                self.titles[kind] = as_str(line.get(_TITLES[kind]))
            if uuid:
                parents.setdefault(uuid, as_str(line.get("parentUuid") or line.get("logicalParentUuid")))
            if kind not in ("user", "assistant") or line.get("isSidechain"):
                continue
            order[uuid], self.cwd = number, self.cwd or as_str(line.get("cwd"))
            self.session = as_str(line.get("sessionId")) or self.session
            if reply := _reply_id(line):
                replies[uuid], self.last_line[reply] = reply, number
            text = markup.without_context(text_of(as_dict(line.get("message")).get("content")))
            if kind == "assistant":
                self.answered_commands.add(command)
            elif line.get("isMeta") or markup.is_local(text):
                local.add(uuid)
            if not line.get("isMeta"):
                command = uuid if kind == "user" and markup.is_command(text) else ""
        self.answered_commands.discard("")
        self.rewound = common.abandoned(parents, order, local - self.answered_commands)
        self.live_replies = {reply for uuid, reply in replies.items() if uuid not in self.rewound}


def _reply_id(line: dict[str, Any]) -> str:
    return as_str(as_dict(line.get("message")).get("id"))


def _records(source: Source, tree: _SessionTree) -> Iterator[Record]:
    calls: set[str | None] = set()
    positions, first_kept = common.Positions(), ""
    for number, line in source.lines():
        positions.note_id(as_str(line.get("uuid")))
        if "compactMetadata" in line:  # This line precedes a summary.
            first_kept = as_str(
                as_dict(as_dict(line["compactMetadata"]).get("preservedSegment")).get("headUuid")
            )
        with source.reading(f"line {number}"):
            if not (made := _line(line, tree, number)):
                continue
            if line.get("isSidechain"):
                raise SkippedMessage(common.SUB_AGENT)
            # Parallel calls and their results look like branches too, and are kept if their reply is.
            rewound = line.get("uuid") in tree.rewound and _reply_id(line) not in tree.live_replies
            for each in positions.numbered(common.dated(made, line.get("timestamp")), first_kept):
                if rewound and each.call_id not in calls:
                    source.skip(common.ABANDONED, f"line {number}")
                else:
                    calls.update(call.id for call in each.tool_calls)
                    yield each


def _line(line: dict[str, Any], tree: _SessionTree, number: int) -> list[Record]:
    """Return nothing for a line that is not a message."""
    kind, queued = as_keyword(line.get("type")), as_dict(line.get("attachment"))
    if queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt":
        return [_prompt(common.blocks(queued["prompt"]))]
    if kind not in ("user", "assistant"):
        return []
    message = line["message"]
    blocks = common.blocks(message["content"])
    if line.get("isCompactSummary") or line.get("isApiErrorMessage"):
        return [record(DEFAULT_AGENT, "summary" if kind == "user" else "notice", text_of(blocks))]
    if kind == "assistant":
        return [_reply(message, blocks, ends_reply=tree.last_line.get(_reply_id(line), number) == number)]
    results = [
        common.tool_result(each.get("tool_use_id"), text_of(each.get("content")), each.get("is_error"))
        for each in common.of_type(blocks, "tool_result")
    ]
    prompt = _prompt([] if line.get("isMeta") else blocks, line.get("uuid") in tree.answered_commands)
    if not (results or prompt.text or prompt.files) and text_of(blocks):
        raise SkippedMessage(common.INJECTED)
    return [*results, prompt]


def _prompt(blocks: list[dict[str, Any]], was_answered: bool = False) -> Record:
    text = text_of([markup.without_context(text_of(each)) for each in common.of_type(blocks, "text")])
    role = "notice" if markup.is_notice(text) and not was_answered else "user"
    entry = record(DEFAULT_AGENT, role, markup.as_shown(text))
    for each in common.of_type(blocks, "image"):
        image = as_dict(each.get("source"))
        common.attach_or_name(entry, image.get("media_type"), image.get("data"), "image")
    return entry


def _reply(message: dict[str, Any], blocks: list[dict[str, Any]], ends_reply: bool) -> Record:
    entry = common.reply_from_blocks(message.get("model"), blocks, "tool_use", "input")
    if ends_reply:
        entry.usage = common.usage_with_cache_added(*map(as_dict(message.get("usage")).get, _USAGE))
    return entry
