"""Paths, folders and globs to the sources they hold, in a fixed order."""

import functools
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse

from msgspec import structs

from ingest.errors import BadFile, UsageError
from ingest.readers.options import Reading
from ingest.readers.sources import Source, printable
from ingest.readers.unpacking import as_bad_file, check_expansion, open_archive

MAX_ARCHIVE_DEPTH = 4
_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}


def is_litter(name: str) -> bool:
    return (name.startswith((".", "~$")) and name not in (".", "..")) or name.lower() in _LITTER


def _listing(folder: str) -> list[str]:
    return sorted(filterfalse(is_litter, os.listdir(folder)))


class Walk:
    def __init__(self, paths: Sequence[str], hub: str, reading: Reading, wanted: Callable[[str], bool] = bool) -> None:
        """`wanted` chooses among the files by their paths."""
        self._wanted = wanted
        self.unwanted = 0
        # An import looks into its input before it walks it, and a folder or an archive may be very large.
        self._listing = functools.lru_cache(maxsize=4)(_listing)
        self._listed: tuple[Source, Sequence[Source]] | None = None
        self._hub = os.path.realpath(hub)
        self._bases = [os.path.join(os.path.dirname(path), "") for path in (os.path.abspath(hub), self._hub)]
        self._reading = reading
        self.roots: list[str] = []
        for path in paths:
            roots = [root for root in expand(path) if next(self._files(root, ()), None)]
            if not roots:
                hidden = "hidden files and the hub are left out"
                raise UsageError(f"no input matches {path}", hidden if os.path.exists(path) else "check the path")
            self.roots += roots

    def __iter__(self) -> Iterator[Source]:
        done: set[str] = set()
        for root in self.roots:
            if root not in done and not _reached_from(root, done):
                for source in self._files(root, (), done):
                    if self._reading.mlcp:
                        yield from self._as_mlcp(source, root)
                    elif source.fault or not self._is_archive(source):
                        yield source
                    else:
                        yield from self._entries(source)
            done.add(root)

    def files(self) -> Iterator[str]:
        return (source.path for root in self.roots for source in self._files(root, ()))

    def _files(self, path: str, above: tuple[str, ...], done: set[str] | None = None) -> Iterator[Source]:
        return self._among([(path, self._name(path))], above, done)

    def _among(
        self, named: Iterable[tuple[str, str]], above: tuple[str, ...], done: set[str] | None
    ) -> Iterator[Source]:
        for path, name in named:
            try:
                status = os.stat(path)
                if stat.S_ISREG(status.st_mode):
                    if self._wanted(path):
                        yield Source(path, name, status.st_size, status.st_mtime_ns)
                    else:
                        self.unwanted += 1
                elif not stat.S_ISDIR(status.st_mode):
                    yield Source(path, name, 0, fault="not a regular file; pipe it to - instead")
                elif (real := os.path.realpath(path)) != self._hub and real not in above:
                    yield from self._among(self._children(path, done), (*above, real), done)
            except OSError as error:
                yield Source(path, name, 0, fault=f"cannot be read: {error.strerror}")

    def _children(self, path: str, done: set[str] | None) -> Iterator[tuple[str, str]]:
        folder = os.path.join(path, "")
        stem = self._name(folder)
        names = self._listing(path)
        return ((folder + name, stem + printable(name)) for name in names if not (done and folder + name in done))

    def _name(self, path: str) -> str:
        named, real = self._bases
        base = named if path.startswith(named) else real if path.startswith(real) else ""
        return "/" + printable(path[len(base) :].replace(os.sep, "/").lstrip("/"))

    def _as_mlcp(self, source: Source, root: str) -> Iterable[Source]:
        from ingest.readers import mlcp

        return mlcp.sources(source, root, self._reading, self._entries)

    def _entries(self, source: Source) -> Sequence[Source]:
        if self._listed and self._listed[0] == source:
            return self._listed[1]
        found: list[Source] = []
        try:
            with as_bad_file():
                self._list(source, source.size, found, 0)
        except BadFile as error:
            return [structs.replace(source, fault=f"{error.cause}; {error.fix}")]
        self._listed = source, found
        return found

    def _is_archive(self, source: Source) -> bool:
        is_zip = ".zip" in source.name.lower() and source.extension == ".zip"
        return is_zip and self._reading.format not in ("binary", "archive") and not self._reading.mlcp

    def _list(self, archive: Source, packed: int, found: list[Source], unpacked: int) -> int:
        """Add the archive's entries to `found`, and their sizes to `unpacked`."""
        if len(archive.entries) >= MAX_ARCHIVE_DEPTH:
            raise BadFile(f"archives are nested more than {MAX_ARCHIVE_DEPTH} deep", "unpack it by hand")
        _, entries = open_archive(archive.path, archive.entries, archive.modified, self._reading.max_expansion)
        for entry, info in entries.items():
            name = info.filename.replace("\\", "/")
            if name.endswith("/") or any(map(is_litter, name.split("/"))):
                continue
            unpacked += info.file_size
            check_expansion(unpacked, packed, self._reading)
            name = f"{archive.name}/{printable(name.lstrip('/'))}"
            source = Source(archive.path, name, info.file_size, archive.modified, (*archive.entries, entry))
            if self._is_archive(source):
                unpacked = self._list(source, packed, found, unpacked)
            else:
                found.append(source)
        return unpacked


def expand(path: str) -> list[str]:
    path = os.path.expanduser(path)
    if os.path.lexists(path):
        return [os.path.abspath(path)]
    named = set(path.replace(os.sep, "/").split("/"))
    matches = sorted(glob.glob(path, recursive=True))
    return [os.path.abspath(m) for m in matches if not any(map(is_litter, set(m.split(os.sep)) - named))]


def _reached_from(path: str, roots: set[str]) -> bool:
    """Whether walking one of the roots has come by this path."""
    parent, name = os.path.split(path)
    return parent != path and not is_litter(name) and (parent in roots or _reached_from(parent, roots))


def roots_of(paths: Sequence[str]) -> list[str]:
    """Each path, or the folder above a glob's first wildcard."""
    literal = (
        p if os.path.lexists(p) or not glob.has_magic(p) else os.path.dirname(re.split(r"[*?\[]", p)[0]) for p in paths
    )
    return [os.path.abspath(os.path.expanduser(path)) for path in literal]
