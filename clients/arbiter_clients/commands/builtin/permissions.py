"""Declares `/permissions`, `/accept` and `/rules`."""

from arbiter_clients.commands.frontend import Frontend
from arbiter_clients.commands.table import UsageError, an_id, command
from arbiter_clients.display import permissions
from arbiter_protocol.methods.conversations import Get, Update
from arbiter_protocol.methods.rules import AUTO_RULE, AddRule, ListRules, RevokeRule
from arbiter_protocol.methods.turns import AcceptPlan


@command("permissions", "[ask|auto|plan]")
async def set_permissions(frontend: Frontend, rest: str) -> None:
    """Choose what the agents of this conversation may do without asking."""
    conversation_id, names = frontend.conversation_id, list(permissions.DESCRIPTIONS)
    if rest:
        if (chosen := next((each for each in names if each == rest.lower()), None)) is None:
            raise UsageError
    else:
        now = (await frontend.client.call(Get(conversation_id))).permissions
        options = [f"{name}\n{about}" for name, about in permissions.DESCRIPTIONS.items()]
        if (index := await frontend.choose(f"Permissions, now {now}", options)) is None:
            return
        chosen = names[index]
    await frontend.client.call(Update(conversation_id, permissions=chosen))
    frontend.show(permissions.describe(chosen))


@command("permissions auto project")
async def auto_for_project(frontend: Frontend, rest: str) -> None:
    """Use `auto` here, and in this project's new conversations."""
    if rest:
        raise UsageError
    rule = await frontend.client.call(AddRule(frontend.conversation_id, AUTO_RULE))
    await set_permissions(frontend, "auto")
    frontend.show(f"New conversations in {rule.workspace} start in auto, until /rules revoke {rule.id}.")


@command("accept", "[ask|auto]")
async def accept(frontend: Frontend, rest: str) -> None:
    """Accept the agent's plan, and have it carried out with these permissions or the default."""
    params = AcceptPlan(frontend.conversation_id)
    if rest == "ask":
        params.permissions = "ask"
    elif rest == "auto":
        params.permissions = "auto"
    elif rest:
        raise UsageError
    await frontend.client.call(params)


@command("rules")
async def list_rules(frontend: Frontend, rest: str) -> None:
    """List the stored rules, whose calls need no approval."""
    if rest:
        raise UsageError
    frontend.show(permissions.describe_rules((await frontend.client.call(ListRules())).rules))


@command("rules add", "RULE")
async def add_rule(frontend: Frontend, rest: str) -> None:
    """Store a rule for this project, such as `edit:src/*` or `shell:pytest ...`."""
    rule = await frontend.client.call(AddRule(frontend.conversation_id, rest))
    frontend.show(f"Stored {rule.text}. Take it back with /rules revoke {rule.id}.")


@command("rules revoke", "ID")
async def revoke_rule(frontend: Frontend, rest: str) -> None:
    """Delete a stored rule."""
    await frontend.client.call(RevokeRule(an_id(rest)))
    frontend.show(f"Revoked rule {an_id(rest)}.")
