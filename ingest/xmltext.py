"""XML text to lxml elements and back. Nothing outside the text is ever read."""

import re
from typing import Any

from lxml import etree

from ingest.errors import BadRecord

Element = etree._Element
DECLARATION = re.compile(rb"\s*<\?xml\s[^>]*>")


class _NoOutside(etree.Resolver):
    def resolve(self, system_url: str | None, public_id: str | None, context: Any, /) -> Any:
        return self.resolve_string(" ", context)


# The stored text has no DOCTYPE, so what its internal subset declares is written out in the elements.
_PARSER = etree.XMLParser(
    encoding="utf-8",
    resolve_entities="internal",
    attribute_defaults=True,
    no_network=True,
    huge_tree=True,
    collect_ids=False,
)
_PARSER.resolvers.add(_NoOutside())


def parse(data: bytes) -> Element:
    """An error's line counts from the start of the text."""
    skipped = 0
    if declaration := DECLARATION.match(data):
        skipped, data = declaration[0].count(b"\n"), data[declaration.end() :]
    try:
        return etree.fromstring(data, _PARSER)
    except etree.XMLSyntaxError as error:
        cause = re.sub(r",? line \d+(, column \d+)?|, (use|try|see) (XML_PARSE_HUGE|xmlCtxt).*", "", error.msg).strip()
        fix = "correct the markup"
        if "not defined" in cause and "Entity" in cause:
            fix = "write the character itself: external entities and DTDs are never read"
        raise BadRecord(f"invalid XML: {cause}", fix, line=(error.lineno or 1) + skipped) from None


def serialize_bytes(element: Element) -> bytes:
    """The element alone."""
    return etree.tostring(element, encoding="utf-8", with_tail=False)


def serialize(element: Element) -> str:
    """The element; for a root, with the comments and processing instructions around it."""
    nodes = [element]
    if element.getparent() is None and not (element.getprevious() is element.getnext() is None):
        nodes = [*reversed(list(element.itersiblings(preceding=True))), element, *element.itersiblings()]
    return b"".join(map(serialize_bytes, nodes)).decode()


def local_name(name: Any) -> str:
    return name.rpartition("}")[2] if isinstance(name, str) else ""


def indented(text: str) -> str:
    """White space between words would change the text, so mixed content stays as it is."""
    element = parse(text.encode())
    if "xml:space" not in text and not element.xpath("boolean(//*[*][text()[normalize-space()]])"):
        etree.indent(element)
    return serialize(element)
