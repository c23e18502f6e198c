"""`[local]`: the embedded model."""

from typing import Annotated

from msgspec import Meta

from arbiterd.settings.section import Section


class LocalSettings(Section, frozen=True):
    idle_seconds: Annotated[float, Meta(gt=0)] = 600
    context_window: Annotated[int, Meta(ge=512, le=2**20)] = 16_384
    parallel: Annotated[int, Meta(ge=1, le=64)] | None = None
    threads: Annotated[int, Meta(ge=1, le=512)] | None = None
