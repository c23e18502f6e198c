"""The routes as an OpenAPI document, made from the types that validate them."""

import inspect
from functools import cache
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from arbiter_protocol import __version__
from arbiterd.http.table import Route, routes

Schema = dict[str, Any]
_REF = "#/components/schemas/{name}"


class Problem(Struct):
    """Why a request failed."""

    error: str


class Health(Struct):
    """`ok` is false while the daemon cannot save, or is stopping."""

    ok: bool
    version: str


@cache
def document() -> Schema:
    results = {route.result for route in routes()} - {web.StreamResponse}
    inputs = {route.params for route in routes()}
    kinds = sorted({Problem, Health, *results, *inputs}, key=lambda kind: kind.__name__)
    found, schemas = msgspec.json.schema_components(kinds, ref_template=_REF)
    refs = dict(zip(kinds, found, strict=True))
    taken = {kind: schemas.pop(refs[kind]["$ref"].rpartition("/")[2]) for kind in inputs}
    health = _response("How the daemon is.", "application/json", refs[Health])
    paths: dict[str, Schema] = {
        "/v1/health": {"get": {"security": [], "responses": {"200": health, "503": health}}}
    }
    for route in routes():
        if route.result in refs:
            success = _response("Done.", "application/json", refs[route.result])
        else:
            success = _response("The turn's events.", "text/event-stream", {})
        paths.setdefault(route.path, {})[route.verb.lower()] = {
            "description": inspect.cleandoc(route.summary),
            **_inputs(route, taken[route.params]),
            "responses": {
                str(route.status): success,
                "401": _response("The token is missing or not valid.", "text/plain", {"type": "string"}),
                "default": _response("Refused.", "application/json", refs[Problem]),
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Arbiter", "version": __version__},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _response(description: str, media_type: str, schema: Schema) -> Schema:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _inputs(route: Route, params: Schema) -> Schema:
    shapes = {
        name: params["properties"][field]
        | ({"default": route.defaults[field]} if field in route.defaults else {})
        for name, field in route.fields.items()
    } | {name: {"enum": list(values)} for name, values in route.only_as.items()}
    required = [
        name for name, field in route.fields.items() if field in params["required"] or name in route.in_path
    ]
    in_body = {name: shape for name, shape in shapes.items() if route.has_body and name not in route.in_path}
    parameters = [
        {"name": name, "in": "path" if name in route.in_path else "query", "required": name in required}
        | {"schema": _never_null(shape)}
        for name, shape in shapes.items()
        if name not in in_body
    ]
    if not in_body:
        return {"parameters": parameters}
    needed = [name for name in required if name in in_body]
    body: Schema = {
        "type": "object",
        "properties": in_body,
        "required": needed,
        "additionalProperties": False,
    }
    if route.bare_list:
        body = {"anyOf": [body, in_body[route.bare_list]]}
    content = {"application/json": {"schema": body}}
    return {"parameters": parameters, "requestBody": {"required": bool(needed), "content": content}}


def _never_null(shape: Schema) -> Schema:
    """An address has no way to write null."""
    choices: list[Schema] = shape.get("anyOf", [shape])
    return next(each for each in choices if each.get("type") != "null")
