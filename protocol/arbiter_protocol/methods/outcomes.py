"""What a turn came to."""

from msgspec import Struct

from arbiter_protocol.method import Method, method
from arbiter_protocol.types import Id


class TurnOutcome(Struct):
    """`reply` is the last thing that the addressed agent said. The tokens include delegated work."""

    state: str
    error: str | None
    reply: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


@method("turn.outcome", repeatable=True, waits=True)
class AwaitOutcome(Method[TurnOutcome]):
    """Like `turn.wait`, with the reply and the tokens used. `error` is set unless the turn completed."""

    conversation_id: Id
    turn_id: Id
