"""A store that lives in a dict. TinyDB's builds on it."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby, islice

from msgspec import Struct

from ingest import jsontext
from ingest.model import Batch, Delivery, Document, Origin, record_of, source_of
from ingest.stores import Claim, Scope


class Held(Struct):
    document: Document
    stage: str
    place: int


def fingerprint(document: Document) -> int:
    """Equal for contents that differ only in what a stay in TinyDB's file changes."""
    content = document.content
    return hash(jsontext.from_ascii(jsontext.one_line(str(content))) if document.format == "json" else content)


class MemoryStore:
    seconds_per_document = 0.0

    def __init__(self) -> None:
        self.held: dict[str, Held] = {}
        self._added: list[Held] = []

    def add(self, delivery: Delivery) -> int:
        first, batch = len(self._added), delivery.batch
        job, step, stage, files = delivery.job, delivery.step, delivery.stage, delivery.files
        for uri, content, place, line in zip(batch.uris, batch.contents(), batch.places, delivery.lines):
            origin = Origin(job, step, files.get(source_of(place)), record_of(place), line or None)
            self._added.append(Held(Document(uri, batch.format, content, batch.context, origin), stage, place))
        return first

    def contests(self) -> Iterator[tuple[str, list[Claim]]]:
        def claim(number: int | None, held: Held) -> Claim:
            origin = held.document.origin
            return Claim(number, held.place, origin.file, origin.line, fingerprint(held.document))

        firsts: dict[str, int] = {}
        found: dict[str, list[Claim]] = {}
        for number, added in enumerate(self._added):
            uri = added.document.uri
            first, holder = firsts.setdefault(uri, number), self.held.get(uri)
            if first == number and holder and holder.stage == added.stage:
                found[uri] = [claim(None, holder), claim(number, added)]
            elif first != number:
                found.setdefault(uri, [claim(first, self._added[first])]).append(claim(number, added))
        return iter(found.items())

    def settle(self, withdrawn: Collection[int]) -> int:
        replaced = 0
        for number, added in enumerate(self._added):
            if number not in withdrawn:
                holder = self.held.pop(added.document.uri, None)
                replaced += holder is not None and holder.stage != added.stage
                self.held[added.document.uri] = added
        self._added = []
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
        found = [held.document for uri, held in self.held.items() if uri in wanted]
        for (format, context), group in groupby(found, key=lambda document: (document.format, document.context)):
            while part := list(islice(group, 1000)):
                yield Batch(format, [d.uri for d in part], [d.content for d in part], range(len(part)), context)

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
            uris = [uri for uri in uris if not wanted.isdisjoint(held[uri].document.context.collections)]
        if scope.files is not None:
            files = set(scope.files)
            uris = [uri for uri in uris if held[uri].document.origin.file in files]
        if scope.not_of_stage is not None:
            uris = [uri for uri in uris if held[uri].stage != scope.not_of_stage]
        return uris

    def close(self) -> None:
        pass
