"""The SQLite store.

Bodies are appended as they arrive. Their URIs enter the index once a commit, sorted, which is what keeps random keys
fast. All that a batch shares is stored once.
"""

import contextlib
import functools
import sqlite3
from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from ingest import jsontext
from ingest.model import Batch, Context, Delivery, Document, Format, Origin, Permission, Shape, record_of, source_of
from ingest.stores import Claim, Scope
from ingest.stores.connection import Checkpoints, connect

SCHEMA = """
CREATE TABLE IF NOT EXISTS batches(
    id INTEGER PRIMARY KEY, first INTEGER, last INTEGER, live INTEGER, stage TEXT,
    format TEXT, head TEXT, tail TEXT, collections TEXT, metadata TEXT, permissions TEXT, quality INTEGER,
    properties TEXT, job TEXT, step TEXT, files TEXT, shape TEXT);
CREATE TABLE IF NOT EXISTS memberships(collection TEXT, batch INTEGER, PRIMARY KEY(collection, batch)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS bodies(id INTEGER PRIMARY KEY, batch INTEGER, place INTEGER, line INTEGER, uri TEXT, body);
CREATE TABLE IF NOT EXISTS uris(uri TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS totals(id INTEGER PRIMARY KEY, documents INTEGER);
INSERT OR IGNORE INTO totals VALUES (1, 0);
CREATE VIEW IF NOT EXISTS documents AS
    SELECT u.uri, b.format, CASE b.head WHEN '' THEN d.body ELSE b.head || d.body || b.tail END AS content,
           b.collections, b.metadata
    FROM uris u JOIN bodies d ON d.id = u.id JOIN batches b ON b.id = d.batch
"""
_ROWS_PER_INSERT = 256
_ROWS_PER_READ = 400
_AMONG = "IN (SELECT value FROM json_each(?))"


class Shared(msgspec.Struct):
    """A row of batches."""

    stage: str
    format: Format
    head: str
    tail: str
    context: Context
    job: str
    step: str | None
    files: dict[int, str]
    shape: Shape


def _json(value: Any) -> str:
    return jsontext.dump(value).decode()


@functools.cache
def _insert(rows: int) -> str:
    return "INSERT INTO bodies VALUES (?1, ?2, ?, ?, ?, ?)" + ", (NULL, ?2, ?, ?, ?, ?)" * (rows - 1)


class SqliteStore:
    seconds_per_document = 3e-7

    def __init__(self, path: str, schema: str = SCHEMA) -> None:
        self.db = connect(path, schema, page_size=32768)
        # The sorter hands each cache-full to a thread, so a small cache is what puts a second core to work.
        self.db.executescript("PRAGMA cache_size=-8000; PRAGMA threads=2; PRAGMA wal_autocheckpoint=0")
        self._checkpoints = Checkpoints(path)
        self.db.create_function("clash", 2, self._clash)
        self._shared = functools.lru_cache(maxsize=2048)(self._read_shared)
        self._stage = ""
        self._first: int | None = None
        self._next = 0
        self._clashes = array("q")
        self._own: set[int] = set()

    def _begin(self) -> None:
        if not self.db.in_transaction:
            self.db.execute("BEGIN IMMEDIATE")

    def add(self, delivery: Delivery) -> int:
        db, batch, context = self.db, delivery.batch, delivery.batch.context
        if self._first is None:
            self._checkpoints.wait_if_long()
            self._begin()
            self._shared.cache_clear()
            last = db.execute("SELECT last FROM batches ORDER BY id DESC LIMIT 1").fetchone()
            self._first = self._next = last[0] + 1 if last else 1
            self._stage = delivery.stage
        first, count = self._next, len(batch)
        self._next += count
        # A batch is numbered after its first document, so a number is never used again for other contents.
        db.execute(
            "INSERT INTO batches VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(first, first + count - 1, count, delivery.stage, batch.format, batch.head, batch.tail),
                *map(_json, (context.collections, context.metadata, context.permissions)),
                *(context.quality, context.properties, delivery.job, delivery.step, _json(delivery.files), batch.shape),
            ),
        )
        db.executemany("INSERT OR IGNORE INTO memberships VALUES (?, ?)", [(c, first) for c in context.collections])
        values: list[Any] = [None] * (4 * count)
        values[0::4], values[1::4], values[2::4], values[3::4] = batch.places, delivery.lines, batch.uris, batch.bodies
        done = 0
        while done < count:
            # Few statement shapes, as each new one has to be compiled.
            rows = min(_ROWS_PER_INSERT, 1 << (count - done).bit_length() - 1)
            db.execute(_insert(rows), [first + done, first, *values[4 * done : 4 * (done + rows)]])
            done += rows
        return first

    def _clash(self, holder: int, claimant: int) -> int:
        self._clashes.append(holder)
        self._clashes.append(claimant)
        return claimant

    def _chains(self) -> Iterator[list[int]]:
        """For each URI that more than one document has had, their numbers, oldest first."""
        chain: list[int] = []
        pairs = iter(self._clashes)
        for holder, claimant in zip(pairs, pairs):
            if chain and chain[-1] == holder:
                chain.append(claimant)
                continue
            if chain:
                yield chain
            chain = [holder, claimant]
        if chain:
            yield chain

    def contests(self) -> Iterator[tuple[str, list[Claim]]]:
        if (first := self._first) is None:
            return
        self.db.execute(
            "INSERT INTO uris SELECT uri, id FROM bodies WHERE id >= ? ORDER BY uri, id"
            " ON CONFLICT(uri) DO UPDATE SET id = clash(id, excluded.id)",
            [first],
        )
        if not self._clashes:
            return
        stage_start = self.db.execute("SELECT min(id) FROM batches WHERE stage = ?", [self._stage]).fetchone()[0]
        if max(self._clashes[0::2]) < stage_start:
            return
        for chain in self._chains():
            if len(chain) == 2 and chain[0] < stage_start:
                continue
            claims, uri = [], ""
            for number in chain:
                row = self.db.execute("SELECT batch, place, line, uri, body FROM bodies WHERE id = ?", [number])
                batch, place, line, uri, body = row.fetchone()
                shared = self._shared(batch)
                if shared.stage == self._stage:
                    self._own.add(number)
                    file, content = shared.files.get(source_of(place)), self._content(shared, uri, body)
                    claims.append(Claim(number if number >= first else None, place, file, line or None, hash(content)))
            if len(claims) > 1:
                yield uri, claims

    def settle(self, withdrawn: Collection[int]) -> int:
        if (first := self._first) is None:
            return 0
        replaced, doomed, restored = 0, array("q", withdrawn), []
        if not withdrawn and not self._own:
            doomed = self._clashes[0::2]
            replaced = len(doomed)
        else:
            for chain in self._chains():
                left = [number for number in chain if number not in withdrawn]
                doomed.extend(left[:-1])
                replaced += len(left) > 1 and left[0] < first and left[0] not in self._own
                if left and left[-1] != chain[-1]:
                    restored.append(left[-1])
        self._unindex(list(withdrawn))
        self.db.execute(f"INSERT OR REPLACE INTO uris SELECT uri, id FROM bodies WHERE id {_AMONG}", [_json(restored)])
        self.db.execute("UPDATE totals SET documents = documents + ?", [self._next - first])
        self._delete(doomed)
        self._first, self._clashes, self._own = None, array("q"), set()
        return replaced

    def _unindex(self, numbers: list[int]) -> None:
        self.db.execute(
            f"DELETE FROM uris WHERE (uri, id) IN (SELECT uri, id FROM bodies WHERE id {_AMONG})", [_json(numbers)]
        )

    def _delete(self, numbers: Sequence[int]) -> None:
        db = self.db
        db.execute("UPDATE totals SET documents = documents - ?", [len(numbers)])
        for start in range(0, len(numbers), 500_000):
            among = [_json(sorted(numbers[start : start + 500_000]))]
            losses = db.execute(
                f"SELECT count(*), batch FROM bodies WHERE id {_AMONG} GROUP BY batch", among
            ).fetchall()
            db.execute(f"DELETE FROM bodies WHERE id {_AMONG}", among)
            db.executemany("UPDATE batches SET live = live - ? WHERE id = ?", losses)
            emptied, among = f"batches.id {_AMONG} AND live = 0", [_json([batch for _, batch in losses])]
            db.execute(
                "DELETE FROM memberships WHERE (collection, batch) IN"
                f" (SELECT value, batches.id FROM batches, json_each(collections) WHERE {emptied})",
                among,
            )
            # The newest batch stays, even if empty, to keep the highest number in use.
            db.execute(f"DELETE FROM batches WHERE {emptied} AND id < (SELECT max(id) FROM batches)", among)

    def remove(self, scope: Scope) -> int:
        self._begin()
        numbers = [number for (number,) in self._select("d.id", scope, "")]
        self._unindex(numbers)
        self._delete(numbers)
        return len(numbers)

    def commit(self) -> None:
        self.db.commit()
        self._checkpoints.after_commit()

    @contextlib.contextmanager
    def unchanging(self) -> Iterator[None]:
        self.db.execute("BEGIN")
        with self.db:
            yield

    def _select(self, columns: str, scope: Scope, order: str = "ORDER BY 1") -> sqlite3.Cursor:
        """`d` is the document's row of bodies."""
        tables, where, values = "uris u CROSS JOIN bodies d ON d.id = u.id", ["1"], list[Any]()
        members = f"(SELECT batch FROM memberships WHERE collection {_AMONG})"
        uri = "u.uri"
        if "b.id" in order or scope.files is not None or (scope.collections is not None and scope.uris is None):
            tables, uri = "batches b CROSS JOIN bodies d ON d.id BETWEEN b.first AND b.last", "d.uri"
        if scope.collections is not None:
            values.append(_json(scope.collections))
            where.append(f"{'b.id' if scope.uris is None else 'd.batch'} IN {members}")
        if scope.uris is not None:
            where.append(f"{uri} {_AMONG}")
            values.append(_json(scope.uris))
        if scope.prefixes is not None:
            where.append(" OR ".join([f"{uri} BETWEEN ? AND ?"] * len(scope.prefixes)) or "0")
            values += [bound for prefix in scope.prefixes for bound in (prefix, prefix + "\U0010ffff" * 4)]
        if scope.files is not None:
            own = f"SELECT batches.id, key + 0 FROM batches, json_each(files) WHERE value {_AMONG}"
            where.append(f"b.id IN (SELECT id FROM ({own})) AND (b.id, d.place >> 32) IN ({own})")
            values += [_json(scope.files)] * 2
        if scope.not_of_stage is not None:
            where.append("d.batch NOT IN (SELECT id FROM batches WHERE stage = ?)")
            values.append(scope.not_of_stage)
        condition, columns = ") AND (".join(where), columns.replace("{uri}", uri)
        if "d." not in columns + condition and uri == "u.uri":
            tables = "uris u"
        return self.db.execute(f"SELECT {columns} FROM {tables} WHERE ({condition}) {order}", values)

    def count(self, scope: Scope) -> int:
        if scope == Scope():
            cursor = self.db.execute("SELECT documents FROM totals")
        elif scope == Scope(scope.collections):
            members = f"SELECT batch FROM memberships WHERE collection {_AMONG}"
            cursor = self.db.execute(
                f"SELECT sum(live) FROM batches WHERE id IN ({members})", [_json(scope.collections)]
            )
        else:
            cursor = self._select("count(*)", scope, "")
        return cursor.fetchone()[0] or 0

    def uris(self, scope: Scope) -> Iterator[str]:
        return (uri for (uri,) in self._select("{uri}", scope))

    def documents(self, scope: Scope) -> Iterator[Document]:
        # Sorting a scan is faster than fetching a page for each of very many URIs.
        order = "ORDER BY 1, b.id" if scope == Scope() else "ORDER BY 1"
        rows = self._select("{uri}, d.batch, d.place, d.line, d.body", scope, order)
        for uri, batch, place, line, body in rows:
            shared = self._shared(batch)
            origin = Origin(shared.job, shared.step, shared.files.get(source_of(place)), record_of(place), line or None)
            yield Document(uri, shared.format, self._content(shared, uri, body), shared.context, origin)

    def batches(self, scope: Scope) -> Iterator[Batch]:
        by_range = scope.uris is None and scope.prefixes is None
        rows = self._select("d.batch, d.uri, d.body", scope, "ORDER BY b.id, d.id" if by_range else "ORDER BY d.id")
        while chunk := rows.fetchmany(_ROWS_PER_READ):
            for number, group in groupby(chunk, key=itemgetter(0)):
                _, uris, bodies = map(list, zip(*group))
                yield self._batch(self._shared(number), uris, bodies)

    def _batch(self, shared: Shared, uris: list[str], bodies: list[Any]) -> Batch:
        return Batch(
            shared.format, uris, bodies, range(len(uris)), shared.context, shared.head, shared.tail, shared.shape
        )

    def _content(self, shared: Shared, uri: str, body: Any) -> str | bytes:
        return f"{shared.head}{body}{shared.tail}" if shared.head else body

    def _read_shared(self, batch: int) -> Shared:
        row = self.db.execute("SELECT * FROM batches WHERE id = ?", [batch]).fetchone()
        stage, format, head, tail, collections, metadata, permissions, quality, properties, job, step, files = row[4:-1]
        permissions = msgspec.json.decode(permissions, type=list[Permission])
        context = Context(jsontext.decode(collections), jsontext.decode(metadata), permissions, quality, properties)
        return Shared(
            stage, format, head, tail, context, job, step, msgspec.json.decode(files, type=dict[int, str]), row[-1]
        )

    def close(self) -> None:
        self._checkpoints.wait()
        self.db.close()
