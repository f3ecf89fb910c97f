"""JSON Lines."""

import functools
import io
import re
from collections.abc import Iterator, Sequence

from ingest.errors import BadFile, BadRecord
from ingest.readers.feed import Feed
from ingest.readers.jsonrecords import PADDING, field, json_records
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings, Records
from ingest.readers.sources import Source

# Joined files have a byte-order mark in the middle.
_BOM = b"\xef\xbb\xbf"
_LONE_CR = re.compile(rb"\r(?!\n)")


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    feed.fill(64)
    if re.match(rb"\[[ \t]*[\r\n]\s*\{", feed.data):
        raise BadFile("this is a JSON array, not one value a line", "use --format json, or rename it to .json")
    findings.numbering = "lines"
    while True:
        line = feed.line
        try:
            size = feed.whole_lines(feed.reading.piece_size)
        except BadRecord as error:
            yield error
            continue
        if not (lines := _lines(feed.data[:size])):
            return
        data = feed.take(size, len(lines) - (not lines[-1].endswith((b"\n", b"\r"))))
        # Sorting out blank lines one by one is only needed where some line starts blank.
        blank = _texts(data).count(b"") if min(lines)[:1] <= b" " or b"\xef" in data else 0
        yield Cut(data, len(lines) - blank, line)


def _lines(data: bytes) -> list[bytes]:
    """With their ends. A stream finds them several times faster than `splitlines`."""
    return data.splitlines(keepends=True) if b"\r" in data and _LONE_CR.search(data) else io.BytesIO(data).readlines()


def _texts(data: bytes) -> list[bytes]:
    lines = _lines(data)
    if b"\xef" in data and _BOM in data:
        lines = [line.removeprefix(_BOM) for line in lines]
    if b"\x1a" in data or b"\v" in data or b"\f" in data:
        return [line.strip(PADDING) for line in lines]
    return list(map(bytes.strip, lines))


def read(cut: Cut, reading: Reading) -> Records:
    texts = _texts(cut.data)
    lines: Sequence[int] = range(cut.line, cut.line + len(texts))
    if len(texts) != cut.count:
        lines, texts = [line for line, text in zip(lines, texts) if text], [text for text in texts if text]
    records = json_records(texts, lines, reading)
    if reading.mlcp and reading.uri is None:
        records.field = functools.partial(_field_at_any_depth, records.bodies)
    return records


def _field_at_any_depth(bodies: list[bytes], name: str) -> list[str | None]:
    from ingest.readers.mlcp import first_member

    found = field(bodies, "/" + name.replace("~", "~0").replace("/", "~1"))
    return [
        first_member(body, name) if value in (None, "true", "false") else value for body, value in zip(bodies, found)
    ]
