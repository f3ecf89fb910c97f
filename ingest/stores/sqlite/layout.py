"""The tables of a SQLite database, and the way there from earlier format versions."""

import sqlite3
from itertools import groupby
from operator import itemgetter

from msgspec import structs

from ingest.delivery import pack

# A document's number is its pack's id plus its slot.
PACK_OF = "p.id = (SELECT max(id) FROM packs WHERE id <= {number})"
_OFFSET = "substr(p.offsets, 11 * ({}) + 2, 10)"
_START, _END, _BASE = _OFFSET.format("{slot}"), _OFFSET.format("{slot} + 1"), _OFFSET.format(0)
# substr gives NULL for any part of an empty blob.
BODY = f"CASE length(p.bodies) WHEN 0 THEN x'' ELSE substr(p.bodies, {_START} - {_BASE} + 1, {_END} - {_START}) END"
_VIEWED = BODY.format(slot="u.id - p.id")

_PACKS = """CREATE TABLE IF NOT EXISTS packs(
    id INTEGER PRIMARY KEY, batch INTEGER, live INTEGER, uris TEXT,
    places BLOB, lines BLOB, offsets BLOB, bodies BLOB)"""
_VIEW = f"""CREATE VIEW IF NOT EXISTS documents AS
    SELECT u.uri, b.format,
           CASE b.format WHEN 'binary' THEN {_VIEWED} ELSE b.head || {_VIEWED} || b.tail END AS content,
           b.collections, b.metadata
    FROM uris u JOIN packs p ON {PACK_OF.format(number="u.id")} JOIN batches b ON b.id = p.batch"""
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS batches(
    id INTEGER PRIMARY KEY, first INTEGER, last INTEGER, live INTEGER, stage TEXT,
    format TEXT, head TEXT, tail TEXT, collections TEXT, metadata TEXT, permissions TEXT, quality INTEGER,
    properties TEXT, job TEXT, step TEXT, files TEXT, shape TEXT);
CREATE TABLE IF NOT EXISTS memberships(collection TEXT, batch INTEGER, PRIMARY KEY(collection, batch)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS uris(uri TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS totals(id INTEGER PRIMARY KEY, documents INTEGER);
INSERT OR IGNORE INTO totals VALUES (1, 0);
{_PACKS};
{_VIEW}
"""
INSERT_PACK = "INSERT INTO packs VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def pack_bodies(db: sqlite3.Connection) -> None:
    """Version 1 has a row of `bodies` for each document. They keep their numbers, so the other tables stay."""
    db.execute(_PACKS)
    for batch, *span in db.execute("SELECT id, first, last FROM batches").fetchall():
        columns = "body IS NULL, id, uri, CAST(body AS BLOB), place, line"
        rows = db.execute(f"SELECT {columns} FROM bodies WHERE id BETWEEN ? AND ? ORDER BY id", span).fetchall()
        # Their pages hold the packs, so the file does not grow.
        db.execute("DELETE FROM bodies WHERE id BETWEEN ? AND ?", span)
        for is_file, group in groupby(rows, key=itemgetter(0)):
            found = {row[1]: row[2:] for row in group}
            first = min(found)
            uris, bodies, places, lines = zip(*(found.get(n, (None, b"", 0, 0)) for n in range(first, max(found) + 1)))
            for item in pack(uris, [body or b"" for body in bodies], places, lines):
                item.bodies = None if is_file else item.bodies
                if live := sum(map(bool, item.uri_list())):
                    db.execute(INSERT_PACK, (first, batch, live, *structs.astuple(item)))
                first += len(item)
    for statement in ("DROP VIEW documents", "DROP TABLE bodies", _VIEW):
        db.execute(statement)
