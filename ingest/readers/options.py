"""How input is read: set on the command line or in an ingestion step."""

import codecs
from typing import Literal

from msgspec import Struct

from ingest.errors import UsageError, choices

InputFormat = Literal["csv", "jsonl", "json", "xml", "parquet", "text", "binary", "archive"]
CELL_TYPES = ("string", "number", "integer", "boolean")
MEGABYTE = 1 << 20
_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class Rewrite(Struct, omit_defaults=True):
    """What is done to each URI, in this order, with `encode` after `replace`."""

    replace: str | None = None
    prefix: str | None = None
    suffix: str | None = None
    directory: str | None = None
    encode: bool = False


class Mlcp(Struct, omit_defaults=True, frozen=True):
    """Present where MLCP's way of reading is wanted."""

    documents: bool = False
    """Each file is one document, whatever it holds."""
    pattern: str | None = None
    codec: str | None = None
    uri_id: str | None = None
    generate: bool = False
    root: str | None = None
    """Rows become XML under this element."""
    namespace: str | None = None
    record_namespace: str = ""
    filename_as_collection: bool = False
    metadata_optional: bool = False


class Reading(Struct, omit_defaults=True, rename="camel"):
    format: InputFormat | None = None
    fallback_format: InputFormat | None = None
    """For files whose extension names no format."""
    encoding: str | None = None
    delimiter: str | None = None
    skip_rows: int | None = None
    no_header: bool = False
    no_quotes: bool = False
    trust_quotes: bool = False
    columns: list[str] | None = None
    types: dict[str, str] = {}
    decimal_mark: Literal[".", ","] | None = None
    record: str | None = None
    uri: str | None = None
    uri_prefix: str | None = None
    uri_replacement: str | None = None
    rewrite: Rewrite | None = None
    drop: list[str] = []
    """The parts of a stored document's context that are not carried over."""
    mlcp: Mlcp | None = None
    max_record_size: int = 128
    max_expansion: int = 500
    piece_size: int = MEGABYTE

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if not self.delimiter or set(self.delimiter) & set('"\r\n'):
                raise UsageError(f"{self.delimiter!r} cannot be a delimiter", "give text without quotes or line ends")
        if self.encoding:
            try:
                b"0000".decode(self.encoding, "ignore")
            except LookupError:
                raise UsageError(f"unknown encoding {self.encoding!r}", "try utf-8, utf-16 or cp1252") from None
            self.encoding = codecs.lookup(self.encoding).name
        for column, kind in self.types.items():
            if kind not in CELL_TYPES:
                raise UsageError(f"unknown type {kind!r} for column {column!r}", choices(kind, CELL_TYPES))

    @property
    def record_bytes(self) -> int:
        return self.max_record_size * MEGABYTE

    @property
    def numbered(self) -> bool:
        """Whether URIs go by the number of their record."""
        if self.mlcp:
            return self.uri is None and self.mlcp.generate
        return self.uri is None and self.uri_prefix is None and self.uri_replacement is None

    @property
    def whole(self) -> bool:
        return bool(self.mlcp and self.mlcp.documents)

    @property
    def too_large(self) -> tuple[str, str]:
        return (
            f"the record is larger than {self.max_record_size} MB",
            "split it with --record, or raise --max-record-size",
        )


def parse_types(text: str) -> dict[str, str]:
    types = {}
    for pair in filter(None, text.split(",")):
        column, equals, kind = pair.rpartition("=")
        if not equals:
            raise UsageError(f"{pair!r} is not COLUMN=TYPE", "write --types price=number,paid=boolean")
        types[column.strip()] = kind.strip().lower()
    return types
