"""What one run of watch mode has to say."""

from msgspec import Struct

from ingest.errors import IngestError
from ingest.model import Reject
from ingest.watch.diff import Difference


class Example(Struct):
    kind: str
    database: str
    uri: str
    differences: list[Difference]


class Report(Struct):
    reloaded: list[str] = []
    records: int | None = None
    added: int = 0
    changed: int = 0
    removed: int = 0
    rejected: int = 0
    examples: list[Example] = []
    rejects: list[Reject] = []
    errors: list[IngestError] = []
    notes: list[str] = []
    seconds: float = 0
