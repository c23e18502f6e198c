"""Tools that ask another agent or model."""

from msgspec import Struct

from arbiterd.tools.base import Action, Scope, answering, tool


class Delegate(Struct):
    """Give a task to another agent and get its answer. It sees only `task`. Several calls run at once."""

    agent: str
    task: str


@tool("delegate", Delegate, family="agent", concurrent=True)
async def delegate(arguments: Delegate, scope: Scope) -> Action:
    return answering(lambda: scope.delegate(arguments.agent, arguments.task))


class Consult(Struct):
    """Ask your advisor, a stronger model. It sees only `question`, so include what it needs to know."""

    question: str


@tool("advisor", Consult, family="advise", concurrent=True)
async def advisor(arguments: Consult, scope: Scope) -> Action:
    return answering(lambda: scope.consult(arguments.question))


TOOLS = (delegate, advisor)
