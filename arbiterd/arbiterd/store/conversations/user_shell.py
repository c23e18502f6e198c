"""Stores the commands that the user runs with `!`: first as a row while they run, and then as an entry."""

from arbiter_protocol import limits
from arbiter_protocol.errors import conflict
from arbiter_protocol.types import Status
from arbiterd.excerpts import RESULT_CHARS, shortened
from arbiterd.records import Record, record
from arbiterd.store.conversations import entries
from arbiterd.store.engine.connection import Db

_MOST_FOR_A_MESSAGE = 20


def begin(db: Db, conversation_id: int, agent: str, command: str) -> None:
    query = "INSERT OR IGNORE INTO running_shells (conversation_id, agent, command) VALUES (?, ?, ?)"
    if not db.execute(query, (conversation_id, agent, command)).rowcount:
        raise conflict("Your last command is still running. Wait for it, or stop it.")


def add_output(db: Db, conversation_id: int, text: str) -> None:
    """Keep one character more than clients show, which tells `end` that the start is missing."""
    query = "UPDATE running_shells SET output = substr(output || ?, ?) WHERE conversation_id = ?"
    db.execute(query, (text.replace("\0", ""), -limits.LIVE_OUTPUT_CHARS - 1, conversation_id))


def end(db: Db, conversation_id: int, status: Status, output: str | None, remarks: list[str]) -> list[Record]:
    """Delete the running command's row, and return its entry, if one runs. Without `output`, the saved part is used."""
    query = "DELETE FROM running_shells WHERE conversation_id = ? RETURNING agent, command, output"
    for agent, command, saved in db.execute(query, (conversation_id,)).fetchall():
        if output is None:
            is_cut = len(saved) >= limits.LIVE_OUTPUT_CHARS
            output = f"[Only the end of this output was kept.]\n{saved}" if is_cut else saved
        text = "\n".join(filter(None, [f"!{command}", output.rstrip("\n"), *remarks]))
        return [record(agent, "shell", text, status=status, command=command)]
    return []


def conversations_with_a_command(db: Db) -> list[tuple[int, int]]:
    """Return the tenant and id of each conversation in which a command was running."""
    query = """SELECT tenant_id, conversation_id FROM running_shells JOIN threads USING (conversation_id)
               WHERE shelf < 2"""
    return db.execute(query).fetchall()


def note_topic(entry: Record) -> str:
    return f"shell {entry.position}"


def untold(db: Db, conversation_id: int) -> list[Record]:
    """Return the finished commands that no model has been told of, oldest first and cut to a model's size.

    The search ends at a reset, or at a message that got a reply, since that one took all the commands before it.
    """
    found: list[Record] = []
    told: set[str] = set()
    replied = False
    query = "SELECT id, role FROM entries WHERE conversation_id = ? ORDER BY id DESC"
    for entry_id, role in db.execute(query, (conversation_id,)):
        if role == "reset" or len(found) == _MOST_FOR_A_MESSAGE:
            break
        if role == "assistant":
            replied = True
        elif role == "shell":
            found.append(shortened(entries.get(db, conversation_id, entry_id), RESULT_CHARS))
        elif role == "user" and not (message := entries.get(db, conversation_id, entry_id)).depth:
            told.update(message.notes or ())
            if replied:
                break
    return [each for each in reversed(found) if note_topic(each) not in told]
