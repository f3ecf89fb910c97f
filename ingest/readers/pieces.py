"""A source to pieces: the half of reading that goes in order, for all formats."""

import codecs
import contextlib
import functools
import importlib
import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import cast

from msgspec import Struct

from ingest.errors import BadFile, IngestError
from ingest.model import LAST_RECORD, Reject, place_of
from ingest.readers import encoding, stored, versions
from ingest.readers.feed import Feed
from ingest.readers.options import MEGABYTE, Reading
from ingest.readers.records import Cut, Findings, Reader
from ingest.readers.sources import Source
from ingest.readers.survey import Survey, survey
from ingest.readers.unpacking import blocks, content

_TEXT_FORMATS = ("csv", "jsonl", "json", "xml")
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15", b"%PDF-", b"\xfd7zXZ", b"(\xb5/\xfd")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")


class Piece(Struct):
    """Consecutive records of one source: the unit of work, of progress and of checkpoints."""

    source: Source
    first: int
    cut: Cut | None = None
    fault: IngestError | None = None
    unchanged: int = 0
    """So many records are skipped unread."""
    carried: list[Reject] = []
    """Those of them that were rejected when they were last read, and still are."""
    digest: str = ""
    findings: Findings | None = None
    share: float = 1.0
    """How much of the source is done after this piece."""
    last: bool = False
    only: Sequence[int] | None = None
    """The numbers of the records to load, if not all."""

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + (self.cut.count if self.cut else 1 if self.fault else self.unchanged))

    @property
    def places(self) -> Sequence[int]:
        base, numbers = place_of(self.source.number, 0), self.numbers if self.only is None else self.only
        if isinstance(numbers, range):
            return range(base + numbers.start, base + numbers.stop)
        return [base + number for number in numbers]

    @property
    def through(self) -> int:
        """Everything up to this place is dealt with once this piece is."""
        numbers = self.only or self.numbers
        return place_of(self.source.number, LAST_RECORD if self.last else numbers[-1] if numbers else self.first - 1)


@functools.cache
def reader(format: str | None) -> Reader:
    name = format if format in (*_TEXT_FORMATS, "parquet", "archive") else "document"
    return cast(Reader, importlib.import_module(f"ingest.readers.{name}"))


def digest_of(source: Source, reading: Reading) -> str:
    """Empty if the source cannot be read."""
    if source.format(reading) in _TEXT_FORMATS:
        with contextlib.closing(pieces(source, reading)) as found:
            return next(found).digest
    try:
        return "" if source.fault else survey(blocks(source, reading), text=False).hash
    except BadFile:
        return ""


def pieces(source: Source, reading: Reading, glance: bool = False) -> Generator[Piece, None, None]:
    """At least one. With `glance`, only the file's start is surveyed, for previews of large files."""
    if source.stored:
        yield from _stored_pieces(source)
        return
    findings = Findings()
    held = Piece(source, 1, findings=findings)
    try:
        # A small file is read in one go, so its hash always fits its records.
        modified = _modified(source) if source.size > MEGABYTE and not glance else 0
        feed, found = _open(source, reading, findings, glance)
        held.digest = found.hash
        for cut in reader(source.format(reading)).cut(source, feed, findings):
            if isinstance(cut, Cut) and not cut.count:
                continue
            digest = versions.digest(found.hash, findings, reading)
            piece = Piece(source, held.numbers.stop, digest=digest, findings=findings)
            piece.cut, piece.fault = (cut, None) if isinstance(cut, Cut) else (None, cut)
            piece.share = min(1.0, feed.offset / max(found.size, 1))
            if held.numbers:
                yield held
            held = piece
        if modified and _modified(source) not in (modified, 0):
            raise BadFile("the file changed while it was read", "import it again once it is complete")
        if not held.numbers:
            findings.notes.append("no records")
    except BadFile as fault:
        if held.numbers:
            yield held
        held = Piece(source, held.numbers.stop, fault=fault, digest=held.digest, findings=findings)
    held.last, held.share = True, 1.0
    yield held


def _stored_pieces(source: Source) -> Iterator[Piece]:
    first = 1
    for cut, end in stored.cuts(source):
        yield Piece(source, first, cut, share=end / source.size, last=end == source.size)
        first += cut.count


def _open(source: Source, reading: Reading, findings: Findings, glance: bool) -> tuple[Feed, Survey]:
    if source.fault:
        raise BadFile(source.fault)
    format = source.format(reading)
    text = format in _TEXT_FORMATS
    splits = format in ("csv", "jsonl", "json", "parquet", "archive") or (
        format == "xml" and (reading.record or reading.mlcp)
    )
    if source.size > reading.record_bytes and not splits:
        raise BadFile(*reading.too_large)
    data: Iterable[bytes]
    if source.size <= MEGABYTE and not source.compressed:
        data = content(source, reading)
        found = survey(data, text)
    else:
        found = survey(islice(blocks(source, reading), 8 if glance else None), text)
        data = blocks(source, reading)
    if reading.types and format in ("jsonl", "json", "xml", "parquet"):
        findings.notes.append("--types is for CSV cells, so it changes nothing here")
    if not text:
        return Feed(data, reading), found
    if found.start.startswith(_NOT_TEXT):
        raise BadFile(
            "this is a spreadsheet, archive or other binary file", "save it as text, or correct its extension"
        )
    name = reading.encoding or encoding.detect(
        found.start, found.sample, _declared(found.start) if found.sample else None
    )
    if name != "utf-8" and not reading.encoding:
        findings.notes.append(f"encoding: {name}")
    feed = Feed(data if name == "utf-8" else _decodable(encoding.to_utf8(data, name), name), reading)
    feed.skip_bom()
    return feed, found


def _modified(source: Source) -> int:
    try:
        return os.stat(source.path).st_mtime_ns
    except OSError:
        return 0


def _decodable(data: Iterator[bytes], name: str) -> Iterator[bytes]:
    try:
        yield from data
    except UnicodeError as error:
        raise BadFile(f"it is not {name}: {error}", "name the right encoding with --encoding") from None


def _declared(start: bytes) -> str | None:
    try:
        name = codecs.lookup(found[1].decode()).name if (found := _DECLARED.match(start)) else ""
    except LookupError:
        return None
    # Files that say Latin-1 are mostly written on Windows, with its quotes and euro sign.
    return None if name.startswith(("utf-16", "utf-32")) else "cp1252" if name == "iso8859-1" else name or None
