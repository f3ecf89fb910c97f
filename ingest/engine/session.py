"""The life of a job on a hub: lock, load, and leave a true status behind however it ends."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from ingest.engine import tasks
from ingest.engine.admission import Admission
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.processes import cores
from ingest.engine.stage import Stage
from ingest.engine.writer import Session, Stopped, Writer
from ingest.errors import IngestError, UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Counts, Job, Tally, now
from ingest.readers.options import MEGABYTE, Reading
from ingest.readers.pieces import Piece
from ingest.readers.sources import Source
from ingest.stores.hub import Hub

_WORTH_A_POOL = 4 * MEGABYTE
_ENOUGH_TO_KNOW = 16 * MEGABYTE
# The one writer cannot keep up with more workers that only read.
_MAX_READERS = 4


class Summary(Struct):
    job: Job
    counts: Counts


def workload(sources: Iterable[Source]) -> int:
    """Roughly, in bytes; it only has to tell small from large."""
    total = 0
    for source in sources:
        packed = source.compressed or source.extension == ".parquet"
        total += tasks.FILE_OVERHEAD + source.size * (5 if packed else 1)
        if total >= _ENOUGH_TO_KNOW:
            break
    return total


def piece_size(stage: Stage, size: int, given: Reading) -> int:
    """A module may be slow, so even a modest input is spread over the workers and reaches checkpoints."""
    if given.piece_size != MEGABYTE or not stage.runs_modules:
        return given.piece_size
    return min(max(size // 64, 16 << 10), 256 << 10)


def workers_for(stage: Stage, size: int, workers: int | None) -> int:
    if stage.runs_modules:
        return min(workers or cores(), 1 + size // stage.reading.piece_size)
    workers = workers or min(cores(), _MAX_READERS)
    return workers if workers > 1 and size > min(_WORTH_A_POOL, 4 * stage.reading.piece_size) else 0


def tallies(stage: Stage, job: Job) -> list[Tally]:
    found = []
    for step in [*stage.steps, *(follower.steps[0] for follower in stage.followers)]:
        job.quiet |= (quiet := step.option("disableJobOutput", bool, False))
        silent = quiet or step.type == "transform" or (job.request.kind == "run" and step.type == "ingestion")
        batch_output = "never" if silent else step.option("enableBatchOutput", str, "always")
        level = step.option("provenanceGranularityLevel", Literal["off", "coarse", "fine"], "coarse")
        remembers = step.option("enableExcludeAlreadyProcessed", bool, False)
        provenance = "off" if step.type == "transform" else level
        about = step.number, step.name, step.type, step.inline(), step.database, step.batch_size
        found.append(
            Tally(*about, batch_output, provenance, remembers, selects=job.request.kind == "run" or bool(step.follows))
        )
    return found


@contextlib.contextmanager
def sitting(job: Job, hub: Hub, observer: Observer, pool: Pool, retrying: bool = False) -> Iterator[Session]:
    with hub.locked(), contextlib.closing(History(hub)) as history:
        session = Session(job, hub, history, observer, Counts(), retrying)
        if job.key and (saved := history.saved(job.key)).counts != job.counts:
            raise UsageError(f"another command has worked on job {saved.id} meanwhile", "run this one again")
        if not retrying:
            job.status, job.ended, job.error = "started", None, None
        try:
            try:
                yield session
            finally:
                pool.stop()
                hub.close()
        except Stopped:
            _end(session, "stop-on-error", None)
        except KeyboardInterrupt:
            _end_as_saved(session, "canceled", None)
            raise
        except (IngestError, OSError, sqlite3.Error, MemoryError) as error:
            if isinstance(error, UsageError) and not job.key:
                raise
            cause = str(error) if isinstance(error, IngestError) else f"cannot write to the hub: {error or 'no memory'}"
            _end_as_saved(session, "failed", cause)
            fix = error.fix if isinstance(error, IngestError) else "make room or correct the permissions"
            then = "retry" if retrying else "resume"
            raise IngestError(cause, f"{fix}, then run `ingest {then}`" if job.key else fix) from None
        else:
            job.complete |= not retrying
            _end(session, job.final_status() if job.complete else job.status, None)


def _end(session: Session, status: str, error: str | None) -> None:
    job = session.job
    job.status, job.error, job.ended = status, error, now()
    with session.history.transaction():
        session.history.save(job)


def _end_as_saved(session: Session, status: str, error: str | None) -> None:
    """The job in memory may be ahead of its checkpoint, and the disk may be too full to say anything."""
    if session.job.key and not session.retrying:
        with contextlib.suppress(OSError, sqlite3.Error, TypeError):
            session.history.db.rollback()
            session.job = session.history.saved(session.job.key)
            _end(session, status, error)


def load(session: Session, stage: Stage, pool: Pool, admission: Admission, found: Iterable[Piece | Source]) -> None:
    stage.trailed = [tally.number for tally in session.job.tallies if tally.trailed]
    stage.names_files = session.job.request.kind == "run"
    writer = Writer(session, stage, admission.replacing)
    if session.retrying:
        found = _guarded(iter(found), session)
    with contextlib.closing(
        pool.map(stage, tasks.grouped(found, stage.reading.piece_size), session.hub.scratch)
    ) as outcomes:
        for done in outcomes:
            with session.lock:
                if done:
                    writer.take(*done)
                writer.commit_if_due()
    writer.commit()


def _guarded(found: Iterator[Piece | Source], session: Session) -> Iterator[Piece | Source]:
    while True:
        with session.lock:
            item = next(found, None)
        if item is None:
            return
        yield item
