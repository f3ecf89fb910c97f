"""One quick pass over a source before it is cut: its hash, its size and a sample of its non-ASCII lines.

A failed checksum or a decompression bomb shows here, before any of the file is loaded.
"""

from collections.abc import Iterable

import xxhash
from msgspec import Struct

from ingest.readers.unpacking import Truncated

SAMPLE_BYTES = 1 << 16


class Survey(Struct):
    hash: str
    size: int
    start: bytes
    sample: bytes


def survey(blocks: Iterable[bytes], text: bool) -> Survey:
    digest, size, start, sample, open_line = xxhash.xxh3_128(), 0, b"", b"", False
    try:
        for block in blocks:
            digest.update(block)
            size += len(block)
            start += block[: 4096 - len(start)]
            if text and len(sample) < SAMPLE_BYTES and not block.isascii():
                lines = block.splitlines(keepends=True)
                # A character can lie across two blocks.
                sample += b"".join(line for i, line in enumerate(lines) if not line.isascii() or (open_line and not i))
                open_line = not lines[-1].isascii()
    except Truncated:
        pass
    return Survey(digest.hexdigest(), size, start, sample[:SAMPLE_BYTES])
