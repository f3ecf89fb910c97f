"""Marked CSV rows to JSON objects or XML elements.

The rows themselves become a format string, with a `%b` for each CELL. Python then fills in the keys, and no cell
becomes an object.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec

from ingest import markup
from ingest.errors import BadRecord
from ingest.readers import celltypes, mlcp
from ingest.readers.dialect import Dialect
from ingest.readers.options import Reading
from ingest.readers.quoting import CELL, ROW
from ingest.readers.records import distinct_names

Errors = dict[int, BadRecord]


def cells_of(text: bytes) -> list[bytes]:
    return text.replace(ROW, CELL).split(CELL)[:-1]


def ragged(count: int, dialect: Dialect) -> BadRecord:
    expected = len(dialect.columns)
    fix = "quote values that contain the delimiter" if count > expected else "add the missing fields"
    cause = f"found {count} field{'s' * (count != 1)}, the header has {expected}"
    return BadRecord(cause, fix + ", or set --delimiter or --skip-rows")


def objects(text: bytes, count: int, dialect: Dialect, reading: Reading, errors: Errors) -> list[bytes]:
    """The cells are escaped already, as in `elements`."""
    keys = list(map(msgspec.json.encode, dialect.columns))
    quotes = [b'"' * (reading.types.get(column, "string") == "string") for column in dialect.columns[: dialect.named]]
    spare: list[tuple[int, int, bytes]] = []
    if not all(quotes) or dialect.named < dialect.width:
        cells = cells_of(text)
        spare = list(_spare_cells(cells, dialect, errors))
        _convert(cells, dialect, reading, errors)
        text = _named_only(cells, count, dialect)
    joints = [b"%b,%b:%b" % (before, key, after) for before, key, after in zip(quotes, keys[1:], quotes[1:])]
    bodies = _filled(text, count, b"{%b:%b" % (keys[0], quotes[0]), joints, quotes[-1] + b"}")
    for index, position, cell in spare:
        bodies[index] = b'%b,%b:"%b"}' % (bodies[index][:-1], keys[position], cell)
    if reading.mlcp and reading.types:
        return [mlcp.without_nulls(b) if b":null" in b and i not in errors else b for i, b in enumerate(bodies)]
    return bodies


def elements(text: bytes, count: int, dialect: Dialect, root: str, doubtful: bool, errors: Errors) -> list[bytes]:
    """`doubtful` says that there may be characters which XML cannot hold."""
    root, *columns = mlcp.column_names([root, *dialect.columns])
    names, end = [name.encode() for name in distinct_names(columns)], f"</{root}>".encode()
    named, spare = names[: dialect.named], []
    if dialect.named < dialect.width:
        cells = cells_of(text)
        spare, text = list(_spare_cells(cells, dialect, errors)), _named_only(cells, count, dialect)
    joints = [b"</%b><%b>" % pair for pair in pairwise(named)]
    bodies = _filled(text, count, b"<%b><%b>" % (root.encode(), named[0]), joints, b"</%b>%b" % (named[-1], end))
    for index, position, cell in spare:
        bodies[index] = b"%b<%b>%b</%b>%b" % (bodies[index][: -len(end)], names[position], cell, names[position], end)
    for index, body in enumerate(bodies if doubtful else ()):
        try:
            markup.check_characters(body.decode())
        except BadRecord as error:
            errors.setdefault(index, error)
    return bodies


def _filled(text: bytes, count: int, start: bytes, joints: Sequence[bytes], end: bytes) -> list[bytes]:
    template = text.replace(b"%", b"%%").replace(CELL, b"%b").replace(ROW, (end + ROW + start).replace(b"%", b"%%"))
    bodies = (template % (tuple(joints) * count)).split(ROW)
    bodies[0] = start + bodies[0]
    bodies.pop()
    return bodies


def _named_only(cells: list[bytes], count: int, dialect: Dialect) -> bytes:
    row = CELL.join([b"%b"] * dialect.named) + b"%.0b" * (dialect.width - dialect.named) + ROW
    return row * count % tuple(cells)


def _convert(cells: list[bytes], dialect: Dialect, reading: Reading, errors: Errors) -> None:
    convert = celltypes.convert_as_mlcp if reading.mlcp else celltypes.convert
    for position, column in enumerate(dialect.columns[: dialect.named]):
        if (kind := reading.types.get(column, "string")) != "string":
            may_be_comma = column in dialect.comma_columns
            for at in range(position, len(cells), dialect.width):
                try:
                    cells[at] = convert(cells[at], column, kind, reading.decimal_mark, may_be_comma)
                except BadRecord as error:
                    errors.setdefault(at // dialect.width, error)


def _spare_cells(cells: list[bytes], dialect: Dialect, errors: Errors) -> Iterator[tuple[int, int, bytes]]:
    """Row, column and text of the values under blank trailing headers. A value past the header spoils its row."""
    for position in range(dialect.named, dialect.width):
        for index, cell in enumerate(cells[position :: dialect.width]):
            if cell and position < len(dialect.columns):
                yield index, position, cell
            elif cell:
                errors.setdefault(index, ragged(dialect.width, dialect))
