"""Where MLCP reads differently: which files it takes, their formats, and their URIs."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import structs

from ingest import jsontext
from ingest.errors import UsageError
from ingest.markup import NAME_PART, NAME_START
from ingest.readers import uris
from ingest.readers.options import InputFormat, Mlcp, Reading
from ingest.readers.sources import Source, extension

_FORMATS: dict[str, InputFormat] = {
    ".json": "json",
    **dict.fromkeys([".xml", ".xhtml", ".xsl", ".xslt", ".xsd", ".svg", ".rdf"], "xml"),
    **dict.fromkeys([".txt", ".html", ".htm", ".csv", ".tsv", ".css", ".js", ".sjs", ".xqy", ".md"], "text"),
}


def sources(
    source: Source, root: str, reading: Reading, entries: Callable[[Source], Sequence[Source]]
) -> Iterator[Source]:
    mlcp = reading.mlcp or Mlcp()
    try:
        if mlcp.pattern and not re.fullmatch(uris.from_java(mlcp.pattern), os.path.basename(source.path)):
            return
    except re.error as error:
        raise UsageError(f"-input_file_pattern is invalid: {error}", "it is a regex, such as '.*\\.xml'") from None
    if any(name.startswith("_") for name in source.path[len(root) :].split(os.sep)):
        if not source.size:
            return
        source.fault = (
            "MLCP leaves out names that start with _; name it outright, or exclude it with -input_file_pattern"
        )
    source.codecs = ["gzip"] * (mlcp.codec == "gzip")
    before = 0
    for found in entries(source) if mlcp.codec == "zip" and not source.fault else [source]:
        found = structs.replace(found, codecs=source.codecs, before=before)
        if mlcp.documents:
            found.kind = _FORMATS.get(extension(uris.rewritten([uris.document_path(found)], reading)[0]), "binary")
        elif mlcp.generate and found.entries:
            from ingest.readers.pieces import pieces

            before += sum(len(piece.numbers) for piece in pieces(found, reading))
        yield found


def first_member(body: bytes, name: str) -> str | None:
    """The first with this name, breadth first, if it is a string or a number."""
    waiting: deque[Any] = deque([msgspec.json.Decoder(float_hook=str).decode(body)])
    while waiting:
        value = waiting.popleft()
        if isinstance(value, dict) and name in value:
            return str(value[name]) if type(value[name]) in (str, int) else None
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return None


def column_names(names: list[str]) -> list[str]:
    """As element names. A colon goes too: no prefix is declared, so the XML could not be parsed."""

    def legal(name: str) -> str:
        return ("" if re.match(f"[{NAME_START}]", name) else "_") + re.sub(f"[^{NAME_PART}]", "_", name)

    return [name if re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) else legal(name) for name in names]


def without_nulls(body: bytes) -> bytes:
    return jsontext.dump(
        {k: v for k, v in msgspec.json.decode(body, type=dict[str, msgspec.Raw]).items() if bytes(v) != b"null"}
    )
