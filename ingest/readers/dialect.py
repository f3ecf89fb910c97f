"""Finds a delimited file's delimiter, title rows and header."""

import re
from collections import Counter

from msgspec import Struct

from ingest.errors import BadFile, BadRecord, choices
from ingest.readers import celltypes
from ingest.readers.encoding import DAMAGE, UNDECODABLE
from ingest.readers.feed import Feed, count_lines
from ingest.readers.options import Reading
from ingest.readers.quoting import BAD_QUOTE, CELL, EMPTY_ROW, ROW, Grammar, grammar
from ingest.readers.records import Findings, distinct_names

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe"}
_BY_EXTENSION = {".tsv": "\t", ".psv": "|"}
_SAMPLE_BYTES, _SAMPLE_ROWS, _MAX_TITLE_ROWS = 1 << 16, 200, 30
_SEP_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t|]*(?:\r\n?|\n)', re.IGNORECASE)
_NUMERIC = re.compile(rb"[\s+-]*\d[\d\s.,:/-]*")


class Dialect(Struct):
    delimiter: str
    columns: list[str]
    named: int
    """Columns after this many have no name and no value in the sample: they come from trailing delimiters."""
    width: int
    """The number of cells in a row."""
    comma_columns: list[str]
    """Typed columns in which 1.234 may well mean 1234."""


class _Row(Struct):
    cells: list[bytes]
    line: int
    span: int
    after_gap: bool

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def numeric(self) -> list[bool]:
        return [bool(_NUMERIC.fullmatch(cell)) for cell in self.cells]

    @property
    def comment(self) -> bool:
        """Prose after a hash. `# id,name` and `#,name` are headers."""
        prose = all(cell[:1] in b" " for cell in self.cells[1:])
        return self.cells[0].startswith(b"#") and prose and (self.filled == 1 or self.cells[0].count(b" ") > 1)


def sniff(feed: Feed, extension: str, findings: Findings) -> Dialect | None:
    """Take everything up to the first data row from the feed. None if the file has no rows."""
    reading = feed.reading
    feed.fill(_SAMPLE_BYTES)
    delimiter = reading.delimiter
    if reading.skip_rows:
        titles = [_take_line(feed) for _ in range(reading.skip_rows) if feed.data or feed.more()]
        findings.notes.append(_passed_over(titles))
    if stated := _SEP_LINE.match(feed.data):
        delimiter = delimiter or stated[1].decode("latin-1")
        feed.take(stated.end())
    sample, complete = _sample(feed)
    usual = _BY_EXTENSION.get(extension, ",")
    may_have_title = reading.skip_rows is None and not reading.no_header
    options = []
    for candidate in [delimiter] if delimiter else dict.fromkeys([usual, *_DELIMITERS]):
        rows = _rows(sample, grammar(candidate, reading), complete)
        start = _header_index(rows) if may_have_title else 0
        options.append((_regularity(rows, start), candidate, rows, start))
    _, delimiter, rows, start = max(options, key=lambda option: option[0])
    if not rows:
        return None
    if not reading.delimiter and len(rows) > start + 1:
        # Typed as "a, b, c" from the header down: the space is part of the delimiter.
        spaced = _rows(sample, grammar(delimiter + " ", reading), complete)
        if (
            len(spaced) > start
            and len(spaced[start].cells) == len(rows[start].cells)
            and _regularity(spaced, start) >= max(_regularity(rows, start), (2, 0))
        ):
            delimiter, rows = delimiter + " ", spaced
    if delimiter != usual and not reading.delimiter:
        findings.notes.append(f"delimiter: {_DELIMITERS.get(delimiter, repr(delimiter))}")
    if may_have_title and _are_group_labels(rows[start:]):
        start, findings.renumbered = start + 1, True
    header, body = rows[start], rows[start + (not reading.no_header) :]
    titles = [title for _ in range(header.line) if (title := _take_line(feed)).strip(f" \t\r\n{delimiter}".encode())]
    if titles:
        findings.notes.append(_passed_over(titles) + "; --skip-rows 0 keeps them")
    names = [""] * len(header.cells)
    if not reading.no_header:
        names = _names(header, feed.line)
        findings.header = b"".join(_take_line(feed) for _ in range(header.span))
    findings.numbering = f"{feed.line} {delimiter!r} {reading.no_quotes}"
    return _dialect(delimiter, reading.columns or names, body, reading, findings)


def _sample(feed: Feed) -> tuple[bytes, bool]:
    size = _SAMPLE_BYTES
    try:
        while (end := feed.whole_lines(size)) < len(feed.data) and size < 16 * _SAMPLE_BYTES:
            if count_lines(feed.data, 0, end) > _MAX_TITLE_ROWS:
                break
            size *= 4
    except BadRecord as error:
        raise BadFile(error.cause, error.fix, line=error.line) from None
    return feed.data[:end], feed.ended and end == len(feed.data)


def _take_line(feed: Feed) -> bytes:
    return feed.take(feed.line_end(0) or 0)


def _passed_over(titles: list[bytes]) -> str:
    shown = ", ".join(repr(title.decode("utf-8", "replace").strip()[:80]) for title in titles)
    return f"passed over {len(titles)} title row{'s' * (len(titles) != 1)}: {shown}"


def _rows(sample: bytes, rules: Grammar, complete: bool) -> list[_Row]:
    rows: list[_Row] = []
    line, gap = 0, False
    for text in rules.mark(sample).split(ROW)[:-1]:
        span = 1 + count_lines(text)
        if len(rows) == _SAMPLE_ROWS or (BAD_QUOTE in text and not complete and len(rows) > _MAX_TITLE_ROWS):
            break
        if text != EMPTY_ROW:
            rows.append(_Row(text.split(CELL), line, span, gap))
        line, gap = line + span, text == EMPTY_ROW
    return rows


def _regularity(rows: list[_Row], start: int) -> tuple[int, int]:
    width = len(rows[start].cells) if rows else 1
    sound = [row for row in rows[start:] if not any(BAD_QUOTE in cell for cell in row.cells)]
    fitting = sum(len(row.cells) == width or (len(row.cells) == width + 1 and not row.cells[-1]) for row in sound)
    return (fitting, width) if width > 1 else (0, 0)


def _header_index(rows: list[_Row]) -> int:
    """The first row, unless it and its followers are plainly a title: taking data for a title would lose it."""
    if len(rows) < 2:
        return 0
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    candidates = [index for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]) if index and len(row.cells) == width]
    if width == 1:
        return 0
    for index in candidates:
        # A lone title, a few lines about the export, an empty row, and then a full row of words.
        set_apart = rows[index].after_gap and index <= 10 and rows[0].filled == 1 and not any(rows[index].numeric)
        if set_apart and rows[index].filled >= max(2, width - 1) and _heads_its_columns(rows, index):
            return index
    for index in candidates:
        row, above = rows[index], rows[:index]
        most = max((title.filled for title in above if not title.comment), default=0)
        if most > max(2, width // 2):
            break
        sparse = row.filled <= width // 2 and any(later.filled > 2 * row.filled for later in rows[index:])
        if row.filled <= max(most, 1) or row.comment or sparse or row.cells[0].endswith(b":"):
            continue
        return index if not most or (_heads_its_columns(rows, index) and _is_under_title(rows, index, most)) else 0
    return 0


def _heads_its_columns(rows: list[_Row], index: int) -> bool:
    """A name does not come again as a value, unless the whole header does."""
    names = rows[index].cells
    below = (row.cells for row in rows[index + 1 :] if row.cells != names)
    return not any(name and name == cell for cells in below for name, cell in zip(names, cells))


def _is_under_title(rows: list[_Row], index: int, most: int) -> bool:
    """`most` is the largest number of filled cells in a row above."""
    row, first = rows[index], rows[0]
    if row.after_gap:
        return not row.numeric[0]
    if len(first.cells) == len(row.cells) or most > 1:
        labelled = all(title.cells[0].endswith(b":") for title in rows[:index] if title.filled > 1)
        titled = first.filled == 1 or labelled or (len(first.cells) != len(row.cells) and most <= len(row.cells) // 2)
        return titled and bool(first.cells[0]) and not any(row.numeric)
    # One column of "Smith, John" is no table under a title.
    numbers_below = any(any(later.numeric) for later in rows[index + 1 :])
    one_column = len(row.cells) == 2 and (
        row.cells[1].startswith(b" ") or not (numbers_below or b" " in first.cells[0])
    )
    return not (row.numeric[0] or one_column)


def _are_group_labels(rows: list[_Row]) -> bool:
    """Of the first row. Merged cells leave it mostly blank, and the header under it has words above numbers."""
    if len(rows) < 3 or len(rows[0].cells) != len(names := rows[1].cells) or rows[0].filled > len(names) // 2:
        return False
    # A lone blank name is usual above a column of row labels.
    is_header = 2 < len(set(filter(None, names))) == len(names) and not any(rows[1].numeric)
    return is_header and _heads_its_columns(rows, 1) and any(map(all, zip(*(row.numeric for row in rows[2:]))))


def _names(header: _Row, line: int) -> list[str]:
    text = b"".join(header.cells)
    if DAMAGE in text:
        raise BadFile(f"the header cannot be read: {UNDECODABLE[0]}", UNDECODABLE[1], line=line)
    if BAD_QUOTE in text:
        fix = "close the quote, or set --delimiter or --skip-rows"
        raise BadFile("the header has a quote that is not closed at the end of its cell", fix, line=line)
    return [cell.decode().strip() for cell in header.cells]


def _dialect(delimiter: str, names: list[str], body: list[_Row], reading: Reading, findings: Findings) -> Dialect:
    named = len(names)
    while named > 1 and not names[named - 1] and not reading.no_header:
        if any(len(row.cells) == len(names) and row.cells[named - 1] for row in body):
            break
        named -= 1
    width = len(names)
    widths = Counter(len(row.cells) for row in body)
    common = widths.most_common(1)[0][0] if body else width
    trailing = all(not any(row.cells[width:]) for row in body if len(row.cells) == common)
    # One row with a cell too many is more likely an unquoted delimiter than a habit of the file.
    if named <= common < width or (common > width and trailing and width not in widths and widths[common] > 1):
        width = common
    columns = distinct_names(names)
    renamed = [new for old, new in zip(names[:named], columns) if old != new]
    if renamed and not reading.no_header:
        findings.notes.append("named blank or repeated headers " + ", ".join(renamed))
    comma_columns = []
    for column in reading.types:
        if column not in columns:
            raise BadFile(f"--types names the column {column!r}, which the header lacks", choices(column, columns))
        cells = [row.cells[columns.index(column)] for row in body if len(row.cells) > columns.index(column)]
        if celltypes.may_use_decimal_comma(cells, delimiter):
            comma_columns.append(column)
    return Dialect(delimiter, columns, named, width, comma_columns)
