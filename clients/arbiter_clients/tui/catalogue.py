"""The agents and models that headers show and the input completes."""

import asyncio

from arbiter_clients.client import Client
from arbiter_protocol.methods.agents import AgentInfo, ListAgents
from arbiter_protocol.methods.models import GetModel, ModelChoice
from arbiter_protocol.types import ContextUse


class Catalogue:
    def __init__(self, client: Client) -> None:
        self.agents: dict[str, AgentInfo] = {}
        self.default = ModelChoice("", configured=True)
        self._client = client

    async def refresh(self) -> None:
        await asyncio.gather(self._refresh_agents(), self._refresh_default())

    def model_of(self, agent: str) -> str:
        return (self.agents[agent].model if agent in self.agents else None) or self.default.model

    async def _refresh_agents(self) -> None:
        self.agents = {each.id: each for each in (await self._client.call(ListAgents())).agents}

    async def _refresh_default(self) -> None:
        self.default = await self._client.call(GetModel())


class StandIn:
    """The daemon runs a smaller embedded model when it cannot run the chosen one."""

    def __init__(self) -> None:
        self._use: ContextUse | None = None
        self._chosen_then = ""

    def resolve(self, chosen: str, use: ContextUse | None) -> str:
        """The embedded model that answered last, unless another has been chosen since."""
        if not (use and chosen.startswith("local/") and use.model.startswith("local/")):
            return chosen
        if use != self._use:
            self._use, self._chosen_then = use, chosen
        return use.model if chosen == self._chosen_then else chosen
