"""The CSV grammar: where cells and rows end.

A quote opens a cell only at the cell's start, and closes it only before a delimiter or line end. An opening quote that
is never closed that way spoils its own line and nothing else. Libraries either swallow the following rows or stop.
"""

import functools
import re
from itertools import pairwise
from typing import NamedTuple

from ingest.readers.encoding import DAMAGE, MARK_DAMAGE
from ingest.readers.feed import Feed, count_lines
from ingest.readers.options import Reading

# UTF-8 never uses these bytes, so they can mark structure inside the text.
CELL, ROW, _QUOTED, BAD_QUOTE = b"\xff", b"\xfe", b"\xfd", b"\xfb"
EMPTY_ROW, SWALLOWED = b"\xfa", b"\xf9"
MARKS = CELL + ROW + BAD_QUOTE + EMPTY_ROW + SWALLOWED + DAMAGE
_PLAIN = bytes.maketrans(b"\t" + ROW, b" " + CELL)
_PADDING = re.compile(rb"(?:(?<![ \t])[ \t]++)?([\xfe\xff])[ \t]*+")


class Rows(NamedTuple):
    size: int
    records: int
    empty: int
    line_ends: int | None = None


class Grammar:
    def __init__(self, delimiter: str, quotes: bool, trims: bool) -> None:
        """`trims` is MLCP's way: white space around a cell does not count, and only blank lines are empty rows."""
        self._trims = trims
        self.delimiter = delimiter.encode()
        d = re.escape(self.delimiter)
        space = rb"[ \t]".replace(rb"\t", b"") if "\t" in delimiter else rb"[ \t]"
        # A lookbehind has a fixed width, so each amount of padding needs its own.
        pads = [space * n for n in range(17 if trims else 1)]
        starts = b"|".join(rb'(?<=%b%b")|(?<=%b")(?<![^\r\n]%b")' % (d, pad, pad, pad) for pad in pads)
        opening = b'"(?:%b)' % starts if quotes else rb"(?!)"
        after = space + b"*+" if trims and delimiter != " " else b""
        # A cell such as "Jaws" (1975) is text as it stands: its quotes pair up, and hide no delimiter.
        plain = rb'(?:(?!%b)[^"\n\xfd])*+' % d
        self._opening = re.compile(
            opening + rb'(?!%b"(?:%b"%b")*+ *+(?!%b|\n)%b(?:%b|\n))' % (plain, plain, plain, d, plain, d)
        )
        # Neighbouring quoted cells with no quote inside are one match, as some files quote every cell.
        self._joint = b'"%b"' % self.delimiter
        run = rb'([^"]*+(?:(?:""[^"]*+)++|(?:"%b"[^"]*+(?="))*))' % d
        self._quoted = re.compile(opening + run + rb'"(?=%b(?:%b|[\r\n]|\Z))' % (after, d))
        self._quoted_or_open = re.compile(opening + run + rb'(?:"(?=%b(?:%b|[\r\n]))|\Z)' % (after, d))
        self._empty_row = re.compile(rb"\n(?:%b|[ \t\x1a])*+(?=\n)" % (b" " if trims else d))

    def next_rows(self, feed: Feed, size: int) -> Rows:
        """About `size` bytes of whole rows."""
        end = feed.whole_lines(size)
        while True:
            final = feed.ended and end == len(feed.data)
            parts = _split(self._quoted if final else self._quoted_or_open, feed.data[:end])
            if final or len(parts) == 1 or parts[-1]:
                break
            # The last quoted cell runs on. Leave its row for later, or read on if it is the only one.
            start = end
            while parts and (start == end or not count_lines(parts[-1])):
                start -= len(parts.pop()) + (len(parts.pop()) + 2 - (start == end) if parts else 0)
            if parts:
                kept = max(parts[-1].rfind(b"\n"), parts[-1].rfind(b"\r")) + 1
                end, parts[-1] = start - len(parts[-1]) + kept, parts[-1][:kept]
                break
            feed.fill(min(2 * end, feed.reading.record_bytes))
            further = feed.line_end(max(end, min(2 * end, len(feed.data) - 2)))
            if further is None or end > feed.reading.record_bytes:
                return Rows(feed.line_end(0) or end, 1, 0)
            end = further
        outline = _lines(b"q".join(parts[::2]))
        empty = len(self._empty_row.findall(b"\n" + outline))
        rows = outline.count(b"\n")
        # The last row of a file may lack its line end.
        return Rows(end, rows - empty, empty, None if final else rows + count_lines(b"q".join(parts[1::2])))

    def mark(self, data: bytes, has_empty_rows: bool = True) -> bytes:
        """Whole rows without their quoting, CELL between cells and ROW after each row; odd rows get a mark more."""
        if not data.isascii():
            data = data.decode("utf-8", MARK_DAMAGE).encode("utf-8", "surrogateescape")
        parts = _split(self._quoted, data)
        outline = _lines(_QUOTED.join(parts[::2]))
        if b'"' in outline:
            outline = self._opening.sub(BAD_QUOTE, outline)
        if has_empty_rows:
            outline = self._empty_row.sub(b"\n" + EMPTY_ROW, b"\n" + outline)[1:]
        if len(self.delimiter) == 1:
            outline = outline.translate(bytes.maketrans(self.delimiter + b"\n", CELL + ROW))
        else:
            outline = outline.replace(self.delimiter, CELL).replace(b"\n", ROW)
        if self._trims and (
            b" " + CELL in (plain := outline.translate(_PLAIN)) or CELL + b" " in plain or plain[:1] == b" "
        ):
            outline = _PADDING.sub(rb"\1", ROW + outline)[1:]
        if len(parts) == 1:
            return outline
        joint = self._joint
        insides = [
            text.replace(joint, CELL) if text.startswith(joint, text.find(b'"')) else text.replace(b'""', b'"')
            for text in parts[1::2]
        ]
        return outline.replace(b"%", b"%%").replace(_QUOTED, b"%b") % tuple(insides)

    def mark_swallowed(self, text: bytes, width: int) -> bytes:
        """An unclosed quote and a later inch mark make one valid row of several. Rows of that look get a mark."""
        for line_end in (b"\n", b"\r") if width > 1 else ():
            ends, done = [0], 0
            while (at := text.find(line_end, done)) >= 0:
                start, done = text.rfind(ROW, 0, at) + 1, text.find(ROW, at)
                if text.count(self.delimiter, start, done) >= width - 1 and self._is_rows(text[start:done], width):
                    ends.append(done)
            text = SWALLOWED.join(text[start:end] for start, end in pairwise([*ends, len(text)]))
        return text

    def _is_rows(self, row: bytes, width: int) -> bool:
        """Prose and addresses have a space after a comma, and whoever doubles quotes also closes them."""
        [cell, *others] = [cell for cell in row.split(CELL) if count_lines(cell)]
        if others or not cell[-1:].isdigit() or b'"' in cell or self.delimiter + b" " in cell:
            return False
        lines = [line.split(CELL) for line in row.replace(self.delimiter, CELL).splitlines()]
        alike = {(len(cells), bool(cells[0]), cells[0].isdigit()) for cells in lines}
        return len(lines) * width > 4 and alike in ({(width, True, True)}, {(width, True, False)})


def _split(quoted: re.Pattern[bytes], data: bytes) -> list[bytes]:
    """Unquoted text and the insides of quoted cells, in turn."""
    return quoted.split(data) if b'"' in data else [data]


def _lines(text: bytes) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


_cached = functools.lru_cache(maxsize=32)(Grammar)


def grammar(delimiter: str, reading: Reading) -> Grammar:
    return _cached(delimiter, not reading.no_quotes, reading.mlcp is not None)
