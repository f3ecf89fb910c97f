"""Reads a SQLite database."""

import contextlib
import functools
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import msgspec

from ingest import jsontext
from ingest.delivery import Pack, integers
from ingest.model import Batch, Context, Document, Permission, source_of
from ingest.stores import Scope
from ingest.stores.shared import Shared
from ingest.stores.sqlite.layout import BODY, PACK_OF

_DOCUMENTS_PER_READ = 400
_NUMBER = "substr(p.{}, 8 * ({{slot}}) + 1, 8)"
_ORIGIN = struct.Struct("<qq")
PACK = "p.uris, p.places, p.lines, p.offsets, p.bodies"
AMONG = "IN (SELECT value FROM json_each(?))"


def as_json(value: Any) -> str:
    return jsontext.dump(value).decode()


class SqliteReader:
    def _attach(self, db: sqlite3.Connection) -> None:
        self.db = db
        db.create_function("source_of", 1, lambda place: source_of(*integers(place)), deterministic=True)
        self._shared = functools.lru_cache(maxsize=2048)(self._read_shared)

    @contextlib.contextmanager
    def unchanging(self) -> Iterator[None]:
        self.db.execute("BEGIN")
        with self.db:
            yield

    def _select(
        self, columns: str, scope: Scope, statement: str = "{} ORDER BY 1", scan: bool = False
    ) -> sqlite3.Cursor:
        """Selects as a part of the statement. `p` is the document's pack; `scan` goes by packs, not by the index."""
        where, values = ["1"], list[Any]()
        tables = f"uris u CROSS JOIN packs p ON {PACK_OF.format(number='u.id')}"
        names = {"uri": "u.uri", "number": "u.id", "slot": "u.id - p.id"}
        by_batch = scan or scope.files is not None or (scope.collections is not None and scope.uris is None)
        if by_batch:
            tables = "batches b CROSS JOIN packs p ON p.id BETWEEN b.first AND b.last"
            names = {"uri": "j.atom", "number": "p.id + j.key", "slot": "j.key"}
        uri, batch = names["uri"], "b.id" if by_batch else "p.batch"
        if scope.collections is not None:
            where.append(f"{batch} IN (SELECT batch FROM memberships WHERE collection {AMONG})")
            values.append(as_json(scope.collections))
        if scope.uris is not None:
            where.append(f"{uri} {AMONG}")
            values.append(as_json(scope.uris))
        if scope.prefixes is not None:
            where.append(" OR ".join([f"{uri} BETWEEN ? AND ?"] * len(scope.prefixes)) or "0")
            values += [bound for prefix in scope.prefixes for bound in (prefix, prefix + "\U0010ffff" * 4)]
        if scope.files is not None:
            own = f"SELECT batches.id, key + 0 FROM batches, json_each(files) WHERE value {AMONG}"
            source = "source_of(substr(p.places, 8 * j.key + 1, 8))"
            where.append(f"b.id IN (SELECT id FROM ({own})) AND (b.id, {source}) IN ({own})")
            values += [as_json(scope.files)] * 2
        if scope.not_of_stage is not None:
            where.append(f"{batch} NOT IN (SELECT id FROM batches WHERE stage = ?)")
            values.append(scope.not_of_stage)
        condition, columns = ") AND (".join(where), columns.format_map(names)
        if by_batch and ("j." in columns + condition or "count(" in columns):
            tables += " CROSS JOIN json_each(p.uris) j ON j.atom IS NOT NULL"
        elif not by_batch and "p." not in columns + condition:
            tables = "uris u"
        return self.db.execute(statement.format(f"SELECT {columns} FROM {tables} WHERE ({condition})"), values)

    def count(self, scope: Scope) -> int:
        if scope == Scope():
            cursor = self.db.execute("SELECT documents FROM totals")
        elif scope == Scope(scope.collections):
            members = f"SELECT batch FROM memberships WHERE collection {AMONG}"
            cursor = self.db.execute(
                f"SELECT sum(live) FROM batches WHERE id IN ({members})", [as_json(scope.collections)]
            )
        else:
            cursor = self._select("count(*)", scope, "{}")
        return cursor.fetchone()[0] or 0

    def uris(self, scope: Scope) -> Iterator[str]:
        return (uri for (uri,) in self._select("{uri}", scope))

    def documents(self, scope: Scope) -> Iterator[Document]:
        columns = f"{{uri}}, p.batch, {_NUMBER.format('places')}, {_NUMBER.format('lines')}, {BODY}"
        # Sorting a scan is faster than fetching a page for each of very many URIs.
        for uri, batch, place, line, body in self._select(columns, scope, scan=scope == Scope()):
            yield self._document(batch, uri, body, place + line)

    def batches(self, scope: Scope) -> Iterator[Batch]:
        parts: Iterable[tuple[int, list[Any], list[Any]]]
        if scope == Scope(scope.collections):
            rows = self._select(f"p.batch, {PACK}", scope, "{} ORDER BY b.id, p.id", scan=True)
            packs = ((batch, Pack(*fields)) for batch, *fields in rows)
            parts = ((batch, pack.uri_list(), pack.body_list()) for batch, pack in packs)
        else:
            rows = self._select(f"{{number}}, p.batch, {{uri}}, {BODY}", scope)
            parts = ((batch, [uri], [body]) for _, batch, uri, body in rows)
        for number, group in groupby(parts, key=itemgetter(0)):
            shared, uris, bodies = self._shared(number), list[str](), list[Any]()
            for _, more_uris, more_bodies in group:
                uris += filter(None, more_uris)
                bodies += compress(more_bodies, more_uris)
                if len(uris) >= _DOCUMENTS_PER_READ:
                    yield self._batch(shared, uris, bodies)
                    uris, bodies = [], []
            if uris:
                yield self._batch(shared, uris, bodies)

    def _batch(self, shared: Shared, uris: list[str], bodies: list[Any]) -> Batch:
        return shared.batch(uris, bodies)

    def _document(self, batch: int, uri: str, body: bytes, origin: bytes) -> Document:
        return self._shared(batch).document(uri, body, *_ORIGIN.unpack(origin))

    def _read_shared(self, batch: int) -> Shared:
        row = self.db.execute("SELECT * FROM batches WHERE id = ?", [batch]).fetchone()
        stage, format, head, tail, collections, metadata, permissions, quality, properties, job, step, files = row[4:-1]
        permissions = msgspec.json.decode(permissions, type=list[Permission])
        context = Context(jsontext.decode(collections), jsontext.decode(metadata), permissions, quality, properties)
        return Shared(
            stage, format, head, tail, context, job, step, msgspec.json.decode(files, type=dict[int, str]), row[-1]
        )
