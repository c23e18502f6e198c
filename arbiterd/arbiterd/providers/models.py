"""From a model id to a model that is ready to be asked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from arbiterd.providers import chat
from arbiterd.providers.adapter import Adapter, Endpoint
from arbiterd.providers.base import Fault, Model, ModelError, Reply, Request, Sink
from arbiterd.settings.config import Config

if TYPE_CHECKING:
    from arbiterd.providers.local.embedded import Embedded
    from arbiterd.providers.transport import Transport

Environment = Mapping[str, str]
ADAPTERS: dict[str, Adapter] = {"chat": chat}


@dataclass
class _Served:
    id: str
    endpoint: Endpoint
    transport: "Transport"

    @property
    def window(self) -> int | None:
        return self.endpoint.window

    @property
    def takes_tools(self) -> bool:
        return self.endpoint.takes_tools

    async def reply(self, request: Request, sink: Sink) -> Reply:
        return await self.transport.reply(ADAPTERS[self.endpoint.settings.api], self.endpoint, request, sink)


class Models:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._transport: Transport | None = None
        self._embedded: Embedded | None = None

    async def close(self) -> None:
        if self._embedded:
            await self._embedded.close()
        if self._transport:
            await self._transport.close()

    def default(self, environment: Environment | None) -> str:
        """The model for a sender with this environment, where nothing else names one."""
        chosen = (environment or {}).get("ARBITER_MODEL") or os.environ.get("ARBITER_MODEL")
        if chosen := chosen or self._config.current().model:
            return chosen
        from arbiterd.providers.local import DEFAULT_MODEL

        return DEFAULT_MODEL

    def key_variables(self) -> set[str]:
        """The names of all variables that may hold a provider's key."""
        return {each.api_key_env for each in self._config.settings.providers.values() if each.api_key_env}

    async def resolve(self, model_id: str, environment: Environment | None, sink: Sink) -> Model:
        provider, _, name = model_id.partition("/")
        if provider == "local":
            if self._embedded is None:
                from arbiterd.providers.local.embedded import Embedded

                self._embedded = Embedded(self._config)
            return await self._embedded.resolve(name, sink, lambda endpoint: self._serve(model_id, endpoint))
        settings = self._config.current().providers.get(provider)
        if settings is None or settings.base_url is None:
            raise ModelError(
                Fault.FINAL, f"Add [providers.{provider}] with a base_url to {self._config.path}."
            )
        key = None
        if variable := settings.api_key_env:
            key = (environment or {}).get(variable) or os.environ.get(variable)
            if not key:
                raise ModelError(Fault.NO_KEY, f"{provider} needs a key. Set {variable}.")
        endpoint = Endpoint(provider, name, settings.base_url, settings, key, settings.context_window)
        return self._serve(model_id, endpoint)

    def _serve(self, model_id: str, endpoint: Endpoint) -> Model:
        if self._transport is None:
            from arbiterd.providers.transport import Transport

            self._transport = Transport()
        return _Served(model_id, endpoint, self._transport)
