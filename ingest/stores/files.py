"""The files store: each document is a file at its URI, and a SQLite catalog keeps the rest.

Many files cannot change at once, so a commit goes to the catalog first, contents included. The files are written from
there, and only then does the catalog drop its copy. A commit that a crash cut short is finished by the next one.
"""

import contextlib
import os
from collections.abc import Collection
from typing import Any

from ingest.errors import IngestError, UsageError
from ingest.model import Batch
from ingest.stores import disk, paths
from ingest.stores.sqlite import SCHEMA, Shared, SqliteStore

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
        super().__init__(catalog, SCHEMA + _CATALOG)
        self._root, self._scratch = root, scratch

    def settle(self, withdrawn: Collection[int]) -> int:
        first = self._first
        replaced = super().settle(withdrawn)
        if first is not None:
            self.db.execute("INSERT INTO unwritten VALUES (?)", [first])
            new = "SELECT uri FROM bodies WHERE id >= ? AND uri NOT IN (SELECT uri FROM paths) ORDER BY place, id"
            claims = paths.Paths(self.db)
            for (uri,) in self.db.execute(new, [first]).fetchall():
                claims.claim(uri, uri)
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
        waiting = "id >= (SELECT min(first) FROM unwritten) AND body IS NOT NULL"
        temporary = os.path.join(self._scratch, f"{os.getpid()}-document")
        written, folders = [], set()
        rows = self.db.execute(
            f"SELECT batch, uri, body, path FROM bodies CROSS JOIN paths USING (uri) WHERE {waiting}"
        )
        for batch, uri, body, path in rows:
            content = self._content(self._shared(batch), uri, body)
            target = f"{self._root}/{path}"
            if (folder := target.rpartition("/")[0]) not in folders:
                os.makedirs(folder, exist_ok=True)
                folders.add(folder)
            disk.write(temporary, content.encode() if isinstance(content, str) else content)
            os.replace(temporary, target)
            written.append(target)
        disk.sync(self._root, written)
        self.db.execute(f"UPDATE bodies SET body = NULL WHERE {waiting}")
        self.db.execute("DELETE FROM unwritten")

    def _batch(self, shared: Shared, uris: list[str], bodies: list[Any]) -> Batch:
        contents = [self._content(shared, uri, body) for uri, body in zip(uris, bodies)]
        return Batch(shared.format, uris, contents, range(len(uris)), shared.context)

    def _content(self, shared: Shared, uri: str, body: Any) -> str | bytes:
        if body is not None:
            return super()._content(shared, uri, body)
        path = os.path.join(self._root, self.db.execute("SELECT path FROM paths WHERE uri = ?", [uri]).fetchone()[0])
        try:
            with open(path, "rb") as file:
                return file.read() if shared.format == "binary" else file.read().decode()
        except (OSError, UnicodeDecodeError) as error:
            raise IngestError(f"the document {uri} cannot be read: {error}", "import it again", path) from None
