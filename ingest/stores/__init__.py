"""Databases. A module per store, each behind the `Store` protocol; `hub` opens them by name."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from ingest.delivery import Delivery
from ingest.model import Batch, Document


class Scope(Struct):
    """Documents that meet every given part; within a part, any item will do."""

    collections: list[str] | None = None
    prefixes: list[str] | None = None
    uris: list[str] | None = None
    not_of_stage: str | None = None
    files: list[str] | None = None
    """Of their origin."""


class Claim(Struct, gc=False):
    """A document that wants a URI."""

    number: int | None
    """As `Store.add` numbered it; None for one that is already committed."""
    place: int
    file: str | None
    line: int | None
    fingerprint: int


class Readable(Protocol):
    def count(self, scope: Scope) -> int: ...

    def uris(self, scope: Scope) -> Iterator[str]:
        """Sorted."""

    def documents(self, scope: Scope) -> Iterator[Document]:
        """Sorted by URI."""

    def batches(self, scope: Scope) -> Iterator[Batch]:
        """In the order of writing, which is the fastest. Their places mean nothing."""

    def unchanging(self) -> AbstractContextManager[object]:
        """Reads inside it all see the same commit."""


class Store(Readable, Protocol):
    """Writing goes add..., contests, settle, commit. Readers see all of a commit or none of it."""

    seconds_per_document: float
    """Roughly what each stored document adds to the time of a commit, so that a large store commits less often."""

    def add(self, delivery: Delivery) -> int:
        """Gives the first document's number; the others follow it. One commit takes one stage's documents."""

    def contests(self) -> Iterator[tuple[str, list[Claim]]]:
        """Each URI that several documents of the stage claim, at least one of them just added."""

    def settle(self, withdrawn: Collection[int]) -> int:
        """Give each URI to the added document that is not withdrawn. Gives how many of other stages that replaces."""

    def remove(self, scope: Scope) -> int:
        """Part of the next commit. Not between `add` and `settle`."""

    def commit(self) -> None:
        """On disk when it returns."""

    def close(self) -> None:
        """Drops what is not committed."""
