"""Replacing the daemon."""

from arbiter_protocol import paths
from arbiter_protocol.methods import lifecycle as m
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.options import options
from arbiterd.rpc.registry import handles


@handles(m.GetInvocation)
async def invocation(daemon: Daemon, caller: Caller, params: m.GetInvocation) -> m.Invocation:
    given = options()
    database = ["--database", given.database] if given.database else []
    log = ["--log", given.log] if given.log not in (None, paths.log_path()) else []
    return m.Invocation(database + log, daemon.store.path)
