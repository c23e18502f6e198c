"""The rows of turns. `ConversationTransaction` decides what becomes of them."""

from collections.abc import Mapping

import msgspec

from arbiter_protocol.errors import not_found
from arbiter_protocol.methods.turns import TurnState
from arbiter_protocol.types import Mode, Status
from arbiterd.records import Handover, TurnOptions, TurnToRun
from arbiterd.store.engine import rows
from arbiterd.store.engine.connection import Db
from arbiterd.store.turns import states
from arbiterd.store.turns.states import OpenState
from arbiterd.system import long_text

# This selects the turns of conversation ?1 in each open state. The partial index needs the state as a literal.
_IN_STATE = {
    state: f"turns INDEXED BY turns_open WHERE conversation_id = ?1 AND state = '{state}'"
    for state in ("queued", "held", "running")
}
_options = msgspec.json.Decoder(TurnOptions).decode


def get(db: Db, conversation_id: int, turn_id: int) -> TurnState:
    query = "SELECT id, state, error, text, joined_turn_id FROM turns WHERE id = ? AND conversation_id = ?"
    for row in db.execute(query, (turn_id, conversation_id)):
        return TurnState(*row)
    raise not_found("turn", f"{turn_id} in conversation {conversation_id}")


def with_key(db: Db, conversation_id: int, key: str) -> int | None:
    query = "SELECT id FROM turns WHERE conversation_id = ? AND key = ?"
    row = db.execute(query, (conversation_id, key)).fetchone()
    return int(row[0]) if row else None


def options_of(db: Db, turn_id: int | None) -> TurnOptions:
    row = db.execute("SELECT options FROM turns WHERE id = ?", (turn_id,)).fetchone()
    return _options(row[0]) if row else TurnOptions()


def in_state(db: Db, conversation_id: int, state: OpenState) -> list[int]:
    found = db.execute(f"SELECT id FROM {_IN_STATE[state]} ORDER BY id", (conversation_id,))
    return [turn_id for (turn_id,) in found]


def any_in_state(db: Db, conversation_id: int, state: OpenState) -> bool:
    return bool(db.execute(f"SELECT 1 FROM {_IN_STATE[state]} LIMIT 1", (conversation_id,)).fetchone())


def running(db: Db, conversation_id: int) -> list[TurnToRun]:
    """List the running turn, then those that joined it."""
    query = f"SELECT id, agent, options FROM {_IN_STATE['running']} ORDER BY mode = 'joined', id"
    return [TurnToRun(row[0], row[1], _options(row[2])) for row in db.execute(query, (conversation_id,))]


def unfinished_conversations(db: Db) -> list[tuple[int, int]]:
    """List the tenant and id of each conversation with input queued or a turn running."""
    return db.execute(
        """SELECT tenant_id, conversation_id FROM threads WHERE conversation_id IN (
               SELECT conversation_id FROM turns INDEXED BY turns_open
               WHERE (state = 'queued' OR state = 'held' OR state = 'running') AND state != 'held')"""
    ).fetchall()


def add(
    db: Db,
    conversation_id: int,
    agent: str,
    options: TurnOptions,
    mode: Mode,
    key: str | None,
    text: str | None,
) -> int:
    """Add a turn. It is queued with its `text`, or runs at once if that is None."""
    state = "running" if text is None else "queued"
    cursor = db.execute(
        """INSERT INTO turns (conversation_id, key, agent, mode, state, options, text)
           VALUES (?, ?, ?, ?, ?, ?, CAST(? AS TEXT))""",
        (
            conversation_id,
            key,
            agent,
            mode,
            state,
            msgspec.json.encode(options).decode(),
            long_text.encode(text or ""),
        ),
    )
    return cursor.lastrowid or 0


def edit(db: Db, turn_id: int, text: str | None, mode: Mode | None) -> None:
    rows.update(db, "turns", turn_id, mode=mode)
    if text is not None:
        db.execute("UPDATE turns SET text = CAST(? AS TEXT) WHERE id = ?", (long_text.encode(text), turn_id))


def take_next(db: Db, conversation_id: int, steering: str | None = None) -> tuple[TurnToRun, str] | None:
    """Mark the next queued input as running, and give it with its text. Steering comes first.

    With `steering`, take only steering for that agent, to join its running turn.
    """
    query = f"""SELECT id, agent, options, CAST(text AS BLOB) FROM turns WHERE id = (
                    SELECT id FROM {_IN_STATE["queued"]}
                    AND (?2 IS NULL OR agent = ?2 AND mode = 'steer') ORDER BY mode DESC, id LIMIT 1)"""
    if (row := db.execute(query, (conversation_id, steering)).fetchone()) is None:
        return None
    joined = {"mode": "joined", "joined_turn_id": running(db, conversation_id)[0].turn_id} if steering else {}
    _set_state(db, row[0], "running", text="", **joined)
    return TurnToRun(row[0], row[1], _options(row[2])), long_text.decode(row[3])


def move(db: Db, conversation_id: int, old: OpenState, new: OpenState) -> list[int]:
    """Move every turn in state `old` to state `new`, and return their ids."""
    turn_ids = in_state(db, conversation_id, old)
    for turn_id in turn_ids:
        _set_state(db, turn_id, new)
    return turn_ids


def end(db: Db, turn_id: int, status: Status, error: str | None) -> None:
    _set_state(db, turn_id, status, error=error, text="")


def _set_state(db: Db, turn_id: int, new: states.State, **columns: object) -> None:
    """Every change of state goes through here, and is checked against the table of transitions."""
    [(old,)] = db.execute("SELECT state FROM turns WHERE id = ?", (turn_id,))
    if new not in states.TRANSITIONS[old]:
        raise ValueError(f"Turn {turn_id} cannot go from {old} to {new}.")
    rows.update(db, "turns", turn_id, state=new, **columns)


def update_conversation_state(db: Db, conversation_id: int) -> None:
    """Set the conversation's `state` from its turns and approvals."""
    db.execute(
        f"""UPDATE threads SET state = CASE
                WHEN EXISTS (SELECT 1 FROM approvals WHERE conversation_id = ?1 AND decision IS NULL)
                    THEN 'approval'
                WHEN EXISTS (SELECT 1 FROM {_IN_STATE["running"]}) THEN 'running'
                WHEN EXISTS (SELECT 1 FROM {_IN_STATE["queued"]}) THEN 'running'
                WHEN paused OR EXISTS (SELECT 1 FROM {_IN_STATE["held"]}) THEN 'paused'
                ELSE 'idle' END
            WHERE conversation_id = ?1""",
        (conversation_id,),
    )


def save_handovers(db: Db, by_turn: Mapping[int, Handover]) -> None:
    """Store with the open turns what the next daemon needs to go on with them."""
    db.executemany(
        """UPDATE turns SET options = json_set(options, '$.handover', json(?))
           WHERE id = ? AND state IN ('queued', 'running')""",
        [(msgspec.json.encode(handover).decode(), turn_id) for turn_id, handover in by_turn.items()],
    )


def handover_for_next_round(db: Db, conversation_id: int) -> Handover | None:
    """If the conversation is a loop's, its next round keeps the environment that the last one was handed."""
    [(last_turn_id,)] = db.execute(
        "SELECT max(turns.id) FROM loops JOIN turns USING (conversation_id) WHERE conversation_id = ?",
        (conversation_id,),
    )
    last = options_of(db, last_turn_id).handover
    return last and Handover(last.environment)
