"""A window on a stream of bytes, from which the cutters take pieces."""

import codecs
import re
from collections.abc import Iterable

from ingest.errors import BadFile, BadRecord
from ingest.readers.options import Reading

_LINE_END = re.compile(rb"\r\n?|\n")


def count_lines(data: bytes, start: int = 0, end: int | None = None) -> int:
    """Line ends, as an editor counts them."""
    count = data.count(b"\n", start, end)
    if data.find(b"\r", start, end) >= 0:
        count += data.count(b"\r", start, end) - data.count(b"\r\n", start, end)
    return count


class Feed:
    def __init__(self, blocks: Iterable[bytes], reading: Reading) -> None:
        self._blocks = iter(blocks)
        self._fault: BadFile | None = None
        self.reading = reading
        self.data = b""
        self.line = 1
        self.offset = 0
        self.ended = False

    def skip_bom(self) -> None:
        self.fill(3)
        self.data = self.data.removeprefix(codecs.BOM_UTF8)

    def fill(self, size: int) -> bool:
        """Grow the window to `size` bytes if the stream has them. Whether it grew.

        A truncated stream raises only when all that it held has been seen.
        """
        parts, have = [self.data], len(self.data)
        while have < size and not self.ended and not self._fault:
            try:
                block = next(self._blocks, None)
            except BadFile as fault:
                self._fault = fault
                break
            self.ended = block is None
            parts.append(block or b"")
            have += len(parts[-1])
        grew = have > len(self.data)
        self.data = b"".join(filter(None, parts))
        return grew

    def more(self) -> bool:
        """Grow the window for a record that does not end in it. False at the stream's end or the size limit."""
        if self.full:
            return False
        grew = self.fill(min(2 * len(self.data) + 1, self.reading.record_bytes + 1))
        if not grew and self._fault:
            raise BadFile(self._fault.cause, self._fault.fix, line=self.line)
        return grew

    @property
    def full(self) -> bool:
        return len(self.data) > self.reading.record_bytes

    def take(self, size: int, line_ends: int | None = None) -> bytes:
        """`line_ends` saves counting them again."""
        taken, self.data = self.data[:size], self.data[size:]
        self.line += count_lines(taken) if line_ends is None else line_ends
        self.line -= taken.endswith(b"\r") and self.data.startswith(b"\n")
        self.offset += len(taken)
        return taken

    def rest(self) -> bytes:
        """All that is left, as one record."""
        self.fill(self.reading.record_bytes + 1)
        if self.full:
            raise BadFile(*self.reading.too_large)
        self.more()
        return self.take(len(self.data))

    def whole_lines(self, size: int) -> int:
        """Where to cut for about `size` bytes of whole lines; 0 at the end. An overlong first line is dropped."""
        self.fill(size + 1)
        if self.ended and len(self.data) <= size:
            return len(self.data)
        start = max(self.data.rfind(b"\n", 0, size), self.data.rfind(b"\r", 0, size), 0)
        if (end := self.line_end(start)) is not None:
            return end
        error = BadRecord(*self.reading.too_large, line=self.line)
        while (end := self.line_end(0)) is None:
            self.take(len(self.data))
        self.take(end)
        raise error

    def line_end(self, start: int) -> int | None:
        """The offset after the next line end, or of the stream's end. None if it lies past the size limit."""
        while True:
            found = _LINE_END.search(self.data, start)
            if found and (found.end() < len(self.data) or found[0] != b"\r"):
                return found.end() if found.start() - start <= self.reading.record_bytes or not start else None
            if not self.more():
                return None if self.full and not found else len(self.data)
