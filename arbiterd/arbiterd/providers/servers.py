"""All that talks to model servers. It is slow to import, so `models` does that on a thread."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from arbiterd.providers import prices
from arbiterd.providers.adapter import Endpoint, Quirk
from arbiterd.providers.almanac import Almanac
from arbiterd.providers.base import Model
from arbiterd.providers.served import Experience, Served
from arbiterd.providers.survey import listing
from arbiterd.providers.transport import Transport


class Servers:
    def __init__(self, home: Path) -> None:
        self._transport = Transport()
        self._almanac = Almanac(home, self._transport)
        self._experience: dict[tuple[str, str, str], Experience] = defaultdict(Experience)

    async def close(self) -> None:
        await self._almanac.close()
        await self._transport.close()

    async def model(self, endpoint: Endpoint) -> Model:
        facts, settings = await self._almanac.facts(endpoint), endpoint.settings
        described = replace(
            endpoint,
            window=settings.context_window or facts.window,
            max_output=facts.max_output,
            takes_tools=facts.takes_tools,
            thinks=facts.thinks,
            quirks=endpoint.quirks if facts.takes_images else endpoint.quirks | Quirk.NO_IMAGES,
        )
        price = prices.configured(settings) or facts.prices
        answered = partial(self._almanac.answered, endpoint)
        return Served(described, self._transport, self._experience_of(endpoint), price, answered)

    def embedded(self, endpoint: Endpoint) -> Model:
        """The endpoint says all there is to know."""
        return Served(endpoint, self._transport, self._experience_of(endpoint), prices.FREE)

    async def listing(self, endpoint: Endpoint) -> dict[str, int | None]:
        return await listing(self._transport, endpoint)

    def _experience_of(self, endpoint: Endpoint) -> Experience:
        return self._experience[endpoint.id, endpoint.api, endpoint.base_url]
