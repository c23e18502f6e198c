"""The one table of routes. Serving, validation and the OpenAPI document all read it."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from aiohttp import web
from msgspec import Struct

from arbiter_protocol.discovery import import_all
from arbiter_protocol.method import Method
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon

R = TypeVar("R")
F = TypeVar("F", bound=Callable[["Exchange", Any], Awaitable[Any]])


class Deleted(Struct):
    """It is gone."""

    deleted: bool = True


@dataclass(frozen=True)
class Exchange:
    """One request from a tenant with a valid token."""

    daemon: Daemon
    caller: Caller
    request: web.Request

    async def call(self, params: Method[R]) -> R:
        return await self.daemon.call(self.caller, params)


@dataclass(frozen=True)
class Route:
    """One HTTP route. `fields` maps each name that it takes, in the path or beside it, to a field of `params`."""

    verb: str
    path: str
    summary: str
    params: type[Struct]
    fields: Mapping[str, str]
    handle: Callable[[Exchange, Any], Awaitable[Any]]
    result: Any
    status: int = 200
    defaults: Mapping[str, object] = field(default_factory=dict)
    # A query's name and value may stand for another value.
    spellings: Mapping[tuple[str, str], str] = field(default_factory=dict)
    # These names are for features that Arbiter lacks, and are accepted only with the values that mean "off".
    only_as: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    bare_list: str | None = None  # A body that is a list stands for this field.

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def has_body(self) -> bool:
        return self.verb in ("POST", "PATCH")


_table: list[Route] = []


def route(line: str, fields: str = "", **options: Any) -> Callable[[F], F]:
    """Declare a route, such as `GET /v1/todos/{todo_id}`. The handler's annotations give its types.

    `fields` names what it takes besides the path: `name`, or `http_name=field`.
    """

    def declare(handle: F) -> F:
        *_, params, result = get_type_hints(handle).values()
        _add(line, fields, handle.__doc__ or "", params, handle, result, options)
        return handle

    return declare


def direct(
    line: str, params: type[Method[Any]], fields: str = "", wrap: type[Struct] | None = None, **options: Any
) -> None:
    """Declare a route that answers with the method's result, inside `wrap` if given. A DELETE answers `Deleted`."""
    deletes = line.startswith("DELETE")

    async def handle(exchange: Exchange, given: Method[Any]) -> Any:
        result = await exchange.call(given)
        return Deleted() if deletes else wrap(result) if wrap else result

    result_type = Deleted if deletes else wrap or params.rpc_result
    _add(line, fields, params.__doc__ or "", params, handle, result_type, options)


def _add(line: str, fields: str, summary: str, params: Any, handle: Any, result: Any, options: Any) -> None:
    verb, path = line.split()
    pairs = (each.partition("=") for each in [*re.findall(r"{(\w+)}", path), *fields.split()])
    names = {name: target or name for name, _, target in pairs}
    _table.append(Route(verb, path, summary, params, names, handle, result, **options))


def routes() -> list[Route]:
    import_all("arbiterd.http.routes")
    return _table
