"""JSON Lines, and what all JSON records share: they are checked but stay the text they are."""

import functools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ingest import jsontext
from ingest.errors import BadFile, BadRecord
from ingest.readers.encoding import text_of
from ingest.readers.feed import Feed
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings, Records, in_file, pointer_tokens
from ingest.readers.sources import Source

# Joined files have a byte-order mark in the middle, and old Windows tools end a file with Ctrl-Z.
_PADDING = b" \t\x1a"
_BOM = b"\xef\xbb\xbf"
_ABSENT = msgspec.Raw(b"null")


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    feed.fill(64)
    if re.match(rb"\[[ \t]*[\r\n]\s*\{", feed.data):
        raise BadFile("this is a JSON array, not one value a line", "use --format json, or rename it to .json")
    while True:
        line = feed.line
        try:
            data = feed.take(feed.whole_lines(feed.reading.piece_size))
        except BadRecord as error:
            yield error
            continue
        if not data:
            return
        texts = _texts(data)
        yield Cut(data, len(texts) - texts.count(b""), line)


def _texts(data: bytes) -> list[bytes]:
    lines = data.splitlines()
    if not data.isascii() and _BOM in data:
        lines = [line.removeprefix(_BOM) for line in lines]
    # Sorting out blank lines one by one is only needed where some line starts blank.
    return [line.strip(_PADDING) for line in lines] if lines and min(lines)[:1] <= b" " else lines


def read(cut: Cut, reading: Reading) -> Records:
    texts = _texts(cut.data)
    lines: Sequence[int] = range(cut.line, cut.line + len(texts))
    if len(texts) != cut.count:
        lines, texts = [line for line, text in zip(lines, texts) if text], [text for text in texts if text]
    records = json_records(texts, lines)
    if reading.mlcp and reading.uri is None:
        records.field = functools.partial(_field_at_any_depth, records.bodies)
    return records


def _field_at_any_depth(bodies: list[str], name: str) -> list[str | None]:
    from ingest.readers.mlcp import first_member

    found = field(bodies, "/" + name.replace("~", "~0").replace("/", "~1"))
    return [
        first_member(body, name) if value in (None, "true", "false") else value for body, value in zip(bodies, found)
    ]


def json_records(texts: list[bytes], lines: Sequence[int]) -> Records:
    errors = {}
    bodies = []
    for start in range(0, len(texts), 32):
        group = texts[start : start + 32]
        try:
            deque(map(jsontext.validate, group), maxlen=0)
            if max(map(len, group)) > 2 * jsontext.MAX_DEPTH:
                deque(map(jsontext.check_depth, group), maxlen=0)
            bodies += [*map(bytes.decode, group)]
        except (ValueError, RecursionError, BadRecord):
            for index, text in enumerate(group, start):
                try:
                    text_of(text)
                    bodies.append(jsontext.check(text).decode())
                except BadRecord as error:
                    errors[index] = in_file(error, lines[index])
                    bodies.append("null")
    return Records("json", bodies, lines, texts.__getitem__, functools.partial(field, bodies), errors)


def field(bodies: Sequence[Any], name: str) -> list[str | None]:
    values = bodies
    for token in pointer_tokens(name) if name.startswith("/") else [name]:
        decode = _member(token)
        try:
            values = [member.value for member in map(decode, values)]
        except msgspec.ValidationError:
            values = [_child(value, token) for value in values]
    try:
        return msgspec.json.decode(b"[%b]" % b",".join(values), type=list[str | None])
    except msgspec.ValidationError:
        return [_scalar(bytes(value)) for value in values]


@functools.cache
def _member(key: str) -> Any:
    """Decodes one member of an object, and builds no other."""
    try:
        holder = msgspec.defstruct("Member", [("value", msgspec.Raw, _ABSENT)], rename={"value": key}, gc=False)
    except ValueError:  # msgspec takes no name that JSON would escape
        return _refuse
    return msgspec.json.Decoder(holder).decode


def _refuse(_: Any) -> None:
    raise msgspec.ValidationError


def _child(value: Any, token: str) -> msgspec.Raw:
    try:
        parent = msgspec.json.decode(value, type=dict[str, msgspec.Raw] | list[msgspec.Raw])
    except msgspec.ValidationError:
        return _ABSENT
    members = parent if isinstance(parent, dict) else {str(index): item for index, item in enumerate(parent)}
    found: msgspec.Raw = members.get(token, _ABSENT)
    return found


def _scalar(text: bytes) -> str | None:
    """A number keeps its spelling."""
    if text.startswith(b'"'):
        return msgspec.json.decode(text, type=str)
    return None if text.startswith((b"n", b"{", b"[")) else text.decode()
