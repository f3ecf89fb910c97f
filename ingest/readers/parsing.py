"""A piece to batches and rejects: the half of reading that workers do, for all formats."""

import zlib
from collections.abc import Iterable

from msgspec import Struct

from ingest.errors import BadFile, BadRecord, IngestError
from ingest.markup import with_namespace
from ingest.model import Batch, Reject, place_of, without
from ingest.readers import stored
from ingest.readers.options import Reading
from ingest.readers.pieces import Piece, reader
from ingest.readers.records import Records
from ingest.readers.uris import bad_uris, file_uris, record_uris, rewritten


class Parsed(Struct):
    """A piece, read: its sound records in batches, and the others as rejects."""

    piece: Piece
    batches: list[Batch]
    rejects: list[Reject]
    records: Records | None = None

    @property
    def through(self) -> int:
        return self.piece.through

    def describe(self, reject: Reject) -> None:
        """Add where the record stands and what it says."""
        reject.file = self.piece.source.file or None
        for batch in () if self.records else self.stored_batches():
            if reject.place in batch.places:
                item = batch.pick([batch.places.index(reject.place)])
                [reject.uri], [text] = item.uris, item.encoded()
                reject.raw = None if item.format == "binary" else text
        if self.records:
            index = reject.place - place_of(self.piece.source.number, self.piece.first)
            reject.line = reject.line or self.records.lines[index] or None
            reject.raw = self.records.raw(index)
            nearest = (
                range(index - 1, max(index - 20, -1), -1),
                range(index + 1, min(index + 20, len(self.records.lines))),
            )
            reject.neighbours = " ".join(filter(None, map(self.signature, nearest)))

    def stored_batches(self) -> list[Batch]:
        """With the URIs that they came under."""
        piece = self.piece
        return stored.unpack(piece.cut, place_of(piece.source.number, piece.first)) if piece.cut else []

    def signature(self, indexes: Iterable[int]) -> str:
        """`number:checksum` of the first sound record among these."""
        for index in indexes:
            if self.records and index not in self.records.errors and self.records.format != "binary":
                return f"{self.piece.first + index}:{zlib.crc32(self.records.bodies[index])}"
        return ""


def parse(piece: Piece, reading: Reading) -> Parsed:
    base = place_of(piece.source.number, piece.first)
    if piece.cut is None or not piece.places:
        rejects = piece.carried.copy()
        if (fault := piece.fault) and piece.places:
            onward = isinstance(fault, BadFile)
            rejects.append(Reject(base, fault.cause, fault.fix, piece.source.file, fault.line, onward=onward))
        return Parsed(piece, [], rejects)
    if piece.cut.stored:
        return _parse_stored(piece, reading)
    records = reader(piece.source.format(reading)).read(piece.cut, reading)
    if len(records.bodies) != piece.cut.count:
        raise IngestError(f"counted {piece.cut.count} records and read {len(records.bodies)}", file=piece.source.file)
    if records.format == "xml" and reading.mlcp and (namespace := reading.mlcp.namespace):
        records.bodies = [with_namespace(body.decode(), namespace).encode() for body in records.bodies]
    try:
        if piece.cut.whole:
            uris = file_uris(records, [piece.source], reading)
        else:
            uris = record_uris(records, piece.numbers, piece.source, reading)
    except BadRecord as lack:
        uris = [""] * piece.cut.count
        records.errors = dict.fromkeys(range(len(uris)), lack) | records.errors
    batch = Batch(records.format, uris, records.bodies, range(base, base + len(uris)), shape=records.shape)
    parsed = Parsed(piece, [batch], [], records)
    if records.errors or piece.only is not None:
        wanted = [place - base for place in piece.places]
        kept = batch.pick([index for index in wanted if index not in records.errors])
        parsed.batches = [kept] if len(kept) else []
        for index in sorted(records.errors.keys() & wanted):
            error = records.errors[index]
            parsed.rejects.append(Reject(base + index, error.cause, error.fix, line=error.line))
            parsed.describe(parsed.rejects[-1])
    return parsed


def _parse_stored(piece: Piece, reading: Reading) -> Parsed:
    parsed = Parsed(piece, [], [])
    batches, wanted = parsed.stored_batches(), set(piece.places if piece.only is not None else ())
    unwanted = {place for batch in batches for place in batch.places if place not in wanted} if wanted else set()
    for batch in batches if reading.rewrite else ():
        batch.uris = rewritten(batch.uris, reading)
        for index, error in bad_uris(batch.uris).items():
            if batch.places[index] not in unwanted:
                parsed.rejects.append(Reject(batch.places[index], error.cause, error.fix))
                parsed.describe(parsed.rejects[-1])
    parsed.batches = list(without(batches, unwanted.union(reject.place for reject in parsed.rejects)))
    return parsed
