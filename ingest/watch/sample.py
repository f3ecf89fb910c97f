"""The records that a preview runs on."""

import os
from collections.abc import Iterator, Sequence

from msgspec import structs

from ingest.readers.options import Reading
from ingest.readers.pieces import Piece, pieces
from ingest.readers.sources import Source
from ingest.readers.walk import Walk, expand
from ingest.watch.changes import is_temporary

_RECORD_BYTES, _MAX_OPEN = 200, 100


def walk_of(paths: Sequence[str], hub: str, reading: Reading) -> Walk:
    """Unlike an import's, it may find nothing yet."""
    walk = Walk([], hub, reading, lambda path: not is_temporary(os.path.basename(path)))
    walk.roots = [root for path in paths for root in expand(path)]
    return walk


def spread(sources: list[Source], reading: Reading, limit: int) -> list[Piece]:
    """The first records of each source, in equal shares as far as the sources have them."""
    if len(sources) > limit:
        sources = [sources[index * len(sources) // limit] for index in range(limit)]
    size = min(max(limit * _RECORD_BYTES // max(len(sources), 1), 1 << 11), 1 << 16)
    reading = structs.replace(reading, piece_size=size)
    streams: list[Iterator[Piece]] = []
    found: list[list[Piece]] = [[] for _ in sources]
    have, left = [0] * len(sources), limit
    taken = have.copy()
    for number, source in enumerate(sources, 1):
        streams.append(pieces(structs.replace(source, number=number), reading, glance=True))
    open_ones = list(range(len(sources)))
    while left and open_ones:
        share = max(1, left // len(open_ones))
        for index in open_ones.copy():
            while have[index] < taken[index] + share and (piece := next(streams[index], None)):
                found[index].append(piece)
                have[index] += len(piece.numbers)
            more = min(share, left, have[index] - taken[index])
            taken[index], left = taken[index] + more, left - more
            if more < share:
                open_ones.remove(index)
            if len(sources) > _MAX_OPEN:
                streams[index] = iter(())
    return [
        structs.replace(piece, only=range(piece.first, min(piece.numbers.stop, count + 1)))
        for own, count in zip(found, taken)
        for piece in own
        if piece.first <= count
    ]
