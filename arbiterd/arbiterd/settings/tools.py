"""`[tools]`: what a turn may do."""

from typing import Annotated

from msgspec import Meta

from arbiter_protocol.methods.rules import RuleText
from arbiterd.settings.section import Section


class ToolSettings(Section, frozen=True):
    max_steps: Annotated[int, Meta(ge=1)] = 250
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    max_depth: Annotated[int, Meta(ge=0)] = 2
    timeout_seconds: Annotated[float, Meta(gt=0, le=86400)] = 600
    allow: tuple[RuleText, ...] = ()
    sandbox: bool = True
    sandbox_read: tuple[Annotated[str, Meta(pattern="^[/~]")], ...] = ()
    pass_env: tuple[str, ...] = ()
