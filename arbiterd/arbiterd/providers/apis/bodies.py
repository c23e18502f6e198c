"""The adapters share these helpers for building a request's body."""

import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from arbiterd.providers.base import Image, Item, Request, ToolSpec
from arbiterd.providers.endpoint import Endpoint, Quirk
from arbiterd.settings.providers import merged
from arbiterd.system.long_text import LONG, pieces


def body(endpoint: Endpoint, fields: dict[str, Any], name: str, parts: list[bytes]) -> bytes:
    """Encode the fields that are not None and the user's, then the list `name`. The history is copied only once."""
    if endpoint.settings.body:
        fields = merged(fields, endpoint.settings.body)
    head = orjson.dumps({key: value for key, value in fields.items() if value is not None})
    # Unlike `+`, `join` lets other threads run while it copies megabytes.
    parts[0] = b"".join((b'%s,"%s":[' % (head[:-1], name.encode()), parts[0]))
    parts[-1] = b"".join((parts[-1], b"]}"))
    return b",".join(parts)


def history(
    endpoint: Endpoint, request: Request, messages: Callable[[Item], list[Any]], variant: object = ""
) -> list[bytes]:
    """Encode each item as JSON, once. `messages` may depend only on the endpoint and on `variant`."""
    key = sys.intern(f"{endpoint.api} {endpoint.id} {endpoint.quirks.value} {variant}")

    def encode(item: Item) -> bytes:
        if item.size > LONG:
            encoded = b"".join(list(_json_pieces(messages(item)))[1:-1])
        else:
            # The copy also sheds the spare kilobytes of orjson's buffer.
            encoded = orjson.dumps(messages(item))[1:-1]
        item.encoded, item.encoded_for = encoded, key
        return encoded

    return [item.encoded if item.encoded_for == key else encode(item) for item in request.items]


def _json_pieces(value: Any) -> Iterator[bytes]:
    """Encode a value in short pieces, so that the event loop can run meanwhile."""
    if isinstance(value, dict):
        yield b"{"
        for n, (name, each) in enumerate(value.items()):
            yield (b",%b:" if n else b"%b:") % orjson.dumps(name)
            yield from _json_pieces(each)
        yield b"}"
    elif isinstance(value, list):
        yield b"["
        for n, each in enumerate(value):
            if n:
                yield b","
            yield from _json_pieces(each)
        yield b"]"
    elif isinstance(value, str) and len(value) > LONG:
        yield b'"'
        yield from (orjson.dumps(each)[1:-1] for each in pieces(value))
        yield b'"'
    else:
        yield orjson.dumps(value)


def with_system(request: Request, parts: list[bytes], mark: dict[str, Any] | None = None) -> list[bytes]:
    if request.instructions.strip():
        content = [{"type": "text", "text": request.instructions, **mark}] if mark else request.instructions
        parts.insert(0, orjson.dumps({"role": "system", "content": content}))
    return parts


class ToolList:
    """A tool list encodes tools in one API's shape, and caches the last result."""

    def __init__(self, shape: Callable[[ToolSpec], object]) -> None:
        self._shape = shape
        self._last: tuple[tuple[ToolSpec, ...], bytes] = (), b"[]"  # Threads share this, so it is one value.

    def json(self, request: Request) -> bytes:
        if not request.tools:  # A title or a summary leaves the cache as it is.
            return b"[]"
        tools, encoded = self._last
        if request.tools != tools:
            encoded = orjson.dumps([self._shape(tool) for tool in request.tools])
            self._last = request.tools, encoded
        return encoded

    def field(self, request: Request) -> orjson.Fragment | None:
        return orjson.Fragment(self.json(request)) if request.tools else None


def function(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


FUNCTIONS = ToolList(lambda tool: {"type": "function", "function": function(tool)})


def base64(image: Image) -> str:
    return b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64(image)}"


def max_tokens(endpoint: Endpoint, request: Request) -> int | None:
    asked = request.max_tokens or endpoint.settings.max_tokens
    return asked and min(asked, endpoint.max_output or asked)


def temperature(endpoint: Endpoint, request: Request) -> float | None:
    return None if Quirk.NO_TEMPERATURE in endpoint.quirks else request.temperature


def worth_caching(request: Request) -> bool:
    """Filling a cache costs extra, and a title or a summary is never asked for twice."""
    return bool(request.tools or len(request.items) > 1)


def cache_mark(endpoint: Endpoint, request: Request) -> dict[str, Any]:
    """Return the field that has Claude cache a prompt, or nothing.

    Each request has it twice. On the instructions, it keeps them and the tools cached through a compaction and
    for other conversations. At the top of the body, it marks the last block.
    """
    is_wanted = Quirk.NO_CACHE_MARKS not in endpoint.quirks and worth_caching(request)
    return {"cache_control": {"type": "ephemeral"}} if is_wanted else {}


def cache_key(endpoint: Endpoint, request: Request) -> str | None:
    return None if Quirk.NO_CACHE_KEY in endpoint.quirks else request.cache_key
