"""Agents: the built-in `index`, and the files in `agents/`."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from arbiter_protocol.errors import ArbiterError, Code, not_found
from arbiter_protocol.types import INDEX


@dataclass(frozen=True)
class Agent:
    id: str = INDEX
    role: str = ""
    goal: str = ""
    rules: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    model: str | None = None
    advisor_model: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None


class Roster:
    def __init__(self, home: Path) -> None:
        self._folder = home / "agents"

    def ids(self) -> list[str]:
        return [INDEX, *sorted(path.stem for path in self._folder.glob("*.json"))]

    def get(self, agent_id: str) -> Agent:
        if agent_id == INDEX:
            return Agent()
        if agent_id not in self.ids():
            raise not_found("agent", agent_id)
        path = self._folder / f"{agent_id}.json"
        try:
            return msgspec.convert(msgspec.json.decode(path.read_bytes()) | {"id": agent_id}, Agent)
        except msgspec.DecodeError as error:
            raise ArbiterError(Code.SETTINGS, f"{path}: {error}") from None
