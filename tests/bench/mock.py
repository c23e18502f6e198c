"""A model server with no latency, in a process of its own. A whole reply goes out in one write."""

import asyncio
import contextlib
import functools
import re
import sys
import time

import orjson
import uvloop

from tests.bench.script import Script

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
_INPUT_TOKENS = 100  # So that nobody compacts.
TOOL, TOOL_FILE = "read", "notes.txt"


def _chat_chunk(choices, **more):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": choices}
    return b"data: %s\n\n" % orjson.dumps(chunk | more)


def _chat(deltas, finish):
    usage = {"prompt_tokens": _INPUT_TOKENS, "completion_tokens": 20, "total_tokens": _INPUT_TOKENS + 20}
    for delta in [{"role": "assistant", "content": ""}, *deltas]:
        yield _chat_chunk([{"index": 0, "delta": delta, "finish_reason": None}])
    yield _chat_chunk([{"index": 0, "delta": {}, "finish_reason": finish}])
    yield _chat_chunk([], usage=usage) + b"data: [DONE]\n\n"


def _responses(script):
    def event(kind, **fields):
        name = f"response.{kind}"
        return b"event: %s\ndata: %s\n\n" % (name.encode(), orjson.dumps({"type": name, **fields}))

    item = {"type": "message", "role": "assistant", "id": f"msg_{script.seed}", "content": []}
    usage = {"input_tokens": _INPUT_TOKENS, "output_tokens": 20, "total_tokens": _INPUT_TOKENS + 20}
    yield event("created", response={"id": "r"})
    yield event("output_item.added", item=item)
    yield from (event("output_text.delta", delta=piece) for piece in script.pieces)
    yield event("output_item.done", item=item | {"content": [{"type": "output_text", "text": script.reply}]})
    yield event("completed", response={"id": "r", "usage": usage})


def _with_head(frames):
    frames = list(frames)
    return [_HEAD % sum(map(len, frames)), *frames]


@functools.lru_cache(16)
def _reply(script, chat):
    frames = _chat([{"content": piece} for piece in script.pieces], "stop") if chat else _responses(script)
    return _with_head(frames) if script.delay_ms else [b"".join(_with_head(frames))]


def _tool_call(step):
    function = {"name": TOOL, "arguments": orjson.dumps({"path": f"{step}-{TOOL_FILE}"}).decode()}
    call = {"index": 0, "id": f"call_{time.monotonic_ns()}", "type": "function", "function": function}
    return [b"".join(_with_head(_chat([{"tool_calls": [call]}], "tool_calls")))]


class _Connection(asyncio.BufferedProtocol):
    last = (0.0, b"")  # When the last request had been read, and its body.

    def connection_made(self, transport):
        self._transport, self._buffer, self._filled = transport, bytearray(2**16), 0

    def get_buffer(self, hint):
        if self._filled == len(self._buffer):
            self._buffer = self._buffer + bytes(len(self._buffer))
        return memoryview(self._buffer)[self._filled :]

    def buffer_updated(self, count):
        self._filled += count
        if (split := self._buffer.find(b"\r\n\r\n", 0, self._filled)) < 0:
            return
        head = bytes(self._buffer[:split])
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if self._filled >= split + 4 + int(length[1] if length else 0):
            body, self._filled = bytes(memoryview(self._buffer)[split + 4 : self._filled]), 0
            self._answer(head.split()[1], body)

    def _answer(self, path, body):
        if not path.endswith((b"/chat/completions", b"/responses")):
            return self._transport.write(_NOT_FOUND)
        now = time.monotonic()
        script, at = Script.last_in(body)
        if script.tool_steps and (step := body.count(b'"tool_call_id"', at)) < script.tool_steps:
            self._play(_tool_call(step), 0, 0, 0)
        else:
            script = Script() if b"<transcript>" in body[:20_000] else script  # A summary.
            self._play(_reply(script, path.endswith(b"completions")), 0, now, script.delay_ms / 1000)
        _Connection.last = now, body

    def _play(self, frames, index, start, delay):
        if not self._transport.is_closing():
            self._transport.write(frames[index])
            if index + 1 < len(frames):
                pause = start + (index + 1) * delay - time.monotonic()
                asyncio.get_running_loop().call_later(pause, self._play, frames, index + 1, start, delay)


async def _serve():
    """Each line on stdin is a prompt whose reply is to be built ahead, or empty; each is answered with `last`."""
    loop, orders = asyncio.get_running_loop(), asyncio.StreamReader()
    server = await loop.create_server(_Connection, "127.0.0.1", 0, backlog=1024)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    print(server.sockets[0].getsockname()[1], flush=True)
    async for line in orders:
        for chat in (True, False) if line.strip() else ():
            _reply(Script.last_in(line)[0], chat)
        at, body = _Connection.last
        print(at, int(b'"tools":[{' in body), flush=True)


class Mock:
    def __init__(self, process, port):
        self._process = process
        self.url = f"http://127.0.0.1:{port}/v1"

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, stdin=pipe, stdout=pipe
        )
        try:
            yield cls(process, int(await process.stdout.readline()))
        finally:
            process.stdin.close()
            await process.wait()

    async def prepare(self, script):
        """Build a reply now, so that building it is not timed."""
        await self._ask(orjson.dumps(script.prompt))

    async def last_request_at(self):
        at, had_tools = await self._ask(b"")
        assert had_tools == b"1", "the request declared no tools"
        return float(at)

    async def _ask(self, line):
        self._process.stdin.write(line + b"\n")
        return (await self._process.stdout.readline()).split()


if __name__ == "__main__":
    uvloop.run(_serve())
