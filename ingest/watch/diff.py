"""What differs between two versions of a document, field by field."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ingest import jsontext
from ingest.model import Document
from ingest.steps.convert import xml_to_json


class Difference(Struct):
    field: str
    old: str | None
    new: str | None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}/{key}")
    else:
        yield path or "/", jsontext.encode(value)


def fields(document: Document | None) -> dict[str, str]:
    if document is None:
        return {}
    content, context = document.content, document.context
    value: Any
    if isinstance(content, bytes):
        value = f"{len(content):,} bytes, {hash(content) & 0xFFFF:04x}"
    elif document.format == "text":
        value = {f"line {number}": line for number, line in enumerate(content.splitlines(), 1)}
    else:
        value = jsontext.decode(content) if document.format == "json" else xml_to_json(document.value)
    about = {"collections": context.collections, "permissions": context.permissions, "quality": context.quality}
    more = {name: jsontext.encode(item) for name, item in about.items()}
    return dict(_leaves(value, "")) | more | dict(_leaves(context.metadata, "metadata"))


def differences(old: Document | None, new: Document | None) -> list[Difference]:
    before, after = fields(old), fields(new)
    return [Difference(k, before.get(k), after.get(k)) for k in before | after if before.get(k) != after.get(k)]
