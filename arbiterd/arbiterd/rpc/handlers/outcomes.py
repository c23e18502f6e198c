"""What a turn came to."""

from arbiter_protocol.methods.outcomes import AwaitOutcome, TurnOutcome
from arbiter_protocol.methods.turns import TurnState, Wait
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.rpc.registry import handles
from arbiterd.store import entries
from arbiterd.store.connection import Db

_UNEXPLAINED = {
    "held": "The input is held; use /continue to run it.",
    "interrupted": "The turn was cancelled.",
}


@handles(AwaitOutcome)
async def outcome(daemon: Daemon, caller: Caller, params: AwaitOutcome) -> TurnOutcome:
    turn = await daemon.call(caller, Wait(params.conversation_id, params.turn_id))
    return await daemon.store.read(_outcome, params.conversation_id, turn)


def _outcome(db: Db, conversation_id: int, turn: TurnState) -> TurnOutcome:
    found = TurnOutcome(turn.state, turn.error or _UNEXPLAINED.get(turn.state))
    for entry in () if turn.state == "held" else entries.walk(db, conversation_id):
        if entry.turn_id != turn.turn_id:
            continue
        if entry.usage:
            found.input_tokens += entry.usage.input_tokens
            found.output_tokens += entry.usage.output_tokens
        if entry.role == "assistant" and not entry.depth:
            found.reply = found.reply or entry.text
        if entry.role == "user" and not entry.depth:
            break
    return found
