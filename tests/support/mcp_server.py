"""An MCP server written with the official SDK: on stdio, or with `http FD` on an inherited socket."""

import os
import socket
import sys

from mcp.server import MCPServer

server = MCPServer("sample", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def about() -> str:
    """Where it runs, and with what."""
    return f"{os.getpid()} {os.getcwd()} {dict(os.environ)}"


@server.tool()
def crash() -> str:
    """Exit without an answer."""
    os._exit(1)


if sys.argv[1] == "http":
    import uvicorn

    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
else:
    server.run()
