"""How XPath sees a document. In JSON, keys are child steps, arrays are transparent, and null is nothing."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from ingest import jsontext
from ingest.steps.convert import element_name
from ingest.xmltext import Element


def flat(value: Any) -> list[Any]:
    if type(value) is list:
        return [item for member in value for item in flat(member)]
    return [] if value is None else [value]


def children(node: Any, key: str | None, tag: str | None) -> list[Any]:
    """`key` names them in JSON, `tag` in XML. With no tag, all of them."""
    if type(node) is dict:
        return flat(list(node.values()) if tag is None else node.get(key))
    return list(node.iterchildren(tag or "*")) if isinstance(node, Element) else []


def descendants(node: Any, key: str | None, tag: str | None) -> Iterator[Any]:
    if isinstance(node, Element):
        yield from node.iterdescendants(tag or "*")
    for name, value in node.items() if type(node) is dict else ():
        for child in flat(value):
            if tag is None or name == key:
                yield child
            yield from descendants(child, key, tag)


def texts(node: Any) -> list[Any]:
    if isinstance(node, Element):
        return [piece for piece in (node.text, *(child.tail for child in node)) if piece]
    return [] if type(node) is dict or node == "" else [node]


def text(node: Any) -> str:
    if type(node) is str:
        return node
    if isinstance(node, Element):
        return "".join(node.itertext()) if len(node) else node.text or ""
    if type(node) is dict:
        return "".join(map(text, flat(list(node.values()))))
    return str(node) if isinstance(node, str) else jsontext.encode(node)


def as_tree(value: Any, parent: Element | None = None) -> Element:
    """For expressions that only the library can run."""
    parent = etree.Element("document") if parent is None else parent
    if type(value) is dict:
        for key, member in value.items():
            for item in flat(member):
                as_tree(item, etree.SubElement(parent, element_name(key)))
    else:
        parent.text = text(value) or None
    return parent
