"""Runs a job's rejected records again, with today's files and modules."""

import operator
import os
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

from msgspec import structs

from ingest.engine.admission import OVERTAKEN, Admission
from ingest.engine.databases import readable
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.repeats import is_repeat
from ingest.engine.session import Summary, load, sitting, workers_for
from ingest.engine.stage import Stage, fingerprint, import_stage
from ingest.engine.writer import Session
from ingest.jobs.job import Counts, Job, Selection
from ingest.jobs.sources import Progress
from ingest.model import LAST_RECORD, Reject, record_of, source_of
from ingest.project.flows import Step
from ingest.readers import stored
from ingest.readers.options import Reading
from ingest.readers.parsing import parse
from ingest.readers.pieces import Piece, digest_of, pieces
from ingest.readers.sources import STDIN, Source
from ingest.readers.versions import same_version
from ingest.readers.walk import Walk
from ingest.stores import Readable, Scope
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
            rejected = session.history.rejected_sources(job)
            own = [number for number in rejected if session.history.sources.get(job.key, number)[0].step is None]
            if job.request.selection:
                _retry_copy(session, stage, pool, job.request.selection)
            else:
                retry_files(session, stage, pool, own, reread)
            if stage.followers and job.complete and (session.counts.written or own != rejected):
                from ingest.engine.running import run_again

                run_again(session, stage.followers, pool)
    return Summary(job, session.counts)


def retry_files(session: Session, stage: Stage, pool: Pool, numbers: list[int], reread: bool) -> None:
    sources = [session.history.sources.get(session.job.key, number) for number in numbers]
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
    rejects = list(session.history.rejects(job.key, source.number))
    numbers = [record_of(reject.place) for reject in rejects]
    onward = min((record_of(reject.place) for reject in rejects if reject.onward), default=LAST_RECORD)
    # What the job has not reached is left to resume.
    end = record_of(job.done) if source.number == source_of(job.done) else LAST_RECORD
    # If nothing of the file is in yet, its numbers are free to move.
    untouched = len(numbers) >= min(progress.records, end)
    onward = 1 if untouched else onward
    anew = onward == 1 and (numbers == [1] or job.request.replace)
    problem = None
    if source.name == STDIN or source.stored:
        problem = "the input is gone; save the records with `ingest rejects --output` and import those"
    elif not os.path.exists(source.path):
        problem = "the file is gone; put it back, or save the records with `ingest rejects --output`"
    else:
        source = _as_today(source, session, reading)
        today = "" if anew else digest_of(source, reading)
        if source.extension == ".zip" and not source.fault and reading.format != "binary":
            problem = "the archive can be read now; load it with `ingest import`"
        elif progress.unread and job.request.on_duplicate == "reject" and any(map(is_repeat, rejects)):
            problem = (
                "an earlier job has the URIs that it repeats; choose with --on-duplicate last, or fix and import it"
            )
        elif today and admission.is_overtaken(source, [today, progress.digest]):
            problem = f"{OVERTAKEN}; import it again (--replace)"
        elif not untouched and (reread or not same_version(progress.digest, today)):
            # Other records may have been edited too, so --incremental must not take this for a whole load.
            job.fingerprint = ""
            if not _aligned(source, rejects, progress, reading):
                cause = (
                    "the options cut it into other records" if reread else "its records were added, removed or sorted"
                )
                problem = f"{cause}, so numbers have moved; import it again (--replace)"
    if problem:
        session.observer.note(source.file, f"not retried: {problem}")
        session.counts.add(Counts(read=len(numbers), rejected=len(numbers)))
        return
    verdict = admission.verdict(source) if anew else None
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


def _aligned(source: Source, rejects: list[Reject], progress: Progress, reading: Reading) -> bool:
    """Whether each rejected number still belongs to its record. If not, retry would load another in its place."""
    around = {record_of(r.place): (r.neighbours if r.raw is not None else progress.anchor).split() for r in rejects}
    wanted = sorted({*around, *(int(mark.partition(":")[0]) for marks in around.values() for mark in marks)})
    today: dict[int, tuple[str, bytes]] = {}
    for piece in pieces(source, reading):
        if here := wanted[bisect_left(wanted, piece.first) : bisect_left(wanted, piece.numbers.stop)]:
            parsed = parse(piece, reading)
            for index in (number - piece.first for number in here):
                today[piece.first + index] = (
                    parsed.signature([index]),
                    (parsed.records and parsed.records.raw(index)) or b"",
                )
    signatures = {signature for signature, _ in today.values()}
    for reject in rejects:
        marks, (signature, raw) = around[record_of(reject.place)], today.get(record_of(reject.place), ("", b""))
        is_neighbour = signature.partition(":")[2] in (mark.partition(":")[2] for mark in marks)
        in_place = not marks or not signatures.isdisjoint(marks) or _is_edit(reject.raw or b"", raw)
        if raw != reject.raw and (is_neighbour or not in_place):
            return False
    return True


def _is_edit(old: bytes, new: bytes) -> bool:
    """Whether they differ in one spot only."""
    same = sum(len(list(takewhile(bool, map(operator.eq, old[::way], new[::way])))) for way in (1, -1))
    return bool(old and new) and same >= 0.6 * min(len(old), len(new))


def rejected_items(session: Session, source: Source, database: Readable, step: Step | None) -> Iterator[Piece]:
    """Stored documents as they are today. `step` is the one that selected them, if it is not a copy."""
    from ingest.engine import selection

    scripted = step and (step.source_module or step.option("sourceQueryIsScript", bool, False))
    for reject in list(session.history.rejects(session.job.key, source.number)):
        piece, item = Piece(source, record_of(reject.place)), reject.uri or ""
        today = next(database.documents(Scope(uris=[item])), None)
        if today or scripted:
            [batch] = selection.by_items([item], database)
            if today and step and reject.raw and (today.origin.job, today.origin.step) == (session.job.id, step.name):
                # Another record's output has taken its URI, so the reject holds the only copy.
                batch.bodies = [reject.raw]
            piece.cut = stored.pack(list(selection.as_input([batch], step)) if step else [batch])
        else:
            piece.unchanged = 1
            session.observer.note(None, f"{item} is no longer there, so it is skipped")
        yield piece


def _retry_copy(session: Session, stage: Stage, pool: Pool, origin: Selection) -> None:
    with Hub(origin.hub) as hub:
        found = rejected_items(
            session, session.history.sources.get(session.job.key, 1)[0], readable(hub, origin.database), None
        )
        load(session, stage, pool, Admission(session, stage), found)
