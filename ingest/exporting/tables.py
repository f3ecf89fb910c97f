"""JSON documents as one table: JSON Lines, CSV or Parquet."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from ingest import jsontext
from ingest.errors import BadRecord
from ingest.exporting import Export
from ingest.model import Batch
from ingest.readers.feed import count_lines
from ingest.readers.records import distinct_names

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_GROUP_ROWS = 20_000


def _output(export: Export, suffix: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    return export.create(f"{export.name}.{suffix}") if export.folder else contextlib.nullcontext(export.stream)


def _json_batches(export: Export, counting: bool = True) -> Iterator[Batch]:
    for batch in export.batches():
        if batch.format == "json":
            yield batch
        for uri in batch.uris if counting and batch.format != "json" else ():
            export.fail(uri, f"it is {batch.format}, and a table holds only JSON")


def write_jsonl(export: Export) -> None:
    with _output(export, "jsonl") as file:
        for batch in _json_batches(export):
            head, tail = batch.head.encode(), batch.tail.encode() + b"\n"
            text = (tail + head).join(batch.bodies)
            if batch.shape == "foreign" and (b"\r" in text or count_lines(text) >= len(batch)):
                text = (tail + head).join(map(jsontext.one_line, batch.bodies))
            file.writelines([head, text, tail])
            export.exported += len(batch)


def _rows(export: Export, counting: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """An envelope gives its instance."""
    for batch in _json_batches(export, counting):
        decode = jsontext.decode_whole if batch.shape == "foreign" else jsontext.decode
        for uri, content in zip(batch.uris, batch.contents()):
            try:
                value = decode(content)
            except BadRecord as error:
                if counting:
                    export.fail(uri, error.cause)
                continue
            if isinstance(value, dict) and len(value) == 1 and isinstance(envelope := value.get("envelope"), dict):
                value = envelope.get("instance", value)
            export.exported += counting
            yield uri, value if isinstance(value, dict) else {"value": value}


def _kind(value: Any) -> type:
    if type(value) is int and abs(value) >= 1 << 53:
        return range if abs(value) < 1 << 63 else object
    return type(value)


def _columns(export: Export) -> tuple[list[str], dict[str, set[type]]]:
    """A first pass: the names for the URI and each key, and the kinds of value under each key."""
    kinds: dict[str, set[type]] = {}
    for _, row in _rows(export, counting=False):
        for key, value in row.items():
            kinds.setdefault(key, set()).add(_kind(value))
    *keys, uri = distinct_names([*kinds, "uri"])
    return [uri, *keys], kinds


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else jsontext.encode(value)


def _cell(value: Any) -> str | None:
    text = _text(value)
    return "'" + text if text and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_csv(export: Export) -> None:
    names, kinds = _columns(export)
    with _output(export, "csv") as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(uri), *map(_cell, map(row.get, kinds))] for uri, row in _rows(export, counting=True))
        text.detach()


def write_parquet(export: Export) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    names, kinds = _columns(export)
    # `range` stands for integers that a float would round. Whatever fits none of these exactly becomes text.
    fits: list[tuple[set[type], Any]] = [({bool}, pa.bool_()), ({int, range}, pa.int64()), ({int, float}, pa.float64())]
    types = [
        next((t for fit, t in fits if set() < found - {type(None)} <= fit), pa.string()) for found in kinds.values()
    ]
    schema = pa.schema(zip(names, [pa.string(), *types]))
    rows = _rows(export, counting=True)
    with _output(export, "parquet") as file, pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            columns = [[row.get(key) for _, row in group] for key in kinds]
            columns = [list(map(_text, c)) if kind == pa.string() else c for c, kind in zip(columns, types)]
            writer.write_table(pa.table([[uri for uri, _ in group], *columns], schema=schema))
