"""Turns, the queue and approvals."""

from arbiter_protocol.errors import ArbiterError, invalid
from arbiter_protocol.methods import turns as m
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.store.turns import approvals, turns
from arbiterd.system.long_text import is_blank

_BLANK = "There is nothing to send: `text` is blank."


async def send(daemon: Daemon, caller: Caller, params: m.Send) -> m.Accepted:
    if not params.attachments and is_blank(params.text):
        raise invalid(_BLANK)
    for rule in params.allow:
        daemon.require_rule(rule)
    loaded = await daemon.conversation(caller, params.conversation_id)
    agent = daemon.agents.get(params.agent or loaded.conversation.agent).id
    return m.Accepted(await loaded.send(daemon.sender(caller), agent, params, author=caller))


async def cancel(daemon: Daemon, caller: Caller, params: m.Cancel) -> None:
    try:
        loaded = await daemon.conversation(caller, params.conversation_id)
    except ArbiterError:  # A task is hidden until it has started.
        if daemon.is_owner(caller) and daemon.tasks.cancel_start(params.conversation_id):
            return
        raise
    if params.turn_id is None and loaded.conversation.task:
        daemon.tasks.cancel_landing(loaded.id)
    await loaded.cancel(params.turn_id)
    await daemon.store.drained()


async def edit(daemon: Daemon, caller: Caller, params: m.Edit) -> None:
    if params.text is not None and is_blank(params.text):
        raise invalid(_BLANK)
    loaded = await daemon.conversation(caller, params.conversation_id)
    await loaded.commit(lambda transaction: transaction.edit(params.turn_id, params.text, params.mode))


async def continue_(daemon: Daemon, caller: Caller, params: m.Continue) -> m.Accepted:
    loaded = await daemon.conversation(caller, params.conversation_id)
    return m.Accepted(await loaded.continue_(daemon.sender(caller)))


async def get_turn(daemon: Daemon, caller: Caller, params: m.GetTurn) -> m.TurnState:
    return await daemon.read_conversation(caller, params.conversation_id, turns.get, params.turn_id)


async def wait(daemon: Daemon, caller: Caller, params: m.Wait) -> m.TurnState:
    loaded = await daemon.conversation(caller, params.conversation_id)
    return await loaded.wait(params.turn_id)


async def answer(daemon: Daemon, caller: Caller, params: m.Answer) -> None:
    if params.decision == "deny" and (params.rule or params.auto):
        raise invalid("`rule` and `auto` go only with `allow`.")
    if params.rule:
        daemon.require_rule(params.rule)
    conversation_id = await daemon.store.read(approvals.conversation_of, caller.tenant_id, params.approval_id)
    loaded = await daemon.conversation(caller, conversation_id)
    await loaded.approvals.answer(params, caller.who)


async def list_approvals(daemon: Daemon, caller: Caller, params: m.ListApprovals) -> m.Approvals:
    waiting = [
        approval for each in daemon.cache.of_tenant(caller.tenant_id) for approval in each.state.approvals
    ]
    return m.Approvals(sorted(waiting, key=lambda approval: approval.id))
