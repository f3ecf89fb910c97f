"""Imports: new ones, and the rest of those that were cut short."""

import os
from collections.abc import Iterable

from ingest.engine import tasks
from ingest.engine.admission import Admission
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.session import Summary, load, piece_size, pool_for, sitting, tallies, workload
from ingest.engine.stage import Stage, fingerprint, import_stage
from ingest.engine.writer import Session
from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Job, Request, current_user, new_id, now
from ingest.model import LAST_RECORD, record_of, source_of
from ingest.readers.options import MEGABYTE
from ingest.readers.pieces import digest_of
from ingest.readers.sources import STDIN, Source
from ingest.readers.walk import Walk
from ingest.stores.hub import Hub


def new_job(request: Request) -> Job:
    request.project = os.path.abspath(request.project)
    return Job(request.job_id or new_id(), request, current_user(), now())


def run_import(request: Request, hub: Hub, observer: Observer, named_after: str | None = None) -> Summary:
    """`named_after` is the hub whose place decides the default URIs, if not this one."""
    job = new_job(request)
    stage = import_stage(job)
    piped = STDIN in request.paths
    if request.replace and request.limit is not None:
        raise UsageError("--replace with --limit would remove records that are not loaded again", "leave out one")
    if piped:
        from ingest.readers import stdin

        stdin.check(stage.reading, request.paths)
    walk = Walk([path for path in request.paths if path != STDIN], named_after or hub.path, stage.reading)
    request.paths = [STDIN] if piped else [os.fsencode(root).decode("utf-8", "replace") for root in walk.roots[:100]]
    size = 16 * MEGABYTE if piped and stage.runs_modules else workload(walk)
    if request.reading.piece_size == MEGABYTE:
        request.reading.piece_size = stage.reading.piece_size = piece_size(stage, size)
    job.fingerprint, job.databases, job.tallies = fingerprint(stage, request), stage.databases, tallies(stage)
    with pool_for(stage, size, request.workers) as pool:
        pool.check(stage)
        with sitting(job, hub, observer, pool) as session:
            sources: Iterable[Source] = walk
            if piped:
                source, format = stdin.capture(hub.scratch, stage.reading)
                stage.reading.format = stage.reading.format or format
                sources = [source]
            for database in stage.databases:
                hub.read(database)
            with session.history.transaction():
                session.history.save(job)
                total = session.history.add_sources(job, sources)
            _load_rest(session, stage, pool, total)
    return Summary(job, job.counts)


def resume_import(job: Job, hub: Hub, history: History, observer: Observer) -> Summary:
    if STDIN in job.request.paths:
        raise UsageError("a job that read standard input cannot be resumed", "run it again; that adds no duplicates")
    stage = import_stage(job)
    total = _check_sources(job, stage, history, observer)
    if fingerprint(stage, job.request) != job.fingerprint:
        observer.note(None, "the flow or its modules changed since the job began; the rest runs as they are now")
        job.fingerprint = ""
    history.close()
    with pool_for(stage, total, job.request.workers) as pool:
        pool.check(stage)
        with sitting(job, hub, observer, pool) as session:
            job.status, job.ended, job.error = "started", None, None
            _load_rest(session, stage, pool, total)
    return Summary(job, job.counts)


def _check_sources(job: Job, stage: Stage, history: History, observer: Observer) -> int:
    """Refuse to join two versions of a file. Gives the size of what is left."""
    total = 0
    for source, progress in history.sources(job):
        left = (source.number, LAST_RECORD) > (source_of(job.done), record_of(job.done))
        total += source.size * left
        if progress and progress.digest and (left or os.path.exists(source.path)):
            if digest_of(source, stage.reading) != progress.digest:
                fix = "put the earlier file back, or import it again (with --replace, if its URIs are numbered)"
                raise UsageError("the file has changed or gone since the job read it", fix, source.file)
        elif left and os.path.exists(source.path) and os.stat(source.path).st_mtime_ns != source.modified:
            observer.note(source.file, "changed since the job began; none of it was loaded, so it is read as it is now")
    return total


def _load_rest(session: Session, stage: Stage, pool: Pool, total: int) -> None:
    job = session.job
    session.observer.begin("import", total)
    sources = (source for source, _ in session.history.sources(job, source_of(job.done)))
    limit = None if job.request.limit is None else job.request.limit - job.counts.read
    admission = Admission(session, stage)
    load(session, stage, pool, admission, tasks.items(sources, stage.reading, admission, job.done, limit))
