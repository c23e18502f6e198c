"""Stored rules, for people."""

from arbiter_clients.text import table
from arbiter_protocol.methods.rules import Rule


def describe(rules: list[Rule]) -> str:
    if not rules:
        return "No rules are stored. Answering an approval with “always” stores one."
    rows: list[list[object]] = [[each.id, each.text, each.workspace or "none"] for each in rules]
    return table([["Id", "Rule", "Workspace"], *rows])
