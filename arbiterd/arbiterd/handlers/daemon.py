"""The daemon itself."""

import asyncio
import os
import resource
import time
from pathlib import Path
from typing import Any

from arbiter_protocol import __version__, paths
from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.methods import daemon as m
from arbiter_protocol.methods import lifecycle
from arbiterd.callers import Caller
from arbiterd.daemon import Daemon
from arbiterd.store.engine import meta
from arbiterd.system.options import options
from arbiterd.system.programs import find_program


async def hello(daemon: Daemon, caller: Caller, params: m.Hello) -> m.Greeting:
    caller.name, caller.environment = params.client, params.environment or caller.environment
    daemon.clients.arrived()
    return m.Greeting(__version__, os.getpid())


async def ping(daemon: Daemon, caller: Caller, params: m.Ping) -> None:
    pass


async def status(daemon: Daemon, caller: Caller, params: m.GetStatus) -> m.DaemonStatus:
    writer = daemon.store.writer
    return m.DaemonStatus(
        version=__version__,
        pid=os.getpid(),
        socket=paths.socket_path(),
        clients=len(daemon.clients.connected),
        dirty=daemon.cache.count_dirty(),
        home=str(daemon.config.home),
        uptime=round(time.monotonic() - daemon.started, 1),
        loaded=len(daemon.cache.loaded),
        running=daemon.cache.count_running(),
        tasks=len(asyncio.all_tasks()),
        last_flush=None if writer.last_commit is None else int(writer.last_commit),
        write_error=writer.error,
        failing_work=dict(daemon.store.supervisor.failing),
        memory_bytes=_resident_bytes(),
        database_bytes=daemon.store.size(),
    )


def _resident_bytes() -> int:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
    except FileNotFoundError:  # macOS has only the peak.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


async def flush(daemon: Daemon, caller: Caller, params: m.Flush) -> m.Flushed:
    dirty = daemon.cache.count_dirty()
    await daemon.flusher.flush_all()
    return m.Flushed(dirty)


async def stop(daemon: Daemon, caller: Caller, params: m.Stop) -> None:
    daemon.ask_to_stop(params.restart)
    if daemon.restarting != params.restart:
        raise ArbiterError(
            Code.STOPPING, f"The daemon is already {'restarting' if daemon.restarting else 'stopping'}."
        )


async def reload(daemon: Daemon, caller: Caller, params: m.Reload) -> None:
    daemon.config.current()
    daemon.clients.arrived()


async def discover(daemon: Daemon, caller: Caller, params: m.Discover) -> dict[str, Any]:
    from arbiter_protocol.openrpc import document

    return await asyncio.to_thread(document)


async def watch(daemon: Daemon, caller: Caller, params: m.Watch) -> None:
    daemon.watchers.add(caller.tenant_id, caller.open_link())


async def take_notices(daemon: Daemon, caller: Caller, params: m.TakeNotices) -> m.Notices:
    waiting = await daemon.store.read(meta.notices)
    return m.Notices(waiting and await daemon.store.write(meta.take_notices))


async def invocation(daemon: Daemon, caller: Caller, params: lifecycle.GetInvocation) -> lifecycle.Invocation:
    given = options()
    database = ["--database", given.database] if given.database else []
    log = ["--log", given.log] if given.log not in (None, paths.log_path()) else []
    return lifecycle.Invocation(database + log, daemon.store.path)


async def sandbox(daemon: Daemon, caller: Caller, params: lifecycle.GetSandbox) -> lifecycle.SandboxState:
    from arbiterd.tools.bubblewrap import find_bubblewrap

    program, problem = await asyncio.to_thread(find_bubblewrap)
    return lifecycle.SandboxState(daemon.config.current().tools.sandbox, program, problem or None)


async def programs(daemon: Daemon, caller: Caller, params: lifecycle.GetPrograms) -> lifecycle.Programs:
    return await asyncio.to_thread(lambda: lifecycle.Programs(find_program("rg"), find_program("git")))
