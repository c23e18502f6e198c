"""The rest of the daemon uses the database through `Store`."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from arbiter_protocol.errors import ArbiterError, Code
from arbiter_protocol.tasks import Tasks
from arbiterd.store.engine.connection import (
    MEMORY,
    DatabaseConnection,
    Db,
    Job,
    connect,
    explain,
    is_storage_fault,
)
from arbiterd.store.engine.writer import Writer
from arbiterd.store.opening import OnOpen, open_for_writing
from arbiterd.system.supervisor import Supervisor

P = ParamSpec("P")
T = TypeVar("T")

_READERS = 4
_SCANS = 2
_READER_WAIT_SECONDS = 0.003


def _empty_log(db: Db) -> bool:
    [(usual_timeout,)] = db.execute("PRAGMA busy_timeout")
    db.execute("PRAGMA busy_timeout = 10")  # Every write waits behind this.
    try:
        [(busy, *_)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual_timeout}")
    return not busy


class Store:
    """The open database. It runs jobs on one writer and a few readers."""

    def __init__(self, path: str, connection: DatabaseConnection) -> None:
        self.path = path
        self.writer = Writer(connection, path)
        self.supervisor = Supervisor()  # The store starts first, so the other parts share its supervisor.
        self._connection = connection
        self._readers: list[DatabaseConnection] = []
        self._idle: asyncio.LifoQueue[DatabaseConnection] = asyncio.LifoQueue()
        self._opening = asyncio.Lock()
        self._read_slots = asyncio.Semaphore(_READERS)
        self._scan_slots = asyncio.Semaphore(_SCANS)
        self._tasks = Tasks()
        self._tasks.spawn("writer", self.supervisor.run("writer", self.writer.run))

    @classmethod
    async def open(cls, path: str, on_open: OnOpen | None = None) -> "Store":
        return cls(path, await DatabaseConnection.open(partial(open_for_writing, path, on_open)))

    async def close(self) -> None:
        await self._tasks.close()
        for connection in (*self._readers, self._connection):
            await connection.close()

    def write(
        self, job: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Commit a job. It is on disk when the result arrives, and not applied at all if it raises.

        Every other write waits behind it, so long work goes through `write_batch`.
        """
        return self.writer.submit(lambda db: job(db, *args, **kwargs))

    def write_in_background(
        self, job: Callable[Concatenate[Db, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Queue a job that nobody waits for. If the disk fails, it stays queued until saving works again."""
        self.writer.submit(lambda db: job(db, *args, **kwargs), retry_until_saved=True)

    def write_batch(
        self, job: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Commit one batch of some long work, as `batches.py` bounds it. Other writes may go ahead of it."""
        return self.writer.submit(lambda db: job(db, *args, **kwargs), background=True)

    async def drained(self) -> None:
        """Wait until every earlier write, other than batches, is on disk. Raise if saving fails."""
        await self.write(lambda db: None)

    async def read(self, job: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a job on one consistent state of the database."""

        def consistently(db: Db) -> T:
            db.execute("BEGIN")
            try:
                return job(db, *args, **kwargs)
            finally:
                db.rollback()

        if self.path == MEMORY:
            return await self._connection.run(consistently)
        async with self._read_slots:
            try:
                return await self._on_a_reader(consistently)
            except Exception as error:
                if is_storage_fault(error):
                    raise ArbiterError(Code.STORAGE, explain(self.path, error)) from error
                raise

    async def scan(self, job: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a read that may take long. Such reads never occupy every reader at once."""
        async with self._scan_slots:
            return await self.read(job, *args, **kwargs)

    async def empty_log(self) -> bool:
        """Move the write-ahead log into the database and truncate it. Return False if a reader prevents that."""
        return await self._connection.run(_empty_log)

    def size(self) -> int:
        return sum(os.path.getsize(path) for path in (self.path, f"{self.path}-wal") if os.path.exists(path))

    async def _on_a_reader(self, job: Job[T]) -> T:
        reader = await self._another_reader() if self._idle.empty() else self._idle.get_nowait()
        try:
            return await reader.run(job)
        finally:
            self._idle.put_nowait(reader)

    async def _another_reader(self) -> DatabaseConnection:
        """Each reader keeps memory, so another opens only if none is free soon. A burst of short reads opens none."""
        async with self._opening:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_READER_WAIT_SECONDS if self._readers else 0):
                    return await self._idle.get()
            return await self._new_reader() if self._idle.empty() else self._idle.get_nowait()

    async def _new_reader(self) -> DatabaseConnection:
        def open_for_reading() -> Db:
            db = connect(self.path)
            db.execute("PRAGMA query_only = ON")
            return db

        reader = await DatabaseConnection.open(open_for_reading)
        self._readers.append(reader)
        return reader
