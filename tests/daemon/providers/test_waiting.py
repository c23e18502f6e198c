"""Rate limits and overloads. The pauses are recorded, not slept."""

from types import SimpleNamespace

import pytest

from arbiterd.providers.base import Image, ModelError, Prompt
from arbiterd.providers.http import retries
from tests.support.adapters import PNG, ask, hello
from tests.support.script import Fail, Raw, Say, event

OVERLOADED = Fail(529, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})


@pytest.fixture
def pauses(monkeypatch):
    recorded = []

    async def sleep(seconds):
        recorded.append(seconds)

    monkeypatch.setattr(retries, "asyncio", SimpleNamespace(sleep=sleep))
    return recorded


def gemini_limit(quota):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"},
    ]
    return Fail(429, [{"error": {"code": 429, "message": "You exceeded your quota.", "details": details}}])


async def test_a_wait_in_the_body_or_the_stream_is_obeyed(home, model, models, pauses):
    home.configure(provider='api = "responses"')
    error = {
        "type": "invalid_request_error",
        "code": "rate_limit_exceeded",
        "message": "Please try again in 21.6s.",
    }
    model.script(
        gemini_limit("GenerateRequestsPerMinutePerProjectPerModel"),
        Raw([event({"type": "response.failed", "response": {"error": error}})]),
        Fail(429, "Rate limit reached. Please try again in 1m2.5s. Need more tokens?"),
        Fail(429, "You have exceeded the token rate limit. Please retry after 60 seconds."),
        Fail(429, "Please try again in 9500ms."),
        Say("fine"),
    )
    assert (await ask(models)).text == "fine"
    assert pauses == [37, 21.6, 62.5, 60, 9.5]


async def test_a_rate_limit_in_the_stream_that_mentions_images_costs_no_image(home, model, models, pauses):
    home.configure(provider='api = "responses"')
    said = "Rate limit reached on input-images per min. Please try again in 3s."
    error = {"code": "rate_limit_exceeded", "message": said}
    model.script(Raw([event({"type": "response.failed", "response": {"error": error}})]))
    await ask(models, hello(items=[Prompt("look", (Image("image/png", PNG),))]))
    assert (model.requests[-1].images, pauses) == ([PNG], [3])


async def test_an_overload_is_waited_out_for_five_minutes(model, models, pauses):
    model.respond = lambda seen: OVERLOADED if sum(pauses) < 120 else Say("fine")
    assert (await ask(models)).text == "fine"
    pauses.clear()
    model.respond = lambda seen: OVERLOADED
    with pytest.raises(ModelError, match=r"Overloaded\. Gave up"):
        await ask(models)
    assert 300 <= sum(pauses) <= 330


async def test_other_faults_and_a_daily_quota_are_not_waited_out(model, models, pauses):
    model.respond = lambda seen: Fail(500, "broken")
    with pytest.raises(ModelError, match="Gave up after 5 tries"):
        await ask(models)
    model.respond = lambda seen: gemini_limit("GenerateRequestsPerDayPerProjectPerModel-FreeTier")
    with pytest.raises(ModelError, match="quota for the day"):
        await ask(models)
    assert len(pauses) == 4
