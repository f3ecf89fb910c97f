"""The files store: each document is a file at its URI, and a SQLite catalog keeps the rest.

Many files cannot change at once, so a commit goes to the catalog first, contents included. The files are written from
there, and only then does the catalog drop its copy. A commit that a crash cut short is finished by the next one.
"""

import contextlib
import os
import re
import unicodedata
from collections.abc import Collection
from typing import Any

import xxhash

from ingest.errors import IngestError, UsageError
from ingest.model import Batch
from ingest.stores import disk
from ingest.stores.sqlite import SCHEMA, Shared, SqliteStore

_CATALOG = """;
CREATE TABLE IF NOT EXISTS paths(uri TEXT PRIMARY KEY, path TEXT, folded TEXT UNIQUE) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unwritten(first INTEGER);
CREATE TABLE IF NOT EXISTS unlinked(uri TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS unlink AFTER DELETE ON uris BEGIN INSERT OR IGNORE INTO unlinked VALUES (old.uri); END
"""
ESCAPED = "%escaped"
# What some system cannot hold, or would take for another path: the same hub has to open on all three.
_UNFIT = re.compile(
    r"""[\0-\x1f<>:"|?*\\]|(?:^|/)(?:(?:con|prn|aux|nul|com\d|lpt\d)(?:\.[^/]*)?|%escaped|)(?:/|$)|[. ](?:/|$)""",
    re.IGNORECASE,
)
_MAX_NAME, _MAX_PATH = 255, 700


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
            folders: set[str] = set()
            for (uri,) in self.db.execute(new, [first]).fetchall():
                path = uri.removeprefix("/")
                if not self._is_free(path, folders):
                    digest = xxhash.xxh3_128_hexdigest(uri.encode())
                    path = f"{ESCAPED}/{digest}-{re.sub(r'[^A-Za-z0-9._-]', '_', uri)[-60:].rstrip('.')}"
                self.db.execute("INSERT INTO paths VALUES (?, ?, ?)", [uri, path, _fold(path)])
        return replaced

    def _is_free(self, path: str, folders: set[str]) -> bool:
        """Whether the path can be this URI's alone, also where letter case and accent forms count as equal."""
        if _UNFIT.search(path):
            return False
        encoded = path.encode()
        if len(encoded) > _MAX_NAME and (len(encoded) > _MAX_PATH or max(map(len, encoded.split(b"/"))) > _MAX_NAME):
            return False
        folded = folder = _fold(path)
        above = []
        while (folder := folder.rpartition("/")[0]) and folder not in folders:
            if self.db.execute("SELECT 1 FROM paths WHERE folded = ?", [folder]).fetchone():
                return False
            above.append(folder)
        taken = "SELECT 1 FROM paths WHERE folded = ?1 OR (folded > ?1 || '/' AND folded < ?1 || '0')"
        if self.db.execute(taken, [folded]).fetchone():
            return False
        folders.update(above)
        return True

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
            with open(temporary, "wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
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


def _fold(path: str) -> str:
    return path.lower() if path.isascii() else unicodedata.normalize("NFD", path.upper().casefold())
