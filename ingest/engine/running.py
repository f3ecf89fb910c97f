"""Batch flows: each step is a stage that selects its own input and ends before the next begins."""

import contextlib
import logging
import os
from collections.abc import Iterator

from msgspec import structs

from ingest.engine import selection, tasks
from ingest.engine.admission import Admission
from ingest.engine.databases import readable
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.processes import cores
from ingest.engine.resuming import check_sources
from ingest.engine.retrying import rejected_items, retry_files
from ingest.engine.session import Summary, load, piece_size, sitting, tallies, workers_for
from ingest.engine.stage import Stage, combine_reading, step_error_limit, step_stage
from ingest.engine.writer import Session
from ingest.jobs.history import History
from ingest.jobs.job import Job, now
from ingest.model import LAST_RECORD, place_of, source_of
from ingest.project.artifacts import Project
from ingest.project.flows import Flow
from ingest.readers.sources import Source
from ingest.stores.hub import Hub

log = logging.getLogger("ingest.hub-flow")


def stages_of(job: Job, hub: Hub) -> list[Stage]:
    """Raises what can be known to be wrong before anything runs."""
    request = job.request
    flow = Flow(Project(request.project), request.flow or "")
    stages = []
    for step in flow.steps(request.steps, request.options):
        reading = combine_reading(request.reading, step if step.type == "ingestion" else None)
        if step.type != "ingestion":
            selection.script(step)
        else:
            selection.input_path(step, request.project)
            reading = selection.file_reading(reading, step)
        halts = request.fail_hard or flow.get("stopOnError", bool, False)
        limit = request.max_errors if request.max_errors is not None else 0 if halts else step_error_limit([step])
        stages.append(step_stage(job, hub, step, reading, limit))
    return stages


def _workers(job: Job, stage: Stage, size: int) -> int:
    threads = stage.steps[0].threads
    if stage.steps[0].follows:
        return 0
    if stage.runs_modules:
        return job.request.workers or threads or cores()
    return workers_for(stage, size, job.request.workers or min(threads or cores(), cores()))


@contextlib.contextmanager
def _ready(job: Job, stages: list[Stage]) -> Iterator[Pool]:
    with Pool(next((_workers(job, stage, 0) for stage in stages if stage.runs_modules), 0)) as pool:
        for stage in stages:
            pool.check(stage)
        pool.connect(job.request.scheduler)
        yield pool


def run_flow(job: Job, hub: Hub, observer: Observer) -> Summary:
    """Starts the job, or goes on with it."""
    stages = stages_of(job, hub)
    if job.key:
        with contextlib.closing(History(hub)) as history:
            for stage in stages:
                check_sources(job, stage, history, observer)
    job.databases = list(dict.fromkeys(name for stage in stages for name in stage.databases))
    job.tallies = job.tallies or [tally for stage in stages for tally in tallies(stage, job)]
    with _ready(job, stages) as pool, sitting(job, hub, observer, pool) as session:
        log.info("job %s: running flow %s", job.id, job.request.flow)
        with session.history.transaction():
            session.history.save(job)
        run_steps(session, stages, pool)
    log.info("job %s: %s", job.id, job.status)
    return Summary(job, job.counts)


def run_steps(session: Session, stages: list[Stage], pool: Pool) -> None:
    for stage in stages:
        if not session.job.tally(stage.steps[0].number).ended:
            _run_step(session, stage, pool)


def run_again(session: Session, stages: list[Stage], pool: Pool) -> None:
    """For a retry. Matching goes by all records, so these steps run whole; a rerun of theirs changes nothing else."""
    job, history = session.job, session.history
    for stage in stages:
        tally = job.tally(stage.steps[0].number)
        with history.transaction():
            for first, last in tally.sources:
                for reject in history.clear_rejects(job, place_of(first, 0), place_of(last, LAST_RECORD)):
                    job.forget(reject)
            tally.started = tally.ended = None
            tally.entered = tally.batches = tally.failed_batches = 0
            history.save(job)
        _run_step(session, structs.replace(stage, id=f"{stage.id}-{len(tally.sources)}", max_errors=None), pool)


def _run_step(session: Session, stage: Stage, pool: Pool) -> None:
    job, history, step = session.job, session.history, stage.steps[0]
    tally = job.tally(step.number)
    log.info("running step %s: %s", step.number, step.name)
    logging.getLogger("ingest.hub-flow-debug").debug("step %s has the options %s", step.number, step.options)
    if not tally.started:
        started = now()
        found = (
            selection.files(session, stage) if step.type == "ingestion" else [selection.snapshot(session, stage, pool)]
        )
        with history.transaction():
            tally.started, (first, last, tally.size) = started, history.sources.add(job.key, found)
            tally.sources.append((first, last))
            history.save(job)
        if first > last:
            session.observer.note(None, f"step {step.name}: its inputFilePath has no files to read")
    first, last = tally.sources[-1]
    sources = (source for source, _ in history.sources.of(job.key, max(first, source_of(job.done)), last))
    _load(session, stage, pool, sources, tally.size, job.done)
    with history.transaction():
        tally.ended = now()
        history.save(job)
    session.hub.discard_snapshots(job.token)
    log.info("completed step %s: %d items, %d failed", step.number, tally.entered, tally.failed)


def _load(session: Session, stage: Stage, pool: Pool, sources: Iterator[Source], size: int, done: int) -> None:
    stage.reading.piece_size = piece_size(stage, size, session.job.request.reading)
    pool.resize(_workers(session.job, stage, size))
    session.observer.begin(stage.steps[0].name, size)
    admission = Admission(session, stage)
    load(session, stage, pool, admission, tasks.items(sources, stage.reading, admission, done, None))


def retry_run(job: Job, hub: Hub, observer: Observer, reread: bool) -> Summary:
    """What a retried step writes goes on through the later steps that select it."""
    stages = stages_of(job, hub)
    with _ready(job, stages) as pool, sitting(job, hub, observer, pool, retrying=True) as session:
        history, session.written = session.history, {}
        done: set[str | None] = set()
        rejected = [history.sources.get(job.key, number)[0] for number in history.rejected_sources(job)]
        for index, stage in enumerate(stages):
            step, stage.max_errors = stage.steps[0], None
            if step.sees_all and job.complete and (session.written or any(s.step not in done for s in rejected)):
                run_again(session, stages[index:], pool)
                break
            done.add(step.number)
            fresh = set(session.written.get(step.source, ()))
            own = [source for source in rejected if source.step == step.number]
            if step.type == "ingestion":
                retry_files(session, stage, pool, [source.number for source in own], reread)
                continue
            fresh -= {reject.uri or "" for source in own for reject in history.rejects(job.key, source.number)}
            pieces = (
                piece for source in own for piece in rejected_items(session, source, readable(hub, step.source), step)
            )
            load(session, stage, pool, Admission(session, stage), pieces)
            if fresh and (tally := job.tally(step.number)).ended:
                source = selection.snapshot(session, stage, pool, fresh)
                with history.transaction():
                    source.number = history.sources.add(job.key, [source])[0]
                    tally.sources.append((source.number, source.number))
                    history.save(job)
                _load(
                    session,
                    structs.replace(stage, id=f"{stage.id}-{source.number}"),
                    pool,
                    iter([source]),
                    source.size,
                    0,
                )
                os.remove(source.path)
    return Summary(job, session.counts)
