"""Each document as a file, in a folder or in zips."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from ingest.exporting import Export
from ingest.exporting.zips import Zips
from ingest.stores import paths

_AROUND_PATH = re.compile(r"^[a-z][\w+.-]*://[^/]*|[?#].*")


def _bytes(format: str, content: str | bytes, export: Export) -> bytes:
    if isinstance(content, bytes):
        return content
    if export.indent and format == "json":
        content = msgspec.json.format(content)
    elif export.indent and format == "xml":
        from ingest import xmltext

        content = xmltext.indented(content)
    encoding = export.encoding or "utf-8"
    if format == "xml" and encoding != "utf-8":
        content = f'<?xml version="1.0" encoding="{encoding}"?>\n{content}'
    return content.encode(encoding)


def _files(export: Export) -> Iterator[tuple[str, str, bytes]]:
    """Format, path and content. The paths that are taken are kept on disk, so memory stays flat."""
    with contextlib.closing(sqlite3.connect("")) as db:
        db.execute(paths.SCHEMA)
        for batch in export.batches():
            files = {}
            for uri, content in zip(batch.uris, batch.contents()):
                try:
                    files[uri] = _bytes(batch.format, content, export)
                except UnicodeEncodeError as error:
                    export.fail(uri, f"{error.encoding} has no {error.object[error.start]!r}")
            wanted = [unquote(_AROUND_PATH.sub("", uri)) for uri in files] if export.decode_uris else list(files)
            for (uri, data), path in zip(files.items(), paths.claim(db, list(files), wanted)):
                if path.startswith(paths.ESCAPED):
                    export.tell(f"{uri}: has no safe path of its own, so it is at {path}")
                yield batch.format, path, data
                export.exported += 1


def write_files(export: Export) -> None:
    made = None
    for _, path, data in _files(export):
        if (folder := os.path.dirname(path)) != made:
            os.makedirs(os.path.join(export.folder or "", made := folder), exist_ok=True)
        with export.create(path) as file:
            file.write(data)


def write_zip(export: Export) -> None:
    with Zips(export) as zips:
        for format, path, data in _files(export):
            zips.add(format, {path: data})
