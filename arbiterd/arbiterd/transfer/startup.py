"""Opens the database, bringing in whatever the C++ Arbiter left in the home."""

from arbiterd.settings.config import Config
from arbiterd.store.connection import MEMORY
from arbiterd.store.store import Store


async def open_store(config: Config, database: str) -> Store:
    return await Store.open(database if database == MEMORY else str(config.home / database))
