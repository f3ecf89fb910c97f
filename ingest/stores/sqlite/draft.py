"""A new database is written under another name up to its first commit.

Nobody reads it there, and a crash leaves nothing to recover, so it needs no log: each page is written once, not twice.
"""

import contextlib
import os
import sqlite3
import threading

from ingest.stores import disk
from ingest.stores.connection import connect


def is_new(path: str) -> bool:
    # A log that is left of a deleted database would be applied to the draft.
    return not os.path.lexists(path) and not os.path.exists(path + "-wal")


class Draft:
    def __init__(self, target: str, scratch: str, schema: str, page_size: int) -> None:
        self._target, self._schema, self._page_size = target, schema, page_size
        self._path = os.path.join(scratch, f"{os.urandom(8).hex()}.sqlite")
        self.db = connect(self._path, schema, page_size, logged=False)
        self._flusher: threading.Thread | None = None
        self._failure: OSError | None = None

    def start_flush(self) -> None:
        """The disk can work while the URIs are indexed."""
        if not self._flusher:
            self._flusher = threading.Thread(target=self._flush)
            self._flusher.start()

    def _flush(self) -> None:
        try:
            disk.sync_each([self._path])
        except OSError as error:
            # The system reports a failed write only once.
            self._failure = error

    def publish(self) -> None:
        """What is committed becomes the target, on disk."""
        self.db.execute("PRAGMA journal_mode=WAL")
        self._close()
        self._flush()
        if self._failure:
            raise self._failure
        try:
            os.link(self._path, self._target)
        except OSError:
            # The disk has no links, or another program has just made an empty file there and may still hold it.
            with (
                contextlib.closing(sqlite3.connect(self._path)) as source,
                contextlib.closing(connect(self._target, self._schema, self._page_size)) as target,
            ):
                source.backup(target)
        os.remove(self._path)
        disk.sync_each([os.path.dirname(self._target)])

    def _close(self) -> None:
        if self._flusher:
            self._flusher.join()
        self.db.close()

    def discard(self) -> None:
        self._close()
        with contextlib.suppress(FileNotFoundError):
            os.remove(self._path)
