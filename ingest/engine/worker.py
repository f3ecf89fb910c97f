"""What a worker does with a task: read, run the steps, encode."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import cast

from msgspec import Struct, structs

from ingest.delivery import Delivery, delivery_of
from ingest.engine.runner import Result, Runner
from ingest.engine.stage import Stage
from ingest.jobs.history import Version
from ingest.jobs.job import now
from ingest.jobs.sources import Progress
from ingest.model import Batch, Context, Reject, place_of, source_of
from ingest.readers import uris
from ingest.readers.bundles import Bundle, allows_bundles, bundle_format, bundles
from ingest.readers.options import Reading
from ingest.readers.parsing import Parsed, parse
from ingest.readers.pieces import Piece, pieces
from ingest.readers.sources import Source

Task = list[Piece | Source]
"""A small source goes whole, and the worker cuts it."""


class Mark(Struct):
    """What became known of a source through one piece."""

    source: int
    file: str
    size: int
    through: int
    share: float
    progress: Progress
    bundled: dict[int, str] = {}
    """The digests of the sources before this one in its bundle."""


class Shipment(Struct):
    order: int
    database: str
    delivery: Delivery
    forced: bool
    repeats: int
    """About how many of its URIs stand in it twice."""


class Outcome(Struct):
    marks: list[Mark]
    read: list[Sequence[int]]
    skipped: list[Sequence[int]]
    entered: list[list[Sequence[int]]]
    rejects: list[Reject]
    shipments: list[Shipment]
    versions: list[Version]
    trail: bytes | None
    times: tuple[str, str]


def pieces_of(item: Piece | Source, reading: Reading) -> Iterable[Piece]:
    return [item] if isinstance(item, Piece) else pieces(item, reading)


def read_task(task: Task, reading: Reading) -> list[Parsed | Bundle]:
    def format_of(item: Piece | Source) -> str | None:
        return bundle_format(item, reading) if isinstance(item, Source) else None

    parts: list[Parsed | Bundle] = []
    for format, group in groupby(task, format_of) if allows_bundles(reading) else [(None, iter(task))]:
        for item in bundles(cast(list[Source], list(group)), format, reading) if format else group:
            if isinstance(item, Bundle):
                parts.append(item)
            else:
                parts += [parse(piece, reading) for piece in pieces_of(item, reading)]
    return parts


def describe(rejects: list[Reject], parts: list[Parsed | Bundle]) -> None:
    ends = [part.through for part in parts]
    for reject in rejects:
        parts[bisect_left(ends, reject.place)].describe(reject)


def work(
    runner: Runner, task: Task, witness: Callable[[int, int], None] | None = None, fatal: dict[int, int] | None = None
) -> Outcome:
    stage, started = runner.stage, now()
    parts = read_task(task, stage.reading)
    result = runner.run(_merged(parts, stage), witness, fatal)
    describe(result.rejects, parts)
    parsed = [part for part in parts if isinstance(part, Parsed)]
    return Outcome(
        marks=list(map(_mark, parts)),
        read=[part.piece.places if isinstance(part, Parsed) else part.batch.places for part in parts],
        skipped=[result.skipped, *(_unread(item.piece) for item in parsed if item.piece.unchanged)],
        entered=result.entered,
        rejects=[reject for item in parsed for reject in item.rejects] + result.rejects,
        shipments=list(_shipments(result, parts, stage)),
        versions=list(_versions(result, parsed, stage.reading)) if stage.reading.numbered else [],
        trail=result.trail,
        times=(started, now()),
    )


def _unread(piece: Piece) -> Sequence[int]:
    rejected = {reject.place for reject in piece.carried}
    return [place for place in piece.places if place not in rejected] if rejected else piece.places


def _merged(parts: list[Parsed | Bundle], stage: Stage) -> list[Batch]:
    """Many small files make few batches."""
    groups: dict[tuple[object, ...], list[Batch]] = {}
    contexts: dict[int, tuple[Context, Context]] = {}
    by_name = stage.reading.mlcp and stage.reading.mlcp.filename_as_collection
    for item in parts:
        if isinstance(item, Bundle):
            item.batch.context = stage.context
            groups.setdefault(_kind(item.batch), []).append(item.batch)
            continue
        source = item.piece.source
        for batch in item.batches:
            if item.records:
                batch.context = stage.context
                batch.file = source.file if stage.names_files and batch.shape == "row" else None
            else:
                own = batch.context
                batch.context = contexts.setdefault(
                    id(own), (own, own.without(stage.reading.drop).joined(stage.context))
                )[1]
            if by_name:
                batch.context = batch.context.joined(Context([uris.file_collection(source, stage.reading)]))
            groups.setdefault(_kind(batch), []).append(batch)
    return [
        structs.replace(
            group[0],
            uris=[uri for batch in group for uri in batch.uris],
            bodies=[body for batch in group for body in batch.bodies],
            places=[place for batch in group for place in batch.places],
        )
        if len(group) > 1
        else group[0]
        for group in groups.values()
    ]


def _kind(batch: Batch) -> tuple[object, ...]:
    return batch.format, batch.shape, batch.file, id(batch.context), batch.head


def _mark(item: Parsed | Bundle) -> Mark:
    if isinstance(item, Bundle):
        last, size = item.sources[-1], sum(source.size for source in item.sources)
        digests = {source.number: digest for source, digest in zip(item.sources, item.digests)}
        return Mark(
            last.number, last.file, size, item.through, 1.0, Progress(digests.pop(last.number), 1, True), digests
        )
    piece = item.piece
    progress = Progress(piece.digest, piece.numbers.stop - 1, piece.last and not piece.fault)
    progress.unread = bool(piece.unchanged)
    if piece.cut and not piece.cut.whole and item.records:
        progress.anchor = item.signature(reversed(range(piece.cut.count)))
    progress.numbered = not (piece.cut and piece.cut.whole)
    if piece.findings:
        progress.notes, progress.header = piece.findings.notes, piece.findings.header
    return Mark(piece.source.number, piece.source.file, piece.source.size, piece.through, piece.share, progress)


def _shipments(result: Result, parts: list[Parsed | Bundle], stage: Stage) -> Iterator[Shipment]:
    parsed = [part for part in parts if isinstance(part, Parsed)]
    bundled = {source.number: source.file for part in parts if isinstance(part, Bundle) for source in part.sources}
    files = {item.piece.source.number: item.piece.source.file for item in parsed if item.records} | bundled
    known = [(place_of(i.piece.source.number, i.piece.first), i.records.lines) for i in parsed if i.records]
    line_at: dict[int, int] = {}
    for output in result.outputs:
        places = output.batch.places
        lines: Sequence[int]
        if not known:
            lines = [int(bool(bundled))] * len(places)
        elif len(known) == 1 and not bundled:
            base, lines = known[0]
            lines = lines if places == range(base, base + len(lines)) else [lines[place - base] for place in places]
        else:
            line_at = line_at or {place: line for base, lines in known for place, line in enumerate(lines, base)}
            lines = [line_at.get(place, 1) for place in places]
        own = files if len(files) < 2 else {number: files[number] for number in map(source_of, places)}
        step = stage.steps[output.order].name if stage.steps else None
        delivery = delivery_of(output.batch, stage.setting.job, stage.id, step, own, lines)
        sample = output.batch.uris[:1000]
        repeats = len(places) - len(places) * len(set(sample)) // len(sample)
        yield Shipment(output.order, output.database, delivery, output.forced, repeats)


def _versions(result: Result, parsed: list[Parsed], reading: Reading) -> Iterator[Version]:
    """Where numbered URIs went. A step may have put something in front of them."""
    for item in parsed:
        piece = item.piece
        if item.records and piece.cut and not piece.cut.whole:
            start = place_of(piece.source.number, piece.first)
            for output in result.outputs:
                index = bisect_left(output.batch.places, start)
                if index < len(output.batch) and output.batch.places[index] <= piece.through:
                    front, name, _ = output.batch.uris[index].partition(uris.numbered_stem(piece.source, reading))
                    if name:
                        yield Version(piece.source.name, output.database, front + name, piece.digest)
