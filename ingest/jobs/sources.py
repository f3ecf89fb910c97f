"""The sources of each job, and how far it has read them.

They are kept in pages, as a row for each would cost a folder of small files more than its documents do.
"""

import os
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Struct, structs

from ingest.model import LAST_RECORD
from ingest.readers.sources import Source, printable

TABLES = (
    """CREATE TABLE IF NOT EXISTS source_pages(
        job INTEGER, last INTEGER, progress TEXT, sources BLOB, PRIMARY KEY(job, last))""",
    """CREATE TABLE IF NOT EXISTS source_files(
        file TEXT, job INTEGER, number INTEGER, PRIMARY KEY(file, job, number)) WITHOUT ROWID""",
)
_PAGE, _CACHED_JOBS = 256, 64


class Progress(Struct, omit_defaults=True, gc=False):
    """How far a job has read a source."""

    digest: str = ""
    records: int = 0
    complete: bool = False
    numbered: bool = False
    unread: bool = False
    """It was skipped as unchanged."""
    notes: list[str] = []
    header: bytes | None = None
    anchor: str = ""
    """The last sound record, as the neighbour of a reject for the rest of the file."""


_Page = dict[int, tuple[Source, Progress | None]]
_decode_page = msgspec.msgpack.Decoder(tuple[bytes, list[Source]]).decode
_decode_progress = msgspec.json.Decoder(list[Progress | None]).decode


class Sources:
    """Jobs go by their keys."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._last_read: dict[int, _Page] = {}

    def add(self, job: int, sources: Iterable[Source]) -> tuple[int, int, int]:
        """Gives their first and last numbers, and their total size."""
        highest = "SELECT coalesce(max(last), 0) FROM source_pages WHERE job = ?"
        before = last = self._db.execute(highest, [job]).fetchone()[0]
        rest, total = iter(sources), 0
        while page := list(islice(rest, _PAGE)):
            self._add_page(job, last + 1, page, [None] * len(page))
            last += len(page)
            total += sum(source.size for source in page)
        return before + 1, last, total

    def _add_page(self, job: int, first: int, page: list[Source], progress: list[Progress | None]) -> None:
        # A path need not be valid text.
        paths = os.fsencode("\0".join([source.path for source in page]))
        packed = msgspec.msgpack.encode((paths, [structs.replace(source, path="") for source in page]))
        row = [job, first + len(page) - 1, msgspec.json.encode(progress).decode(), packed]
        self._db.execute("INSERT INTO source_pages VALUES (?, ?, ?, ?)", row)
        files = msgspec.json.encode([source.file for source in page]).decode()
        self._db.execute("INSERT INTO source_files SELECT atom, ?, ? + key FROM json_each(?)", [job, first, files])

    def _page(self, columns: str, job: int, number: int) -> Any:
        statement = f"SELECT last, {columns} FROM source_pages WHERE job = ? AND last >= ? ORDER BY last LIMIT 1"
        return next(iter(self._db.execute(statement, [job, number]).fetchall()), None)

    def _read(self, job: int, number: int) -> _Page:
        """The page of this source, or the next one; empty past the last."""
        if not (row := self._page("progress, sources", job, number)):
            return {}
        last, progress, packed = row
        paths, sources = _decode_page(packed)
        numbers = range(last + 1 - len(sources), last + 1)
        for source, own, path in zip(sources, numbers, os.fsdecode(paths).split("\0")):
            source.number, source.path = own, path
        return dict(zip(numbers, zip(sources, _decode_progress(progress))))

    def of(self, job: int, first: int = 0, last: int = LAST_RECORD) -> Iterator[tuple[Source, Progress | None]]:
        """Read page by page, so that the history can be written meanwhile."""
        while first <= last and (page := self._read(job, first)):
            yield from (item for number, item in page.items() if first <= number <= last)
            first = max(page) + 1

    def get(self, job: int, number: int) -> tuple[Source, Progress | None]:
        """Not to be changed: the page is kept, as a retry or an incremental load asks for each of its files in turn."""
        if number not in (page := self._last_read.get(job, {})):
            if len(self._last_read) >= _CACHED_JOBS:
                self._last_read.clear()
            page = self._last_read[job] = self._read(job, number)
        return page[number]

    def save_progress(self, job: int, progress: dict[int, Progress]) -> None:
        self._last_read.pop(job, None)
        numbers, done = sorted(progress), 0
        while done < len(numbers) and (row := self._page("progress", job, numbers[done])):
            last, items = row[0], _decode_progress(row[1])
            for number in numbers[done : (done := bisect_right(numbers, last))]:
                items[number - last - 1] = progress[number]
            changed = [msgspec.json.encode(items).decode(), job, last]
            self._db.execute("UPDATE source_pages SET progress = ? WHERE job = ? AND last = ?", changed)

    def notes(self, job: int) -> Iterator[tuple[str, list[str]]]:
        return ((source.file, progress.notes) for source, progress in self.of(job) if progress and progress.notes)

    def loads_of(self, file: str) -> Iterator[tuple[int, int, Progress]]:
        """The job, source number and progress of each time the file was read, newest first."""
        rows = self._db.execute("SELECT job, number FROM source_files WHERE file = ? ORDER BY job DESC", [file])
        return ((job, number, read) for job, number in rows.fetchall() if (read := self.get(job, number)[1]))

    def loads_under(self, file: str) -> list[tuple[int, str]]:
        """The job and name of this file, or of each one inside this folder or archive."""
        statement = "SELECT job, file FROM source_files WHERE file = ?1 OR (file > ?1 || '/' AND file < ?1 || '0')"
        return self._db.execute(statement, [printable(file)]).fetchall()

    def remove(self, jobs: list[int]) -> None:
        for table in ("source_pages", "source_files"):
            statement = f"DELETE FROM {table} WHERE job IN (SELECT value FROM json_each(?))"
            self._db.execute(statement, [msgspec.json.encode(jobs).decode()])

    def migrate(self) -> None:
        """Format version 1 has a row of `sources` for each."""
        for statement in TABLES:
            self._db.execute(statement)
        rows = self._db.execute("SELECT job, number, source, progress FROM sources ORDER BY job, number")
        for job, own in groupby(rows, key=itemgetter(0)):
            while page := list(islice(own, _PAGE)):
                found = (msgspec.msgpack.decode(row[2], type=tuple[bytes, Source]) for row in page)
                sources = [structs.replace(source, path=os.fsdecode(path)) for path, source in found]
                progress = _decode_progress(f"[{','.join(row[3] or 'null' for row in page)}]")
                self._add_page(job, page[0][1], sources, progress)
        self._db.execute("DROP TABLE sources")
