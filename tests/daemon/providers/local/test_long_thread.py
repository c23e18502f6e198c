import asyncio

import pytest

from arbiter_protocol.methods.turns import Wait
from arbiterd.providers.local import FALLBACK_MODEL
from tests.support.chat import Chat

PLACES = ["Lisbon", "Madrid", "Lyon", "Turin", "Vienna", "Prague", "Krakow", "Riga", "Oslo", "Bergen"]
# So that the window fills however briefly the model answers.
ABOUT = (
    "On my rail journey across Europe I will have two days at this stop, little luggage and a small budget."
)
QUESTIONS = ["What should I see in {}?", "What should I eat in {}?", "What is the weather like in {} in May?"]


@pytest.mark.torture
async def test_a_thread_carries_on_through_three_real_compactions(home, connect):
    home.configure(top="auto_title = false", tables="[local]\ncontext_window = 2048\nthreads = 1")
    home.start()
    chat = await Chat.open(await connect(), model=FALLBACK_MODEL)
    prompts = [f"{ABOUT} {question}".format(place) for place in PLACES for question in QUESTIONS] * 6
    sent, summaries = [], []
    for prompt in ["I am planning a rail journey across Europe. Keep your answers short.", *prompts]:
        finishing = len(summaries) >= 3
        sent.append(prompt)
        turn = await asyncio.wait_for(chat.call(Wait, await chat.send(prompt)), 600)
        assert turn.state == "complete" or "output limit" in turn.error
        history = await chat.history()
        summaries = [each.text for each in history if each.role == "summary" and each.model]  # Not excerpts.
        if finishing:
            break
    print(
        *(f"{each.role}: {each.text}" for each in history if each.role in ("summary", "notice")), sep="\n\n"
    )
    assert len(summaries) >= 3
    assert any(word in summaries[-1] for word in ("rail", "Europe")), "the goal was lost"
    assert all(any(word in summary for word in [*PLACES, "Europe"]) for summary in summaries)
    assert [each.text for each in history if each.role == "user"] == sent
