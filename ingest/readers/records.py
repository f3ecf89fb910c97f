"""The seam between the formats and everything else."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from msgspec import Struct

from ingest.errors import BadRecord
from ingest.model import Format, Shape
from ingest.readers.feed import Feed
from ingest.readers.options import Reading
from ingest.readers.sources import Source

FIRST_COLUMN = "(first column)"


class Cut(Struct):
    """Whole records from a file, not yet parsed."""

    data: bytes
    count: int
    line: int
    layout: Any = None
    """What else the format's reader needs."""
    whole: bool = False
    """The file is one record, which gets no number."""
    stored: bool = False
    """It holds whole documents, with their URIs and context."""


class Findings(Struct):
    """What was detected about a source. Shown to the user and kept with the job."""

    notes: list[str] = []
    header: bytes | None = None
    """What has to stand above raw records for them to make a file again."""
    numbering: str = ""
    """What options can change about which records get numbers: their first line and dialect, array or element."""
    renumbered: bool = False
    """Its records have other numbers than in hubs of format version 1, so it counts as another version of the file."""


class Records(Struct):
    """A cut, parsed. Every list has an item for each record, bad ones too."""

    format: Format
    bodies: list[bytes]
    lines: Sequence[int]
    raw: Callable[[int], bytes | None]
    field: Callable[[str], Sequence[str | None]]
    """The text of a URI template's field in each record."""
    errors: dict[int, BadRecord] = {}
    shape: Shape = "foreign"


class Reader(Protocol):
    def cut(self, source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
        """Cut on record boundaries and count exactly, whatever the piece size. Raise BadFile to give up the rest."""

    def read(self, cut: Cut, reading: Reading) -> Records: ...

    def read_files(self, files: list[bytes], reading: Reading) -> Records:
        """JSON and XML only: each file is one record, from its first line on."""


def in_file(error: BadRecord, line: int) -> BadRecord:
    """An error whose line counts from its record's start, with the file's line instead."""
    return BadRecord(error.cause, error.fix, line=line + (error.line or 1) - 1)


def pointer_tokens(pointer: str) -> list[str]:
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def field_path(name: str) -> list[str]:
    """A URI template's field is a pointer or one name."""
    return pointer_tokens(name) if name.startswith("/") else [name]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Blank and repeated column names would lose their values as keys."""
    given, result = set(names), dict[str, None]()
    for position, name in enumerate(names, 1):
        stem = candidate = name or f"column_{position}"
        suffix = 1
        while candidate in result or (candidate != name and candidate in given):
            suffix += 1
            candidate = f"{stem}_{suffix}"
        result[candidate] = None
    return list(result)
