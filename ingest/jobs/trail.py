"""A trail is the short record of one task: which URIs entered and left each step.

Batch and provenance documents are derived from it when they are read, which costs a load far less than writing them.
"""

import importlib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from ingest import jsontext
from ingest.model import Batch
from ingest.readers.sources import CODECS

_WORTH_PACKING = 4096
Item = tuple[int, str]
"""A place and a URI."""


class _Names(Struct, array_like=True):
    first: int
    places: list[int] | None
    """None where they simply count up from the first."""
    uris: str


class _Leg(Struct, array_like=True):
    step: str
    inputs: list[int]
    outputs: list[int]
    provenance: bytes


class _Trail(Struct, array_like=True):
    names: list[_Names]
    legs: list[_Leg]


class Leg(Struct):
    """One step's part of a trail."""

    step: str
    inputs: list[Item]
    outputs: list[Item]
    provenance: dict[str, Any]
    """By output URI: False to leave it out, or Data Hub's `{source URI: {property: {destination, value}}}`."""


class Recorder:
    def __init__(self) -> None:
        self._trail = _Trail([], [])
        self._seen: list[tuple[list[str], Sequence[int]]] = []

    def add(self, step: str, inputs: list[Batch], outputs: list[Batch], provenance: dict[str, Any]) -> None:
        numbers = [[self._number(batch) for batch in batches] for batches in (inputs, outputs)]
        self._trail.legs.append(_Leg(step, numbers[0], numbers[1], jsontext.encode_bytes(provenance)))

    def _number(self, batch: Batch) -> int:
        """Most steps keep their URIs, which are then recorded once."""
        places = batch.places
        counting = range(places[0], places[0] + len(places))
        places = counting if places == counting or places == list(counting) else places
        for number in range(max(0, len(self._seen) - 8), len(self._seen)):
            if self._seen[number] == (batch.uris, places):
                return number
        self._seen.append((batch.uris, places))
        self._trail.names.append(_Names(places[0], None if places is counting else list(places), "\n".join(batch.uris)))
        return len(self._seen) - 1

    def encode(self) -> bytes | None:
        if not self._trail.legs:
            return None
        data = msgspec.msgpack.encode(self._trail)
        return b"z" + _zstd().compress(data, 1) if len(data) > _WORTH_PACKING else data


def _zstd() -> Any:
    return importlib.import_module(CODECS[".zst"])


def unpacked(data: bytes) -> bytes:
    return _zstd().decompress(data[1:]) if data.startswith(b"z") else data


def decode(data: bytes, through: int) -> list[Leg]:
    """Without what lies past the place `through`, where a job stopped."""
    trail = msgspec.msgpack.decode(unpacked(data), type=_Trail)
    items = [list(zip(n.places or range(n.first, n.first + len(n.uris) + 1), n.uris.split("\n"))) for n in trail.names]

    def joined(numbers: list[int]) -> list[Item]:
        return sorted((item for number in numbers for item in items[number] if item[0] <= through), key=lambda i: i[0])

    return [
        Leg(leg.step, joined(leg.inputs), joined(leg.outputs), jsontext.decode(leg.provenance)) for leg in trail.legs
    ]
