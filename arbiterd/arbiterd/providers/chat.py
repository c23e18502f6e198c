"""OpenAI's Chat Completions API, which most servers speak."""

from base64 import b64encode
from typing import Any

import msgspec
import orjson
from msgspec import Struct

from arbiter_protocol import limits
from arbiter_protocol.framing import Lines
from arbiter_protocol.types import ToolCall, Usage
from arbiterd.providers.adapter import Endpoint
from arbiterd.providers.base import Fault, Item, ModelError, Prompt, Reply, Request, Sink, encoded


def prepare(endpoint: Endpoint, request: Request) -> tuple[str, dict[str, str], bytes]:
    system = orjson.dumps({"role": "system", "content": request.instructions})
    messages = b",".join([system, *encoded(request.items, "chat", _messages)])
    body: dict[str, Any] = {
        "model": endpoint.model,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools and endpoint.takes_tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.max_tokens is not None:
        body["max_tokens"] = request.max_tokens
    if request.temperature is not None:
        body["temperature"] = request.temperature
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    return "/chat/completions", headers, b'%s,"messages":[%s]}' % (orjson.dumps(body)[:-1], messages)


def _messages(item: Item) -> bytes:
    if isinstance(item, Prompt):
        urls = [f"data:{each.media_type};base64,{b64encode(each.data).decode()}" for each in item.images]
        parts = [
            {"type": "text", "text": item.text},
            *({"type": "image_url", "image_url": {"url": u}} for u in urls),
        ]
        return orjson.dumps({"role": "user", "content": parts if urls else item.text})
    reply: dict[str, Any] = {"role": "assistant", "content": item.text or None}
    if item.results:
        reply["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in (result.call for result in item.results)
        ]
    results = [{"role": "tool", "tool_call_id": each.call.id, "content": each.text} for each in item.results]
    return orjson.dumps([reply, *results])[1:-1]


class _Delta(Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] = []
    usage: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class _Parser:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._lines = Lines(limits.REQUEST_BYTES)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[int, ToolCall] = {}
        self._usage: Usage | None = None
        self._finish: str | None = None

    def feed(self, data: bytes) -> None:
        text_from, reasoning_from = len(self._text), len(self._reasoning)
        for line in self._lines.feed(data):
            if line and line.startswith(b"data: {"):
                self._read(_decode(line[6:]))
        if reasoning := "".join(self._reasoning[reasoning_from:]):
            self._sink.reasoning(reasoning)
        if text := "".join(self._text[text_from:]):
            self._sink.text(text)

    def _read(self, chunk: _Chunk) -> None:
        if chunk.usage:
            self._usage = Usage(chunk.usage["prompt_tokens"], chunk.usage["completion_tokens"])
        for choice in chunk.choices:
            self._finish = choice.finish_reason or self._finish
            if delta := choice.delta:
                self._text.append(delta.content or "")
                self._reasoning.append(delta.reasoning_content or "")
                for piece in delta.tool_calls or ():
                    call = self._calls.setdefault(piece["index"], ToolCall("", "", ""))
                    call.id = piece.get("id") or call.id
                    call.name += piece["function"].get("name") or ""
                    call.arguments += piece["function"].get("arguments") or ""

    def finish(self) -> Reply:
        if self._finish is None:
            raise ModelError(Fault.TRANSIENT, "The reply broke off.")
        cut_short = "The reply reached the model's output limit." if self._finish == "length" else None
        calls = tuple(self._calls.values())
        return Reply("".join(self._text), "".join(self._reasoning), calls, self._usage, None, cut_short)


def parser(endpoint: Endpoint, sink: Sink) -> _Parser:
    return _Parser(sink)
