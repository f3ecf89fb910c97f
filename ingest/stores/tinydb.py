"""The TinyDB store. Rows are in the default table; origins are in one of their own, so that rows stay plain."""

import base64
import os
from typing import Any

import msgspec
from tinydb import Storage, TinyDB

from ingest import jsontext
from ingest.errors import UsageError
from ingest.model import Context, Document, Format, Origin, Permission
from ingest.stores import disk
from ingest.stores.memory import Held, MemoryStore

_ROWS, _ORIGINS = TinyDB.default_table_name, "_ingest"
_Bookkeeping = tuple[str, int, Origin, str | None]


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    uri: str
    format: Format
    content: msgspec.Raw
    collections: list[str] = []
    metadata: dict[str, Any] = {}
    permissions: list[Permission] = []
    quality: int = 0


class AtomicStorage(Storage):
    """Replaces the file whole, and leaves rows as JSON text so that no number passes through a float."""

    def __init__(self, path: str, scratch: str) -> None:
        self._path, self._scratch = path, scratch

    def read(self) -> dict[str, dict[str, Any]]:
        if not os.path.exists(self._path):
            return {}
        with open(self._path, "rb") as file:
            return msgspec.json.decode(file.read() or b"{}", type=dict[str, dict[str, msgspec.Raw]])

    def write(self, data: dict[str, dict[str, Any]]) -> None:
        text = jsontext.dump(data)
        with disk.replacing(self._path, self._scratch) as file:
            # TinyDB opens its file in the system's encoding, so only ASCII reads the same everywhere.
            file.write(text if text.isascii() else jsontext.to_ascii(text))


class TinyDbStore(MemoryStore):
    seconds_per_document = 4e-6

    def __init__(self, path: str, scratch: str) -> None:
        super().__init__()
        self._db = TinyDB(path, scratch, storage=AtomicStorage)
        try:
            self._tables = self._db.storage.read() or {}
            self._load(self._tables.pop(_ROWS, {}), self._tables.pop(_ORIGINS, {}))
        except (msgspec.DecodeError, ValueError) as error:
            raise UsageError(f"not a TinyDB file of documents: {error}", "restore it, or move it away", path) from None

    def _load(self, rows: dict[str, msgspec.Raw], origins: dict[str, msgspec.Raw]) -> None:
        decode_row = msgspec.json.Decoder(_Row, float_hook=jsontext.number).decode
        decode_origin = msgspec.json.Decoder(dict[str, _Bookkeeping]).decode
        known = {uri: kept for table in origins.values() for uri, kept in decode_origin(table).items()}
        for row in map(decode_row, rows.values()):
            stage, place, origin, properties = known.get(row.uri) or ("", 0, Origin(), None)
            content: Any
            if row.format == "json":
                content = jsontext.from_ascii(bytes(row.content).decode())
            else:
                content = msgspec.json.decode(row.content, type=str)
                content = base64.b64decode(content) if row.format == "binary" else content
            context = Context(row.collections, row.metadata, row.permissions, row.quality, properties)
            self.held[row.uri] = Held(Document(row.uri, row.format, content, context, origin), stage, place)

    def commit(self) -> None:
        held = self.held
        rows = {str(number): jsontext.row(item.document) for number, item in enumerate(held.values(), 1)}
        origins = {u: (h.stage, h.place, h.document.origin, h.document.context.properties) for u, h in held.items()}
        self._db.storage.write({_ROWS: rows, _ORIGINS: {"1": origins}, **self._tables})
