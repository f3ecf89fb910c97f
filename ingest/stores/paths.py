"""Gives each URI a path of its own inside a folder, for the files store and for exports."""

import re
import sqlite3
import unicodedata

import xxhash

SCHEMA = "CREATE TABLE IF NOT EXISTS paths(uri TEXT PRIMARY KEY, path TEXT, folded TEXT UNIQUE) WITHOUT ROWID"
ESCAPED = "%escaped"
# What some system cannot hold, or would take for another path: the same folder has to open on all three.
_UNFIT = re.compile(
    r"""[\0-\x1f<>:"|?*\\]|(?:^|/)(?:(?:con|prn|aux|nul|com\d|lpt\d)(?:\.[^/]*)?|%escaped|)(?:/|$)|[. ](?:/|$)""",
    re.IGNORECASE,
)
_MAX_NAME, _MAX_PATH, _MAX_FOLDERS = 255, 700, 10_000


class Paths:
    """Good for as long as no path is given back."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._folders: set[str] = set()

    def claim(self, uri: str, wanted: str) -> str:
        path = wanted.removeprefix("/")
        if not self._is_free(path):
            digest = xxhash.xxh3_128_hexdigest(uri.encode())
            path = f"{ESCAPED}/{digest}-{re.sub(r'[^A-Za-z0-9._-]', '_', uri)[-60:].rstrip('.')}"
        self._db.execute("INSERT INTO paths VALUES (?, ?, ?)", [uri, path, _fold(path)])
        return path

    def _is_free(self, path: str) -> bool:
        """Whether the path can be this URI's alone, also where letter case and accent forms count as equal."""
        if _UNFIT.search(path):
            return False
        encoded = path.encode()
        if len(encoded) > _MAX_NAME and (len(encoded) > _MAX_PATH or max(map(len, encoded.split(b"/"))) > _MAX_NAME):
            return False
        folded = folder = _fold(path)
        above = []
        while (folder := folder.rpartition("/")[0]) and folder not in self._folders:
            if self._db.execute("SELECT 1 FROM paths WHERE folded = ?", [folder]).fetchone():
                return False
            above.append(folder)
        taken = "SELECT 1 FROM paths WHERE folded = ?1 OR (folded > ?1 || '/' AND folded < ?1 || '0')"
        if self._db.execute(taken, [folded]).fetchone():
            return False
        if len(self._folders) < _MAX_FOLDERS:
            self._folders.update(above)
        return True


def _fold(path: str) -> str:
    return path.lower() if path.isascii() else unicodedata.normalize("NFD", path.upper().casefold())
