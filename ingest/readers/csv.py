"""Delimited text: a JSON object a row.

A piece is rewritten to JSON by a few operations on all of its bytes, so that no Python code runs for a sound row.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

import msgspec

from ingest import jsontext, markup
from ingest.errors import BadRecord, choices
from ingest.readers import rows
from ingest.readers.dialect import Dialect, sniff
from ingest.readers.encoding import DAMAGE, UNDECODABLE
from ingest.readers.feed import Feed, count_lines
from ingest.readers.options import Reading
from ingest.readers.quoting import BAD_QUOTE, CELL, EMPTY_ROW, MARKS, ROW, SWALLOWED, grammar
from ingest.readers.records import FIRST_COLUMN, Cut, Findings, Records, pointer_tokens
from ingest.readers.sources import Source

_XML_ESCAPES = {c.encode(): markup.escape(c).encode() for c in "&<>\r"}
_ESCAPED = b"".join(jsontext.ESCAPES)
_ORDINARY = jsontext.UNESCAPED.translate(None, MARKS)


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    dialect = sniff(feed, source.extension, findings)
    empty_rows = 0
    while dialect:
        line = feed.line
        try:
            found = grammar(dialect.delimiter, feed.reading).next_rows(feed, feed.reading.piece_size)
        except BadRecord as error:
            yield error
            continue
        if not found.size:
            break
        empty_rows += found.empty
        yield Cut(feed.take(found.size, found.line_ends), found.records, line, (dialect, bool(found.empty)))
    if empty_rows:
        findings.notes.append(f"passed over {empty_rows:,} empty row{'s' * (empty_rows > 1)}")


def read(cut: Cut, reading: Reading) -> Records:
    dialect, has_empty_rows = cut.layout
    rules = grammar(dialect.delimiter, reading)
    text = rules.mark(cut.data, has_empty_rows)
    text = text if reading.trust_quotes else rules.mark_swallowed(text, dialect.width)
    special = text.translate(None, _ORDINARY)
    spans, lines = _lines(special, text, cut)
    root = reading.mlcp and reading.mlcp.root
    for character, escape in (_XML_ESCAPES if root else jsontext.ESCAPES).items():
        if character in (text if root else special):
            text = text.replace(character, escape)
    errors: dict[int, BadRecord] = {}
    shape = special.translate(None, _ESCAPED)
    if shape != (CELL * (dialect.width - 1) + ROW) * cut.count:
        text = _regular(text, shape, dialect, errors)

    def field(name: str) -> Sequence[str | None]:
        name = dialect.columns[0] if name == FIRST_COLUMN else name
        name = "/".join(pointer_tokens(name)) if name.startswith("/") and name not in dialect.columns else name
        if name not in dialect.columns[: dialect.width]:
            raise BadRecord(f"the URI field {name!r} is not a column", choices(name, dialect.columns))
        position = dialect.columns.index(name)
        end = ROW if position == dialect.width - 1 else CELL
        column = re.findall(ROW + b"[^%b]*+%b" % (CELL, CELL) * position + b"([^%b]*+)" % end, ROW + text)[: cut.count]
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
        doubtful = bool(special.translate(None, MARKS + b'\t\n\r"\\')) or b"\xef\xbf" in text
        bodies = rows.elements(text, cut.count, dialect, root, doubtful, errors)
        return Records("xml", bodies, lines, raw, field, errors)
    return Records("json", rows.objects(text, cut.count, dialect, reading, errors), lines, raw, field, errors, "row")


def _lines(special: bytes, text: bytes, cut: Cut) -> tuple[list[int], Sequence[int]]:
    """How many lines each record spans, and the first of them."""
    if b"\n" not in special and b"\r" not in special and EMPTY_ROW not in special:
        return [1] * cut.count, range(cut.line, cut.line + cut.count)
    if b"\r" in special:
        # Ordinary bytes are gone from `special`, which can bring a lone CR next to a LF.
        special = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    breaks = special.translate(None, _NOT_LINES).replace(ROW, b"\n" + ROW).split(ROW)[:-1]
    spans = list(map(count_lines if EMPTY_ROW in special else len, breaks))
    lines = list(accumulate(spans[:-1], initial=cut.line))
    if EMPTY_ROW in special:
        kept = [index for index, row in enumerate(breaks) if row[:1] != EMPTY_ROW]
        return [spans[index] for index in kept], [lines[index] for index in kept]
    return spans, lines


_NOT_LINES = bytes(set(range(256)) - set(b"\n" + ROW + EMPTY_ROW))


def _regular(text: bytes, shape: bytes, dialect: Dialect, errors: dict[int, BadRecord]) -> bytes:
    """The text without empty rows, and with each bad row blanked and added to `errors`."""
    texts, shapes = (marked.replace(EMPTY_ROW + ROW, b"").split(ROW) for marked in (text, shape))
    sound = CELL * (dialect.width - 1)
    for index in [index for index, found in enumerate(shapes[:-1]) if found != sound]:
        count = shapes[index].count(CELL) + 1
        if DAMAGE in shapes[index]:
            errors[index] = BadRecord(*UNDECODABLE)
        elif BAD_QUOTE in shapes[index]:
            fix = 'close the quote, and write a quote inside a quoted cell as ""; or set --no-quotes'
            errors[index] = BadRecord("a quote is not closed at the end of its cell", fix)
        elif SWALLOWED in shapes[index]:
            cause = "a quoted cell holds lines that look like rows: its closing quote may be an inch mark"
            errors[index] = BadRecord(
                cause, "close the first quote in its own line; if all is one cell, set --trust-quotes"
            )
        elif dialect.named <= count < dialect.width:
            texts[index] += CELL * (dialect.width - count)
            continue
        else:
            errors[index] = rows.ragged(count, dialect)
        texts[index] = sound
    return ROW.join(texts)
