"""Sources to tasks: large ones are cut into pieces, small ones are grouped."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from ingest.engine.admission import Admission
from ingest.engine.worker import Task
from ingest.model import LAST_RECORD, record_of, source_of
from ingest.readers.options import Reading
from ingest.readers.pieces import Piece, pieces
from ingest.readers.sources import Source

# Opening a file costs about as much as reading this many bytes of records.
FILE_OVERHEAD = 2000


def items(
    sources: Iterable[Source], reading: Reading, admission: Admission, done: int, limit: int | None
) -> Iterator[Piece | Source]:
    """What is left after the place `done`, up to `limit` records."""
    for source in sources:
        first = record_of(done) + 1 if source.number == source_of(done) else 1
        if first > LAST_RECORD:
            continue
        verdict = admission.verdict(source)
        small = source.size <= reading.piece_size and not (source.compressed or source.stored or source.entries[1:])
        if small and first == 1 and limit is None and not verdict:
            yield source
            continue
        for piece in [verdict] if verdict else pieces(source, reading):
            if limit == 0:
                return
            numbers = piece.numbers[max(0, first - piece.first) :]
            if limit is not None:
                if len(numbers) > limit:
                    numbers, piece.last = numbers[:limit], False
                limit -= len(numbers)
            if numbers or piece.last:
                yield piece if numbers == piece.numbers else _narrowed(piece, numbers)


def _narrowed(piece: Piece, numbers: range) -> Piece:
    return structs.replace(piece, only=numbers, carried=[r for r in piece.carried if record_of(r.place) in numbers])


def grouped(found: Iterable[Piece | Source], piece_size: int) -> Iterator[Task]:
    task: Task = []
    size = 0
    for item in found:
        weight = FILE_OVERHEAD + (item.size if isinstance(item, Source) else len(item.cut.data) if item.cut else 0)
        if task and size + weight > piece_size:
            yield task
            task, size = [], 0
        task.append(item)
        size += weight
    if task:
        yield task
