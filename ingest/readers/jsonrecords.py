"""What all JSON records share: they are checked but stay the text they are."""

import contextlib
import functools
from collections import deque
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import msgspec

from ingest import jsontext
from ingest.errors import BadRecord
from ingest.readers.encoding import text_of
from ingest.readers.options import Reading
from ingest.readers.records import Records, field_path, in_file
from ingest.readers.uris import field_names

# Old Windows tools end a file with Ctrl-Z.
PADDING = b" \t\r\n\x1a"
_ABSENT = msgspec.Raw(b"null")
_GROUP = 32


def json_records(texts: list[bytes], lines: Sequence[int], reading: Reading) -> Records:
    records = Records("json", texts, lines, texts.__getitem__, lambda name: field(records.bodies, name))
    for name in field_names(reading)[:1] if reading.uri else ():
        with contextlib.suppress(ValueError, RecursionError, BadRecord):
            # Taking a member out checks the whole text, so one pass does for both.
            decode = _member(field_path(name)[0])
            members = [member.value for member in map(decode, texts)]
            _check_text(texts)
            records.field = functools.partial(_known_field, texts, name, members)
            return records
    records.bodies = texts.copy()
    for start in range(0, len(texts), _GROUP):
        group = texts[start : start + _GROUP]
        try:
            deque(map(jsontext.validate, group), maxlen=0)
            _check_text(group)
        except (ValueError, RecursionError, BadRecord):
            for index, text in enumerate(group, start):
                try:
                    text_of(text)
                    records.bodies[index] = jsontext.check(text)
                except BadRecord as error:
                    records.errors[index], records.bodies[index] = in_file(error, lines[index]), b"null"
    return records


def _check_text(texts: list[bytes]) -> None:
    """For what msgspec lets through."""
    deque(map(bytes.decode, filterfalse(bytes.isascii, texts)), maxlen=0)
    if max(map(len, texts), default=0) > 2 * jsontext.MAX_DEPTH:
        deque(map(jsontext.check_depth, texts), maxlen=0)


def _known_field(bodies: list[bytes], known: str, members: list[Any], name: str) -> list[str | None]:
    return _descend(members, field_path(name)[1:]) if name == known else field(bodies, name)


def field(bodies: Sequence[bytes], name: str) -> list[str | None]:
    return _descend(bodies, field_path(name))


def _descend(values: Sequence[Any], tokens: list[str]) -> list[str | None]:
    for token in tokens:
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
