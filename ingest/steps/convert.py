"""JSON to XML and back, by Data Hub's rules."""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ingest import jsontext
from ingest.markup import NAME_PART, NAME_START, check_characters, escape

if TYPE_CHECKING:
    from ingest.xmltext import Element

_NIL = ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"'


@functools.lru_cache(maxsize=4096)
def element_name(key: str) -> str:
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_.-]*", key):
        return key
    name = re.sub(f"[^{NAME_PART}]", lambda m: f"_{ord(m[0]):x}_", key)
    return name if re.match(f"[{NAME_START}]", name) else "_" + name


def json_to_xml(value: Any, attributes: str = "") -> str:
    """What stands inside an element for the value. The outermost elements get the attributes."""
    return check_characters("".join(_inside(value, "item", attributes)))


def _inside(value: Any, name: str, attributes: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _elements(member if isinstance(member, list) else [member], element_name(key), attributes)
    elif isinstance(value, list):
        yield from _elements(value, name, attributes)
    elif isinstance(value, str):
        yield escape(value)
    elif value is not None:
        yield jsontext.encode(value)


def _elements(items: list[Any], name: str, attributes: str) -> Iterator[str]:
    for item in items:
        if item is None:
            yield f"<{name}{attributes}{_NIL}/>"
        else:
            inside = escape(item) if isinstance(item, str) else "".join(_inside(item, name, ""))
            yield f"<{name}{attributes}>{inside}</{name}>"


def xml_to_json(element: "Element") -> dict[str, Any]:
    return {str(element.tag).rpartition("}")[2]: _value(element)}


def _value(element: "Element") -> Any:
    if not len(element) and not element.attrib:
        return element.text or ""
    members: dict[str, list[Any]] = {}
    for key, value in element.items():
        members.setdefault("@" + key.rpartition("}")[2], []).append(value)
    text = element.text or ""
    for child in element:
        text += child.tail or ""
        if isinstance(child.tag, str):
            members.setdefault(child.tag.rpartition("}")[2], []).append(_value(child))
    if not members:
        return text
    result = {key: values[0] if len(values) == 1 else values for key, values in members.items()}
    return result | {"$text": text} if text.strip() else result
