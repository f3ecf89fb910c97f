"""Standard input as a source. It is copied to a file first, since a source is read more than once."""

import os
import shutil
import sys

import msgspec

from ingest import jsontext
from ingest.errors import UsageError
from ingest.readers import encoding
from ingest.readers.options import InputFormat, Reading
from ingest.readers.sources import FORMATS, STDIN, Source, extension
from ingest.readers.uris import template_parts


def check(reading: Reading, paths: list[str]) -> None:
    if len(paths) > 1:
        raise UsageError("standard input cannot be imported together with files", "run two imports")
    if reading.uri is None:
        raise UsageError("standard input has no path to make URIs from", "add --uri, such as --uri '/orders/{id}.json'")


def capture(folder: str, reading: Reading) -> tuple[Source, InputFormat | None]:
    """The source, and the format that its start and the URI suggest."""
    path = os.path.join(folder, "stdin")
    with open(path, "w+b") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        size = file.tell()
        file.seek(0)
        start = file.read(1 << 20)
    return Source(path, STDIN, size), _format(start, reading)


def _format(start: bytes, reading: Reading) -> InputFormat | None:
    uri = reading.uri or ""
    has_fields, named = len(template_parts(uri)) > 1, FORMATS.get(extension(uri))
    if not has_fields and named is None:
        return None
    if start.startswith(b"PAR1"):
        return "parquet"
    text = start.decode(reading.encoding or encoding.detect(start[:4096], b""), "replace").lstrip("\ufeff \t\r\n")
    if text.startswith("<"):
        return "xml"
    if not text.startswith(("{", "[")):
        return "csv" if has_fields or named == "csv" else named
    lines = [line for line in text.splitlines()[:100] if line.strip()]
    if text.startswith("{") and len(lines) > 1 and not reading.record:
        try:
            jsontext.validate(text)
        except (msgspec.DecodeError, RecursionError):
            return "jsonl" if lines[1].startswith("{") or lines[0].rstrip().endswith("}") else "json"
    return "json"
