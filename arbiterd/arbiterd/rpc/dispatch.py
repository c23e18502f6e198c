"""Turns a line of JSON-RPC into its reply, through jsonrpcserver."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
import orjson
from jsonrpcserver import Error, Result, Success, async_dispatch_to_serializable

from arbiter_protocol import limits
from arbiter_protocol.checking import convert, nulls_as_defaults
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.framing import Line
from arbiter_protocol.method import Method, all_methods
from arbiterd.system import long_json

log = logging.getLogger(__name__)

Methods = Mapping[str, Callable[..., Awaitable[Result]]]
_encode = msgspec.json.Encoder().encode


def error_reply(code: Code, message: str, request_id: object = None) -> bytes:
    return orjson.dumps({"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": request_id})


_INVALID = error_reply(Code.INVALID_REQUEST, "Invalid Request")
_OVER_BUDGET = (Code.LIMIT, "Not run: the batch's replies passed their size limit.")
_CUT_OFF = (Code.STOPPING, "The daemon stopped before it could answer.")


async def dispatch(
    methods: Methods, context: object, line: Line, after_parsing: Callable[[], None] = lambda: None
) -> bytes | None:
    """Return the reply to a request or a batch, or None if only notifications were sent."""
    try:
        request = await long_json.loads(line)
    except ValueError:
        return error_reply(Code.PARSE_ERROR, "Parse error")
    finally:
        after_parsing()
    if not isinstance(request, list) or not request:
        return await _dispatch_one(methods, context, request)
    if len(request) > limits.BATCH_ITEMS:
        return error_reply(Code.LIMIT, f"A batch holds at most {limits.BATCH_ITEMS} requests.")
    return await _dispatch_batch(methods, context, request)


async def _dispatch_batch(methods: Methods, context: object, items: list[Any]) -> bytes | None:
    """Run the items singly, since jsonrpcserver fails a whole batch for one bad item. A cancel skips the rest."""
    replies, bytes_left, task = [], limits.BATCH_REPLY_BYTES, asyncio.current_task()
    assert task
    for item in items:
        refusal = _CUT_OFF if task.cancelling() else _OVER_BUDGET if bytes_left < 0 else None
        if reply := await _dispatch_one(methods, context, item, refusal):
            replies.append(reply)
            bytes_left -= len(reply)
        if not refusal:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0)
    return b"[%s]" % b",".join(replies) if replies else None


async def _dispatch_one(
    methods: Methods, context: Any, item: Any, refusal: tuple[Code, str] | None = None
) -> bytes | None:
    if not _well_formed(item):
        return _INVALID
    if refusal:
        reply = error_reply(*refusal, item.get("id"))
    elif item["method"] not in methods:
        reply = error_reply(Code.METHOD_NOT_FOUND, "Method not found", item.get("id"))
    else:
        # The item is already parsed and checked. The library's own validator, jsonschema, is slow.
        response = await async_dispatch_to_serializable(
            "", methods, context=context, deserializer=lambda _: item, validator=lambda request: request
        )
        reply = orjson.dumps(response)
    return reply if "id" in item else None


def _well_formed(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and item.get("jsonrpc") == "2.0"
        and isinstance(item.get("method"), str)
        and isinstance(item.get("params", {}), dict | list)
        and type(item.get("id")) in (int, str, float, type(None))
    )


def protocol_methods(call: Callable[[Any, Method[Any]], Awaitable[Any]]) -> Methods:
    """Wrap each declared method for jsonrpcserver."""

    async def serve(params: type[Method[Any]], caller: Any, positional: object, named: Any) -> Result:
        try:
            if positional:
                raise invalid("Params must be named: send an object, not an array.")
            checked = convert(params, nulls_as_defaults(params, named))
            return Success(orjson.Fragment(_encode(await call(caller, checked))))
        except ArbiterError as error:
            return Error(error.code, error.message, *([] if error.data is None else [error.data]))
        except asyncio.CancelledError:
            return Error(*_CUT_OFF)
        except Exception:  # jsonrpcserver would send the exception's text to the client.
            log.exception("%s failed", params.rpc_name)
            return Error(Code.INTERNAL, "Internal error; the daemon's log has the details.")

    def bound(params: type[Method[Any]]) -> Callable[..., Awaitable[Result]]:
        def method(_caller: Any, /, *positional: object, **named: object) -> Awaitable[Result]:
            return serve(params, _caller, positional, named)

        # Cache the signature; jsonrpcserver would inspect it on every call.
        vars(method)["__signature__"] = inspect.signature(method)
        return method

    return {name: bound(params) for name, params in all_methods().items()}
