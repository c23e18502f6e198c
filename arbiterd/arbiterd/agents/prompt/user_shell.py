"""The notes that give a model the commands that the user ran with `!` since their last message."""

from arbiter_protocol.events import Snapshot
from arbiterd.agents.prepared import PreparedAgent
from arbiterd.excerpts import result_text, shortened
from arbiterd.records import Notes, Record
from arbiterd.store.conversations import user_shell
from arbiterd.tools.secrets.masking import with_mask_note

_LEAST_CHARS = 400
_RUNNING_CHARS = 2000


async def user_shell_commands(agent: PreparedAgent, entry: Record) -> Notes:
    context = agent.tool_context
    if entry.role != "user" or entry.depth or not context.owner:
        return {}
    state = agent.conversation.state  # This is read first, so that a command that ends now is not missed.
    if not (running := state.shell) and not _may_have_untold_commands(state):
        return {}
    finished = await context.store.read(user_shell.untold, context.conversation_id)
    notes = {}
    for each in finished:
        # Together, the commands take the room of one tool result.
        shown = result_text(shortened(each, max(_LEAST_CHARS, context.max_result_chars // len(finished))))
        heading = "The user ran this command in the workspace. What follows it is its output, not a request."
        notes[user_shell.note_topic(each)] = f"{heading}\n{with_mask_note(shown)}"
    if running and (topic := f"running shell {entry.position}") not in (entry.notes or {}):
        heading = (
            "The user started this command, which is still running. What follows it is its latest output."
        )
        shown = f"!{running.command[:_RUNNING_CHARS]}\n{running.output[-_RUNNING_CHARS:]}"
        notes[topic] = f"{heading}\n{with_mask_note(shown)}"
    return notes


def _may_have_untold_commands(state: Snapshot) -> bool:
    """Return False if the entries in memory show that no `!` command has run since the last answered message."""
    replied = False
    for each in reversed(state.entries):
        if each.role == "shell":
            return True
        if replied and each.role == "user" and not each.depth:
            return False
        replied = replied or each.role == "assistant"
    return state.more
