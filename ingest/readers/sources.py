"""A source is one file to read, on disk or inside archives."""

import os
import sys

from msgspec import Struct

from ingest.readers.options import InputFormat, Reading

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": _ZSTD}
_PACKED = tuple(CODECS)
FORMATS: dict[str, InputFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".psv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".xml": "xml",
    ".parquet": "parquet",
}
STDIN = "-"

Entry = tuple[str, int]
"""An archive entry's name, and which of the entries with that name it is."""


class Source(Struct, omit_defaults=True, gc=False):
    path: str
    name: str
    """What its URIs start with."""
    size: int
    modified: int = 0
    entries: tuple[Entry, ...] = ()
    fault: str | None = None
    number: int = 0
    step: str | None = None
    """In a batch flow, the number of the step that reads it."""
    stored: bool = False
    """It holds documents from a database or a request."""
    codecs: list[str] | None = None
    """The modules that unpack it, if its name is not to decide."""
    kind: InputFormat | None = None
    """Its format, if its name is not to decide."""
    before: int = 0
    """Records in the earlier entries of its archive, where numbers run on."""

    @property
    def file(self) -> str:
        """As messages name it."""
        if self.stored or self.name == STDIN:
            return "" if self.stored else STDIN
        path = "/".join([self.path, *[name for name, _ in self.entries]]) if self.entries else self.path
        return path if path.isprintable() else printable(path)

    @property
    def extension(self) -> str:
        return extension(split_codecs(self.name)[0]) if (own := extension(self.name)) in CODECS else own

    def format(self, reading: Reading) -> InputFormat | None:
        return reading.format or self.kind or FORMATS.get(self.extension) or reading.fallback_format

    @property
    def unpackers(self) -> list[str]:
        return split_codecs(self.name)[1] if self.codecs is None else self.codecs

    @property
    def compressed(self) -> bool:
        return (self.codecs is not None or self.name.lower().endswith(_PACKED)) and bool(self.unpackers)


def printable(name: str) -> str:
    """File names may hold line breaks, and bytes that are not text."""
    if name.isprintable():
        return name
    return "".join(
        "".join(f"%{byte:02X}" for byte in os.fsencode(c)) if c < " " or "\ud800" <= c <= "\udfff" else c for c in name
    )


def extension(name: str) -> str:
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") + 1 else ""


def split_codecs(name: str) -> tuple[str, list[str]]:
    codecs = []
    while (suffix := extension(name)) in CODECS:
        codecs.append(CODECS[suffix])
        name = name[: -len(suffix)]
    return name, codecs
