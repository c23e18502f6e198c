"""Tools that read and change one file."""

import asyncio
import os
from collections.abc import Callable

from msgspec import Struct

from arbiterd.attachments import image_type
from arbiterd.store.tools import edits
from arbiterd.store.tools.edits import SeenFile
from arbiterd.system.text import encoding_note
from arbiterd.tools.base import PreparedCall, ToolContext, ToolError, ToolImage, ToolResult, tool
from arbiterd.tools.files import disk, pages, texts
from arbiterd.tools.files.missing import not_found
from arbiterd.tools.files.resolving import ResolvedPath, resolve
from arbiterd.tools.secrets.masking import mask

_FOOTER_CHARS = 100
_CHANGED = "{} has changed since you read it, so it was left alone. Read it again."


class ReadArguments(Struct):
    """Read an image, or a text file from line `offset` for `limit` lines."""

    path: str
    offset: int = 0
    limit: int = 0
    unmask: bool = False


@tool("read", ReadArguments, family="read")
async def read(arguments: ReadArguments, context: ToolContext) -> PreparedCall:
    target = await resolve(context, arguments.path, reading=True)
    reader = (context.conversation_id, context.agent, target.path)

    def load() -> disk.Version | None:
        target.recheck(context)
        if os.path.isdir(target.path):
            raise ToolError(f"{target.name} is a folder. Use list.")
        return disk.load(target.path, large_images=True)

    def read_page(version: disk.Version, before: SeenFile | None) -> tuple[str, SeenFile]:
        _refuse_binary(target, version)
        text = version.data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if not (target.secret or arguments.unmask):
            text = mask(text)  # This comes before paging, since a page may start inside a key.
        lines, note = texts.lines(text), encoding_note(version.data)
        max_chars = context.max_result_chars - len(target.with_tmp_note(note)) - _FOOTER_CHARS
        page, shown = pages.page(lines, arguments.offset, arguments.limit, max_chars)
        unread = before.unread if before and before.sha256 == version.sha256 else [(1, len(lines))]
        return note + page, SeenFile(version.sha256, pages.without(unread, shown))

    async def run(show: Callable[[str], None]) -> ToolResult:
        if (version := await asyncio.to_thread(load)) is None:
            raise await not_found(context, target)
        if image_type(version.data):
            image = ToolImage(os.path.basename(target.path), version.data)
            return ToolResult(target.with_tmp_note(f"{target.name} is an image."), images=(image,))
        page, seen = await asyncio.to_thread(
            read_page, version, await context.store.read(edits.seen, *reader)
        )
        context.store.write_in_background(edits.see, *reader, seen)  # This commits with the result.
        return ToolResult(target.with_tmp_note(page))

    return PreparedCall(run, target.approval("Read", target.path, ("read",)) if target.warning else None)


class WriteArguments(Struct):
    """Create a file, or replace one that you have read."""

    path: str
    content: str


@tool("write", WriteArguments, family="write")
async def write(arguments: WriteArguments, context: ToolContext) -> PreparedCall:
    def change(before: str, target: ResolvedPath) -> str:
        return texts.rewritten(before, arguments.content)

    return await _change(context, arguments.path, change, whole=True)


class EditArguments(Struct):
    """Replace the exact text `old` in a file with `new`. It must occur once, unless `all`."""

    path: str
    old: str
    new: str
    all: bool = False


@tool("edit", EditArguments, family="write")
async def edit(arguments: EditArguments, context: ToolContext) -> PreparedCall:
    def change(before: str, target: ResolvedPath) -> str:
        old, new = arguments.old, arguments.new
        return texts.replaced(before, old, new, arguments.all, disk.FILE_BYTES, quote=not target.warning)

    return await _change(context, arguments.path, change, whole=False)


async def _change(
    context: ToolContext, given: str, change: Callable[[str, ResolvedPath], str], *, whole: bool
) -> PreparedCall:
    if given.endswith("/"):
        raise ToolError(f"{given} names a folder. Name a file; its folders are made for it.")
    store, reader = context.store, (context.conversation_id, context.agent)
    target = await resolve(context, given)
    seen = await store.read(edits.seen, *reader, target.path)
    if whole and seen is None and target.scratch and not target.in_own_tmp:
        # A new scratch file may happen to have the name of one in the real /tmp.
        target = await resolve(context, given, own_tmp_first=True)
    planned = (context.planned_files or {}).get(target.path)
    old = await asyncio.to_thread(disk.load, target.path) if planned is None else disk.Version(planned)
    if old is None and not whole:
        if target.warning:
            raise ToolError(target.with_tmp_note(f"There is no file {target.name}."))
        raise await not_found(context, target)

    def plan() -> tuple[disk.Version, str]:
        if old and old.data and planned is None:
            _refuse_binary(target, old)
            _require_reading(target, old, seen, whole)
        before = texts.decode(old.data) if old else None
        after = change(before or "", target)
        texts.refuse_new_masks(before or "", after)
        new = disk.Version(texts.encode(after))
        if len(new.data) > disk.FILE_BYTES:
            raise ToolError("The file would grow too large.")
        if new.sha256 == disk.digest(old):
            raise ToolError(f"That would leave {target.name} as it is.")
        return new, texts.diff(target.name, before, after)

    new, diff = await asyncio.to_thread(plan)
    if context.planned_files is not None:
        context.planned_files[target.path] = new.data

    def apply() -> None:
        target.recheck(context)
        if not disk.swap(target.path, disk.digest(old), new.data):
            raise ToolError(_CHANGED.format(target.name))

    async def apply_undoably() -> None:
        step = (disk.digest(old), new.sha256)
        kept = await store.write(
            edits.keep, context.conversation_id, target.path, step, old.data if old else None
        )
        try:
            await asyncio.to_thread(apply)
        except (ToolError, OSError):
            await store.write(edits.forget, kept)
            raise

    async def run(show: Callable[[str], None]) -> ToolResult:
        # A rewind leaves the conversation's own /tmp alone, since only a purge erases what is there.
        await (asyncio.to_thread(apply) if target.in_own_tmp else apply_undoably())
        is_known = whole or seen == SeenFile(disk.digest(old) or "", [])
        unread = [] if is_known else [(1, new.data.count(b"\n", 0, -1) + 1)]
        store.write_in_background(edits.see, *reader, target.path, SeenFile(new.sha256, unread))
        message = target.with_tmp_note(f"{'Changed' if old else 'Created'} {target.name}.")
        return ToolResult(message, path=target.path, diff=diff)

    rules = ("write",) if whole else ("edit", "write")
    return PreparedCall(run, target.approval("Edit" if old else "Create", diff, rules, changes=True))


def _require_reading(target: ResolvedPath, old: disk.Version, seen: SeenFile | None, whole: bool) -> None:
    """Only a file that was read in full may be replaced. An edit quotes what it changes, so it needs no reading.

    The exception is a file that needs approval, since whether a quotation matches gives away what the file holds.
    """
    if not (whole or target.warning):
        return
    if seen is None:
        raise ToolError(f"{target.name} exists. Read it first.")
    if seen.sha256 != old.sha256:
        raise ToolError(_CHANGED.format(target.name))
    if whole and seen.unread:
        ranges = ", ".join(f"{first} to {last}" for first, last in seen.unread[:10])
        raise ToolError(f"You have not read lines {ranges} of {target.name}. Read them first, or use edit.")


def _refuse_binary(target: ResolvedPath, version: disk.Version) -> None:
    if b"\0" in version.data:
        raise ToolError(f"{target.name} is not UTF-8 text. If it is UTF-16, use iconv in the shell.")
