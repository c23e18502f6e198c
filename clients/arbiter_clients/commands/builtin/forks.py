"""Declares `/fork` and `/rewind`. Both leave the original conversation as it was."""

from arbiter_clients.commands.builtin.chat import named
from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import an_id, command
from arbiter_clients.display import restores
from arbiter_clients.display.text import one_line
from arbiter_protocol.errors import ArbiterError, invalid
from arbiter_protocol.methods.agents import RestoredFiles, RestoreFiles, UndoRestore
from arbiter_protocol.methods.conversations import Fork, Get, GetAttachment, GetEntry, History
from arbiter_protocol.methods.jobs import ListJobs
from arbiter_protocol.methods.turns import Upload
from arbiter_protocol.types import MESSAGE_ROLES, Conversation, Entry

_PAGE = 500
_LABEL_CHARS = 200


async def _pick(frontend: Frontend, rest: str, title: str, roles: tuple[str, ...]) -> Entry | None:
    """Fetch the whole entry whose id was given or, without an id, the one that the user picks."""
    client, conversation_id = frontend.client, frontend.conversation_id
    before = None
    while not rest:
        page = await client.call(History(conversation_id, before=before, limit=_PAGE))
        messages = [
            each for each in page.entries[::-1] if each.role in roles and each.text and not each.depth
        ]
        options = [
            f"#{each.id} {'you' if each.role == 'user' else each.agent}: {one_line(each.text[:_LABEL_CHARS])}"
            for each in messages
        ]
        if not options and not page.more:
            raise invalid("There is no message to go back to.")
        if page.more:
            options.append("Older messages…")
        if (picked := await frontend.choose(title, options)) is None:
            return None
        if picked < len(messages):
            rest = str(messages[picked].id)
        before = page.entries[0].id
    return await client.call(GetEntry(conversation_id, an_id(rest)))


@command("fork", "[MESSAGE_ID]")
async def fork(frontend: Frontend, rest: str) -> None:
    """Go on in a copy of this conversation that ends with a message you pick."""
    client, original = frontend.client, frontend.conversation_id
    if (entry := await _pick(frontend, rest, "Fork after which message?", MESSAGE_ROLES)) is None:
        return
    later = (await client.call(History(original, after=entry.id, limit=1))).entries
    conversation = await client.call(Get(original))
    await _switch_to_fork(frontend, conversation, later[0].id if later else None)
    frontend.show(f"Forked from {named(conversation)}, which is unchanged.")


async def _switch_to_fork(frontend: Frontend, original: Conversation, before: int | None) -> None:
    """The fork of a task is a task too, so it has a set-up that the user can stop."""
    request = Fork(original.id, before)
    if original.task:
        created = await frontend.client.start_task(request, frontend.set_starting_task)
    else:
        created = await frontend.client.call(request)
    await frontend.switch(created.id)


@command("rewind", "[MESSAGE_ID]")
async def rewind(frontend: Frontend, rest: str) -> None:
    """Fork from before one of your messages, edit it, and optionally restore the files changed since."""
    client, original = frontend.client, frontend.conversation_id
    if (entry := await _pick(frontend, rest, "Rewind to before which message?", ("user",))) is None:
        return
    if entry.role != "user" or entry.depth:
        raise invalid(f"Message {entry.id} is not one of yours. /fork {entry.id} branches after it.")
    conversation = await client.call(Get(original))
    if conversation.task:
        await _fork_before(frontend, conversation, entry)
        frontend.show("The fork has a checkout of its own, with the files as they stood then.")
        return
    failure, agreed, between_turns = None, False, False
    try:
        files = await client.call(RestoreFiles(original, entry.id, dry_run=True, checkpoints=True))
        if (answers := await _ask_what_to_restore(frontend, files, conversation.cwd)) is None:
            return
        agreed, between_turns = answers
    except ArbiterError as error:  # The conversation can still be rewound.
        failure = error
    await _fork_before(frontend, conversation, entry)
    try:
        if failure:
            raise failure
        if agreed:
            files = await client.call(
                RestoreFiles(original, entry.id, checkpoints=True, between_turns=between_turns)
            )
    except ArbiterError as error:
        raise ArbiterError(error.code, f"Restoring the files failed. {error.message}") from None
    if agreed and files.restored:
        summary = f"Restored {restores.count_files(files.restored)}. /rewind undo reverses that."
    else:
        summary = (
            "No files were restored."
            if files.restored or files.skipped or files.between_turns
            else "No files need restoring."
        )
    frontend.show("\n".join([summary, *restores.remarks(files, conversation.cwd)]))


async def _ask_what_to_restore(
    frontend: Frontend, files: RestoredFiles, workspace: str
) -> tuple[bool, bool] | None:
    """Return whether to restore files, and whether also those changed between turns. None cancels the rewind."""
    agreed = await _confirm(frontend, "Put back {} as before that message?", files, workspace)
    if agreed is None:
        return None
    if not files.between_turns or (files.restored and not agreed):
        return agreed, False
    between_turns = await frontend.confirm(restores.between_turns_question(files, workspace))
    return None if between_turns is None else (agreed or between_turns, between_turns)


async def _fork_before(frontend: Frontend, original: Conversation, entry: Entry) -> None:
    """Go on in a fork, with the user's message back in the input."""
    client = frontend.client
    await _switch_to_fork(frontend, original, entry.id)
    frontend.use(entry.agent)
    frontend.fill(entry.text)
    for each in entry.attachments:
        frontend.attach(Upload(each.name, (await client.call(GetAttachment(original.id, each.sha256))).data))
    frontend.show(f"Rewound in a fork of {named(original)}, which is unchanged.")
    for job in (await client.call(ListJobs(original.id))).jobs:
        if job.running:
            command = one_line(job.command)[:_LABEL_CHARS]
            frontend.show(f"Job {job.id} ({command}) goes on there. /jobs stop {job.id} ends it.")


@command("rewind undo")
async def undo_rewind(frontend: Frontend, rest: str) -> None:
    """Put the files back as they were before the last rewind in this workspace."""
    client, conversation_id = frontend.client, frontend.conversation_id
    workspace = (await client.call(Get(conversation_id))).cwd
    files = await client.call(UndoRestore(conversation_id, dry_run=True))
    if files.restored and not await _confirm(frontend, "Put back {} as before the rewind?", files, workspace):
        return
    files = await client.call(UndoRestore(conversation_id))
    summary = f"Put back {restores.count_files(files.restored)} as before the rewind."
    frontend.show("\n".join([summary, *restores.remarks(files, workspace)]))


async def _confirm(frontend: Frontend, question: str, files: RestoredFiles, workspace: str) -> bool | None:
    """List the files and ask whether to change them, if there are any. `question` has a place for their count."""
    if not files.restored:
        return False
    lines = [question.format(restores.count_files(files.restored)), "", *restores.listing(files, workspace)]
    return await frontend.confirm("\n".join(lines))
