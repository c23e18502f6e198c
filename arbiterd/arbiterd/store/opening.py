"""This module opens the database for writing, or refuses it and leaves it untouched."""

import os
import sqlite3
import sys
from collections.abc import Callable
from dataclasses import dataclass

from arbiter_protocol.errors import ArbiterError, Code
from arbiterd.store import tenants
from arbiterd.store.engine import migrate
from arbiterd.store.engine.connection import MEMORY, Db, connect, explain
from arbiterd.store.search import index

_OLDEST_SQLITE = (3, 37)
_PAGE_BYTES = 2048  # A commit logs whole pages, and a turn touches about twenty.
_WAL_PAGES = 400  # The log is overwritten after this many. That syncs twice as fast as appending.
_WAL_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Opened:
    """The facts about a file just opened. `first` says that it is new or adopted; `backup` is an adopted one's copy."""

    first: bool
    backup: str | None = None


OnOpen = Callable[[Db, Opened], None]


def open_for_writing(path: str, on_open: OnOpen | None = None) -> Db:
    """Open and migrate the file. `on_open` runs in the same transaction, so a kill leaves both or neither."""
    _require_supported_sqlite()
    if path != MEMORY and not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its side files the same mode.
    db = connect(path)
    try:
        if (version := _version(db, path)) is None:
            db.close()
            _adopt(path, on_open)
            return open_for_writing(path)
        _configure(db)
        db.execute("BEGIN IMMEDIATE" if version < migrate.LATEST else "BEGIN")
        _upgrade(db, version, on_open, Opened(first=not version))
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.Error):
            raise ArbiterError(Code.STORAGE, explain(path, error)) from error
        raise
    return db


def _require_supported_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        major, minor = _OLDEST_SQLITE
        raise ArbiterError(
            Code.SETTINGS,
            f"Arbiter needs SQLite {major}.{minor} or newer, and {sys.executable} uses {sqlite3.sqlite_version}. "
            "Install Arbiter with a Python that brings its own: in its clone, run "
            "`uv tool install --force --managed-python .`",
        )


def _configure(db: Db) -> None:
    for pragma in (
        f"page_size = {_PAGE_BYTES}",
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
        "temp_store = MEMORY",
        f"wal_autocheckpoint = {_WAL_PAGES}",
        f"journal_size_limit = {_WAL_BYTES}",
    ):
        db.execute(f"PRAGMA {pragma}")


def _upgrade(db: Db, version: int, on_open: OnOpen | None, opened: Opened) -> None:
    if version < migrate.LATEST:
        migrate.migrate(db, version)
        tenants.ensure_owner(db)
    while version == 0 and index.drop_some_of_old_indexes(db):  # In a new file they are empty.
        pass
    if on_open:
        on_open(db, opened)
    db.execute("COMMIT")
    db.execute("PRAGMA shrink_memory")  # A migration leaves the page cache full.


def _adopt(path: str, on_open: OnOpen | None) -> None:
    """Convert the C++ Arbiter's file, holding it alone from before the backup until after the commit."""
    from arbiterd.store import legacy_schema
    from arbiterd.store.engine import backups

    db = connect(path)
    try:
        legacy_schema.hold_alone(db, path)
        backup = backups.keep_original(db, path)
        os.chmod(path, 0o600)
        _configure(db)
        db.execute("BEGIN IMMEDIATE")
        legacy_schema.add_missing_columns(db)
        legacy_schema.mend_text(db)
        _upgrade(db, 0, on_open, Opened(first=True, backup=backup))
    finally:
        db.close()


def _version(db: Db, path: str) -> int | None:
    """Return the file's schema version, or None if it is the C++ Arbiter's."""
    [(application, version, tables)] = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    if not tables:
        return 0
    tokens = "SELECT 1 FROM pragma_table_info('tenants') WHERE name = 'api_key_hash'"
    if not application and db.execute(tokens).fetchall():
        return None
    if application != migrate.APPLICATION_ID:
        raise ArbiterError(Code.STORAGE, f"{path} belongs to another program. Move it, or set ARBITER_HOME.")
    if version > migrate.LATEST:
        raise ArbiterError(
            Code.STORAGE,
            f"{path} was written by a newer Arbiter (format {version}; this one reads up to "
            f"{migrate.LATEST}) and was left as it is. Upgrade Arbiter.",
        )
    return int(version)
