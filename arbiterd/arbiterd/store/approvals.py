"""Approvals on disk. A decision is made once."""

from arbiter_protocol.errors import ArbiterError, Code, not_found
from arbiter_protocol.types import Approval
from arbiterd.store import rows
from arbiterd.store.connection import Db


def add(db: Db, conversation_id: int, approval: Approval) -> int:
    request = f"{approval.tool}: {approval.summary}"
    return rows.insert(db, "approvals", conversation_id=conversation_id, request=request)


def decide(db: Db, approval_id: int, decision: str, by: str) -> None:
    [(earlier, who)] = db.execute("SELECT decision, decided_by FROM approvals WHERE id = ?", (approval_id,))
    if earlier:
        raise ArbiterError(
            Code.CONFLICT, f"Approval {approval_id} was already answered: {earlier}, by {who}."
        )
    rows.update(db, "approvals", approval_id, decision=decision, decided_by=by)


def waiting(db: Db, conversation_id: int) -> list[int]:
    query = "SELECT id FROM approvals WHERE conversation_id = ? AND decision IS NULL"
    return [approval_id for (approval_id,) in db.execute(query, (conversation_id,))]


def conversation_of(db: Db, tenant_id: int, approval_id: int) -> int:
    query = "SELECT conversation_id FROM approvals JOIN threads USING (conversation_id) WHERE id = ? AND tenant_id = ?"
    for (conversation_id,) in db.execute(query, (approval_id, tenant_id)):
        return int(conversation_id)
    raise not_found("approval", approval_id)
