"""A JSON file: one document, or one for each element of an array, which may be larger than memory."""

import re
from collections.abc import Iterator

import msgspec

from ingest import jsontext
from ingest.errors import BadFile, BadRecord
from ingest.readers.feed import Feed, count_lines
from ingest.readers.jsonrecords import PADDING, json_records
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings, Records, pointer_tokens
from ingest.readers.sources import Source

_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%b)*+' % jsontext.STRING)
_TO_SEPARATOR = re.compile(rb'(?:[^"\[\]{},]++|%b)*+' % jsontext.STRING)
_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb"(%b)\s*:" % jsontext.STRING)
_JOINT = re.compile(rb',\s*(?:\{\s*"[^"\\]{0,40}"|[\["{])?')
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_TRUNCATED = "the file ends inside an array or object: it is truncated, or a bracket is missing", "get a complete copy"


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    pointer = feed.reading.record if (feed.reading.record or "").startswith("/") else None
    enclosing = [] if pointer in (None, "/") else _descend(feed, pointer or "")
    if _peek(feed) != b"[" or feed.reading.whole:
        if pointer:
            raise BadFile(
                f"--record {pointer} is not an array here", "point it at the array of records", line=feed.line
            )
        line = feed.line
        if not (data := feed.rest().rstrip(PADDING)):
            raise BadFile("the file is empty", "remove it, or get a complete copy")
        if feed.reading.record and f'"{feed.reading.record}"'.encode() in data:
            findings.notes.append(f"loaded as one document; for records in JSON, write --record /{feed.reading.record}")
        yield Cut(data, 1, line, whole=True)
        return
    findings.numbering = f"{pointer if enclosing else ''}[]"
    feed.take(1)
    yield from _cut_array(feed)
    for closer in reversed(enclosing):
        while _skip_value(feed) != closer:
            pass
    if _peek(feed).strip(b"\x1a"):
        fix = "remove it; for one value a line, use --format jsonl"
        raise BadFile("invalid JSON: more text follows the end of the array", fix, line=feed.line)


def _peek(feed: Feed) -> bytes:
    """Drop white space and give the next byte."""
    while True:
        if space := _SPACE.match(feed.data).end():  # type: ignore[union-attr]
            feed.take(space)
        if feed.data or not feed.more():
            return feed.data[:1]


def _descend(feed: Feed, pointer: str) -> list[bytes]:
    """Move to the value at the pointer. Gives the brackets that are left to close."""
    closers = []
    for token in pointer_tokens(pointer):
        missing = BadFile(f"there is nothing at --record {pointer}", f"check the name {token!r}", line=feed.line)
        opener = _peek(feed)
        if opener not in (b"{", b"["):
            raise missing
        feed.take(1)
        closers.append(b"}" if opener == b"{" else b"]")
        position = 0
        while (_take_key(feed) if opener == b"{" else str(position)) != token:
            if _skip_value(feed) != b",":
                raise missing
            position += 1
    return closers


def _take_key(feed: Feed) -> str | None:
    _peek(feed)
    feed.fill(1 << 16)
    if not (key := _KEY.match(feed.data)):
        return None
    feed.take(key.end())
    try:
        return msgspec.json.decode(key[1], type=str)
    except ValueError:
        return None


def _skip_value(feed: Feed) -> bytes:
    """Drop everything up to and including the next comma or closing bracket of this level, and give that byte."""
    depth = 0
    while True:
        position, depth, found = _scan(feed.data, 0, depth, len(feed.data), b",]}")
        skipped = feed.take(position + found)
        if found:
            return skipped[-1:]
        if not feed.more():
            raise BadFile(*(feed.reading.too_large if feed.full else _TRUNCATED), line=feed.line)


def _scan(data: bytes, position: int, depth: int, stop: int, separators: bytes = b",]") -> tuple[int, int, bool]:
    """Look for a separator outside strings and brackets. Gives where to go on from, the depth, and whether found."""
    while True:
        position = (_TO_BRACKET if depth else _TO_SEPARATOR).match(data, position, stop).end()  # type: ignore[union-attr]
        if position >= stop:
            return position, depth, False
        byte = data[position]
        if byte == ord('"'):
            # Strings end on their line. One that may go on past the window is looked at again.
            if (line_end := data.find(b"\n", position, stop)) < 0:
                return position, depth, False
            position = line_end
        elif not depth and byte in separators:
            return position, 0, True
        else:
            depth = depth + 1 if byte in b"[{" else max(depth - 1, 0)
        position += 1


def _cut_array(feed: Feed) -> Iterator[Cut]:
    size = feed.reading.piece_size
    joint = b""
    while True:
        feed.fill(size + 1)
        line = feed.line
        # Most arrays repeat the same text between elements, so the last of it is a boundary if all before it parses.
        guess = feed.data.rfind(joint, 0, size) if joint else -1
        if feed.ended and len(feed.data) <= size:
            guess = feed.data.rfind(b"]")
        if guess > 0 and (count := _count(feed.data[:guess])):
            data = feed.take(guess + 1)
            yield Cut(data[:-1], count, line)
        else:
            spans, end, joint = _find_elements(feed, size if joint else 0, joint)
            data = feed.take(end)
            yield Cut(data, len(spans), line, spans)
        if data.endswith(b"]"):
            return


def _count(data: bytes) -> int:
    try:
        return len(_elements(b"[%b]" % data))
    except (msgspec.DecodeError, RecursionError):
        return 0


def _find_elements(feed: Feed, size: int, joint: bytes) -> tuple[list[tuple[int, int]], int, bytes]:
    """The slow way, element by element, which also gets past malformed ones."""
    spans: list[tuple[int, int]] = []
    start = 0
    while start <= size:
        try:
            end = _element_end(feed, start, joint)
        except BadFile:
            if start:
                break
            raise
        first = _SPACE.match(feed.data, start).end()  # type: ignore[union-attr]
        if first < end:
            spans.append((first, end))
        start = end + 1
        if feed.data[end] == ord("]"):
            break
        if not joint:
            feed.fill(end + 200)
            joint = _JOINT.match(feed.data, end, end + 200)[0]  # type: ignore[index]
    return spans, start, joint


def _element_end(feed: Feed, start: int, joint: bytes) -> int:
    position, depth = start, 0
    # An element that lacks a bracket or quote ends where the layout shows that the next one starts.
    resume = start if b"\n" in joint else None
    while True:
        at = -1 if resume is None else feed.data.find(joint, resume)
        position, depth, found = _scan(feed.data, position, depth, len(feed.data) if at < 0 else at + len(joint))
        if found:
            return position
        if at >= 0:
            if _malformed(feed.data[start : at + len(joint)]):
                return at
            resume = None
        elif not feed.more():
            line = feed.line + count_lines(feed.data, 0, _SPACE.match(feed.data, start).end())  # type: ignore[union-attr]
            raise BadFile(*(feed.reading.too_large if feed.full else _TRUNCATED), line=line)


def _malformed(beginning: bytes) -> bool:
    try:
        jsontext.check(beginning)
    except BadRecord as error:
        return error.line is not None
    return False


def read_files(files: list[bytes], reading: Reading) -> Records:
    return json_records([data.rstrip(PADDING) for data in files], [1] * len(files), reading)


def read(cut: Cut, reading: Reading) -> Records:
    data = cut.data
    if cut.whole:
        return json_records([data], [cut.line], reading)
    if cut.layout is None:
        texts = list(map(bytes, _elements(b"[%b]" % data)))
    else:
        texts = [data[start:end].rstrip() for start, end in cut.layout]
    lines = [cut.line] * len(texts)
    if count_lines(data):
        line, counted, position = cut.line, 0, 0
        for index, text in enumerate(texts):
            start = data.find(text[:1], position)
            lines[index] = line = line + count_lines(data, counted, start)
            counted, position = start, start + len(text)
    return json_records(texts, lines, reading)
