"""Opens the hub's SQLite files, all in the same way."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable

from ingest.errors import UsageError

_APPLICATION_ID = 0x696E6773
_SHORT_LOG, _LONG_LOG = 8 << 20, 512 << 20
_WAIT_SECONDS = 120


def connect(path: str, schema: str, page_size: int, logged: bool = True) -> sqlite3.Connection:
    """Only a file that a crash may ruin can do without being `logged`."""
    db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        # Some builds zero every freed page by default, which doubles the writes of a reload.
        db.executescript(f"PRAGMA synchronous={'FULL' if logged else 'OFF'}; PRAGMA secure_delete=FAST")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            _create(db, path, schema, page_size, "WAL" if logged else "MEMORY")
    except BaseException as error:
        db.close()
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY"):
            fix = "make its folder writable, or copy the hub to one that is"
            raise UsageError("SQLite needs write access, also to read this file", fix, path) from None
        raise
    return db


def _create(db: sqlite3.Connection, path: str, schema: str, page_size: int, journal: str) -> None:
    foreign = "SELECT 1 FROM sqlite_master, pragma_application_id WHERE application_id != ?"
    if db.execute(foreign, [_APPLICATION_ID]).fetchone():
        raise UsageError("this SQLite file was not made by ingest", "choose another --hub or --database", path)
    db.execute(f"PRAGMA page_size={page_size}")
    for attempt in range(200, -1, -1):
        try:
            db.execute(f"PRAGMA journal_mode={journal}")
            break
        except sqlite3.OperationalError as error:
            # When two processes make the file at once, SQLite fails this one statement instead of waiting.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempt:
                raise
            time.sleep(0.02)
    db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA application_id={_APPLICATION_ID}; COMMIT")


def migrate(db: sqlite3.Connection, table: str, convert: Callable[[], None]) -> None:
    """Converts a file that has this table of an earlier format: all of it or none, and once."""
    is_old = "SELECT 1 FROM sqlite_master WHERE name = ?"
    if db.execute(is_old, [table]).fetchall():
        db.execute("BEGIN IMMEDIATE")
        with db:
            if db.execute(is_old, [table]).fetchall():
                convert()


class Checkpoints:
    """Moves the write-ahead log into the database on another thread, while the writer goes on."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._thread: threading.Thread | None = None

    def after_commit(self) -> None:
        if os.path.getsize(self._path + "-wal") > _SHORT_LOG and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run)
            self._thread.start()

    def _run(self) -> None:
        # The commit is safe in the log, so a failure here loses nothing, and the next commit reports its cause.
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(self._path)) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def wait_if_long(self) -> None:
        """The log only starts over if a checkpoint ends before the next write begins."""
        if self._thread and os.path.getsize(self._path + "-wal") > _LONG_LOG:
            self.wait()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()
