"""`-query_filter` and `-document_selector` to the text of one of our queries. What cannot be expressed is refused."""

import json
import re
from typing import Any

from ingest import xmltext
from ingest.errors import BadRecord, UsageError

# Each query's parts, in the order of its function's arguments, under their names in XML and in JSON.
_PARTS: dict[str, list[tuple[str, ...]]] = {
    "collectionQuery": [("uri", "uris")],
    "documentQuery": [("uri", "uris")],
    "directoryQuery": [("uri", "uris"), ("depth",)],
    "andQuery": [("queries",)],
    "orQuery": [("queries",)],
    "notQuery": [("queries", "query")],
    "trueQuery": [],
    "falseQuery": [],
    "jsonPropertyValueQuery": [("property",), ("value", "text"), ("option", "options")],
    "elementValueQuery": [("element",), ("text",), ("option", "options")],
}
_FIX = "write it as a query that `ingest list --query` takes"


def from_serialized(text: str) -> str:
    if not text.strip():
        raise UsageError("-query_filter is empty", "give a query, or leave it out")
    try:
        if text.lstrip().startswith("<"):
            return _call(_from_xml(xmltext.parse(text.encode())))
        return _call(json.loads(text)) if text.lstrip().startswith("{") else text.strip().rstrip(";")
    except (BadRecord, ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"-query_filter cannot be read: {error}", _FIX) from None


def _from_xml(element: xmltext.Element) -> dict[str, Any]:
    parts: dict[str, Any] = {name: value for name, value in element.items() if not name.startswith("{")}
    for child in element.iterchildren("*"):
        if (name := xmltext.local_name(child.tag)).endswith("query"):
            parts.setdefault("queries", []).append(_from_xml(child))
            continue
        value: Any = child.text or ""
        if name == "element":
            prefix, _, local = value.rpartition(":")
            value = f"{{{child.nsmap.get(prefix)}}}{local}" if prefix else local
        elif any("type" in key for key in child.attrib):
            value = json.loads(value)
        parts.setdefault(name, []).append(value)
    return {re.sub(r"-(\w)", lambda m: m[1].upper(), xmltext.local_name(element.tag)): parts}


def _call(query: dict[str, Any]) -> str:
    [(name, parts)] = query.items()
    if name == "ctsquery":
        return _call(parts)
    if name not in _PARTS or (extra := parts.keys() - {key for keys in _PARTS[name] for key in keys}):
        raise UsageError(
            f"-query_filter has {name if name not in _PARTS else min(extra)}, which is not supported", _FIX
        )
    arguments = []
    for keys in _PARTS[name]:
        value: Any = next((parts[key] for key in keys if key in parts), "1" if keys == ("depth",) else [])
        if "queries" in keys:
            arguments.append(f"[{', '.join(map(_call, value if isinstance(value, list) else [value]))}]")
        else:
            arguments.append(
                json.dumps([v for v in value if not str(v).startswith("lang=")] if "option" in keys else value)
            )
    return f"cts.{name}({', '.join(arguments)})"


def from_selector(text: str) -> str:
    strings = r"""\(?((?:\s*(?:"[^"]*"|'[^']*')\s*,?)*?)\)?"""
    found = re.fullmatch(
        rf"""(?:fn:|xdmp:)?(collection|doc|directory)\({strings}(?:,\s*["'](1|infinity)["']\s*)?\)""", text.strip()
    )
    if not found:
        fix = "use fn:collection(...), fn:doc(...) or xdmp:directory(...), or --query"
        raise UsageError(f"-document_selector {text} cannot be expressed here", fix)
    items = json.dumps(
        [item[1:-1] for item in re.findall(r""""[^"]*"|'[^']*'""", found[2])]
        + [found[3]] * bool(found[3] and found[1] != "directory")
    )
    if items == "[]":
        return "cts.trueQuery()"
    if found[1] == "directory":
        return f"cts.directoryQuery({items}, '{found[3] or 1}')"
    return f"cts.{'collection' if found[1] == 'collection' else 'document'}Query({items})"
