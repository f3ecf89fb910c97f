"""Documents that come from a database or a request instead of a file.

A snapshot is a file of such documents. A step reads from one, so that what it writes cannot change what it reads.
"""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from ingest import jsontext
from ingest.errors import IngestError
from ingest.model import Batch, Context, Format, Shape
from ingest.readers.records import Cut
from ingest.readers.sources import Source

_HEADER = struct.Struct("<QQ")
_Part = tuple[Format, str, str, Shape, bytes, list[str], list[Any]]
_decode = msgspec.msgpack.Decoder(list[_Part]).decode


def pack(batches: list[Batch]) -> Cut:
    parts = [(b.format, b.head, b.tail, b.shape, jsontext.dump(b.context), b.uris, b.bodies) for b in batches]
    return Cut(msgspec.msgpack.encode(parts), sum(map(len, batches)), 0, stored=True)


def write(file: IO[bytes], batches: Iterable[Batch], batch_size: int) -> None:
    """A cut holds whole batches: several where they are small, as each task has a cost of its own."""
    size = batch_size * max(1, 100 // batch_size)
    waiting: list[Batch] = []
    total = 0

    def flush() -> None:
        packed = pack(waiting)
        file.write(_HEADER.pack(len(packed.data), packed.count) + packed.data)
        waiting.clear()

    for batch in batches:
        start = 0
        while start < len(batch):
            stop = min(len(batch), start + size - total % size)
            waiting.append(msgspec.structs.replace(batch, uris=batch.uris[start:stop], bodies=batch.bodies[start:stop]))
            total, start = total + stop - start, stop
            if not total % size:
                flush()
    if waiting:
        flush()


def cuts(source: Source) -> Iterator[tuple[Cut, int]]:
    """Each with the offset of its end."""
    try:
        with open(source.path, "rb") as file:
            while header := file.read(_HEADER.size):
                size, count = _HEADER.unpack(header)
                yield Cut(file.read(size), count, 0, stored=True), file.tell()
    except FileNotFoundError:
        raise IngestError("the snapshot that the step read from is gone", "run the flow again") from None


@functools.lru_cache(maxsize=256)
def _context(text: bytes) -> Context:
    """Cached, since batches are joined by the identity of their context."""
    return msgspec.convert(jsontext.decode(text), Context)


def unpack(cut: Cut, first: int) -> list[Batch]:
    """`first` is the place of the first document."""
    batches = []
    for format, head, tail, shape, context, uris, bodies in _decode(cut.data):
        # Snapshots of format version 1 hold text.
        bodies = list(map(str.encode, bodies)) if bodies and isinstance(bodies[0], str) else bodies
        batches.append(
            Batch(format, uris, bodies, range(first, first + len(uris)), _context(context), head, tail, shape)
        )
        first += len(uris)
    return batches
