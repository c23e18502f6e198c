"""The rules that answering an approval with `always` stores."""

from msgspec import Struct

from arbiter_protocol.method import Method, method
from arbiter_protocol.types import Empty, Id


class Rule(Struct):
    """A call that needs no approval in `workspace`. `text` is written as in `turn.send`'s `allow`."""

    id: int
    text: str
    workspace: str
    created_at: int


class Rules(Struct):
    """Oldest first."""

    rules: list[Rule]


@method("rule.list", repeatable=True)
class ListRules(Method[Rules]):
    """Every stored rule."""


@method("rule.revoke")
class RevokeRule(Method[Empty]):
    """Delete a rule, so that its calls ask again."""

    rule_id: Id
