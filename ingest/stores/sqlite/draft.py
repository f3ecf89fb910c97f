"""A new database is written under another name up to its first commit.

Nobody reads it there, and a crash leaves nothing to recover, so it needs no log: each page is written once, not twice.
"""

import contextlib
import os
import sqlite3

from ingest.stores import disk
from ingest.stores.connection import connect


def is_new(path: str) -> bool:
    # A log that is left of a deleted database would be applied to the draft.
    return not os.path.lexists(path) and not os.path.exists(path + "-wal")


class Draft:
    def __init__(self, target: str, scratch: str, schema: str, page_size: int) -> None:
        self._target, self._schema, self._page_size = target, schema, page_size
        self.path = os.path.join(scratch, f"{os.urandom(8).hex()}.sqlite")
        self.db = connect(self.path, schema, page_size, logged=False)

    def publish(self) -> None:
        """What is committed becomes the target, on disk."""
        self.db.execute("PRAGMA journal_mode=WAL")
        self.db.close()
        disk.sync_each([self.path])
        try:
            os.link(self.path, self._target)
        except OSError:
            # The disk has no links, or another program has just made an empty file there and may still hold it.
            with (
                contextlib.closing(sqlite3.connect(self.path)) as source,
                contextlib.closing(connect(self._target, self._schema, self._page_size)) as target,
            ):
                source.backup(target)
        os.remove(self.path)
        disk.sync_each([os.path.dirname(self._target)])

    def discard(self) -> None:
        self.db.close()
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.path)
