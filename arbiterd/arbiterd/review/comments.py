"""Words the user's comments on a diff as one message to the agent."""

import os
from collections.abc import Sequence

import msgspec

from arbiter_protocol.methods.diffs import DiffComment
from arbiterd.git import repository
from arbiterd.git.listings import as_text
from arbiterd.system.text import code_fence


def as_message(comments: Sequence[DiffComment], workspace: str) -> str:
    """Return the message that asks the agent to address the comments. It blocks: use a thread."""
    opening = "Please address my review comments on your changes."
    if (found := repository.find(workspace)) and found.top != os.path.realpath(workspace):
        opening += f" Paths start at {as_text(found.top)}."
    return "\n\n".join([opening, *map(_worded, comments)])


def send_key(comments: Sequence[DiffComment]) -> str:
    """Return a key that depends only on the comments, so that a crash before their deletion cannot send them twice."""
    import hashlib

    return f"comments-{hashlib.sha256(msgspec.json.encode(comments)).hexdigest()[:32]}"


def _worded(comment: DiffComment) -> str:
    place = comment.place
    if comment.last_line and comment.side == "old":
        place += " (as numbered before your change)"
    if not comment.quote:
        return f"{place}\n{comment.text.strip()}"
    fence = code_fence(comment.quote)
    return f"{place}\n{fence}diff\n{comment.quote}\n{fence}\n{comment.text.strip()}"
