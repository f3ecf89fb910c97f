"""Small files that are one JSON or XML document each, read many at a time.

Only sound UTF-8 files go this way. Any other is left to the reading of single sources, which knows what to say of it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import xxhash
from msgspec import Struct

from ingest.errors import BadFile, BadRecord
from ingest.model import LAST_RECORD, Batch, Reject, place_of
from ingest.readers.options import MEGABYTE, Reading
from ingest.readers.pieces import reader
from ingest.readers.sources import Source
from ingest.readers.unpacking import content
from ingest.readers.uris import file_uris

_OPENINGS = {"json": b"{", "xml": b"<"}


class Bundle(Struct):
    sources: list[Source]
    digests: list[str]
    texts: list[bytes]
    batch: Batch

    @property
    def through(self) -> int:
        return self.batch.places[-1] | LAST_RECORD

    def describe(self, reject: Reject) -> None:
        index = bisect_left(self.batch.places, reject.place)
        reject.file, reject.line, reject.raw = self.sources[index].file, reject.line or 1, self.texts[index]


def bundle_format(source: Source, reading: Reading) -> str | None:
    """None if the source cannot be in a bundle."""
    format = source.format(reading)
    return format if format in _OPENINGS and source.size <= MEGABYTE and not source.fault else None


def allows_bundles(reading: Reading) -> bool:
    mlcp = reading.mlcp
    plain = not mlcp or (mlcp.documents and not mlcp.namespace and not mlcp.filename_as_collection)
    return plain and not (reading.record or reading.types) and reading.encoding in (None, "utf-8")


def bundles(sources: list[Source], format: str, reading: Reading) -> Iterator[Bundle | Source]:
    """In order: the sound files in bundles, and between them the others."""
    files = [_content(source, reading) for source in sources]
    opening = _OPENINGS[format]
    records = reader(format).read_files([data if data.startswith(opening) else b"" for data in files], reading)
    try:
        uris = file_uris(records, sources, reading)
    except BadRecord:
        yield from sources
        return
    for before, stop in pairwise([-1, *sorted(records.errors), len(sources)]):
        if (start := before + 1) < stop:
            places = [place_of(source.number, 1) for source in sources[start:stop]]
            batch = Batch(records.format, uris[start:stop], records.bodies[start:stop], places, shape=records.shape)
            digests = list(map(xxhash.xxh3_128_hexdigest, files[start:stop]))
            texts = [records.raw(index) or b"" for index in range(start, stop)]
            yield Bundle(sources[start:stop], digests, texts, batch)
        yield from sources[stop : stop + 1]


def _content(source: Source, reading: Reading) -> bytes:
    try:
        return b"".join(content(source, reading))
    except BadFile:
        return b""
