"""`[providers.NAME]`."""

from typing import Annotated, Literal

from msgspec import Meta

from arbiterd.settings.section import Section

Api = Literal["chat", "responses", "anthropic", "ollama"]
Tokens = Annotated[int, Meta(gt=0)]
# The name is shown in errors, so whatever looks like a key itself is refused.
VariableName = Annotated[str, Meta(pattern=r"^(?=.{1,24}$|[A-Z0-9_]+$|[a-z_]+$)[A-Za-z_]\w*$")]
Price = Annotated[float, Meta(ge=0, le=1e6)]  # US dollars for a million tokens.


class ModelSettings(Section, frozen=True):
    """What can be set for all of a provider's models, or for one under `[providers.NAME.models."MODEL"]`."""

    context_window: Tokens | None = None
    max_tokens: Tokens | None = None
    effort: str | None = None
    input_price: Price | None = None
    cached_price: Price | None = None
    output_price: Price | None = None


class ProviderSettings(ModelSettings, frozen=True):
    """A built-in provider fills in what is None here."""

    api: Api | None = None
    base_url: Annotated[str, Meta(pattern=r"^https?://[^/\s]")] | None = None
    api_key_env: VariableName | None = None
    stall_seconds: Annotated[float, Meta(gt=0)] = 300
    retries: Annotated[int, Meta(ge=0, le=100)] = 4
    models: dict[str, ModelSettings] = {}
