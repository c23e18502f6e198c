"""Opens the database for writing, or refuses it untouched."""

import os
import sqlite3

from arbiter_protocol.errors import ArbiterError, Code
from arbiterd.store import migrate, tenants
from arbiterd.store.connection import MEMORY, Db, connect, error_code

_PAGE_BYTES = 2048  # A commit logs whole pages, and a turn touches about twenty.
_WAL_BYTES = 16 * 1024 * 1024


def open_for_writing(path: str) -> Db:
    if path != MEMORY and not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its side files the same mode.
    db = connect(path)
    try:
        version = _version(db, path)
        for pragma in (
            f"page_size = {_PAGE_BYTES}",
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "secure_delete = ON",
            "temp_store = MEMORY",
            f"journal_size_limit = {_WAL_BYTES}",
        ):
            db.execute(f"PRAGMA {pragma}")
        if version < migrate.LATEST:
            db.execute("BEGIN IMMEDIATE")
            migrate.migrate(db, version)
            tenants.ensure_owner(db)
            db.execute("COMMIT")
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.Error):
            raise ArbiterError(Code.STORAGE, explain(path, error)) from error
        raise
    return db


def explain(path: str, error: BaseException) -> str:
    """What went wrong with the database, and the way back."""
    code = error_code(error)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return (
            f"{path} is damaged ({error}) and was left as it is. With the daemon stopped, move it aside and "
            "put a backup in its place, or salvage it with the sqlite3 shell's `.recover`."
        )
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return f"Cannot save: another program has locked {path}. Close that program."
    return f"Cannot save to {path}: {error}. Check that its disk has room and can be written."


def _version(db: Db, path: str) -> int:
    [(application, version, tables)] = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    if not tables:
        return 0
    if application != migrate.APPLICATION_ID:
        raise ArbiterError(Code.STORAGE, f"{path} belongs to another program. Move it, or set ARBITER_HOME.")
    if version > migrate.LATEST:
        raise ArbiterError(
            Code.STORAGE,
            f"{path} was written by a newer Arbiter (format {version}; this one reads up to "
            f"{migrate.LATEST}) and was left as it is. Upgrade Arbiter.",
        )
    return int(version)
