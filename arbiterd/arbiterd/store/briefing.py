"""What an agent is told along with each prompt and summary. It is stored with them, so requests stay stable."""

from collections.abc import Callable

from arbiterd.store import todos
from arbiterd.store.connection import Db

_SECTIONS: tuple[Callable[[Db, int, int, str], str], ...] = (todos.briefing,)


def briefing(db: Db, tenant_id: int, conversation_id: int, agent: str) -> str:
    return "\n\n".join(
        filter(None, (section(db, tenant_id, conversation_id, agent) for section in _SECTIONS))
    )
