"""Sorts URIs for SQLite's index: workers sort the entries of each batch, and the writer merges those of a commit.

An entry is a member of a JSON object, from a URI to its document's number, since one such object is the fastest way to
hand SQLite many rows. Only the writer knows how the numbers start, so an entry has a gap there.
"""

import functools
import operator
import tempfile
from bisect import bisect_left
from collections.abc import Generator, Iterator

import msgspec
from msgspec import Struct

# JSON text has neither of them.
_GAP, _BREAK = "\0", "\n"
_CHUNK_ENTRIES, _MIN_CHUNKS, _MAX_CHUNKS = 128, 128, 2048
_IN_MEMORY = 1 << 20


class Entries(Struct):
    """Those of one batch, sorted."""

    digits: int
    """So many at the end of a number count the batch's documents."""
    starts: list[str]
    """Each chunk's first entry, up to its gap."""
    chunks: list[bytes]


@functools.lru_cache(maxsize=8)
def _endings(digits: int, count: int) -> list[str]:
    return [f'":{_GAP}{index:0{digits}}' for index in range(count)]


def entries_of(uris: list[str], escaped: bool) -> Entries:
    """`escaped` says that JSON escapes a character of some URI."""
    texts = [msgspec.json.encode(uri)[1:-1].decode() for uri in uris] if escaped else uris
    digits = len(str(len(uris) - 1))
    entries = sorted(map(operator.add, texts, _endings(digits, 1 << len(uris).bit_length())))
    chunks = [_BREAK.join(entries[at : at + _CHUNK_ENTRIES]).encode() for at in range(0, len(uris), _CHUNK_ENTRIES)]
    return Entries(digits, [entry[: -digits - 1] for entry in entries[::_CHUNK_ENTRIES]], chunks)


class Merger:
    """The entries wait in a file, so a commit of any size takes little memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._chunks: list[tuple[str, int, int, int, int]] = []
        self._batches = self._highest = 0

    def add(self, entries: Entries, free: int) -> int:
        """Gives the number of the batch's first document: the next round one from `free` on."""
        unit: int = 10**entries.digits
        stem, offset = -(-free // unit), self._file.tell()
        self._file.write(b"".join(entries.chunks))
        for start, chunk in zip(entries.starts, entries.chunks):
            self._chunks.append((start, offset, len(chunk), stem, entries.digits))
            offset += len(chunk)
        self._batches, self._highest = self._batches + 1, stem * unit
        return self._highest

    def objects(self) -> Generator[str, None, None]:
        """All entries, sorted, in JSON objects. Those of one URI follow each other, the oldest first."""
        self._chunks.sort()
        step = max(_MIN_CHUNKS, min(self._batches, _MAX_CHUNKS))
        merged = self._merge(step)
        if len(self._chunks) <= step:
            yield from merged
            return
        from concurrent.futures import ThreadPoolExecutor

        # The next object is made while SQLite takes this one.
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, merged, "")
            while text := coming.result():
                coming = thread.submit(next, merged, "")
                yield text

    def _merge(self, step: int) -> Iterator[str]:
        # Numbers of one width sort as text.
        width, waiting = len(str(self._highest)), list[str]()
        for at in range(0, len(self._chunks), step):
            for _, offset, size, stem, digits in self._chunks[at : at + step]:
                self._file.seek(offset)
                waiting += self._file.read(size).decode().replace(_GAP, f"{stem:{width - digits}}").split(_BREAK)
            waiting.sort()
            following = self._chunks[at + step : at + step + 1]
            if ready := bisect_left(waiting, following[0][0]) if following else len(waiting):
                yield '{"' + ',"'.join(waiting[:ready]) + "}"
                del waiting[:ready]

    def close(self) -> None:
        self._file.close()
