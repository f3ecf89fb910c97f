"""Any other file: one text or binary document."""

from collections.abc import Iterator

from ingest.errors import BadRecord
from ingest.readers import encoding
from ingest.readers.feed import Feed
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings, Records
from ingest.readers.sources import Source
from ingest.readers.survey import survey

_TEXT = {".txt", ".text", ".md", ".log", ".htm", ".html"}


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    data, kind = feed.rest(), source.format(feed.reading)
    name = None if kind == "binary" else "utf-8"
    if name and (kind == "text" or source.extension in _TEXT):
        found = survey([data], text=True)
        name = feed.reading.encoding or encoding.detect(found.start, found.sample)
        name = "utf-8-sig" if name == "utf-8" else name
        if not name.startswith("utf-8"):
            findings.notes.append(f"encoding: {name}")
    yield Cut(data, 1, 1, name, whole=True)


def read(cut: Cut, reading: Reading) -> Records:
    try:
        text = cut.layout and cut.data.decode(cut.layout)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        return Records("binary", [cut.data], [0], lambda _: None, lambda _: [None])
    return Records("text", [text.encode()], [1], lambda _: text.encode(), lambda _: [None])
