"""Choosing a model."""

from arbiter_protocol.methods import models as m
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.rpc.registry import handles


@handles(m.GetModel)
async def get_model(daemon: Daemon, caller: Caller, params: m.GetModel) -> m.ModelChoice:
    model = daemon.models.default(caller.environment)
    return m.ModelChoice(model, configured=model != "local/default")
