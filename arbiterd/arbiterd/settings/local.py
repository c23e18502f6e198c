"""`[local]`: the embedded model."""

from typing import Annotated

from msgspec import Meta

from arbiterd.settings.section import Section


class LocalSettings(Section, frozen=True):
    idle_seconds: Annotated[float, Meta(gt=0)] = 600
