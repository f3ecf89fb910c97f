"""Documents, and the batches in which they travel from readers through steps to stores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

Format = Literal["json", "xml", "text", "binary"]
# Who wrote a batch's JSON: the CSV reader, an encoder (so no key stands twice), or someone else.
Shape = Literal["row", "encoded", "foreign"]

# A place is one integer that orders a job's records: the source's number, then the record's.
RECORD_BITS = 32
LAST_RECORD = (1 << RECORD_BITS) - 1
# A deletion travels as an empty document in this collection, so that it keeps its order among the writes.
DELETED = "\x01deleted"


def place_of(source: int, record: int) -> int:
    return source << RECORD_BITS | record


def source_of(place: int) -> int:
    return place >> RECORD_BITS


def record_of(place: int) -> int:
    return place & LAST_RECORD


class Permission(Struct, frozen=True):
    role: str
    capability: str


class Context(Struct):
    """What a document has beside its URI and content."""

    collections: list[str] = []
    metadata: dict[str, Any] = {}
    permissions: list[Permission] = []
    quality: int = 0
    properties: str | None = None
    original_collections: list[str] | None = None
    """Those of the stored document that a step selected. Never stored themselves."""
    complete: bool = False
    """The step that made it does not add its own collections."""

    def without(self, parts: Sequence[str]) -> Context:
        return structs.replace(self, **{part: getattr(Context(), part) for part in parts}) if parts else self

    def is_of_job(self, job: str) -> bool:
        return f" {job} " in f" {self.metadata.get('datahubCreatedByJob', '')} "

    def joined(self, more: Context) -> Context:
        """Collections and permissions add up. A quality other than 0 overrides."""
        return structs.replace(
            self,
            collections=list(dict.fromkeys(self.collections + more.collections)),
            permissions=list(dict.fromkeys(self.permissions + more.permissions)),
            quality=more.quality or self.quality,
        )


class Origin(Struct, frozen=True, array_like=True, gc=False):
    job: str = ""
    step: str | None = None
    file: str | None = None
    record: int | None = None
    line: int | None = None


class Document(Struct):
    uri: str
    format: Format
    content: str | bytes
    context: Context
    origin: Origin

    @property
    def value(self) -> Any:
        """As a module gets it: dicts and lists, an lxml element, `str` or `bytes`."""
        if isinstance(self.content, bytes) or self.format == "text":
            return self.content
        from ingest import jsontext

        if self.format == "json":
            return jsontext.decode_whole(self.content)
        from ingest import xmltext

        return xmltext.parse(self.content.encode())


class Batch(Struct):
    """Documents of one format and context, as columns, still encoded.

    A document's content is `head + body + tail`, so an envelope is built and stored once for the whole batch.
    Bodies that are not binary are sound UTF-8. Places never decrease.
    """

    format: Format
    uris: list[str]
    bodies: list[bytes]
    places: Sequence[int]
    context: Context = msgspec.field(default_factory=Context)
    head: str = ""
    tail: str = ""
    shape: Shape = "foreign"
    file: str | None = None
    """Set where all of the documents come from one file, and a step names it in their headers."""

    def __len__(self) -> int:
        return len(self.uris)

    def contents(self) -> list[Any]:
        """`bytes` in the binary format, and `str` otherwise."""
        return self.bodies if self.format == "binary" else list(map(bytes.decode, self.encoded()))

    def encoded(self) -> list[bytes]:
        head, tail = self.head.encode(), self.tail.encode()
        return [head + body + tail for body in self.bodies] if head else self.bodies

    def pick(self, indexes: Iterable[int]) -> Batch:
        kept = list(indexes)
        if len(kept) == len(self):
            return self
        uris, bodies, places = self.uris, self.bodies, self.places
        return structs.replace(
            self, uris=[uris[i] for i in kept], bodies=[bodies[i] for i in kept], places=[places[i] for i in kept]
        )


def batch_of(format: Format, uri: str, content: str | bytes, context: Context | None = None) -> Batch:
    """Of one document."""
    return Batch(format, [uri], [content.encode() if isinstance(content, str) else content], [0], context or Context())


def without(batches: Iterable[Batch], places: set[int]) -> Iterator[Batch]:
    for batch in batches:
        kept = batch.pick(i for i, place in enumerate(batch.places) if place not in places) if places else batch
        if len(kept):
            yield kept


class Reject(Struct):
    place: int
    reason: str
    fix: str | None = None
    file: str | None = None
    line: int | None = None
    uri: str | None = None
    step: str | None = None
    raw: bytes | None = None
    trace: str | None = None
    onward: bool = False
    """It stands for this record and all that follow in its file."""
    neighbours: str = ""
    """Numbers and checksums of the nearest sound records, by which retry sees whether an edit moved this one."""
