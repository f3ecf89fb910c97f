"""Gives each URI a path of its own inside a folder, for the files store and for exports."""

import re
import sqlite3
import unicodedata

import xxhash

from ingest import jsontext

SCHEMA = "CREATE TABLE IF NOT EXISTS paths(uri TEXT PRIMARY KEY, path TEXT, folded TEXT UNIQUE) WITHOUT ROWID"
ESCAPED = "%escaped"
# What some system cannot hold, or would take for another path: the same folder has to open on all three.
_UNFIT = [
    re.compile(r"""[\0-\x1f<>:"|?*\\]"""),
    re.compile(r"/(?:(?<=[. ]/)|(?:(?:con|prn|aux|nul|com\d|lpt\d)(?:\.[^/]*)?|%escaped|)/)", re.IGNORECASE),
]
_MAX_NAME, _MAX_PATH = 255, 700


def claim(db: sqlite3.Connection, uris: list[str], wanted: list[str]) -> list[str]:
    """The earlier of two that clash gets the path it wants."""
    paths = [path.removeprefix("/") for path in wanted]
    if not _are_free(db, paths):
        if half := len(uris) // 2:
            return claim(db, uris[:half], wanted[:half]) + claim(db, uris[half:], wanted[half:])
        digest = xxhash.xxh3_128_hexdigest(uris[0].encode())
        paths = [f"{ESCAPED}/{digest}-{re.sub(r'[^A-Za-z0-9._-]', '_', uris[0])[-60:].rstrip('.')}"]
    rows = jsontext.dump({uri: (path, _fold(path)) for uri, path in zip(uris, paths)}).decode()
    columns = "key, json_extract(value, '$[0]'), json_extract(value, '$[1]')"
    db.execute(f"INSERT INTO paths SELECT {columns} FROM json_each(?) ORDER BY 1", [rows])
    return paths


def _are_free(db: sqlite3.Connection, paths: list[str]) -> bool:
    """Whether each path can be one URI's alone, also where letter case and accent forms count as equal."""
    joined = f"/{'/'.join(paths)}/"
    if paths and any(pattern.search(joined) for pattern in _UNFIT):
        return False
    for encoded in (path.encode() for path in paths if len(path) > _MAX_NAME // 4):
        if len(encoded) > _MAX_PATH or max(map(len, encoded.split(b"/"))) > _MAX_NAME:
            return False
    files = set(map(_fold, paths))
    folders, level = set[str](), files
    while level := {path.rpartition("/")[0] for path in level} - folders - {""}:
        folders |= level
    if len(files) < len(paths) or not files.isdisjoint(folders):
        return False
    taken = """SELECT 1 FROM json_each(?) CROSS JOIN paths ON folded = atom UNION ALL
        SELECT 1 FROM json_each(?) CROSS JOIN paths ON folded > atom || '/' AND folded < atom || '0' LIMIT 1"""
    return not db.execute(taken, [jsontext.dump(names).decode() for names in (files | folders, files)]).fetchone()


def _fold(path: str) -> str:
    return path.lower() if path.isascii() else unicodedata.normalize("NFD", path.upper().casefold())
