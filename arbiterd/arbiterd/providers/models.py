"""`Models` turns a model id into a model that is ready to be asked."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from arbiterd.providers.base import Model, Sink
from arbiterd.providers.catalog import directory
from arbiterd.providers.endpoint import Endpoint
from arbiterd.providers.keys import Environment, Keys, variable
from arbiterd.providers.local import downloads
from arbiterd.settings.config import Config

if TYPE_CHECKING:
    from arbiterd.providers.local.embedded import EmbeddedModels
    from arbiterd.providers.servers import ModelServers

# Other programs keep keys for the same providers in these variables.
_ALSO_KEYS = {"ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY"}


class Models:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.keys = Keys(config.home)
        self.changing = asyncio.Lock()  # It guards writes of keys and of the default model.
        self._servers: ModelServers | None = None
        self._embedded: EmbeddedModels | None = None

    async def close(self) -> None:
        if self._embedded:
            await self._embedded.close()
        if self._servers:
            await self._servers.close()

    def chosen(self, environment: Environment | None) -> str | None:
        """Return the default model, if the user has chosen one."""
        found = variable(environment, "ARBITER_MODEL")
        return found[0] if found else self.config.current().model

    def default(self, environment: Environment | None) -> str:
        """Return the model for a sender with this environment, where nothing else names one."""
        return self.chosen(environment) or downloads.default_model()

    def key_variables(self) -> set[str]:
        """Return the names of all variables that may hold a provider's key or secret header."""
        named = {name for each in self.config.settings.providers.values() for name in each.secret_variables}
        return named.union(_ALSO_KEYS, *(preset.key_variables for preset in directory.PRESETS.values()))

    def endpoint(self, provider: str, name: str, environment: Environment | None) -> Endpoint:
        return directory.endpoint(self.config, self.keys, provider, name, environment)

    async def resolve(self, model_id: str, environment: Environment | None, sink: Sink) -> Model:
        provider, name = directory.split(self.config, model_id)
        if not directory.is_embedded(self.config.settings, provider):
            endpoint = self.endpoint(provider, name, environment)
            return await (await self.servers()).model(endpoint)
        servers = await self.servers()
        if self._embedded is None:
            module = await asyncio.to_thread(importlib.import_module, "arbiterd.providers.local.embedded")
            self._embedded = self._embedded or module.EmbeddedModels(self.config)
        return await self._embedded.resolve(name, sink, servers.embedded)

    async def servers(self) -> "ModelServers":
        if self._servers is None:
            module = await asyncio.to_thread(importlib.import_module, "arbiterd.providers.servers")
            self._servers = self._servers or module.ModelServers(self.config.home)
        return self._servers
