"""An agent's system prompt. It stays the same from turn to turn, so that provider caches hit."""

from arbiterd.agents.definitions import Agent, Roster
from arbiterd.tools.base import Scope


async def instructions(agent: Agent, roster: Roster, scope: Scope) -> str:
    parts = [f"You are {agent.id}, a helpful assistant.", agent.role, agent.goal, *agent.rules]
    return "\n".join(filter(None, parts))
