"""What a turn came to."""

from msgspec import Struct

from arbiter_protocol.methods.turns import TurnState
from arbiterd.store import entries
from arbiterd.store.connection import Db

_UNEXPLAINED = {
    "held": "The input is held; use /continue to run it.",
    "interrupted": "The turn was cancelled.",
}


class Outcome(Struct):
    """`error` is set unless the turn completed. `reply` is the last thing that the addressed agent said.

    The tokens include delegated work, and `unpriced` says that some of them have no known cost.
    """

    state: str
    error: str | None
    reply: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    unpriced: bool = False


def of_turn(db: Db, conversation_id: int, turn: TurnState) -> Outcome:
    found = Outcome(turn.state, turn.error or _UNEXPLAINED.get(turn.state))
    for entry in () if turn.state == "held" else entries.walk(db, conversation_id):
        if entry.turn_id != turn.turn_id:
            continue
        if entry.usage:
            found.input_tokens += entry.usage.input_tokens
            found.output_tokens += entry.usage.output_tokens
            found.unpriced |= entry.usage.cost is None
        if entry.role == "assistant" and not entry.depth:
            found.reply = found.reply or entry.text
        if entry.role == "user" and not entry.depth:
            break
    return found
