"""Tools that list and search files."""

import asyncio
from collections.abc import Callable

from msgspec import Struct

from arbiterd.tools.base import PreparedCall, ToolContext, ToolError, ToolResult, tool
from arbiterd.tools.files.missing import not_found
from arbiterd.tools.files.resolving import resolve, workspace

_PATTERN_CHARS = 10_000
_CONTEXT_LINES = 200
_NOTES_CHARS = 800


class ListArguments(Struct):
    """List a folder or, with `glob`, the matching files at any depth."""

    path: str = ""
    glob: str = ""


@tool("list", ListArguments, family="read")
async def list_(arguments: ListArguments, context: ToolContext) -> PreparedCall:
    return await _find(context, arguments.path, arguments.glob, None)


class SearchArguments(Struct):
    """Find lines that match a regular expression in the files under `path`, with `context` lines around each."""

    pattern: str
    path: str = ""
    glob: str = ""
    context: int = 0
    unmask: bool = False


@tool("search", SearchArguments, family="read")
async def search(arguments: SearchArguments, context: ToolContext) -> PreparedCall:
    if not 0 <= arguments.context <= _CONTEXT_LINES:
        raise ToolError(f"`context` is a number of lines, up to {_CONTEXT_LINES}.")
    return await _find(
        context, arguments.path, arguments.glob, arguments.pattern, arguments.unmask, arguments.context
    )


async def _find(
    context: ToolContext, given: str, glob: str, pattern: str | None, unmask: bool = False, around: int = 0
) -> PreparedCall:
    from arbiterd.tools.files import finding
    from arbiterd.tools.files.selection import FileQuery

    if len(glob + (pattern or "")) > _PATTERN_CHARS:
        raise ToolError(f"A pattern may have {_PATTERN_CHARS:,} characters.")
    if "\0" in glob + (pattern or ""):
        raise ToolError("A pattern cannot hold a zero byte.")
    target = await resolve(context, given or ".", reading=True)

    def checked_query() -> FileQuery:
        target.recheck(context)
        mount_points = target.scratch.mount_points() if target.scratch else []
        hidden = (*context.host.hidden, *mount_points)
        return FileQuery(workspace(context), target.path, hidden, glob, target.secret)

    async def run(show: Callable[[str], None]) -> ToolResult:
        query = await asyncio.to_thread(checked_query)
        max_chars = context.max_result_chars - _NOTES_CHARS
        seconds = min(finding.SECONDS, context.settings.timeout_seconds)
        try:
            if pattern is None:
                found = await finding.list_files(query, max_chars, seconds)
            else:
                found = await finding.search_files(
                    query, pattern, max_chars, seconds, unmask=unmask, around=around
                )
        except FileNotFoundError:
            raise await not_found(context, target, "file or folder") from None
        return ToolResult(target.with_tmp_note(found))

    if not target.warning:
        return PreparedCall(run)
    if pattern is None:
        return PreparedCall(run, target.approval("List", f"{target.path} {glob}".rstrip(), ("list", "read")))
    return PreparedCall(
        run, target.approval("Search", f"{target.path} {glob}\nfor {pattern}", ("search", "read"))
    )
