"""Declares `/attach` and `/mcp`."""

import asyncio
import os

from arbiter_clients.commands.arguments import unquoted
from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import command
from arbiter_clients.display.text import count
from arbiter_clients.operations.attachments import read_upload
from arbiter_protocol.errors import invalid
from arbiter_protocol.methods.mcp import ListServers


@command("attach", "PATH", completes="path")
async def attach(frontend: Frontend, rest: str) -> None:
    """Send an image or a text file with the next message."""
    upload = await asyncio.to_thread(read_upload, _path(rest))
    frontend.attach(upload)
    frontend.show(f"{upload.name} ({count(len(upload.data))}B) goes with your next message.")


@command("attach --clear")
async def clear_attachments(frontend: Frontend, rest: str) -> None:
    """Drop the files that wait for the next message."""
    names = ", ".join(each.name for each in frontend.take_uploads())
    frontend.show(f"No longer attached: {names}." if names else "No file is attached.")


@command("mcp")
async def mcp(frontend: Frontend, rest: str) -> None:
    """List the MCP servers and their tools, starting any that are not running."""
    servers = (await frontend.client.call(ListServers(frontend.conversation_id))).servers
    lines = [f"{each.name}: {each.error or ', '.join(each.tools) or 'no tools'}" for each in servers]
    frontend.show("\n".join(lines) or "There are no MCP servers. `arbiterctl mcp add` adds one.")


def _path(typed: str) -> str:
    try:
        return os.path.abspath(os.path.expanduser(unquoted(typed)))
    except FileNotFoundError:
        raise invalid("The folder that this was started in is gone. Give the whole path.") from None
