"""Posts a request and streams its reply, trying again after transient faults."""

import asyncio

import aiohttp

from arbiterd.providers.adapter import Adapter, Endpoint
from arbiterd.providers.base import Fault, ModelError, Reply, Request, Sink


class Transport:
    def __init__(self) -> None:
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def reply(self, adapter: Adapter, endpoint: Endpoint, request: Request, sink: Sink) -> Reply:
        attempt = 0
        while True:
            try:
                return await self._attempt(adapter, endpoint, request, sink)
            except ModelError as error:
                if error.fault is not Fault.TRANSIENT or attempt == endpoint.settings.retries:
                    raise
                pause = 0.5 * 2**attempt
                attempt += 1
                sink.retract()
                sink.activity(f"{error.message} Trying again in {pause:g} s.")
                await asyncio.sleep(pause)
                sink.activity(None)

    async def _attempt(self, adapter: Adapter, endpoint: Endpoint, request: Request, sink: Sink) -> Reply:
        path, headers, body = adapter.prepare(endpoint, request)
        parser = adapter.parser(endpoint, sink)
        try:
            async with self._session(endpoint.unix_socket).post(
                endpoint.base_url.rstrip("/") + path,
                data=body,
                headers={"Content-Type": "application/json", **headers},
                timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=endpoint.settings.stall_seconds),
            ) as response:
                if response.status != 200:
                    raise _refusal(endpoint, response.status, await response.text(errors="replace"))
                async for data in response.content.iter_any():
                    parser.feed(data)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ModelError(Fault.TRANSIENT, f"Cannot reach {endpoint.provider}: {error}.") from None
        return parser.finish()

    def _session(self, unix_socket: str | None) -> aiohttp.ClientSession:
        if unix_socket not in self._sessions:
            connector = (
                aiohttp.UnixConnector(unix_socket, force_close=True)
                if unix_socket
                else aiohttp.TCPConnector(limit=0)
            )
            self._sessions[unix_socket] = aiohttp.ClientSession(connector=connector)
        return self._sessions[unix_socket]


def _refusal(endpoint: Endpoint, status: int, body: str) -> ModelError:
    fault = Fault.TRANSIENT if status in (408, 409, 429) or status >= 500 else Fault.FINAL
    if "context_length_exceeded" in body or "exceed_context_size" in body:
        fault = Fault.OVERFLOW
    return ModelError(fault, f"{endpoint.provider} answered {status}: {body[:500]}")
