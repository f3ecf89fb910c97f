"""A source's bytes, out of its archives and compression."""

import contextlib
import functools
import importlib
import os
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

from ingest.errors import BadFile
from ingest.readers.options import MEGABYTE, Reading
from ingest.readers.sources import Entry, Source

if TYPE_CHECKING:
    import zipfile

EXPANSION_FLOOR = 256 * MEGABYTE
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_archives: "weakref.WeakSet[zipfile.ZipFile]" = weakref.WeakSet()


class Truncated(BadFile):
    """The file ends early. What came before is intact."""


def check_expansion(unpacked: int, packed: int, reading: Reading) -> None:
    if unpacked > max(EXPANSION_FLOOR, packed * reading.max_expansion):
        raise BadFile(
            f"it unpacks to more than {reading.max_expansion} times its size",
            "if that is expected, raise --max-expansion",
        )


@contextlib.contextmanager
def as_bad_file() -> Iterator[None]:
    """Each decompressor has exceptions of its own, with no common base."""
    try:
        yield
    except BadFile:
        raise
    except EOFError:
        raise Truncated("the compressed file is truncated", "get a complete copy") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise BadFile(f"cannot be read: {error.strerror}", "check the file and its permissions") from None
        raise BadFile(f"damaged or unreadable: {error}", "get a sound copy, or unpack it by hand") from None


def _open_entry(source: Source, reading: Reading) -> IO[bytes]:
    archive, entries = open_archive(source.path, source.entries[:-1], source.modified, reading.max_expansion)
    if (entry := entries.get(source.entries[-1])) is None:
        raise BadFile("the archive no longer has this entry")
    if entry.flag_bits & 1:
        raise BadFile("the entry is encrypted", "unpack the archive with its password first")
    return archive.open(entry)


def blocks(source: Source, reading: Reading) -> Iterator[bytes]:
    """The unpacked bytes."""
    with as_bad_file(), contextlib.ExitStack() as stack:
        stream: IO[bytes]
        if source.entries:
            stream = stack.enter_context(_open_entry(source, reading))
        else:
            stream = stack.enter_context(open(source.path, "rb", buffering=0))
        codecs = source.unpackers
        for codec in codecs:
            stream = stack.enter_context(importlib.import_module(codec).open(stream))
        # read1 hands over what a truncated stream still holds, where read would raise and lose it.
        read = getattr(stream, "read1", stream.read)
        total, size = 0, MEGABYTE if codecs else min(MEGABYTE, source.size + 4096)
        while block := read(size):
            total += len(block)
            if codecs:
                check_expansion(total, os.path.getsize(source.path) if source.entries else source.size, reading)
            yield block


def content(source: Source, reading: Reading) -> list[bytes]:
    """All the blocks of a small source."""
    # The short way, which counts where there are many files. `blocks` knows what to say if it fails.
    try:
        if source.entries:
            with _open_entry(source, reading) as entry:
                data = entry.read(source.size + 1)
        else:
            descriptor = os.open(source.path, _READING)
            try:
                data = os.read(descriptor, source.size + 1)
            finally:
                os.close(descriptor)
        if len(data) == source.size:
            return [data]
    except Exception:
        pass
    return list(blocks(source, reading))


def spool(data: Iterable[bytes]) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.writelines(data)
    file.seek(0)
    return file


def seekable(source: Source, reading: Reading) -> str | IO[bytes]:
    """Zip and Parquet are read from their end, so a packed one is unpacked to a nameless file first."""
    return spool(blocks(source, reading)) if source.entries or source.compressed else source.path


@functools.lru_cache(maxsize=8)
def open_archive(
    path: str, entries: tuple[Entry, ...], modified: int, max_expansion: int
) -> tuple["zipfile.ZipFile", dict[Entry, "zipfile.ZipInfo"]]:
    """Cached, because an archive's directory would otherwise be read again for each entry."""
    import zipfile

    source = Source(path, entries[-1][0] if entries else path, os.path.getsize(path), modified, entries)
    archive = zipfile.ZipFile(seekable(source, Reading(max_expansion=max_expansion)))
    _archives.add(archive)
    found, counts = {}, dict[str, int]()
    for info in archive.infolist():
        found[info.filename, counts.setdefault(info.filename, 0)] = info
        counts[info.filename] += 1
    return archive, found


def _reopen_archives() -> None:
    """A forked worker would share each open archive's read position with its parent."""
    try:
        for archive in _archives:
            # One that was unpacked to a nameless file has a number there.
            archive.fp = open(archive.filename if isinstance(archive.filename, str) else "", "rb")  # noqa: SIM115
    except OSError:
        open_archive.cache_clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reopen_archives)
