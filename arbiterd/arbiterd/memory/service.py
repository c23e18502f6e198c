"""Changes the memory graph and searches it, so that a search sees every change made before it."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from arbiter_protocol.methods.memory import MemoryPage, SearchMemory
from arbiter_protocol.tasks import Tasks
from arbiterd.store.connection import Db
from arbiterd.store.memory import entries, index
from arbiterd.store.store import Store

P = ParamSpec("P")
T = TypeVar("T")


class Memory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tasks = Tasks()

    async def start(self) -> None:
        """Index, in the background, the entries that another program wrote."""
        for tenant_id in await self._store.read(index.behind):
            self._tasks.spawn("memory index", self._catch_up(tenant_id))

    async def close(self) -> None:
        await self._tasks.close()

    async def change(
        self, job: Callable[Concatenate[Db, int, P], T], tenant_id: int, /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def indexed(db: Db) -> T:
            result = job(db, tenant_id, *args, **kwargs)
            index.index_some(db, tenant_id)
            return result

        return await self._store.write(indexed)

    async def search(self, tenant_id: int, query: SearchMemory) -> MemoryPage:
        def if_indexed(db: Db) -> MemoryPage | None:
            return None if query.q and index.behind(db, tenant_id) else entries.search(db, tenant_id, query)

        while (found := await self._store.scan(if_indexed)) is None:
            await self._catch_up(tenant_id)
        return found

    async def _catch_up(self, tenant_id: int) -> None:
        while await self._store.write(index.index_some, tenant_id):
            pass
