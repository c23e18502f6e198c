"""Which tools an agent is offered."""

from collections.abc import Sequence
from functools import cached_property

from arbiter_protocol.discovery import import_all
from arbiterd.providers.models import Models
from arbiterd.settings.config import Config
from arbiterd.store.store import Store
from arbiterd.tools.base import Scope, Tool


class Toolbox:
    def __init__(self, config: Config, store: Store, models: Models) -> None:
        self.config = config
        self.store = store
        self.models = models

    @cached_property
    def _builtin(self) -> list[Tool]:
        return [tool for module in import_all("arbiterd.tools.builtin") for tool in module.TOOLS]

    async def offer(self, capabilities: Sequence[str], scope: Scope) -> dict[str, Tool]:
        """The tools that the capabilities allow, by name. None listed means all."""
        allowed = {each.removeprefix("/") for each in capabilities}
        return {
            tool.spec.name: tool
            for tool in self._builtin
            if not allowed or allowed & {tool.spec.name, tool.family}
        }

    async def close(self) -> None:
        """End whatever the tools started."""
