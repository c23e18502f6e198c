"""`[providers.NAME]`."""

from typing import Annotated, Literal

from msgspec import Meta

from arbiterd.settings.section import Section


class ProviderSettings(Section, frozen=True):
    api: Literal["chat", "responses", "anthropic", "ollama"] = "chat"
    base_url: Annotated[str, Meta(pattern="^https?://")] | None = None
    api_key_env: str | None = None
    context_window: Annotated[int, Meta(gt=0)] | None = None
    stall_seconds: Annotated[float, Meta(gt=0)] = 300
    retries: Annotated[int, Meta(ge=0)] = 4
