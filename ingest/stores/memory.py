"""A store that lives in a dict. TinyDB's builds on it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby, islice, repeat
from operator import attrgetter

from msgspec import Struct

from ingest import jsontext
from ingest.delivery import Delivery
from ingest.model import Batch, Document
from ingest.stores import Claim, Scope
from ingest.stores.shared import Shared


class Held(Struct, gc=False):
    shared: Shared
    uri: str
    body: bytes
    place: int
    line: int

    @property
    def document(self) -> Document:
        return self.shared.document(self.uri, self.body, self.place, self.line)

    def claim(self, number: int | None) -> Claim:
        document = self.document
        content = document.content
        if document.format == "json":
            # A stay in TinyDB's file changes white space and escapes.
            content = jsontext.from_ascii(jsontext.one_line(str(content).encode()))
        return Claim(number, self.place, document.origin.file, document.origin.line, hash(content))


def by_batch(items: Iterable[Held]) -> Iterator[tuple[Shared, list[Held]]]:
    for shared, group in groupby(items, key=attrgetter("shared")):
        while part := list(islice(group, 1000)):
            yield shared, part


class MemoryStore:
    seconds_per_document = 0.0

    def __init__(self) -> None:
        self.held: dict[str, Held] = {}
        self._added: list[Held] = []
        self._claimed: dict[str, Held] = {}

    def add(self, delivery: Delivery) -> int:
        first, batch = len(self._added), delivery.batch()
        shared = Shared(
            *(delivery.stage, batch.format, batch.head, batch.tail, batch.context),
            *(delivery.job, delivery.step, delivery.files, batch.shape),
        )
        self._added += map(Held, repeat(shared), batch.uris, batch.bodies, batch.places, delivery.lines())
        self._claimed.update(zip(batch.uris, self._added[first:]))
        return first

    @property
    def _uncontested(self) -> bool:
        return len(self._claimed) == len(self._added) and self.held.keys().isdisjoint(self._claimed.keys())

    def contests(self) -> Iterator[tuple[str, list[Claim]]]:
        firsts: dict[str, int] = {}
        found: dict[str, list[Claim]] = {}
        for number, added in enumerate(() if self._uncontested else self._added):
            uri = added.uri
            first, holder = firsts.setdefault(uri, number), self.held.get(uri)
            if first == number and holder and holder.shared.stage == added.shared.stage:
                found[uri] = [holder.claim(None), added.claim(number)]
            elif first != number:
                found.setdefault(uri, [self._added[first].claim(first)]).append(added.claim(number))
        return iter(found.items())

    def settle(self, withdrawn: Collection[int]) -> int:
        replaced = 0
        if self._uncontested and not withdrawn:
            self.held |= self._claimed
        else:
            for number, added in enumerate(self._added):
                if number not in withdrawn:
                    holder = self.held.pop(added.uri, None)
                    replaced += holder is not None and holder.shared.stage != added.shared.stage
                    self.held[added.uri] = added
        self._added, self._claimed = [], {}
        return replaced

    def remove(self, scope: Scope) -> int:
        return len([self.held.pop(uri) for uri in self.uris(scope)])

    def commit(self) -> None:
        pass

    def count(self, scope: Scope) -> int:
        return len(self.held if scope == Scope() else self._matching(scope))

    def uris(self, scope: Scope) -> Iterator[str]:
        return iter(sorted(self._matching(scope)))

    def documents(self, scope: Scope) -> Iterator[Document]:
        return (self.held[uri].document for uri in self.uris(scope))

    def batches(self, scope: Scope) -> Iterator[Batch]:
        wanted = set(self._matching(scope))
        for shared, items in by_batch(held for uri, held in self.held.items() if uri in wanted):
            yield shared.batch([held.uri for held in items], [held.body for held in items])

    def unchanging(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _matching(self, scope: Scope) -> list[str]:
        held = self.held
        uris = list(held if scope.uris is None else held.keys() & scope.uris)
        if scope.prefixes is not None:
            prefixes = tuple(scope.prefixes)
            uris = [uri for uri in uris if uri.startswith(prefixes)]
        if scope.collections is not None:
            wanted = set(scope.collections)
            uris = [uri for uri in uris if not wanted.isdisjoint(held[uri].shared.context.collections)]
        if scope.files is not None:
            files = set(scope.files)
            uris = [uri for uri in uris if held[uri].document.origin.file in files]
        if scope.not_of_stage is not None:
            uris = [uri for uri in uris if held[uri].shared.stage != scope.not_of_stage]
        return uris

    def close(self) -> None:
        pass
