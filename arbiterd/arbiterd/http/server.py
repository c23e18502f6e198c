"""Serves the routes: checks the token, reads the params, calls the handler and encodes its result."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import msgspec
from aiohttp import web

from arbiter_protocol import __version__
from arbiter_protocol.errors import ArbiterError, Code
from arbiterd import guests
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.http import openapi
from arbiterd.http.reading import pattern, read_params
from arbiterd.http.streaming import outbox_for, write_waiting
from arbiterd.http.table import Exchange, Route, routes
from arbiterd.store import tokens

log = logging.getLogger(__name__)

_STATUS: dict[int, int] = {
    Code.INVALID_PARAMS: 400,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.CONFLICT: 409,
    Code.LIMIT: 413,
    Code.MODEL: 502,
}
_JSON_HEADERS = {
    "Content-Type": "application/json",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_USE_SECONDS = 60  # A token's use is written down at most this often.
_CLOSING_SECONDS = 0.5
_ADDRESS_BYTES = 128 * 1024  # The longest question fits, however it is escaped.


@contextlib.asynccontextmanager
async def serve_http(daemon: Daemon, listener: socket.socket) -> AsyncIterator[None]:
    app = web.Application(middlewares=[_errors_as_json])
    app.router.add_get("/v1/health", partial(_health, daemon))
    app.router.add_get("/v1/openapi.json", _document)
    for route in routes():
        app.router.add_route(route.verb, pattern(route), partial(_serve, daemon, route))
    silent = logging.getLogger("aiohttp.server")
    silent.disabled = True  # It quotes malformed requests, token and all.
    runner = web.AppRunner(
        app, access_log=None, logger=silent, shutdown_timeout=_CLOSING_SECONDS, max_line_size=_ADDRESS_BYTES
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        log.info("The HTTP API is listening on %s:%d", *listener.getsockname()[:2])
        yield
    finally:
        await runner.cleanup()


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, headers=_JSON_HEADERS)


async def _health(daemon: Daemon, request: web.Request) -> web.Response:
    healthy = not daemon.store.writer.error and not daemon.stop_asked.is_set()
    return _json(openapi.Health(healthy, __version__), 200 if healthy else 503)


async def _document(request: web.Request) -> web.Response:
    return _json(await asyncio.to_thread(openapi.document))


@web.middleware
async def _errors_as_json(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        response = _json(
            openapi.Problem("There is no such route; /v1/openapi.json lists them."), error.status
        )
        response.headers.update({name: text for name, text in error.headers.items() if name == "Allow"})
        return response


async def _serve(daemon: Daemon, route: Route, request: web.Request) -> web.StreamResponse:
    caller = None
    try:
        if (caller := await _caller(daemon, request)) is None:
            text = "Send a valid token as `Authorization: Bearer atr_...`.\n"
            return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
        return await _respond(Exchange(daemon, caller, request), route)
    except ArbiterError as error:
        status = _STATUS.get(error.code, 503)
        if status >= 500 and not (caller and daemon.is_owner(caller)):
            return _json(openapi.Problem(guests.SERVER_ERROR), status)
        return _json({"error": error.message, **(error.data if isinstance(error.data, dict) else {})}, status)
    except ConnectionError:
        return web.Response(status=400)  # Nobody is left to read it.
    except Exception:
        log.exception("%s %s failed", route.verb, route.path)
        return _json(openapi.Problem("Internal error; the daemon's log has the details."), 500)


async def _respond(exchange: Exchange, route: Route) -> web.StreamResponse:
    result = await route.handle(exchange, await read_params(route, exchange.request))
    if isinstance(result, web.StreamResponse):
        return result
    with outbox_for(exchange) as outbox:
        outbox.put(msgspec.json.encode(result))
        del result  # Only the outbox holds memory while the client reads.
        response = web.StreamResponse(status=route.status, headers=_JSON_HEADERS)
        response.content_length = outbox.size
        with contextlib.suppress(ConnectionError):
            await response.prepare(exchange.request)
            await write_waiting(outbox, response)
        return response


async def _caller(daemon: Daemon, request: web.Request) -> Caller | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    for known in await daemon.store.read(tokens.every, tokens.hash_token(token.strip())):
        if abs(time.time() - known.last_used_at) > _USE_SECONDS:
            with contextlib.suppress(ArbiterError):  # Reading works on a full disk.
                await daemon.store.write(tokens.mark_used, known.id)
        return Caller(known.tenant_id, f"HTTP token {known.id}", origin="api")
    return None
