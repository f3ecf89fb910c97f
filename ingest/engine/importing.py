"""Imports: new ones, and the rest of those that were cut short."""

import contextlib
import os
from collections.abc import Iterable
from itertools import islice

from ingest.engine import tasks
from ingest.engine.admission import Admission
from ingest.engine.deleting import remove
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.resuming import check_sources
from ingest.engine.session import Summary, load, piece_size, sitting, tallies, workers_for, workload
from ingest.engine.stage import Stage, fingerprint, import_stage
from ingest.engine.writer import Session
from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Job, Request, new_job
from ingest.model import source_of
from ingest.readers.options import MEGABYTE
from ingest.readers.sources import STDIN, Source
from ingest.readers.walk import Walk
from ingest.stores import Scope
from ingest.stores.hub import Hub


def run_import(request: Request, hub: Hub, observer: Observer, trial_for: Hub | None = None) -> Summary:
    """With `trial_for`, `hub` is a throwaway, and URIs and admission are as they would be in that one."""
    job = new_job(request)
    stage = import_stage(job, trial_for or hub)
    piped = STDIN in request.paths
    if request.replace and request.limit is not None:
        raise UsageError("--replace with --limit would remove records that are not loaded again", "leave out one")
    if piped:
        from ingest.readers import stdin

        stdin.check(stage.reading, request.paths)
    walk = Walk([path for path in request.paths if path != STDIN], (trial_for or hub).path, stage.reading)
    request.paths = [STDIN] if piped else [os.fsencode(root).decode("utf-8", "replace") for root in walk.roots[:100]]
    size = 16 * MEGABYTE if (piped or request.selection) and stage.runs_modules else workload(walk)
    if request.selection:
        from ingest.engine import copying

        copying.check(request.selection, hub, stage)
    elif not piped and not size:
        raise UsageError(
            f"no file in {', '.join(request.paths)} is left to read", "check the path, pattern and archives"
        )
    request.reading.piece_size = stage.reading.piece_size = piece_size(stage, size, request.reading)
    job.fingerprint, job.databases, job.tallies = fingerprint(stage, request), stage.all_databases, tallies(stage, job)
    with Pool(workers_for(stage, size, request.workers), observer.waiting, observer.may_fork) as pool:
        pool.check(stage)
        pool.connect(job.request.scheduler)
        for source in islice(walk, 1):
            pool.prepare(source.format(stage.reading))
        with sitting(job, hub, observer, pool) as session:
            sources: Iterable[Source] = walk
            if piped:
                source, format = stdin.capture(hub.scratch, stage.reading)
                stage.reading.format = stage.reading.format or format
                sources = [source]
            for database in stage.databases:
                hub.open(database)
            _make_room(session, stage)
            if request.selection:
                sources = [copying.snapshot(request.selection, session, stage)]
            with session.history.transaction():
                session.history.save(job)
                total = session.history.sources.add(job.key, sources)[2]
            _load_rest(session, stage, pool, total, trial_for)
    return Summary(job, job.counts)


def _make_room(session: Session, stage: Stage) -> None:
    """MLCP's -output_directory has to be empty."""
    if not (folder := stage.reading.rewrite and stage.reading.rewrite.directory):
        return
    scope = Scope(prefixes=[folder.removesuffix("/") + "/"])
    for database in stage.databases:
        if count := session.hub.read(database).count(scope):
            if not session.job.request.clean_directory:
                raise UsageError(f"{folder} in {database} holds documents", "add -output_cleandir to delete them first")
            remove(session.hub, session.history, database, scope)
            session.observer.note(None, f"deleted {count:,} documents under {folder} in {database}")


def resume_import(job: Job, hub: Hub, observer: Observer) -> Summary:
    if STDIN in job.request.paths:
        raise UsageError("a job that read standard input cannot be resumed", "run it again; that adds no duplicates")
    stage = import_stage(job, hub)
    with contextlib.closing(History(hub)) as history:
        total = check_sources(job, stage, history, observer)
    if fingerprint(stage, job.request) != job.fingerprint:
        observer.note(None, "the flow or its modules changed since the job began; the rest runs as they are now")
        job.fingerprint = ""
    with Pool(workers_for(stage, total, job.request.workers)) as pool:
        pool.check(stage)
        pool.connect(job.request.scheduler)
        with sitting(job, hub, observer, pool) as session:
            _load_rest(session, stage, pool, total)
    return Summary(job, job.counts)


def _load_rest(session: Session, stage: Stage, pool: Pool, total: int, trial_for: Hub | None = None) -> None:
    job = session.job
    session.observer.begin("import", total)
    sources = (source for source, _ in session.history.sources.of(job.key, source_of(job.done)) if source.step is None)
    limit = None if job.request.limit is None else job.request.limit - job.counts.read
    admission = Admission(session, stage, trial_for if trial_for and trial_for.exists else None)
    load(session, stage, pool, admission, tasks.items(sources, stage.reading, admission, job.done, limit))
    if stage.followers:
        from ingest.engine.running import run_steps

        run_steps(session, stage.followers, pool)
    session.hub.discard_snapshots(job.token)
