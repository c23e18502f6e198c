"""The queue of a conversation's waiting input, as clients see it."""

from collections.abc import Iterable

from arbiter_protocol import limits
from arbiter_protocol.events import QueueChanged, QueuePatched
from arbiter_protocol.types import Queued
from arbiterd.store.engine.connection import Db
from arbiterd.store.turns import turns

# A queue is sent whole while it has very few inputs, or while it is both short and small.
_FEW_INPUTS = 8
_SHORT_INPUTS = 100
_SMALL_BYTES = 64 * 1024


def size(db: Db, conversation_id: int) -> tuple[int, int]:
    """Return the number of waiting inputs, and the bytes of their text."""
    query = "SELECT queue_length, queue_bytes FROM threads WHERE conversation_id = ?"
    [(length, text_bytes)] = db.execute(query, (conversation_id,))
    return length, text_bytes


def whole(db: Db, conversation_id: int) -> list[Queued]:
    turn_ids = [*turns.in_state(db, conversation_id, "queued"), *turns.in_state(db, conversation_id, "held")]
    return _waiting(db, turn_ids, len(turn_ids))


def change_event(db: Db, conversation_id: int, turn_ids: set[int]) -> QueueChanged | QueuePatched:
    """Make the event for changes to these turns. Sending a long queue whole each time would be quadratic."""
    length, text_bytes = size(db, conversation_id)
    if length <= _FEW_INPUTS or (length <= _SHORT_INPUTS and text_bytes <= _SMALL_BYTES):
        return QueueChanged(whole(db, conversation_id))
    changed = _waiting(db, turn_ids, length)
    return QueuePatched(changed, sorted(turn_ids - {each.turn_id for each in changed}))


def _waiting(db: Db, turn_ids: Iterable[int], queue_length: int) -> list[Queued]:
    """List those of the turns that wait. Texts are clipped so that the whole queue fits one event."""
    most = min(limits.CLIP_CHARS, limits.CLIP_CHARS * 2 // (queue_length or 1))
    query = """SELECT substr(CAST(text AS BLOB), 1, ?), agent, mode, state FROM turns
               WHERE id = ? AND state IN ('queued', 'held')"""
    found = []
    for turn_id in sorted(turn_ids):
        # A character takes at most four bytes, and one more character shows that the text is clipped.
        for start, agent, mode, state in db.execute(query, (4 * (most + 1), turn_id)):
            text = start.decode(errors="ignore") if start else ""
            found.append(Queued(turn_id, text[:most], agent, mode, state == "held", len(text) > most))
    return found
