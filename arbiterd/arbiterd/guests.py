"""What a tenant other than the owner may ask for. Of the host, it gets the configured model and nothing else."""

from typing import Any

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.method import Method
from arbiter_protocol.types import INDEX

_FAMILIES = ("approval", "conversation", "folder", "memory", "schedule", "scratchpad", "todo", "turn")
_OF_THE_HOST = ("cwd", "model", "allow", "max_cost")


def check(params: Method[Any]) -> None:
    family = params.rpc_name.partition(".")[0]
    if family not in _FAMILIES:
        raise _forbidden(f"call {params.rpc_name}")
    for field in _OF_THE_HOST:
        if getattr(params, field, None):
            raise _forbidden(f"set `{field}`")
    if family != "scratchpad" and getattr(params, "agent", None) not in (
        None,
        INDEX,
    ):  # There it is only a label.
        raise _forbidden(f"use an agent other than `{INDEX}`")


def _forbidden(what: str) -> ArbiterError:
    return ArbiterError(Code.FORBIDDEN, f"Only the first tenant may {what}.")
