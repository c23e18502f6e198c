"""Chooses the reasoning effort of a request, and another one where the model refuses it."""

import re

from arbiterd.providers.base import Request
from arbiterd.providers.endpoint import Endpoint

THINKING_TOKENS = 2048  # Under a lower output limit, thinking leaves no room for the answer.
# A model that takes a budget of thinking tokens in place of an effort gets these.
BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}
# Nearly every model that reasons takes `low` and `high`, but many lack the efforts beyond them.
NEXT_NEAREST = {"none": "minimal", "minimal": "low", "max": "xhigh", "xhigh": "high"}

_GPT = re.compile(r"gpt-[5-9](?!.*-(pro|chat))")
_THINKS_UNASKED = re.compile(rf"claude-[a-z]+-([5-9]|latest)|gemini-[3-9]|{_GPT.pattern}")


def chosen(endpoint: Endpoint, request: Request) -> str | None:
    """Return the user's choice, or else the default. None leaves the effort to the model.

    A short request with no tools, such as for a title, gets at most `low` from the settings.
    """
    if request.effort:
        return request.effort
    if effort := endpoint.settings.effort:
        is_short = not request.tools and (request.max_tokens or THINKING_TOKENS) < THINKING_TOKENS
        return "low" if is_short and BUDGETS.get(effort, 0) > THINKING_TOKENS else effort
    most = request.max_tokens or endpoint.settings.max_tokens
    if most and most < THINKING_TOKENS:  # This is usually a title.
        return "low" if not request.tools and _THINKS_UNASKED.search(endpoint.model) else None
    # Some GPT models do not reason at all unless they are given an effort.
    return "medium" if endpoint.api == "responses" and _GPT.search(endpoint.model) else None
