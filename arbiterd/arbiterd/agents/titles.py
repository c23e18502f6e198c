"""Asks a model for a better title than the first words of the first message."""

import asyncio
import logging
import re

from arbiter_protocol.errors import ArbiterError
from arbiterd.agents.budget import Paused
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.providers.base import Prompt, Request, Sink
from arbiterd.system.long_text import is_blank

log = logging.getLogger(__name__)

_INSTRUCTIONS = "You give conversations a title of three to six words. Reply with the title alone."
_SAMPLE_CHARS = 1000
_SECONDS = 60
_MOST_TOKENS = 300  # The model's reasoning counts against this too.
_MOST_CHARS, _MOST_WORDS = 60, 10


async def suggest_title(agent: PreparedAgent) -> str | None:
    """Return a title, or None if the model fails or answers with something else."""
    first_messages = [
        each for each in agent.context.records[:20] if each.role != "tool" and not is_blank(each.text)
    ][:2]
    sample = "\n\n".join(f"{each.role.title()}: {each.text[:_SAMPLE_CHARS]}" for each in first_messages)
    request = Request(
        _INSTRUCTIONS, [Prompt(f"{sample}\n\nGive this conversation a title.")], (), _MOST_TOKENS
    )
    try:
        async with asyncio.timeout(_SECONDS):
            model = await agent.title_model()
            reply = await agent.budget.call_model(model, request, Sink())
    except (ArbiterError, TimeoutError, Paused) as error:
        log.info("No title from the model: %s", error)
        return None
    if reply.usage:
        agent.conversation.spend(agent.id, model.id, reply.usage)
    return None if reply.cut_short else as_title(reply.text)


def as_title(answer: str) -> str | None:
    line = answer.strip().partition("\n")[0].strip("#* ").removeprefix("Title:")
    title = " ".join(line.split()).strip("\"'“”‘’*`. ")
    usable = title.isprintable() and len(title) <= _MOST_CHARS and len(title.split()) <= _MOST_WORDS
    return title if title and usable and not re.search("(User|Assistant):", title) else None
