"""MLCP archives: zips in which each document has an entry `URI.metadata` beside it. Entries are paired by name."""

import base64
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
from lxml import etree

from ingest import jsontext, xmltext
from ingest.errors import BadFile, BadRecord
from ingest.model import Batch, Context, Format, Permission, batch_of
from ingest.readers import stored
from ingest.readers.encoding import text_of
from ingest.readers.feed import Feed
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings
from ingest.readers.sources import Entry, Source
from ingest.readers.unpacking import as_bad_file, check_expansion, open_archive
from ingest.readers.uris import check_uri

ROOT, PERMISSION = "com.marklogic.contentpump.DocumentMetadata", "com.marklogic.xcc.ContentPermission"
METADATA, EXACT = ".metadata", "ingest"
_FORMATS: dict[str, Format] = {"XML": "xml", "JSON": "json", "TEXT": "text", "BINARY": "binary"}


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    reading = feed.reading
    if not (format := _FORMATS.get(re.sub(r".*-|\.zip$", "", source.name.upper().removesuffix(".ZIP")))):
        raise BadFile(
            "its name does not say what it holds", "an archive's name ends in -XML.zip, -JSON, -TEXT or -BINARY"
        )
    with as_bad_file():
        archive, entries = open_archive(source.path, source.entries, source.modified, reading.max_expansion)
        check_expansion(sum(info.file_size for info in entries.values()), source.size, reading)

    def read(entry: Entry) -> bytes:
        if entries[entry].file_size > reading.record_bytes:
            raise BadFile(*reading.too_large)
        with as_bad_file():
            return archive.read(entries[entry])

    waiting: list[Batch] = []
    size, naked = 0, []
    for entry, metadata in _pairs(list(entries)):
        if not metadata and entry[0].endswith((".naked", "/")):
            naked += [entry[0].removesuffix(".naked")] * (not entry[0].endswith("/"))
            continue
        fault = None
        try:
            waiting.append(_document(entry[0], format, read(entry), metadata and read(metadata), reading))
            size += len(waiting[-1].bodies[0]) + 200
        except (BadRecord, BadFile) as error:
            fault = BadRecord(f"{entry[0]!r}: {error.cause}", error.fix)
        feed.offset += entries[entry].compress_size
        if fault or size >= reading.piece_size:
            yield stored.pack(waiting)
            waiting, size = [], 0
        if fault:
            yield fault
    yield stored.pack(waiting)
    if naked:
        findings.notes.append(
            f"passed over the properties of {len(naked)} URIs that have no document: {', '.join(naked[:8])}"
        )


def _pairs(entries: list[Entry]) -> Iterator[tuple[Entry, Entry | None]]:
    """Each entry that is not another's metadata, with its own. Neighbours pair first, as a URI may end in .metadata."""
    metadata: dict[Entry, Entry] = {}
    for first, second in pairwise(entries):
        if first[0] == second[0] + METADATA and first not in metadata:
            metadata[second] = first
    free = set(entries).difference(metadata, metadata.values())
    for name, copy in sorted(free):
        if (name, copy) in free and (name + METADATA, copy) in free:
            metadata[name, copy] = name + METADATA, copy
            free.remove(metadata[name, copy])
    used = set(metadata.values())
    return ((entry, metadata.get(entry)) for entry in entries if entry not in used)


def _document(uri: str, format: Format, data: bytes, metadata: bytes | None, reading: Reading) -> Batch:
    check_uri(uri)
    if metadata is None and uri.endswith(METADATA):
        raise BadRecord("the archive has this metadata, but not its document", "export it again")
    if metadata is None and not (reading.mlcp and reading.mlcp.metadata_optional):
        raise BadRecord("the archive has no metadata for it", "set -archive_metadata_optional to load it without")
    body: Any = data if format == "binary" else text_of(data)
    if format == "json":
        body = jsontext.check(data).decode()
    elif format == "xml":
        element = xmltext.parse(data)
        body = xmltext.serialize(element) if re.match(r"\ufeff|\s|<\?xml\s", body) or "<!DOCTYPE" in body else body
    try:
        return batch_of(format, uri, body, None if metadata is None else _context(xmltext.parse(metadata)))
    except (ValueError, IndexError, etree.XPathError) as error:
        raise BadRecord(f"its metadata cannot be read: {error}", "export it again") from None


def _context(root: xmltext.Element) -> Context:
    for note in root.iter(etree.PI):
        if getattr(note, "target", None) == EXACT:
            return msgspec.convert(jsontext.decode(base64.b64decode(note.text or "")), Context)
    permissions = []
    for permission in root.iterfind(f"permissionsList/{PERMISSION}"):
        capability = permission.findall("capability")[0]
        # A capability that stood before is a path to that one.
        if reference := capability.get("reference"):
            capability = capability.findall(reference)[0]
        permissions.append(Permission(permission.findtext("role") or "", capability.findtext("name") or ""))
    return Context(
        [item.text or "" for item in root.iterfind("collectionsList/string")],
        {entry[0].text or "": entry[1].text or "" for entry in root.iterfind("meta/entry")},
        permissions,
        max(-(1 << 31), min(int(root.findtext("quality") or 0), (1 << 31) - 1)),
        root.findtext("properties"),
    )
