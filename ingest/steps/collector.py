"""What a module returns, checked and encoded into batches again."""

import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from ingest import jsontext
from ingest.errors import BadRecord
from ingest.model import DELETED, Batch, Context, Format, Shape
from ingest.project.flows import parse_permissions
from ingest.readers.uris import check_uri
from ingest.steps.content import UNSET, Content, ContentContext

_JSON = (dict, list, tuple, int, float, Decimal)
_CONTEXT_KEYS = ("collections", "metadata", "permissions", "quality", "properties")
_DELETION = Context([DELETED])
# A number, date, time or UUID, after another member.
_CONVERTED_KEY = re.compile(rb',"[-0-9a-f](?:(?<=[-0-9])|[0-9a-f]{7}-)[^"]*+":')
_CANNOT = "return JSON values, an lxml element, str or bytes"

Encoded = tuple[Batch, str, bytes]
"""The batch that a document belongs in, its URI and its body."""


class Xml(str):
    """Markup that a built-in step wrote, and that needs no parsing."""


class Collector:
    def __init__(self) -> None:
        self._batches: dict[tuple[Any, ...], Batch] = {}
        self._contexts: dict[bytes, Context] = {}
        self._last = Batch("json", [], [], [])
        self.provenance: dict[str, Any] = {}

    def batches(self) -> list[Batch]:
        return [batch for batch in self._batches.values() if len(batch)]

    def repeated_keys(self) -> Iterator[tuple[int, str, BadRecord]]:
        """By place and URI. Keys that are not strings become strings, so 1 and "1" would be the same key twice."""
        for batch in self.batches():
            if batch.format == "json" and batch.shape == "encoded" and _CONVERTED_KEY.search(b"".join(batch.bodies)):
                for place, uri, body in zip(batch.places, batch.uris, batch.bodies):
                    try:
                        if _CONVERTED_KEY.search(body):
                            jsontext.decode_whole(body)
                    except BadRecord as error:
                        yield place, uri, error

    def encode(self, content: Content, inherited: Context) -> Encoded:
        """`inherited` is the context of a content that brings none."""
        uri, value, source = content.uri, content._value, content._batch
        context = source.context if source else inherited
        if content._context is not None:
            context = self._context(content._context, context)
        if type(uri) is not str or not uri.isprintable() or not 0 < len(uri) < 1000:
            check_uri(uri)
            uri = str(uri)
        shape: Shape = "encoded"
        head = tail = ""
        if content._extra and content.provenance is not None:
            self.provenance[uri] = jsontext.decode(_encode([content.provenance], content)[1])[0]
        format: Format
        if content._extra and content.delete:
            format, body, context = "text", b"", _DELETION
        elif value is UNSET and source:
            format, body, head, tail, shape = source.format, content._body, source.head, source.tail, source.shape
        else:
            format, body = _encode(value, content)
        last = self._last
        if last.context is context and last.format == format and last.head == head and last.shape == shape:
            return last, uri, body
        key = format, id(context), head, tail, shape
        if (batch := self._batches.get(key)) is None:
            batch = self._batches[key] = Batch(format, [], [], [], context, head, tail, shape)
        self._last = batch
        return batch, uri, body

    def _context(self, given: Any, base: Context) -> Context:
        """Equal contexts become one object, so that their documents share a batch."""
        if type(given) is Context:
            return self._contexts.setdefault(jsontext.dump(given), given)
        if type(given) is ContentContext:
            fields = given.collections, given.metadata, given.permissions, given.quality, given.properties
        else:
            stated = given if isinstance(given, dict) else {key: getattr(given, key) for key in dir(given)}
            fields = tuple(stated.get(key, getattr(base, key)) for key in _CONTEXT_KEYS)
        try:
            key = jsontext.encode_bytes((*fields, base.original_collections))
            if (context := self._contexts.get(key)) is None:
                plain = dict(zip(Context.__struct_fields__, jsontext.decode(key)))
                if isinstance(plain["permissions"], str):
                    plain["permissions"] = msgspec.to_builtins(parse_permissions(plain["permissions"]))
                context = self._contexts[key] = msgspec.convert(plain, Context)
                if abs(context.quality) >= 1 << 31:
                    del self._contexts[key]
                    raise ValueError("quality is out of range")
        except Exception as error:
            raise BadRecord(f"the context cannot be stored: {error}", "correct the module") from None
        return context


def _encode(value: Any, content: Content) -> tuple[Format, bytes]:
    try:
        if type(value) is dict or isinstance(value, _JSON):
            text = jsontext.encode_bytes(value)
            if len(text) > 2 * jsontext.MAX_DEPTH:
                jsontext.check_depth(text)
            return "json", text
        if type(value) is Xml:
            return "xml", value.encode()
        was_scalar = content._batch and content._batch.format == "json" and not content._batch.head
        if was_scalar and content._body[:1] == (b"n" if value is None else b'"' if isinstance(value, str) else b""):
            return "json", jsontext.encode_bytes(value)
        if isinstance(value, str):
            return "text", value.encode()
        if isinstance(value, bytes | bytearray):
            return "binary", bytes(value)
        if "lxml.etree" in sys.modules:
            from ingest import xmltext

            element = value.getroot() if hasattr(value, "getroot") else value
            if isinstance(element, xmltext.Element) and isinstance(element.tag, str):
                return "xml", xmltext.serialize(element).encode()
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = "it contains itself, or is nested too deeply" if isinstance(error, RecursionError) else error
        raise BadRecord(f"the value cannot be stored: {cause}", _CANNOT) from None
    raise BadRecord(f"the value cannot be stored: it is {'None' if value is None else type(value).__name__}", _CANNOT)


def as_contents(result: Any) -> list[Content]:
    if result is None:
        raise BadRecord("the module returned None", "return the content, or [] to drop it")
    if isinstance(result, list | tuple) or hasattr(result, "__next__"):
        contents = [_as_content(item) for item in result]
        if len(contents) > 1 and len(set(map(id, contents))) < len(contents):
            raise BadRecord("the module returned one content twice", "make each further one with content.copy()")
        return contents
    return [_as_content(result)]


def _as_content(item: Any) -> Content:
    if isinstance(item, Content):
        return item
    if isinstance(item, dict):
        if "uri" not in item:
            raise BadRecord(
                "the URI is missing: the module returned a dict without uri", "return the content, not its value"
            )
        content = Content(item.get("uri", ""), item.get("value"), item.get("context"))
        if "$delete" in item or "provenance" in item:
            content.delete, content.provenance = bool(item.get("$delete")), item.get("provenance")
        return content
    if hasattr(item, "uri") and hasattr(item, "value"):
        return Content(item.uri, item.value, getattr(item, "context", None))
    raise BadRecord(f"the module returned {type(item).__name__}, not a content", "return the content, or [] to drop it")
