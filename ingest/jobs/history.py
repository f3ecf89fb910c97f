"""`jobs.sqlite`: every job with its sources and rejects, and which version of a file each numbered URI holds."""

import contextlib
import datetime
import os
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct, structs

from ingest import jsontext
from ingest.errors import UsageError
from ingest.jobs import trail
from ingest.jobs.job import Job, masked, now
from ingest.jobs.sources import TABLES, Sources
from ingest.model import LAST_RECORD, Reject, place_of
from ingest.stores.connection import connect, migrate
from ingest.stores.hub import Hub

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS jobs(key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, job TEXT);
CREATE INDEX IF NOT EXISTS jobs_by_id ON jobs(id);
{";".join(TABLES)};
CREATE TABLE IF NOT EXISTS rejects(
    job INTEGER, place INTEGER, reason TEXT, fix TEXT, file TEXT, line INTEGER, uri TEXT, step TEXT, raw BLOB,
    trace TEXT, onward INTEGER, neighbours TEXT, PRIMARY KEY(job, place));
CREATE TABLE IF NOT EXISTS trails(
    number INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER, through INTEGER, started TEXT, ended TEXT, written TEXT,
    failures BLOB, trail BLOB);
CREATE INDEX IF NOT EXISTS trails_by_job ON trails(job);
CREATE TABLE IF NOT EXISTS processed(step TEXT, item TEXT, PRIMARY KEY(step, item)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS edits(
    database TEXT, editor TEXT, count INTEGER, PRIMARY KEY(database, editor)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS plan_runs(number INTEGER PRIMARY KEY, run TEXT);
CREATE TABLE IF NOT EXISTS plan_targets(key TEXT PRIMARY KEY, built TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS versions(
    name TEXT, database TEXT, prefix TEXT, digest TEXT, PRIMARY KEY(name, database, prefix)) WITHOUT ROWID
"""
_decode_job = msgspec.json.Decoder(Job, float_hook=jsontext.number).decode


class Version(Struct, frozen=True):
    """The URIs under a prefix are the numbered records of this version of a file."""

    name: str
    database: str
    prefix: str
    digest: str


class Trail(Struct):
    number: int
    job: int
    started: str
    ended: str
    written: str
    failures: list[Reject]
    legs: list[trail.Leg]


class History:
    def __init__(self, hub: Hub) -> None:
        hub.mark_upgraded()
        self.db = connect(os.path.join(hub.path, "jobs.sqlite"), _SCHEMA, page_size=8192)
        self.sources = Sources(self.db)
        migrate(self.db, "sources", self.sources.migrate)

    def close(self) -> None:
        self.db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        if self.db.in_transaction:
            yield
            return
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def save(self, job: Job) -> None:
        if not job.key:
            job.key = self.db.execute("INSERT INTO jobs(id) VALUES (?)", [job.id]).lastrowid or 0
        if job.request.private:
            job = structs.replace(job, error=job.error and masked(job.error, job.request.secrets))
            tallies = [structs.replace(t, step=t.step | {"options": {}, "fileLocations": {}}) for t in job.tallies]
            job = structs.replace(
                job,
                request=structs.replace(
                    job.request, options={}, transform_param=None, secrets=[], selection=None, paths=[]
                ),
                tallies=tallies,
            )
        self.db.execute("UPDATE jobs SET job = ? WHERE key = ?", [jsontext.dump(job).decode(), job.key])

    def jobs(self) -> Iterator[Job]:
        """Newest first."""
        return (_decode_job(text) for (text,) in self.db.execute("SELECT job FROM jobs ORDER BY key DESC"))

    def saved(self, key: int) -> Job:
        return _decode_job(self.db.execute("SELECT job FROM jobs WHERE key = ?", [key]).fetchone()[0])

    def find(self, id: str | None) -> Job:
        """The latest job, or the latest with this id, or the only one whose id starts so."""
        latest = "SELECT max(key) FROM jobs WHERE {} GROUP BY {}"
        keys = self.db.execute(latest.format("?1 IS NULL OR id = ?1", "NULL"), [id]).fetchall()
        keys = keys or self.db.execute(latest.format("instr(id, ?) = 1", "id"), [id]).fetchall()
        if len(keys) != 1:
            cause = (
                f"{'several jobs start with' if keys else 'there is no job'} {id!r}" if id else "the hub has no jobs"
            )
            raise UsageError(cause, "`ingest jobs` lists them" if id else "run the import again")
        return self.saved(keys[0][0])

    def add_rejects(self, job: Job, rejects: Iterable[Reject]) -> None:
        rows = [(job.key, *structs.astuple(reject)) for reject in rejects]
        self.db.executemany("INSERT OR REPLACE INTO rejects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def rejects(self, key: int, source: int | None = None) -> Iterator[Reject]:
        span = (0, 1 << 62) if source is None else (place_of(source, 0), place_of(source, LAST_RECORD))
        rows = self.db.execute(
            "SELECT * FROM rejects WHERE job = ? AND place BETWEEN ? AND ? ORDER BY place", [key, *span]
        )
        return (Reject(*row[1:]) for row in rows)

    def rejected_sources(self, job: Job) -> list[int]:
        rows = self.db.execute("SELECT DISTINCT place >> 32 FROM rejects WHERE job = ? ORDER BY 1", [job.key])
        return [number for (number,) in rows]

    def clear_rejects(self, job: Job, after: int, through: int) -> list[Reject]:
        """For places that a retry has dealt with; gives their rejects. A reject for the rest of a file moves on."""
        span = "job = ? AND place > ? AND place <= ?"
        if through & LAST_RECORD != LAST_RECORD:
            move = f"UPDATE OR IGNORE rejects SET place = ? WHERE onward AND {span}"
            self.db.execute(move, [through + 1, job.key, after, through])
        rows = self.db.execute(f"SELECT place, step FROM rejects WHERE {span}", [job.key, after, through]).fetchall()
        self.db.execute(f"DELETE FROM rejects WHERE {span}", [job.key, after, through])
        return [Reject(place, "", step=step) for place, step in rows]

    def add_trail(self, job: Job, data: bytes, through: int, times: tuple[str, str], failures: list[Reject]) -> None:
        packed = msgspec.msgpack.encode([structs.replace(reject, raw=None) for reject in failures])
        row = [job.key, through, *times, now(), packed, data]
        self.db.execute("INSERT INTO trails VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)

    def trails(
        self, numbers: Sequence[int] | None = None, mentioning: set[str] | None = None, after_job: int = 0
    ) -> Iterator[Trail]:
        """Oldest first; but newest first with `mentioning`, a set of URIs that may grow meanwhile."""
        among = "" if numbers is None else f"AND number IN ({', '.join(map(str, numbers))})"
        statement = f"SELECT * FROM trails WHERE +job >= ? {among} ORDER BY 1 {'DESC' if mentioning else ''}"
        for number, key, through, *times, failures, data in self.db.execute(statement, [after_job]):
            data = trail.unpacked(data)
            if mentioning and len(mentioning) < 50 and not any(uri.encode() in data for uri in mentioning):
                continue
            rejects = msgspec.msgpack.decode(failures, type=list[Reject])
            yield Trail(number, key, times[0], times[1], times[2], rejects, trail.decode(data, through))

    def add_processed(self, step: str, items: Iterable[str]) -> None:
        self.db.executemany("INSERT OR IGNORE INTO processed VALUES (?, ?)", [(step, item) for item in sorted(items)])

    def processed(self, step: str, items: list[str]) -> set[str]:
        statement = "SELECT item FROM processed WHERE step = ? AND item IN (SELECT value FROM json_each(?))"
        return {item for (item,) in self.db.execute(statement, [step, jsontext.encode(items)])}

    def prune(self, hub: Hub, days: int | None, keep: int | None) -> int:
        """Delete the jobs that are older than so many days and not among the newest `keep`. Documents stay."""
        limit = (datetime.datetime.now(datetime.UTC) - datetime.timedelta(min(days or 0, 100_000))).isoformat()
        with hub.locked(), self.transaction():
            old = [job for job in list(self.jobs())[keep:] if job.started < limit]
            self.sources.remove([job.key for job in old])
            for job in old:
                for table in ("rejects", "trails"):
                    self.db.execute(f"DELETE FROM {table} WHERE job = ?", [job.key])
                self.db.execute("DELETE FROM jobs WHERE key = ?", [job.key])
                hub.discard_snapshots(job.token)
        return len(old)

    def count_edit(self, database: str, editor: str) -> None:
        """`editor` is a plan's name, `-` for another job that only adds, or empty if documents were lost."""
        self.db.execute(
            "INSERT INTO edits VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1", [database, editor]
        )

    def edits(self) -> list[tuple[str, str, int]]:
        return self.db.execute("SELECT * FROM edits ORDER BY 1, 2").fetchall()

    def has_versions(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM versions").fetchone())

    def versions(self, name: str | None) -> list[Version]:
        if name is None:
            return [Version(*row) for row in self.db.execute("SELECT * FROM versions")]
        return [Version(*row) for row in self.db.execute("SELECT * FROM versions WHERE name = ?", [name])]

    def save_versions(self, versions: Sequence[Version], overwrite: bool = True) -> None:
        statement = f"INSERT OR {'REPLACE' if overwrite else 'IGNORE'} INTO versions VALUES (?, ?, ?, ?)"
        self.db.executemany(statement, map(structs.astuple, versions))
