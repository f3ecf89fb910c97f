"""The files store: each document is a file at its URI, and a SQLite catalog keeps the rest.

Many files cannot change at once, so a commit goes to the catalog first, contents included. The files are written from
there, and only then does the catalog drop its copy. A commit that a crash cut short is finished by the next one.
"""

import contextlib
import os
from collections.abc import Collection
from itertools import starmap
from typing import Any

from ingest import jsontext
from ingest.delivery import Pack
from ingest.errors import IngestError, UsageError
from ingest.model import Batch, Document
from ingest.stores import paths
from ingest.stores.shared import Shared
from ingest.stores.sqlite.layout import SCHEMA
from ingest.stores.sqlite.reading import PACK
from ingest.stores.sqlite.writing import SqliteStore
from ingest.stores.tree import write_tree

_CLAIMS = 50_000
_CATALOG = f""";
{paths.SCHEMA};
CREATE TABLE IF NOT EXISTS unwritten(first INTEGER);
CREATE TABLE IF NOT EXISTS unlinked(uri TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS unlink AFTER DELETE ON uris BEGIN INSERT OR IGNORE INTO unlinked VALUES (old.uri); END
"""


class FilesStore(SqliteStore):
    def __init__(self, catalog: str, root: str, scratch: str) -> None:
        if not os.path.exists(catalog) and os.path.isdir(root) and os.listdir(root):
            raise UsageError("this folder holds files that ingest did not write", "choose another --hub", root)
        os.makedirs(os.path.dirname(catalog), exist_ok=True)
        super().__init__(catalog, schema=SCHEMA + _CATALOG)
        self._root, self._scratch = root, scratch

    def settle(self, withdrawn: Collection[int]) -> int:
        first = self._first
        replaced = super().settle(withdrawn)
        if first is not None:
            self.db.execute("INSERT INTO unwritten VALUES (?)", [first])
            new = self.db.execute(
                "SELECT j.atom, substr(p.places, 8 * j.key + 1, 8) FROM packs p, json_each(p.uris) j"
                " WHERE p.id >= ? AND j.atom NOT NULL AND j.atom NOT IN (SELECT uri FROM paths)",
                [first],
            )
            # In input order, so that the same URI wins a clash however the input was cut.
            uris = [uri for uri, _ in sorted(new, key=lambda row: row[1][::-1])]
            for start in range(0, len(uris), _CLAIMS):
                paths.claim(self.db, uris[start : start + _CLAIMS], uris[start : start + _CLAIMS])
        return replaced

    def commit(self) -> None:
        super().commit()
        self._begin()
        self._unlink()
        self._write()
        super().commit()

    def _unlink(self) -> None:
        gone = "uri IN (SELECT uri FROM unlinked) AND uri NOT IN (SELECT uri FROM uris)"
        for (path,) in self.db.execute(f"SELECT path FROM paths WHERE {gone}"):
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(self._root, path))
            with contextlib.suppress(OSError):
                while path := path.rpartition("/")[0]:
                    os.rmdir(os.path.join(self._root, path))
        self.db.execute(f"DELETE FROM paths WHERE {gone}")
        self.db.execute("DELETE FROM unlinked")

    def _write(self) -> None:
        waiting = "id >= (SELECT min(first) FROM unwritten) AND bodies NOT NULL"
        own_paths = "SELECT json_group_object(uri, o.path) FROM json_each(p.uris) CROSS JOIN paths o ON uri = atom"
        rows = self.db.execute(f"SELECT batch, ({own_paths}), {PACK} FROM packs p WHERE {waiting}")
        write_tree(self._root, self._scratch, starmap(self._files, rows))
        self.db.execute(f"UPDATE packs SET bodies = NULL WHERE {waiting}")
        self.db.execute("DELETE FROM unwritten")

    def _files(self, batch: int, own_paths: str, *fields: Any) -> dict[str, bytes]:
        pack, path_of = Pack(*fields), jsontext.decode(own_paths)
        found = self._shared(batch).batch(pack.uri_list(), pack.body_list())
        return {path_of[uri]: content for uri, content in zip(found.uris, found.encoded()) if uri}

    def _batch(self, shared: Shared, uris: list[str], bodies: list[Any]) -> Batch:
        contents = [self._content(shared, uri, body) for uri, body in zip(uris, bodies)]
        return Batch(shared.format, uris, contents, range(len(uris)), shared.context)

    def _document(self, batch: int, uri: str, body: bytes | None, origin: bytes) -> Document:
        document = super()._document(batch, uri, b"", origin)
        content = self._content(self._shared(batch), uri, body)
        document.content = content if document.format == "binary" else content.decode()
        return document

    def _content(self, shared: Shared, uri: str, body: bytes | None) -> bytes:
        if body is not None:
            return shared.head.encode() + body + shared.tail.encode()
        path = os.path.join(self._root, self.db.execute("SELECT path FROM paths WHERE uri = ?", [uri]).fetchone()[0])
        try:
            with open(path, "rb") as file:
                content = file.read()
            if shared.format != "binary":
                content.decode()
        except (OSError, UnicodeDecodeError) as error:
            raise IngestError(f"the document {uri} cannot be read: {error}", "import it again", path) from None
        return content
