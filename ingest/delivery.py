"""Batches on their way into a database.

Workers join documents into packs, which cross to the writer and enter SQLite as they are. The one writer then works for
each pack, not for each document.
"""

import struct
from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import msgspec
from msgspec import Struct, structs

from ingest.indexing import Entries, entries_of
from ingest.model import Batch

# Two packs fill a page of SQLite, and one is little to copy for a reader that wants a single document.
_PACK_BYTES = 16_000
_BOOKKEEPING_BYTES = 30
_SLOTS = 400
# Offsets count from here, which gives each ten digits, so that plain SQL finds one by its position.
_ORIGIN = 10**9
_encode = msgspec.json.encode


class Pack(Struct, gc=False):
    """Neighbouring documents of a batch, each in a slot."""

    uris: str
    """A JSON array, with null in the slot of a removed document."""
    places: bytes
    lines: bytes
    offsets: bytes
    """A JSON array: where each body starts, and where the last ends."""
    bodies: bytes | None
    """None once the files store has made files of them."""

    def __len__(self) -> int:
        return len(self.places) // 8

    def uri_list(self) -> list[Any]:
        return msgspec.json.decode(self.uris, type=list[str | None])

    def body_list(self, slots: Sequence[int] | None = None) -> list[Any]:
        if (data := self.bodies) is None:
            return [None] * len(self if slots is None else slots)
        offsets = msgspec.json.decode(self.offsets, type=list[int])
        base = offsets[0]
        spans = pairwise(offsets) if slots is None else (offsets[slot : slot + 2] for slot in slots)
        return [data[start - base : end - base] for start, end in spans]

    def without(self, slots: Collection[int]) -> Self:
        uris = [None if slot in slots else uri for slot, uri in enumerate(self.uri_list())]
        if self.bodies is None:
            return structs.replace(self, uris=_encode(uris).decode())
        bodies = [b"" if slot in slots else body for slot, body in enumerate(self.body_list())]
        return structs.replace(
            self, uris=_encode(uris).decode(), offsets=_encode(_offsets(bodies)), bodies=b"".join(bodies)
        )


def _offsets(bodies: Iterable[bytes]) -> list[int]:
    return list(accumulate(map(len, bodies), initial=_ORIGIN))


def integers(data: bytes) -> tuple[int, ...]:
    """A pack's places or lines."""
    return struct.unpack(f"<{len(data) // 8}q", data)


def pack(
    uris: Sequence[str | None], bodies: Sequence[bytes], places: Sequence[int], lines: Sequence[int]
) -> list[Pack]:
    count, offsets = len(uris), _offsets(bodies)
    place_bytes, line_bytes = (struct.pack(f"<{count}q", *column) for column in (places, lines))
    size = offsets[-1] - _ORIGIN
    # The bodies' share of a pack, beside URIs and numbers.
    room = _PACK_BYTES * size // (size + count * (_BOOKKEEPING_BYTES + len(uris[-1] or ""))) if count else 0
    packs, start = [], 0
    while start < count:
        stop = max(start + 1, bisect_right(offsets, offsets[start] + room, start, min(count + 1, start + _SLOTS)) - 1)
        packs.append(
            Pack(
                _encode(uris[start:stop]).decode(),
                place_bytes[8 * start : 8 * stop],
                line_bytes[8 * start : 8 * stop],
                _encode(offsets[start : stop + 1]),
                b"".join(bodies[start:stop]),
            )
        )
        start = stop
    return packs


class Delivery(Struct):
    """A batch, packed, with the origin of each document."""

    frame: Batch
    """The batch without its URIs and bodies."""
    packs: list[Pack]
    entries: Entries
    job: str
    stage: str
    """Within a stage a URI belongs to one record. A document of another stage is simply replaced."""
    step: str | None
    files: dict[int, str]

    def __len__(self) -> int:
        return len(self.frame.places)

    def uris(self) -> list[str]:
        return [uri for pack in self.packs for uri in pack.uri_list()]

    def lines(self) -> Sequence[int]:
        return integers(b"".join(pack.lines for pack in self.packs))

    def batch(self) -> Batch:
        bodies = [body for pack in self.packs for body in pack.body_list()]
        return structs.replace(self.frame, uris=self.uris(), bodies=bodies)


def delivery_of(
    batch: Batch, job: str, stage: str, step: str | None, files: dict[int, str], lines: Sequence[int]
) -> Delivery:
    packs = pack(batch.uris, batch.bodies, batch.places, lines)
    entries = entries_of(batch.uris, any("\\" in item.uris for item in packs))
    return Delivery(structs.replace(batch, uris=[], bodies=[]), packs, entries, job, stage, step, files)
