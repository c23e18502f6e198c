"""Reads the params of a route from a request, and refuses what the route does not take."""

import codecs
import json
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from aiohttp import web
from msgspec import Struct

from arbiter_protocol import limits
from arbiter_protocol.checking import convert, nulls_as_defaults
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiterd.http.table import Route
from arbiterd.system import long_json


async def read_params(route: Route, request: web.Request) -> Struct:
    body = await _body(route, request)
    if stray := request.query if route.has_body else body:
        place = "its JSON body" if route.has_body else "its query"
        raise invalid(
            f"`{valid_utf8(next(iter(stray)))}` is not supported there; this route takes parameters in {place}."
        )
    given = body if route.has_body else _query(route, request)
    for name, values in route.only_as.items():
        if given.pop(name, values[0]) not in values:
            raise invalid(f"`{name}` is not supported, other than as {json.dumps(values[0])}.")
    taken = [name for name in route.fields if name not in route.in_path]
    for name in given:
        if name not in taken:
            raise invalid(
                f"`{valid_utf8(name)}` is not supported. This route takes: {', '.join(taken) or 'nothing'}."
            )
    for name, text in request.match_info.items():
        given[name] = int(text) if _type(route, name) is int else valid_utf8(text)
    try:
        named = {route.fields[name]: value for name, value in given.items()}
        named = nulls_as_defaults(route.params, named)
        return convert(route.params, {**route.defaults, **named}, strict=route.has_body)
    except ArbiterError as error:
        message = error.message
        for name, target in route.fields.items():
            message = message.replace(f"$.{target}`", f"$.{name}`")
        raise invalid(message) from None


def pattern(route: Route) -> str:
    """Write the path for aiohttp's router. Where an id belongs, only a number matches."""
    shapes = {name: r":-?\d{1,15}" if _type(route, name) is int else "" for name in route.in_path}
    return route.path.format_map({name: f"{{{name}{shape}}}" for name, shape in shapes.items()})


def valid_utf8(text: str) -> str:
    """Replace the bytes of an address or a header that were not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


async def _body_bytes(request: web.Request) -> bytearray:
    """aiohttp's own `read` ends by copying the body, which for a large one holds up every client."""
    data = bytearray()
    async for chunk in request.content.iter_any():
        data += chunk
        if len(data) > limits.REQUEST_BYTES:
            raise ArbiterError(Code.LIMIT, f"A body holds at most {limits.REQUEST_BYTES // limits.MIB} MiB.")
    if data.startswith(codecs.BOM_UTF8):
        del data[: len(codecs.BOM_UTF8)]
    return data


async def _body(route: Route, request: web.Request) -> dict[str, Any]:
    try:
        data = await _body_bytes(request)
        body = await long_json.loads(data) if data and not data.isspace() else {}
    except (ValueError, web.RequestPayloadError) as error:
        raise invalid(f"The body is not JSON: {error}") from None
    if route.bare_list and isinstance(body, list):
        return {route.bare_list: body}
    if not isinstance(body, dict):
        raise invalid("The body must be a JSON object.")
    return body


def _query(route: Route, request: web.Request) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name in dict.fromkeys(request.query):
        values = [valid_utf8(route.spellings.get((name, text), text)) for text in request.query.getall(name)]
        if (name in route.fields or name in route.only_as) and not any(values):
            continue  # A form sends this for a box that was left empty.
        if name in route.fields and _type(route, name) is list:
            given[name] = [each.strip() for text in values for each in text.split(",") if each.strip()]
        elif len(values) > 1:
            raise invalid(f"`{valid_utf8(name)}` is given more than once.")
        else:
            given[name] = values[0]
    return given


def _type(route: Route, name: str) -> object:
    """Return a field's type, such as `int` or `list`, whether or not it may be null."""
    hint = _hints(route.params)[route.fields[name]]
    return list if get_origin(hint) is list else next(iter(get_args(hint)), hint)


_hints = cache(get_type_hints)
