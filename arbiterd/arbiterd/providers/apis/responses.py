"""This adapter speaks OpenAI's Responses API. The server stores nothing, so we send reasoning back."""

import re
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from arbiter_protocol.stop_reasons import FILTERED, OUTPUT_LIMIT
from arbiter_protocol.types import Usage
from arbiterd.providers.apis import bodies
from arbiterd.providers.base import Item, Prompt, Request, Result, Round, Sink
from arbiterd.providers.endpoint import Endpoint, Quirk
from arbiterd.providers.http.faults import refusal
from arbiterd.providers.http.stream import Parser, at_path, count_at, stopped
from arbiterd.providers.provider_state import Object, Part, in_order, own_state

_TOOLS = bodies.ToolList(lambda tool: {"type": "function", **bodies.function(tool), "strict": False})
_FEWEST_TOKENS = 16
_CHARGES_FOR_CACHING = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_BETWEEN_MESSAGES = "\n\n"  # One response may have several messages, such as commentary and then the answer.
_INCOMPLETE = {"max_output_tokens": OUTPUT_LIMIT, "content_filter": FILTERED}


def prepare(endpoint: Endpoint, request: Request) -> tuple[str, bytes]:
    quirks, effort = endpoint.quirks, request.effort
    reasoning = {} if Quirk.NO_REASONING_SUMMARY in quirks else {"summary": "auto"}
    fields = {
        "model": endpoint.model,
        "stream": True,
        "store": False,
        "prompt_cache_key": bodies.cache_key(endpoint, request),
        "prompt_cache_options": _cache_options(endpoint, request),
        "include": None if Quirk.NO_ENCRYPTED_REASONING in quirks else ["reasoning.encrypted_content"],
        "reasoning": reasoning | ({"effort": effort} if effort else {}) or None,
        "instructions": request.instructions or None,
        "tools": _TOOLS.field(request),
        "temperature": bodies.temperature(endpoint, request),
        "max_output_tokens": _limit(endpoint, request),
    }
    items = bodies.history(endpoint, request, partial(_items, endpoint))
    return endpoint.url("responses"), bodies.body(endpoint, fields, "input", items)


def _cache_options(endpoint: Endpoint, request: Request) -> Object | None:
    """In the explicit mode, a request that has no marks is not cached."""
    if bodies.worth_caching(request) or Quirk.NO_CACHE_MARKS in endpoint.quirks:
        return None
    return {"mode": "explicit"} if _CHARGES_FOR_CACHING.search(endpoint.model) else None


def _limit(endpoint: Endpoint, request: Request) -> int | None:
    most = bodies.max_tokens(endpoint, request)
    return most and max(most, _FEWEST_TOKENS)


def _items(endpoint: Endpoint, item: Item) -> list[Object]:
    if isinstance(item, Round):
        return _round(endpoint, item)
    return [{"type": "message", "role": "user", "content": _content(item)}]


def _content(source: Prompt | Result) -> str | list[Object]:
    images: list[Object] = [
        {"type": "input_image", "image_url": bodies.data_url(each), "detail": "auto"}
        for each in source.images
    ]
    return [{"type": "input_text", "text": source.text}, *images] if images else source.text


def _round(endpoint: Endpoint, item: Round) -> list[Object]:
    """An item that has its id must follow the reasoning that led to it, and reasoning must lead to an item."""
    parts = own_state(endpoint, item).parts
    reasons = not item.rebased and any(part.kind == "reasoning" for part in parts)
    items: list[Object] = []
    waiting: list[Object] = []
    for data, part in in_order(item, parts):
        if part is None:
            waiting += [data] if reasons else []
            continue
        if items and isinstance(part, str):
            part = part.removeprefix(_BETWEEN_MESSAGES)
        made = {name: value for name, value in data.items() if reasons or name != "id"}
        if not isinstance(part, str):
            made |= {
                "type": "function_call",
                "call_id": part.id,
                "name": part.name,
                "arguments": part.arguments,
            }
        elif "id" in made:
            content = [{"type": "output_text", "text": part, "annotations": []}]
            made |= {"type": "message", "role": "assistant", "status": "completed", "content": content}
        else:
            made |= {"type": "message", "role": "assistant", "content": part}
        items += [*waiting, made]
        waiting = []
    for result in item.results:
        items.append({"type": "function_call_output", "call_id": result.call.id, "output": _content(result)})
    return items


class _OutputItem(Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    phase: str | None = None
    content: list[Object] | None = None
    summary: list[Object] | None = None
    encrypted_content: str | None = None

    def fields(self, *names: str) -> Object:
        return {name: value for name in names if (value := getattr(self, name))}


class _Response(Struct):
    status: str | None = None
    output: list[_OutputItem] | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: Any = None


class _ResponsesEvent(Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: _OutputItem | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


class ResponsesParser(Parser):
    decoder = msgspec.json.Decoder(_ResponsesEvent)

    def __init__(self, endpoint: Endpoint, request: Request, sink: Sink) -> None:
        super().__init__(endpoint, request, sink)
        self._limit = _limit(endpoint, request)
        self._items_done = False
        self._text_done = 0
        self._needs_separator = False

    def read(self, event: _ResponsesEvent) -> None:
        kind = event.type
        if isinstance(event.delta, str):
            if kind in ("response.output_text.delta", "response.refusal.delta"):
                self._add_text(event.delta)
            elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
                self.reasoning.add(event.delta)
            else:
                self.keep(event.delta)  # Arguments are read from the finished item, but they are progress.
        elif kind == "response.reasoning_summary_part.added" and self.reasoning.end():
            self.reasoning.add("\n\n")
        elif kind == "response.output_item.done" and event.item:
            self._items_done = True
            self._read_item(event.item)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._read_end(kind.removeprefix("response."), event.response or _Response())
        elif kind == "error" or event.error:
            raise refusal(self.endpoint, None, event.error or {"code": event.code, "message": event.message})

    def _add_text(self, more: str) -> None:
        if self._needs_separator and more:
            self.text.add(_BETWEEN_MESSAGES)
            self._needs_separator = False
        self.text.add(more)

    def _read_item(self, item: _OutputItem) -> None:
        if item.type == "function_call":
            self.add_arguments(self.new_call(item.call_id, item.name), item.arguments)
            part = Part("call", item.fields("id"))
        elif item.type == "message":
            if self.text.end() == self._text_done:
                for each in item.content or ():
                    self._add_text(str(each.get("text") or each.get("refusal") or ""))
            self._text_done = self.text.end()
            self._needs_separator = self._text_done > 0
            part = Part("text", item.fields("id", "phase"), self._text_done)
        elif item.type == "reasoning" and (item.encrypted_content or item.content):
            kept = item.fields("type", "id", "content", "encrypted_content")
            part = Part("reasoning", kept | {"summary": item.summary or []})
        else:
            return
        self.keep(part)
        self.state.parts.append(part)

    def _read_end(self, outcome: str, response: _Response) -> None:
        if "failed" in (outcome, response.status) or response.error:
            raise refusal(self.endpoint, None, response.error or "the response failed")
        for item in () if self._items_done else response.output or ():
            self._read_item(item)
        if "incomplete" in (outcome, response.status):
            reason = str(at_path(response.incomplete_details, "reason") or "incomplete")
            self.cut_short = _INCOMPLETE.get(reason) or stopped(reason)
        if usage := response.usage:
            cached = count_at(usage, "input_tokens_details", "cached_tokens")
            self.usage = Usage(count_at(usage, "input_tokens"), count_at(usage, "output_tokens"), cached)
            self.cache_written = count_at(usage, "input_tokens_details", "cache_write_tokens")
            if self._at_limit(self.usage):
                self.cut_short = self.cut_short or OUTPUT_LIMIT
        self.finished = self.ended = True

    def _at_limit(self, usage: Usage) -> bool:
        """llama.cpp calls a reply complete even when it ran out of room."""
        room = self.endpoint.window and self.endpoint.window - usage.input_tokens
        return usage.output_tokens > 0 and usage.output_tokens in (self._limit, room)

    def conclude(self) -> None:
        if not any(part.kind == "reasoning" or "phase" in part.data for part in self.state.parts):
            self.state.parts = []
