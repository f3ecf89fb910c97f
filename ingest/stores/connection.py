"""Opens the hub's SQLite files, all in the same way."""

import sqlite3

from ingest.errors import UsageError

_APPLICATION_ID = 0x696E6773
_WAIT_SECONDS = 120


def connect(path: str, schema: str, page_size: int) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        # Some builds zero every freed page by default, which doubles the writes of a reload.
        db.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            _create(db, path, schema, page_size)
    except BaseException:
        db.close()
        raise
    return db


def _create(db: sqlite3.Connection, path: str, schema: str, page_size: int) -> None:
    foreign = "SELECT 1 FROM sqlite_master, pragma_application_id WHERE application_id != ?"
    if db.execute(foreign, [_APPLICATION_ID]).fetchone():
        raise UsageError("this SQLite file was not made by ingest", "choose another --hub or --database", path)
    db.execute(f"PRAGMA page_size={page_size}")
    db.execute("PRAGMA journal_mode=WAL")
    db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA application_id={_APPLICATION_ID}; COMMIT")
