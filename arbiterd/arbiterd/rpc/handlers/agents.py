"""Agents."""

from arbiter_protocol.methods import agents as m
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.rpc.registry import handles


@handles(m.ListAgents)
async def list_agents(daemon: Daemon, caller: Caller, params: m.ListAgents) -> m.AgentList:
    agents = map(daemon.roster.get, daemon.roster.ids())
    return m.AgentList([m.AgentInfo(agent.id, agent.role, agent.model) for agent in agents])
