"""Messages, cancelling and approvals."""

from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from arbiter_protocol import limits
from arbiter_protocol.checking import convert
from arbiter_protocol.methods.conversations import GetEntry, History
from arbiter_protocol.methods.turns import AcceptPlan, Answer, Cancel, ListApprovals, Send, Upload
from arbiter_protocol.types import MESSAGE_ROLES, Empty, Entry, Id, Name, Usage
from arbiterd.http.reading import valid_utf8
from arbiterd.http.routes.conversations import get_unless_deleted
from arbiterd.http.streaming import relay
from arbiterd.http.table import Exchange, direct, route


class TextPart(Struct, tag_field="type", tag="text", forbid_unknown_fields=True):
    """Parts of text are joined by blank lines."""

    text: str


class ImageSource(Struct, forbid_unknown_fields=True):
    """The daemon fetches no address, and tells an image's type from its bytes."""

    type: Literal["base64"]
    data: bytes
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"] | None = None


class ImagePart(Struct, tag_field="type", tag="image", forbid_unknown_fields=True):
    """An image to attach."""

    source: ImageSource


class NewMessage(Struct):
    conversation_id: Id
    message: str | Annotated[list[TextPart | ImagePart], Meta(max_length=100)]
    agent: Name | None = None


class ApiMessage(Struct):
    """`request_id` is its turn's id, as text; `status` is `complete`, `interrupted` or `failed`."""

    id: int
    conversation_id: int
    role: str
    content: str
    input_tokens: int
    output_tokens: int
    created_at: int
    request_id: str
    agent_id: str
    status: str


class ApiMessages(Struct):
    """Oldest first. If `more`, ask again with the last id as `after_id`."""

    conversation_id: int
    messages: list[ApiMessage]
    count: int
    more: bool


def _message(conversation_id: int, entry: Entry) -> ApiMessage:
    usage = entry.usage or Usage()
    tokens, turn = (usage.input_tokens, usage.output_tokens), str(entry.turn_id or "")
    return ApiMessage(
        entry.id,
        conversation_id,
        entry.role,
        entry.text,
        *tokens,
        entry.created_at,
        turn,
        entry.agent,
        entry.status,
    )


@route(
    "GET /v1/conversations/{conversation_id}/messages",
    "after_id=after limit",
    defaults={"limit": 200, "after": 0},
)
async def messages(exchange: Exchange, params: History) -> ApiMessages:
    """What the user and the agents said to each other, without tool results or delegated work."""
    conversation_id = (await get_unless_deleted(exchange, params.conversation_id)).id
    found: list[ApiMessage] = []
    after, more, chars_left = params.after or 0, True, limits.PAGE_CHARS
    while more:
        page = await exchange.call(History(conversation_id, after=after, limit=params.limit))
        for entry in page.entries:
            if entry.role in MESSAGE_ROLES and not entry.depth and (entry.text or not entry.tool_calls):
                if len(found) == params.limit or chars_left < 0:
                    return ApiMessages(conversation_id, found, len(found), more=True)
                full = await exchange.call(GetEntry(conversation_id, entry.id)) if entry.clipped else entry
                found.append(_message(conversation_id, full))
                chars_left -= len(full.text)
            after = entry.id
        more = page.more
    return ApiMessages(conversation_id, found, len(found), more=False)


@route("POST /v1/conversations/{conversation_id}/messages", "message agent_id=agent")
async def send(exchange: Exchange, params: NewMessage) -> web.StreamResponse:
    """Run a turn and stream it. A repeated `Idempotency-Key` header gives the first turn and runs nothing."""
    conversation = await get_unless_deleted(exchange, params.conversation_id)
    parts = [TextPart(params.message)] if isinstance(params.message, str) else params.message
    text = "\n\n".join(part.text for part in parts if isinstance(part, TextPart))
    images = [part.source.data for part in parts if isinstance(part, ImagePart)]
    key = valid_utf8(exchange.request.headers.get("Idempotency-Key", "")) or None
    turn = convert(
        Send, {"conversation_id": conversation.id, "text": text, "agent": params.agent, "key": key}
    )
    turn.attachments = [Upload(f"image-{n}", data) for n, data in enumerate(images, 1)]
    return await relay(exchange, turn, params.agent or conversation.agent)


@route("POST /v1/conversations/{conversation_id}/cancel", "turn_id")
async def cancel(exchange: Exchange, params: Cancel) -> Empty:
    """Stop the running turn, or withdraw a queued one. `turn_id` is its `request_id`, as a number."""
    await get_unless_deleted(exchange, params.conversation_id)
    return await exchange.call(params)


direct("GET /v1/approvals", ListApprovals)
direct("POST /v1/approvals/{approval_id}", Answer, "decision reason always rule auto")
direct("POST /v1/conversations/{conversation_id}/accept-plan", AcceptPlan, "permissions")
