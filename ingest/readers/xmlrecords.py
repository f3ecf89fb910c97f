"""XML records, parsed and written out again."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from lxml import etree

from ingest import xmltext
from ingest.errors import BadRecord
from ingest.readers.encoding import text_of
from ingest.readers.options import Reading
from ingest.readers.records import Records, field_path, in_file
from ingest.readers.uris import field_names

_GROUP = 128
# Legal in XML and never escaped, so it still parts the records once they are written out together.
_BETWEEN = b"\x7f"
_END = b"</records>"
_top_texts = etree.XPath("text()", smart_strings=False)


class RecordParser:
    """Takes what it needs of a few records at a time, so that their trees stay in the processor's cache."""

    def __init__(self, reading: Reading) -> None:
        self._anywhere = bool(reading.mlcp) and reading.uri is None
        self._fields: dict[str, list[str | None]] = {name: [] for name in field_names(reading)}
        self._bodies: list[bytes] = []
        self._errors: dict[int, BadRecord] = {}

    def records(self, texts: list[bytes], lines: Sequence[int]) -> Records:
        errors = {index: in_file(error, lines[index]) for index, error in self._errors.items()}
        return Records("xml", self._bodies, lines, texts.__getitem__, self._fields.__getitem__, errors)

    def add_file(self, data: bytes) -> None:
        try:
            root = _parse(data)
        except BadRecord as error:
            self._fail(error)
            return
        self._bodies.append(xmltext.serialize(root).encode())
        for name, values in self._fields.items():
            values.append(self._field(root, name))

    def add_records(self, texts: list[bytes], doctype: bytes, scope: bytes, step: int = _GROUP) -> None:
        """`scope` has the namespace declarations around them. A group that fails is tried in smaller ones."""
        for start in range(0, len(texts), step):
            group = texts[start : start + step]
            try:
                self._add_group(group, doctype, scope)
            except BadRecord as error:
                if len(group) > 1:
                    self.add_records(group, doctype, scope, 1 if len(group) <= 12 else 12)
                elif unclosed := re.search(r"mismatch: (\S+) and records$", error.cause):
                    self._fail(BadRecord(f"invalid XML: <{unclosed[1]}> is not closed", error.fix))
                else:
                    self._fail(error)

    def _fail(self, error: BadRecord) -> None:
        self._errors[len(self._bodies)] = error.with_traceback(None)
        self._bodies.append(b"")
        for values in self._fields.values():
            values.append(None)

    def _add_group(self, texts: list[bytes], doctype: bytes, scope: bytes) -> None:
        text = b"%b<records%b>%b%b" % (doctype, scope, _BETWEEN.join(texts), _END)
        root, count = _parse(text), len(texts)
        if len(root) != count or _top_texts(root) != [_BETWEEN.decode()] * (count - 1):
            raise BadRecord("invalid XML: its tags do not pair up", "correct the markup")
        bodies = [] if scope or doctype else xmltext.serialize_bytes(root)[len(_END) - 1 : -len(_END)].split(_BETWEEN)
        # Only a record that is written out alone gets the declarations around it.
        self._bodies += bodies if len(bodies) == count else map(xmltext.serialize_bytes, root)
        plain = not self._anywhere and not doctype and b"xmlns" not in text
        for name, values in self._fields.items():
            found = select(root) if plain and (select := _lone_texts(name)) else []
            if len(found) == count:
                values += found if name.startswith("@") else map(str.strip, found)
            else:
                values += [self._field(element, name) for element in root]

    def _field(self, record: xmltext.Element, name: str) -> str | None:
        if self._anywhere:
            return _value_at_any_depth(record, name)
        return _value(record, field_path(name))


def _parse(text: bytes) -> xmltext.Element:
    if not text.isascii():
        text_of(text)
    return xmltext.parse(text)


@functools.cache
def _lone_texts(name: str) -> Any:
    """Selects the field of each record that has it as one plain text, where there are no namespaces."""
    if not re.fullmatch(r"@?[A-Za-z_][\w.-]*", name, re.ASCII):
        return None
    path = f"*/{name}[. != '']" if name.startswith("@") else f"*/{name}[1][not(node()[2])]/text()"
    return etree.XPath(path, smart_strings=False)


def _value(element: xmltext.Element, path: list[str]) -> str | None:
    for name in path:
        local = name.rpartition(":")[2].removeprefix("@")
        if name.startswith("@"):
            values = (value for key, value in element.items() if xmltext.local_name(key) == local)
            return element.get(local) or next(values, None)
        child = next(element.iterchildren("{*}" + local), None)
        if child is None:
            return None
        element = child
    return ("".join(element.itertext()) if len(element) else element.text or "").strip()


def _value_at_any_depth(record: xmltext.Element, name: str) -> str | None:
    if name.startswith("@"):
        return next((value for element in record.iter("*") if (value := _value(element, [name])) is not None), None)
    return next((_value(element, []) for element in record.iterdescendants("{*}" + name)), None)
