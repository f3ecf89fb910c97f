"""A query, and how it selects from a database: by the store's indexes as far as they go, then document by document."""

import functools
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct, structs

from ingest import jsontext
from ingest.model import Batch, Context, Document, Format
from ingest.stores import Readable, Scope


class Candidate:
    """A document whose content is only parsed if a query looks at it."""

    def __init__(self, uri: str, format: Format, content: Any, context: Context) -> None:
        self.uri, self.format, self.content, self.context = uri, format, content, context

    @functools.cached_property
    def _tree(self) -> Any:
        if self.format == "json":
            return jsontext.decode(self.content)
        from ingest import xmltext

        return xmltext.parse(self.content.encode())

    def values(self, name: str) -> Iterator[Any]:
        """Of every JSON property or XML element with this name, which is in Clark notation, at any depth."""
        if self.format == "xml":
            yield from ("".join(element.itertext()) for element in self._tree.iter(name))
        elif self.format == "json" and (f'"{name}"' in self.content or "\\" in self.content):
            stack = [(self._tree, False)]
            while stack:
                value, wanted = stack.pop()
                if isinstance(value, dict):
                    stack += [(item, key == name) for key, item in value.items()]
                elif isinstance(value, list):
                    stack += [(item, wanted) for item in value]
                elif wanted:
                    yield value


Test = Callable[[Candidate], bool]


class Query(Struct):
    scope: Scope
    """Holds every match."""
    test: Test
    exact: bool = False
    """Everything in the scope matches."""

    def documents(self, database: Readable) -> Iterator[Document]:
        found = database.documents(self.scope)
        return (
            found if self.exact else (d for d in found if self.test(Candidate(d.uri, d.format, d.content, d.context)))
        )

    def uris(self, database: Readable) -> Iterator[str]:
        return database.uris(self.scope) if self.exact else (document.uri for document in self.documents(database))

    def count(self, database: Readable) -> int:
        return database.count(self.scope) if self.exact else sum(map(len, self.batches(database)))

    def batches(self, database: Readable) -> Iterator[Batch]:
        for batch in database.batches(self.scope):
            if not self.exact:
                found = (Candidate(u, batch.format, c, batch.context) for u, c in zip(batch.uris, batch.contents()))
                batch = batch.pick(index for index, candidate in enumerate(found) if self.test(candidate))
            if len(batch):
                yield batch


def everything() -> Query:
    return Query(Scope(), lambda _: True, True)


def in_collections(names: list[str]) -> Query:
    wanted = set(names)
    return Query(Scope(collections=names), lambda c: not wanted.isdisjoint(c.context.collections), True)


def at_uris(uris: list[str]) -> Query:
    wanted = set(uris)
    return Query(Scope(uris=uris), lambda c: c.uri in wanted, True)


def in_directories(names: list[str], deep: bool = True) -> Query:
    prefixes = [name if name.endswith("/") else name + "/" for name in names]

    def test(candidate: Candidate) -> bool:
        uri = candidate.uri
        return any(uri.startswith(prefix) and (deep or "/" not in uri[len(prefix) :]) for prefix in prefixes)

    return Query(Scope(prefixes=prefixes), test, deep)


def where(test: Test) -> Query:
    return Query(Scope(), test)


def all_of(queries: list[Query]) -> Query:
    scope, exact = Scope(), True
    for query in queries:
        exact &= query.exact
        for part, items in structs.asdict(query.scope).items():
            if items is not None and getattr(scope, part) is None:
                setattr(scope, part, items)
            elif items is not None:
                exact = False
    return Query(scope, lambda c: all(query.test(c) for query in queries), exact)


def any_of(queries: list[Query]) -> Query:
    def test(candidate: Candidate) -> bool:
        return any(query.test(candidate) for query in queries)

    for part in ("collections", "prefixes", "uris"):
        lists = [getattr(query.scope, part) for query in queries]
        if None not in lists:
            exact = all(query.exact and query.scope == Scope(**{part: items}) for query, items in zip(queries, lists))
            joined: Any = [item for items in lists for item in items]
            return Query(Scope(**{part: joined}), test, exact)
    return where(test)


class Values(Struct):
    """A script that yields the distinct values of something, in order."""

    of: Callable[[Candidate], Iterator[Any]] | None
    """None for URIs."""
    query: Query
    start: Any = None
    limit: int | None = None

    def items(self, database: Readable) -> Iterator[str]:
        found: Any = self.query.uris(database)
        if of := self.of:
            documents = self.query.documents(database)
            values = {
                v for d in documents for v in of(Candidate(d.uri, d.format, d.content, d.context)) if v is not None
            }
            found = sorted(values, key=lambda value: (isinstance(value, str), value))
        if (start := self.start) not in (None, ""):
            found = (value for value in found if isinstance(value, str) != isinstance(start, str) or value >= start)
        return (value if isinstance(value, str) else jsontext.encode(value) for value in islice(found, self.limit))
