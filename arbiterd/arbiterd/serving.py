"""This module opens the database, the socket and the HTTP port, and closes them in the right order."""

import contextlib
import socket
from collections.abc import AsyncIterator

from arbiter_protocol.errors import ArbiterError, Code
from arbiterd.daemon import Daemon
from arbiterd.handlers import all_handlers
from arbiterd.rpc.connection import serve_socket
from arbiterd.settings.config import Config
from arbiterd.store import tenants
from arbiterd.system.allocator import return_large_blocks, share_one_heap
from arbiterd.transfer.legacy.startup import open_store


@contextlib.asynccontextmanager
async def serving(config: Config, listener: socket.socket, database: str | None) -> AsyncIterator[Daemon]:
    return_large_blocks()
    share_one_heap()
    async with contextlib.AsyncExitStack() as stack:
        http = config.settings.http.listen
        # The port is bound first, so that a failure to bind interrupts no work.
        port = stack.enter_context(_bind(http, config)) if http else None
        store = await open_store(config, database or config.settings.database)
        stack.push_async_callback(store.close)
        owner_id = await store.read(tenants.owner) or await store.write(tenants.ensure_owner)
        daemon = Daemon(config, store, owner_id, all_handlers())
        await daemon.start()
        await stack.enter_async_context(serve_socket(daemon, listener))
        if port:
            from arbiterd.http.server import serve_http

            await stack.enter_async_context(serve_http(daemon, port))
        stack.push_async_callback(daemon.stop)  # This runs first, so clients hear how their turns ended.
        yield daemon


def _bind(listen: str, config: Config) -> socket.socket:
    host, _, port = listen.rpartition(":")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise ArbiterError(
            Code.SETTINGS,
            f"{config.path}: `http.listen`: cannot listen on {listen}: {error}. Change it or remove it.",
        ) from None
