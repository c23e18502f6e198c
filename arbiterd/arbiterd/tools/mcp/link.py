"""The daemon's end of the bridge, which is started when first needed and again if it dies."""

import asyncio
import contextlib
from asyncio.subprocess import PIPE, Process

import msgspec

from arbiter_protocol.tasks import Tasks
from arbiterd.children import python
from arbiterd.tools.host import Host
from arbiterd.tools.mcp.messages import LINE_BYTES, Order, Report

_EXIT_SECONDS = 10


class Link:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._process: Process | None = None
        self._starting = asyncio.Lock()
        self._waiting: dict[int, asyncio.Future[Report]] = {}
        self._last_id = 0
        self._tasks = Tasks()

    async def ask(self, order: Order) -> Report:
        async with self._starting:
            if self._process is None:
                self._process = await asyncio.create_subprocess_exec(
                    *python("arbiterd.tools.mcp.bridge"),
                    stdin=PIPE,
                    stdout=PIPE,
                    cwd="/",
                    env=self._host.environment(None),
                    limit=LINE_BYTES,
                    start_new_session=True,
                )
                self._tasks.spawn("MCP bridge", self._listen(self._process))
        self._last_id = order.id = self._last_id + 1
        self._waiting[order.id] = asyncio.get_running_loop().create_future()
        try:
            self.tell(order)
            return await self._waiting[order.id]
        except asyncio.CancelledError:
            self.tell(Order(order.id, "cancel"))
            raise
        finally:
            del self._waiting[order.id]

    def tell(self, order: Order) -> None:
        if self._process and (pipe := self._process.stdin) and not pipe.is_closing():
            pipe.write(msgspec.json.encode(order) + b"\n")

    async def close(self) -> None:
        if (process := self._process) and process.stdin:
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _EXIT_SECONDS)
            except TimeoutError:
                process.kill()
        await self._tasks.close()

    async def _listen(self, process: Process) -> None:
        assert process.stdin and process.stdout
        with contextlib.suppress(ValueError, ConnectionError):
            while line := await process.stdout.readline():
                self._settle(msgspec.json.decode(line, type=Report))
        self._process = None
        process.stdin.close()
        for order_id in self._waiting:
            self._settle(Report(order_id, "The connection to the MCP servers ended.", failed=True))

    def _settle(self, report: Report) -> None:
        if (waiting := self._waiting.get(report.id)) and not waiting.done():
            waiting.set_result(report)
