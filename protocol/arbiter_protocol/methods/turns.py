"""These methods manage turns, the queue and approvals."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from arbiter_protocol.method import ConversationMethod, Method, method
from arbiter_protocol.methods.rules import RuleText
from arbiter_protocol.types import Approval, Decision, Empty, Id, Mode, Name


class Upload(Struct, forbid_unknown_fields=True):
    """An image (PNG, JPEG, GIF or WebP) or a text file, in base64."""

    name: Name
    data: bytes


class Accepted(Struct):
    """The turn that will answer input which is now on disk."""

    turn_id: int


@method("turn.send")
class Send(ConversationMethod[Accepted]):
    """Send input. During a turn it waits in the queue or, with `mode: "steer"`, joins at the next step.

    A repeated `key` gives the first `turn_id` and runs nothing. For this turn alone, `model` picks the
    model, `allow` lists rules that need no approval, and `max_cost` limits spending in US dollars.
    """

    text: str
    agent: Name | None = None
    key: Name | None = None
    mode: Mode = "queue"
    model: Name | None = None
    attachments: Annotated[list[Upload], Meta(max_length=100)] = []
    allow: Annotated[list[Name], Meta(max_length=100)] = []
    max_cost: Annotated[float, Meta(gt=0)] | None = None


@method("turn.cancel")
class Cancel(ConversationMethod[Empty]):
    """Stop the running turn and keep its partial reply, or withdraw the queued input `turn_id`.

    The id of steering that has joined the running turn stops that turn. With no id, it also cancels a task's
    start, or its landing that is waiting or being checked.
    """

    turn_id: Id | None = None


@method("turn.edit", repeatable=True)
class Edit(ConversationMethod[Empty]):
    """Change the text or mode of input that is still queued."""

    turn_id: Id
    text: str | None = None
    mode: Mode | None = None


@method("turn.continue")
class Continue(ConversationMethod[Accepted]):
    """Release held input or, if there is none, let the last agent go on from where it stopped."""


class TurnState(Struct):
    """The state of a turn: `queued`, `held`, `running`, `complete`, `interrupted` or `failed`.

    `text` is the input, for as long as it is queued or held. Steering input is answered by the entries of
    the turn `joined_turn_id` that follow its own.
    """

    turn_id: int
    state: str
    error: str | None
    text: str
    joined_turn_id: int | None = None


@method("turn.get", repeatable=True)
class GetTurn(ConversationMethod[TurnState]):
    """Get a turn's state, as a client needs to after a reconnect."""

    turn_id: Id


@method("turn.wait", repeatable=True, waits=True)
class Wait(ConversationMethod[TurnState]):
    """Answer once a turn is neither queued nor running."""

    turn_id: Id


@method("approval.answer")
class Answer(Method[Empty]):
    """Settle an approval. The first answer wins, and the model is told the `reason`.

    A denial drops the remaining calls of that reply. With `allow`, `always` also stores the rule that the approval
    offers, or `rule` in its place. `auto` takes the approval's offer of `auto` permissions, for this conversation,
    or also for new ones in its project.
    """

    approval_id: Id
    decision: Decision
    always: bool = False
    reason: Annotated[str, Meta(max_length=10_000)] | None = None
    rule: RuleText | None = None
    auto: Literal["conversation", "project"] | None = None


@method("plan.accept")
class AcceptPlan(ConversationMethod[Accepted]):
    """Leave `plan` permissions, and tell the agent to carry out the plan in its last reply.

    `permissions` defaults to those of a new conversation in the workspace, or to `ask` if they are `plan`.
    """

    permissions: Literal["ask", "auto"] | None = None


class Approvals(Struct):
    """A list of approvals, oldest first."""

    approvals: list[Approval]


@method("approval.list", repeatable=True)
class ListApprovals(Method[Approvals]):
    """List every approval that waits, in any conversation."""
