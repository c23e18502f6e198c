"""Tells a model that a path does not exist, and which ones like it do."""

import asyncio
import contextlib
import json
import os
import unicodedata

from arbiterd.system.paths import under, within
from arbiterd.tools.base import ToolContext, ToolError
from arbiterd.tools.files import nearest
from arbiterd.tools.files.resolving import ResolvedPath, workspace

_LISTING_SECONDS = 2


async def not_found(context: ToolContext, target: ResolvedPath, kind: str = "file") -> ToolError:
    """Return the error to raise. Outside the workspace it names neighbours, so call it only once approved."""
    from arbiterd.tools.files.finding import workspace_files

    root, hidden = await asyncio.to_thread(workspace, context), context.host.hidden
    top = root if within(target.path, root) else os.path.dirname(target.path)
    paths = await asyncio.to_thread(nearest.respelled_paths, target.path, top)
    names = [each.removeprefix(root + "/") for each in paths if target.in_own_tmp or not under(each, hidden)]
    with contextlib.suppress(ToolError):
        files = await workspace_files(root, hidden, _LISTING_SECONDS)
        names += await asyncio.to_thread(nearest.same_names, target.name, files)
    message = f"There is no {kind} {target.name}."
    if names:
        message += f" The nearest: {', '.join(map(_spelt_out, dict.fromkeys(names)))}"
    return ToolError(target.with_tmp_note(message))


def _spelt_out(name: str) -> str:
    """Add escapes where a name has characters that look like others, such as the narrow space in a screenshot's."""
    is_plain = name.isprintable() and unicodedata.is_normalized("NFC", name)
    return name if is_plain else f"{name} (in JSON, {json.dumps(name)})"
