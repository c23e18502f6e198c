"""Declares `/task`, `/land` and `/resolve`."""

from arbiter_clients.cli import local_folder
from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import command
from arbiter_clients.connection.target import Unreachable
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import Create, Get
from arbiter_protocol.methods.tasks import BRANCH_HINT_CHARS, Land, Resolve
from arbiter_protocol.methods.turns import Send


@command("task", "PROMPT", starts_work=True)
async def task(frontend: Frontend, rest: str) -> None:
    """Start a conversation in a git checkout of its own, on its own branch, and send it PROMPT."""
    client = frontend.client
    here = await client.call(Get(frontend.conversation_id))
    create = Create(
        cwd=here.cwd or local_folder(client.target) or "",
        folder_id=here.folder_id,
        agent=frontend.agent,
        model=here.model,
        isolate=True,
        branch_hint=rest[:BRANCH_HINT_CHARS],
    )
    uploads = frontend.take_uploads()  # A message that is sent during the set-up must not take these.
    try:
        created = await client.start_task(create, frontend.set_starting_task)
        if frontend.conversation_id == here.id:  # The user may have gone elsewhere during a long set-up.
            await frontend.switch(created.id)
    except (ArbiterError, Unreachable):
        for each in uploads:
            frontend.attach(each)
        raise
    await frontend.send_request(Send(created.id, rest, created.agent, attachments=uploads))


@command("land", "[MESSAGE]")
async def land(frontend: Frontend, rest: str) -> None:
    """Merge this task's work into the branch that it began from, once the project's check passes."""
    await _land(frontend, Land(frontend.conversation_id, rest or None))


@command("land --into", "BRANCH [MESSAGE]")
async def land_into(frontend: Frontend, rest: str) -> None:
    """Land this task on another branch."""
    branch, *message = rest.split(maxsplit=1)
    await _land(frontend, Land(frontend.conversation_id, "".join(message) or None, branch))


@command("resolve")
async def resolve(frontend: Frontend, rest: str) -> None:
    """Ask this task's agent to mend the conflict or the failed check that stopped it from landing."""
    await frontend.client.call(Resolve(frontend.conversation_id))


async def _land(frontend: Frontend, request: Land) -> None:
    """The conversation itself shows a landing, and any problem that the agent could mend, in every window."""
    try:
        await frontend.client.call(request)
    except ArbiterError as error:
        if not error.data or frontend.conversation_id != request.conversation_id:
            raise
