"""`[tools]`: what a turn may do."""

from typing import Annotated

from msgspec import Meta

from arbiterd.settings.section import Section


class ToolSettings(Section, frozen=True):
    max_steps: Annotated[int, Meta(ge=1)] = 250
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    max_depth: Annotated[int, Meta(ge=0)] = 2
