"""The TinyDB store. Rows are in the default table; origins are in one of their own, so that rows stay plain."""

import base64
import os
from collections.abc import Iterator
from itertools import count, starmap
from typing import Any

import msgspec
from tinydb import Storage, TinyDB

from ingest import jsontext
from ingest.errors import UsageError
from ingest.model import Context, Document, Origin, record_of, source_of
from ingest.stores import disk
from ingest.stores.memory import Held, MemoryStore, by_batch
from ingest.stores.shared import Shared

_ROWS, _ORIGINS = TinyDB.default_table_name, "_ingest"
_Bookkeeping = tuple[str, int, Origin, str | None]
# JSON has no raw NUL, so it can mark the gaps in a template.
_GAP = msgspec.Raw(b"\0")
_string = msgspec.json.encode


class AtomicStorage(Storage):
    """Replaces the file whole, and leaves rows as JSON text so that no number passes through a float."""

    def __init__(self, path: str, scratch: str) -> None:
        self._path, self._scratch = path, scratch

    def read(self) -> dict[str, dict[str, Any]]:
        if not os.path.exists(self._path):
            return {}
        with open(self._path, "rb") as file:
            return msgspec.json.decode(file.read() or b"{}", type=dict[str, dict[str, msgspec.Raw]])

    def write(self, data: dict[str, Any]) -> None:
        """A table may also be an iterator over the text of its members, in groups."""
        with disk.replacing(self._path, self._scratch) as file:
            for position, (name, table) in enumerate(data.items()):
                file.write(_ascii(b"%b%b:{" % (b"," if position else b"{", jsontext.dump(name))))
                for index, text in enumerate([jsontext.dump(table)[1:-1]] if isinstance(table, dict) else table):
                    file.writelines([b"," * bool(index), _ascii(text)])
                file.write(b"}")
            file.write(b"}")


def _ascii(text: bytes) -> bytes:
    """TinyDB opens its file in the system's encoding, so only ASCII reads the same everywhere."""
    return text if text.isascii() else jsontext.to_ascii(text)


class TinyDbStore(MemoryStore):
    seconds_per_document = 2e-6

    def __init__(self, path: str, scratch: str) -> None:
        super().__init__()
        self._db = TinyDB(path, scratch, storage=AtomicStorage)
        try:
            self._tables = self._db.storage.read() or {}
            self._load(self._tables.pop(_ROWS, {}), self._tables.pop(_ORIGINS, {}))
        except (msgspec.DecodeError, ValueError) as error:
            raise UsageError(f"not a TinyDB file of documents: {error}", "restore it, or move it away", path) from None

    def _load(self, rows: dict[str, msgspec.Raw], origins: dict[str, msgspec.Raw]) -> None:
        decode_row = msgspec.json.Decoder(jsontext.Row, float_hook=jsontext.number).decode
        decode_origin = msgspec.json.Decoder(dict[str, _Bookkeeping]).decode
        known = {uri: kept for table in origins.values() for uri, kept in decode_origin(table).items()}
        alike: dict[bytes, Shared] = {}
        for row in map(decode_row, rows.values()):
            stage, place, origin, properties = known.get(row.uri) or ("", 0, Origin(), None)
            if row.format == "json":
                body = jsontext.from_ascii(bytes(row.content))
            else:
                text = msgspec.json.decode(row.content, type=str)
                body = base64.b64decode(text) if row.format == "binary" else text.encode()
            context = Context(row.collections, row.metadata, row.permissions, row.quality, properties)
            files = {source_of(place): origin.file} if origin.file is not None else {}
            own = Shared(stage, row.format, "", "", context, origin.job, origin.step, files, "foreign")
            shared = alike.setdefault(jsontext.dump(own), own)
            self.held[row.uri] = Held(shared, row.uri, body, place, origin.line or 0)

    def commit(self) -> None:
        origins = iter([b'"1":{%b}' % b",".join(starmap(_origins, by_batch(self.held.values())))])
        self._db.storage.write({_ROWS: self._rows(), _ORIGINS: origins, **self._tables})  # type: ignore[dict-item]

    def _rows(self) -> Iterator[bytes]:
        numbers = count(1)
        for shared, items in by_batch(self.held.values()):
            head, tail, bodies = shared.head.encode(), shared.tail.encode(), [item.body for item in items]
            if shared.format == "binary":
                bodies = list(map(jsontext.dump, bodies))
            elif shared.format != "json":
                head, tail, bodies = b"", b"", [jsontext.dump((head + body + tail).decode()) for body in bodies]
            elif shared.shape == "foreign":
                bodies = list(map(jsontext.one_line, bodies))
            row = msgspec.structs.asdict(jsontext.row(Document("", "text", "", shared.context, Origin())))
            row |= {"uri": _GAP, "format": shared.format, "content": msgspec.Raw(head + b"\0" + tail)}
            template = b'"%d":' + _template(row)
            yield b",".join([template % (n, _string(i.uri), body) for i, body, n in zip(items, bodies, numbers)])


def _template(value: Any) -> bytes:
    """Its JSON as a format string, with a `%b` for each gap."""
    return jsontext.dump(value).replace(b"%", b"%%").replace(b"\0", b"%b")


def _origins(shared: Shared, items: list[Held]) -> bytes:
    stage, job, step, properties = shared.stage, shared.job, shared.step, shared.context.properties
    file = shared.files.get
    return jsontext.dump(
        {
            i.uri: (
                stage,
                i.place,
                (job, step, file(source_of(i.place)), record_of(i.place), i.line or None),
                properties,
            )
            for i in items
        }
    )[1:-1]
