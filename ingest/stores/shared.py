"""What the documents of one stored batch have in common."""

from msgspec import Struct

from ingest.model import LAST_RECORD, RECORD_BITS, Batch, Context, Document, Format, Origin, Shape


class Shared(Struct, eq=False):
    """Compared by identity, as metadata with 1, 1.0 or true would be equal."""

    stage: str
    format: Format
    head: str
    tail: str
    context: Context
    job: str
    step: str | None
    files: dict[int, str]
    shape: Shape

    def document(self, uri: str, body: bytes, place: int, line: int) -> Document:
        content = body if self.format == "binary" else f"{self.head}{body.decode()}{self.tail}"
        file = self.files.get(place >> RECORD_BITS)
        origin = Origin(self.job, self.step, file, place & LAST_RECORD or None, line or None)
        return Document(uri, self.format, content, self.context, origin)

    def batch(self, uris: list[str], bodies: list[bytes]) -> Batch:
        return Batch(self.format, uris, bodies, range(len(uris)), self.context, self.head, self.tail, self.shape)
