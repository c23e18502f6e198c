"""`[http]`."""

from typing import Annotated

from msgspec import Meta

from arbiterd.settings.section import Section


class HttpSettings(Section, frozen=True):
    listen: Annotated[str, Meta(pattern=r"^.+:\d{1,5}$")] | None = None
