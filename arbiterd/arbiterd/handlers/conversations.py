"""Conversations and their history."""

import asyncio
import contextlib
import os

from msgspec import UNSET
from msgspec.structs import replace

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods import conversations as m
from arbiter_protocol.methods.tasks import Cleaned
from arbiter_protocol.types import Conversation, Entry
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.git.repository import project_and_branch
from arbiterd.permissions import defaults, modes
from arbiterd.store.conversations import conversations, entries
from arbiterd.store.conversations.conversations import Visibility
from arbiterd.store.transaction import ConversationTransaction


def _checked_cwd(cwd: str | None) -> str:
    if cwd and (not os.path.isabs(cwd) or "\0" in cwd):
        raise invalid(f"`cwd` must be an absolute path, not {cwd!r}.")
    return cwd or ""


async def create(daemon: Daemon, caller: Caller, params: m.Create) -> Conversation:
    daemon.agents.get(params.agent)
    cwd = caller.folder() if params.cwd is None else _checked_cwd(params.cwd)
    point = await daemon.tasks.starting_point(cwd) if params.isolate else None
    project, branch = await project_and_branch(cwd)
    permissions = params.permissions
    if point:
        permissions = permissions or await daemon.tasks.default_permissions()
    elif permissions == "auto":
        await modes.require_undo(cwd)
    elif permissions is None and daemon.is_owner(caller):
        permissions = await defaults.for_workspace(daemon.toolbox.host, caller.tenant_id, cwd, project)
    created = await daemon.store.write(
        conversations.create,
        caller.tenant_id,
        title=" ".join((params.title or "").split()),
        cwd=cwd,
        project=project,
        branch=branch,
        folder_id=params.folder_id,
        origin=caller.origin,
        agent=params.agent,
        model=params.model,
        permissions=permissions or "ask",
        visibility=Visibility.BUILDING if point else Visibility.LISTED,
    )
    if point:
        return await daemon.tasks.create(caller, created, point, params.branch_hint or params.title or "")
    return daemon.cache.announce(caller.tenant_id, created)


async def get(daemon: Daemon, caller: Caller, params: m.Get) -> Conversation:
    return await daemon.read_conversation(caller, params.conversation_id, conversations.get)


async def list_(daemon: Daemon, caller: Caller, params: m.List) -> m.ConversationPage:
    return await daemon.store.read(conversations.list_page, caller.tenant_id, params)


async def update(daemon: Daemon, caller: Caller, params: m.Update) -> Conversation:
    if params.title is not UNSET and not params.title.strip():
        raise invalid("A title cannot be blank.")
    if params.cwd is not UNSET:
        _checked_cwd(params.cwd)
    loaded = await daemon.conversation(caller, params.conversation_id)
    cwd = loaded.conversation.cwd if params.cwd is UNSET else params.cwd
    with loaded.keep_loaded():
        if loaded.conversation.task:
            if params.cwd is not UNSET:
                await daemon.tasks.follow_project(loaded.id, params.cwd)
            params = replace(params, cwd=UNSET)
        elif params.permissions == "auto":
            await modes.require_undo(cwd)
        elif params.permissions is UNSET and params.cwd is not UNSET:
            moved = await defaults.after_move(daemon.toolbox.host, caller.tenant_id, loaded.conversation, cwd)
            params = replace(params, permissions=moved)
    updated = await loaded.commit(lambda transaction: transaction.update(params))
    if params.cwd is UNSET:
        return updated
    await loaded.refresh_project()
    return loaded.conversation


async def attach(daemon: Daemon, caller: Caller, params: m.Attach) -> None:
    loaded = await daemon.conversation(caller, params.conversation_id)
    older = await loaded.older_entries(params.tail)
    loaded.attach(caller.open_link(), params.tail, older)
    caller.attached.add(params.conversation_id)


async def detach(daemon: Daemon, caller: Caller, params: m.Detach) -> None:
    (await daemon.conversation(caller, params.conversation_id)).detach(caller.open_link())
    caller.attached.discard(params.conversation_id)
    daemon.cache.sweep_soon()
    await daemon.store.drained()


async def mark_seen(daemon: Daemon, caller: Caller, params: m.MarkSeen) -> None:
    loaded = await daemon.conversation(caller, params.conversation_id)
    if loaded.conversation.unseen:
        await loaded.commit(ConversationTransaction.mark_seen)


async def history(daemon: Daemon, caller: Caller, params: m.History) -> m.EntryPage:
    return await daemon.read_conversation(
        caller,
        params.conversation_id,
        entries.history,
        params.limit,
        agent=params.agent,
        before=params.before,
        after=params.after,
    )


async def get_entry(daemon: Daemon, caller: Caller, params: m.GetEntry) -> Entry:
    async with daemon.large_read:
        found = await daemon.read_conversation(caller, params.conversation_id, entries.get, params.entry_id)
    return found.whole()


async def get_attachment(daemon: Daemon, caller: Caller, params: m.GetAttachment) -> m.Content:
    async with daemon.large_read:
        return m.Content(
            await daemon.read_conversation(caller, params.conversation_id, entries.file, params.sha256)
        )


async def search_(daemon: Daemon, caller: Caller, params: m.Search) -> m.Hits:
    await daemon.indexer.catch_up("messages", "titles", seconds=params.wait)
    repository = None
    if (
        params.project
        and daemon.is_owner(caller)
        and os.path.isabs(params.project)
        and "\0" not in params.project
    ):
        repository, _ = await project_and_branch(params.project)
    from arbiterd.store.search import messages

    return await daemon.store.scan(messages.search, caller.tenant_id, params, repository)


async def fork(daemon: Daemon, caller: Caller, params: m.Fork) -> Conversation:
    if (await daemon.read_conversation(caller, params.conversation_id, conversations.get)).task:
        forked = await daemon.tasks.fork(caller, params.conversation_id, params.before)
    else:
        forked = await daemon.cache.fork(caller.tenant_id, params.conversation_id, params.before)
        await daemon.checkpoints.copy(params.conversation_id, forked.id)
    await daemon.toolbox.host.scratch.copy(params.conversation_id, forked.id)
    return forked


async def delete(daemon: Daemon, caller: Caller, params: m.Delete) -> None:
    loaded = await daemon.conversation(caller, params.conversation_id)
    await loaded.commit(lambda transaction: transaction.trash(True))
    if loaded.conversation.task:
        daemon.tasks.cancel_landing(loaded.id)
    await loaded.cancel()
    await loaded.shell.stop()
    await daemon.toolbox.host.jobs.stop_all(loaded.id, "was stopped when the conversation went to the trash")
    if loaded.conversation.task:
        await daemon.tasks.announce_overlaps(loaded.conversation)
    await daemon.store.drained()


async def restore(daemon: Daemon, caller: Caller, params: m.Restore) -> None:
    loaded = await daemon.conversation(caller, params.conversation_id)
    await loaded.commit(lambda transaction: transaction.trash(False))
    if loaded.conversation.task:
        await daemon.tasks.announce_overlaps(loaded.conversation)


async def purge(daemon: Daemon, caller: Caller, params: m.Purge) -> m.Remains:
    loaded = await daemon.conversation(caller, params.conversation_id)
    saving = daemon.tasks.purging(loaded) if loaded.conversation.task else contextlib.nullcontext(Cleaned())
    async with saving as cleaned:
        copies = await daemon.cache.purge(caller.tenant_id, params.conversation_id)
    erased, left = await daemon.toolbox.host.scratch.erase(params.conversation_id)
    left += await daemon.checkpoints.erase(params.conversation_id)
    return m.Remains(copies + left, erased, cleaned.branches, cleaned.left_out)


async def set_draft(daemon: Daemon, caller: Caller, params: m.SetDraft) -> None:
    if len(params.text) > limits.DRAFT_CHARS:
        raise ArbiterError(Code.LIMIT, f"A saved draft holds at most {limits.DRAFT_CHARS:,} characters.")
    loaded = await daemon.conversation(caller, params.conversation_id)
    loaded.draft.set(params.text, author=caller)
    if params.save:
        loaded.flush()
        await daemon.store.drained()


async def get_tmp(daemon: Daemon, caller: Caller, params: m.GetTmp) -> m.TmpFolder:
    await daemon.store.read(conversations.require, caller.tenant_id, params.conversation_id)
    folder = await daemon.toolbox.host.scratch.find(params.conversation_id)
    if folder is None or not await asyncio.to_thread(folder.path.exists):
        return m.TmpFolder(None)
    return m.TmpFolder(folder.tmp)
