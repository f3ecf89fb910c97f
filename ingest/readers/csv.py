"""Delimited text: a JSON object a row.

A piece is rewritten to JSON by a few operations on all of its bytes, so that no Python code runs for a sound row.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import accumulate

import msgspec

from ingest import markup
from ingest.errors import BadRecord, choices
from ingest.readers import celltypes, mlcp
from ingest.readers.dialect import Dialect, sniff
from ingest.readers.encoding import DAMAGE, UNDECODABLE
from ingest.readers.feed import Feed, count_lines
from ingest.readers.options import Reading
from ingest.readers.quoting import BAD_QUOTE, CELL, EMPTY_ROW, MARKS, ROW, grammar
from ingest.readers.records import FIRST_COLUMN, Cut, Findings, Records, distinct_names, pointer_tokens
from ingest.readers.sources import Source

# The backslash comes first, as the other escapes add some.
_ESCAPES = {c.encode(): msgspec.json.encode(c)[1:-1] for c in ["\\", '"', *map(chr, range(32))]}
_XML_ESCAPES = {c.encode(): markup.escape(c).encode() for c in "&<>\r"}
_ESCAPED = b"".join(_ESCAPES)
_ORDINARY = bytes(set(range(256)) - set(_ESCAPED + MARKS))


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    dialect = sniff(feed, source.extension, findings)
    empty_rows, warned = 0, False
    while dialect:
        line = feed.line
        try:
            rows = grammar(dialect.delimiter, feed.reading).next_rows(feed, feed.reading.piece_size)
        except BadRecord as error:
            yield error
            continue
        if not rows.size:
            break
        empty_rows += rows.empty
        if not warned and (warned := _looks_like_rows(rows.longest_cell, dialect)):
            start = line + count_lines(feed.data, 0, feed.data.find(rows.longest_cell))
            findings.notes.append(
                f"a quoted cell from line {start} on holds lines that look like rows; check its quotes"
            )
        yield Cut(feed.take(rows.size), rows.records, line, dialect)
    if empty_rows:
        findings.notes.append(f"passed over {empty_rows:,} empty row{'s' * (empty_rows > 1)}")


def _looks_like_rows(cell: bytes, dialect: Dialect) -> bool:
    """An unclosed quote and a later inch mark make valid CSV, so all that can be done is to say so."""
    inner = cell[:100_000].splitlines()[1:-1]
    return dialect.width > 1 and {line.count(dialect.delimiter.encode()) + 1 for line in inner} == {dialect.width}


def read(cut: Cut, reading: Reading) -> Records:
    dialect: Dialect = cut.layout
    text = grammar(dialect.delimiter, reading).mark(cut.data)
    special = text.translate(None, _ORDINARY)
    spans, lines = _lines(special, text, cut)
    root = reading.mlcp and reading.mlcp.root
    for character, escape in (_XML_ESCAPES if root else _ESCAPES).items():
        if character in (text if root else special):
            text = text.replace(character, escape)
    errors: dict[int, BadRecord] = {}
    shape = special.translate(None, _ESCAPED)
    if shape != (CELL * (dialect.width - 1) + ROW) * cut.count:
        text = _regular(text, shape, dialect, errors)
    cells = text.replace(ROW, CELL).split(CELL)
    cells.pop()
    width = dialect.width
    fields = cells.copy() if reading.types and reading.uri else cells

    def field(name: str) -> Sequence[str | None]:
        name = dialect.columns[0] if name == FIRST_COLUMN else name
        name = "/".join(pointer_tokens(name)) if name.startswith("/") and name not in dialect.columns else name
        if name not in dialect.columns[:width]:
            raise BadRecord(f"the URI field {name!r} is not a column", choices(name, dialect.columns))
        column = fields[dialect.columns.index(name) :: width]
        if root:
            joined = CELL.join(column)
            for character, escape in reversed(_XML_ESCAPES.items()):
                joined = joined.replace(escape, character)
            return list(map(bytes.decode, joined.split(CELL)))
        return msgspec.json.decode(b'["%b"]' % b'","'.join(column), type=list[str])

    physical = functools.cache(lambda: cut.data.splitlines(keepends=True))

    def raw(index: int) -> bytes:
        first = lines[index] - cut.line
        return b"".join(physical()[first : first + spans[index]]).rstrip(b"\r\n")

    if root:
        return Records("xml", _elements(cells, dialect, root, special, errors), lines, raw, field, errors)
    bodies = _objects(cells, dialect, reading, errors)
    if reading.mlcp and reading.types:
        bodies = [
            mlcp.without_nulls(body) if ":null" in body and i not in errors else body for i, body in enumerate(bodies)
        ]
    return Records("json", bodies, lines, raw, field, errors, "row")


def _lines(special: bytes, text: bytes, cut: Cut) -> tuple[list[int], Sequence[int]]:
    """How many lines each record spans, and the first of them."""
    if b"\n" not in special and b"\r" not in special and EMPTY_ROW not in special:
        return [1] * cut.count, range(cut.line, cut.line + cut.count)
    if b"\r" in special:
        # Ordinary bytes are gone from `special`, which can bring a lone CR next to a LF.
        special = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    rows = special.translate(None, _NOT_LINES).split(ROW)[:-1]
    spans = [len(row) + 1 for row in rows] if EMPTY_ROW not in special else [1 + count_lines(row) for row in rows]
    lines = list(accumulate(spans[:-1], initial=cut.line))
    if EMPTY_ROW in special:
        kept = [index for index, row in enumerate(rows) if row != EMPTY_ROW]
        return [spans[index] for index in kept], [lines[index] for index in kept]
    return spans, lines


_NOT_LINES = bytes(set(range(256)) - set(b"\n" + ROW + EMPTY_ROW))


def _regular(text: bytes, shape: bytes, dialect: Dialect, errors: dict[int, BadRecord]) -> bytes:
    """The text without empty rows, and with each bad row blanked and added to `errors`."""
    rows, shapes = (marked.replace(EMPTY_ROW + ROW, b"").split(ROW) for marked in (text, shape))
    sound = CELL * (dialect.width - 1)
    for index in [index for index, found in enumerate(shapes[:-1]) if found != sound]:
        count = shapes[index].count(CELL) + 1
        if DAMAGE in shapes[index]:
            errors[index] = BadRecord(*UNDECODABLE)
        elif BAD_QUOTE in shapes[index]:
            fix = 'close the quote, and write a quote inside a quoted cell as ""; or set --no-quotes'
            errors[index] = BadRecord("a quote is not closed at the end of its cell", fix)
        elif dialect.named <= count < dialect.width:
            rows[index] += CELL * (dialect.width - count)
            continue
        else:
            errors[index] = _ragged(count, dialect)
        rows[index] = sound
    return ROW.join(rows)


def _ragged(count: int, dialect: Dialect) -> BadRecord:
    expected = len(dialect.columns)
    fix = "quote values that contain the delimiter" if count > expected else "add the missing fields"
    cause = f"found {count} field{'s' * (count != 1)}, the header has {expected}"
    return BadRecord(cause, fix + ", or set --delimiter or --skip-rows")


def _objects(cells: list[bytes], dialect: Dialect, reading: Reading, errors: dict[int, BadRecord]) -> list[str]:
    width = dialect.width
    members, convert = [], celltypes.convert_as_mlcp if reading.mlcp else celltypes.convert
    for position, column in enumerate(dialect.columns[: dialect.named]):
        kind = reading.types.get(column, "string")
        key = msgspec.json.encode(column).replace(b"%", b"%%")
        members.append(key + (b':"%b"' if kind == "string" else b":%b"))
        if kind != "string":
            may_be_comma = column in dialect.comma_columns
            for at in range(position, len(cells), width):
                try:
                    cells[at] = convert(cells[at], column, kind, reading.decimal_mark, may_be_comma)
                except BadRecord as error:
                    errors.setdefault(at // width, error)
    template = b"{" + b",".join(members) + b"%.0b" * (width - dialect.named) + b"}\0"
    bodies = (template * (len(cells) // width) % tuple(cells)).decode().split("\0")
    bodies.pop()
    for index, position, cell in _spare_cells(cells, dialect, errors):
        bodies[index] = f'{bodies[index][:-1]},"{dialect.columns[position]}":"{cell}"}}'
    return bodies


def _elements(
    cells: list[bytes], dialect: Dialect, root: str, special: bytes, errors: dict[int, BadRecord]
) -> list[str]:
    width, named = dialect.width, dialect.named
    root, *names = mlcp.column_names([root, *dialect.columns])
    names = distinct_names(names)
    inside = "".join(f"<{name}>%b</{name}>" for name in names[:named]) + "%.0b" * (width - named)
    text = (f"<{root}>{inside}</{root}>".encode() + ROW) * (len(cells) // width) % tuple(cells)
    bodies = list(map(bytes.decode, text.split(ROW)[:-1]))
    for index, position, cell in _spare_cells(cells, dialect, errors):
        bodies[index] = (
            f"{bodies[index].removesuffix(f'</{root}>')}<{names[position]}>{cell}</{names[position]}></{root}>"
        )
    if special.translate(None, MARKS + b'\t\n\r"\\') or b"\xef\xbf" in text:
        for index, body in enumerate(bodies):
            try:
                markup.check_characters(body)
            except BadRecord as error:
                errors.setdefault(index, error)
    return bodies


def _spare_cells(cells: list[bytes], dialect: Dialect, errors: dict[int, BadRecord]) -> Iterator[tuple[int, int, str]]:
    """Row, column and text of the values under blank trailing headers. A value past the header spoils its row."""
    for position in range(dialect.named, dialect.width):
        for index, cell in enumerate(cells[position :: dialect.width]):
            if cell and position < len(dialect.columns):
                yield index, position, cell.decode()
            elif cell:
                errors.setdefault(index, _ragged(dialect.width, dialect))
