"""Declares `/mem`, which reads and writes scratchpads and the memory graph."""

import re
from datetime import datetime
from typing import Any, get_args

from arbiter_clients.commands.arguments import clock, options, page_text
from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import UsageError, an_id, command, split
from arbiter_clients.display.text import one_line
from arbiter_protocol.checking import checked
from arbiter_protocol.errors import invalid
from arbiter_protocol.methods import memory as m
from arbiter_protocol.methods.scratchpads import ClearPad, ReadPad, WritePad

_FILTERS = "[--type TYPE] [--tag TAG] [--as-of TIME]"
_SHOWN, _EXCERPT_CHARS = 20, 200
_STAMP = re.compile(r"^<!-- (\d{4}-[\d :TZ-]+) -->$", re.MULTILINE)


@command("mem write", "TEXT")
async def write(frontend: Frontend, rest: str) -> None:
    """Add a note to this agent's scratchpad in this conversation."""
    await _write(frontend, WritePad(rest, frontend.agent, frontend.conversation_id))


@command("mem read")
async def read(frontend: Frontend, rest: str) -> None:
    """Show this agent's scratchpad."""
    await _read(frontend, ReadPad(rest or frontend.agent, frontend.conversation_id))


@command("mem clear", "[everywhere]")
async def clear(frontend: Frontend, rest: str) -> None:
    """Erase this agent's notes in this conversation, or in all."""
    if rest.lower() not in ("", "everywhere"):
        raise UsageError
    agent = frontend.agent
    if rest and not await frontend.confirm(f"Erase the notes of {agent} in every conversation?"):
        return
    left = await frontend.client.call(ClearPad(agent, None if rest else frontend.conversation_id))
    remark = "Notes that every conversation sees remain; `/mem clear everywhere` erases them."
    frontend.show(f"Cleared. {remark}" if left.exists else "Cleared.")


@command("mem shared write", "TEXT")
async def write_shared(frontend: Frontend, rest: str) -> None:
    """Add a note to the scratchpad that all agents and conversations share."""
    await _write(frontend, WritePad(rest))


@command("mem shared read")
async def read_shared(frontend: Frontend, rest: str) -> None:
    """Show the shared scratchpad."""
    await _read(frontend, ReadPad())


@command("mem shared clear")
async def clear_shared(frontend: Frontend, rest: str) -> None:
    """Erase the shared scratchpad."""
    if await frontend.confirm("Erase the notes that all conversations share?"):
        await frontend.client.call(ClearPad())
        frontend.show("Cleared.")


@command("mem add entry", "TYPE TITLE [--tag TAG] [--supersedes ID]", closed_by="/endmem")
async def add_entry(frontend: Frontend, rest: str) -> None:
    """Record a fact. Its content follows on further lines, up to /endmem."""
    heading, _, content = rest.replace("\r\n", "\n").partition("\n")
    heading, given = options(heading, "tag", "supersedes")
    kind, title = split(heading)
    new = checked(
        m.AddMemory,
        type=_one_of(kind, m.MemoryType, "type"),
        title=title,
        content=content.strip("\n"),
        source="user",
        tags=_listed(given.get("tag", "")),
        conversation_id=frontend.conversation_id,
        supersedes_ids=[an_id(each) for each in _listed(given.get("supersedes", ""))],
    )
    frontend.show(f"Added {(await frontend.client.call(new)).line()}")


@command("mem add link", "ID RELATION ID")
async def add_link(frontend: Frontend, rest: str) -> None:
    """Relate two entries: relates_to, refines, contradicts, supersedes or supports."""
    source, others = split(rest)
    relation, target = split(others)
    link = m.Link(an_id(source), _one_of(relation, m.RelationType, "relation"), an_id(target))
    frontend.show(f"Linked: {(await frontend.client.call(link)).line()}")


@command("mem search", f"QUESTION {_FILTERS}")
async def search(frontend: Frontend, rest: str) -> None:
    """Find entries from any conversation, preferring this one's."""
    question, given = options(rest, "type", "tag", "as-of")
    if not question:
        raise UsageError
    await _find(frontend, question, given)


@command("mem entries", _FILTERS)
async def entries(frontend: Frontend, rest: str) -> None:
    """List the newest entries."""
    kind, given = options(rest, "type", "tag", "as-of")
    await _find(frontend, "", {"type": kind} | given)


@command("mem entry", "ID")
async def entry(frontend: Frontend, rest: str) -> None:
    """Show an entry in full, with its relations."""
    graph = await frontend.client.call(m.Expand(an_id(rest)))
    found = graph.entries[0]
    window = f"Valid from {clock(found.valid_from)}" + (
        f" to {clock(found.valid_to)}" if found.valid_to else ""
    )
    links = [each.line() for each in graph.relations if found.id in (each.source_id, each.target_id)]
    source = f". Source: {found.source}" if found.source else ""
    frontend.show("\n".join(filter(None, [found.line(), window + source, found.content, *links])))


@command("mem expand", "ID [--depth N]")
async def expand(frontend: Frontend, rest: str) -> None:
    """Show the entries around one."""
    word, given = options(rest, "depth")
    graph = await frontend.client.call(checked(m.Expand, entry_id=an_id(word), depth=given.get("depth", 1)))
    lines = [each.line() for each in graph.entries] + [each.line() for each in graph.relations]
    frontend.show(page_text(lines, graph.more))


@command("mem density", "ID")
async def density(frontend: Frontend, rest: str) -> None:
    """Count an entry's relations and neighbours."""
    found = await frontend.client.call(m.GetDensity(an_id(rest)))
    out, in_ = (
        ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "none"
        for counts in (found.outgoing, found.incoming)
    )
    frontend.show(
        f"Out: {out}. In: {in_}. Entries within one step: {found.neighbours}; within two: {found.within_two}."
    )


@command("mem invalidate", "ID")
async def invalidate(frontend: Frontend, rest: str) -> None:
    """Mark an entry as no longer true. It stays in the history."""
    frontend.show((await frontend.client.call(m.InvalidateMemory(an_id(rest)))).line())


async def _write(frontend: Frontend, note: WritePad) -> None:
    await frontend.client.call(note)
    frontend.show("Noted.")


async def _read(frontend: Frontend, pad: ReadPad) -> None:
    notes = (await frontend.client.call(pad)).content.strip()
    frontend.show(_STAMP.sub(r"[\1]", notes) or "The scratchpad is empty.")


async def _find(frontend: Frontend, question: str, given: dict[str, str]) -> None:
    query = m.SearchMemory(
        question,
        [_one_of(each, m.MemoryType, "type") for each in _listed(given.get("type", ""))],
        given.get("tag"),
        as_of=_moment(given["as-of"]) if "as-of" in given else None,
        conversation_id=frontend.conversation_id,
        graduated=True,
        limit=_SHOWN,
    )
    page = await frontend.client.call(query)
    lines = [
        f"{each.line()}\n    {one_line(each.content[:_EXCERPT_CHARS])}".rstrip() for each in page.entries
    ]
    frontend.show("\n".join([page_text(lines, page.more) or "No entries found.", *page.caveats()]))


def _listed(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def _one_of(word: str, choices: object, kind: str) -> Any:
    if word.lower() not in get_args(choices):
        raise invalid(f"`{word}` is not a {kind}. Use one of: {', '.join(get_args(choices))}.")
    return word.lower()


def _moment(text: str) -> int:
    try:
        return (
            int(text) if text.isdecimal() and len(text) > 8 else int(datetime.fromisoformat(text).timestamp())
        )
    except (ValueError, OverflowError):
        raise invalid(f"`{text}` is not a time. Write it like 2027-03-01 or 2027-03-01T14:30.") from None
