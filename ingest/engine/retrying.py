"""Runs a job's rejected records again, with today's files and modules."""

import os
from bisect import bisect_left
from collections.abc import Iterator

from msgspec import structs

from ingest.engine.admission import Admission
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.session import Summary, load, sitting, workers_for
from ingest.engine.stage import Stage, fingerprint, import_stage
from ingest.engine.worker import anchor
from ingest.engine.writer import Session
from ingest.jobs.history import Progress
from ingest.jobs.job import Counts, Job
from ingest.model import LAST_RECORD, record_of, source_of
from ingest.readers.options import Reading
from ingest.readers.pieces import Piece, digest_of, parse, pieces
from ingest.readers.sources import STDIN, Source
from ingest.readers.walk import Walk
from ingest.stores.hub import Hub

_TYPICAL_RECORD = 200


def retry_import(job: Job, hub: Hub, observer: Observer, reread: bool) -> Summary:
    """`reread` says that the user has changed a reading option."""
    stage = import_stage(job, hub)
    stage.max_errors = None
    if fingerprint(stage, job.request) != job.fingerprint:
        job.fingerprint = ""
    with Pool(workers_for(stage, job.counts.rejected * _TYPICAL_RECORD, job.request.workers)) as pool:
        pool.check(stage)
        with sitting(job, hub, observer, pool, retrying=True) as session:
            retry_files(session, stage, pool, session.history.rejected_sources(job), reread)
    return Summary(job, session.counts)


def retry_files(session: Session, stage: Stage, pool: Pool, numbers: list[int], reread: bool) -> None:
    sources = [session.history.source(session.job, number) for number in numbers]
    session.observer.begin("retry", sum(source.size for source, _ in sources))
    admission = Admission(session, stage)

    def found() -> Iterator[Piece | Source]:
        for source, progress in sources:
            yield from _rejected_pieces(session, stage, admission, source, progress or Progress(), reread)

    load(session, stage, pool, admission, found())


def _rejected_pieces(
    session: Session, stage: Stage, admission: Admission, source: Source, progress: Progress, reread: bool
) -> Iterator[Piece]:
    job, reading = session.job, stage.reading
    rejects = [(record_of(r.place), r.onward) for r in session.history.rejects(job.key, source.number)]
    numbers = [number for number, _ in rejects]
    onward = min((number for number, rest in rejects if rest), default=LAST_RECORD)
    # What the job has not reached is left to resume.
    end = record_of(job.done) if source.number == source_of(job.done) else LAST_RECORD
    problem = None
    if source.name == STDIN or source.stored:
        problem = "the input is gone; save the records with `ingest rejects --output` and import those"
    elif not os.path.exists(source.path):
        problem = "the file is gone; put it back, or save the records with `ingest rejects --output`"
    else:
        source = _as_today(source, session, reading)
        if source.extension == ".zip" and not source.fault and reading.format != "binary":
            problem = "the archive can be read now; load it with `ingest import`"
        elif len(numbers) >= min(progress.records, end):
            # Nothing of the file is in yet, so its numbers are free to move.
            onward = 1
        elif (reread or digest_of(source, reading) != progress.digest) and not _aligned(source, progress, reading):
            problem = "records were added or removed, so their numbers have moved; import the file again (--replace)"
    if problem:
        session.observer.note(source.file, f"not retried: {problem}")
        session.counts.add(Counts(read=len(numbers), rejected=len(numbers)))
        return
    verdict = admission.verdict(source) if onward == 1 and numbers == [1] else None
    for piece in [verdict] if verdict else pieces(source, reading):
        span = piece.numbers
        only = numbers[bisect_left(numbers, span.start) : bisect_left(numbers, min(span.stop, onward))]
        only += range(max(span.start, onward), min(span.stop, end + 1))
        if piece.fault and piece.last and numbers[-1] > span.start:
            # The rejects that lie beyond the damage have not been looked at, and stay.
            piece.last, only = False, [span.start]
        if span.stop > end + 1:
            yield structs.replace(piece, only=range(span.start, end + 1) if onward <= end else only, last=False)
            return
        if only or piece.last:
            yield structs.replace(piece, only=only)


def _as_today(source: Source, session: Session, reading: Reading) -> Source:
    status = os.stat(source.path)
    today = structs.replace(source, modified=status.st_mtime_ns, size=source.size if source.entries else status.st_size)
    if source.fault:
        walked = next(iter(Walk([source.path], session.hub.path, reading)), today)
        today.fault = walked.fault
    return today


def _aligned(source: Source, progress: Progress, reading: Reading) -> bool:
    """Whether the records still have their numbers: the file has as many as before, or the anchor is in its place."""
    count = 0
    for piece in pieces(source, reading):
        count = piece.numbers.stop - 1
        holds_anchor = progress.anchor and progress.anchor[0] in piece.numbers
        if holds_anchor and progress.anchor and anchor(parse(piece, reading), progress.anchor[0]) == progress.anchor:
            return True
    return progress.complete and count == progress.records
