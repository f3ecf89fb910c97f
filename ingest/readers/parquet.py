"""Parquet: a JSON object a row. Pieces travel in Arrow's own format, as one row group can hold the whole file."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ingest.errors import BadRecord
from ingest.readers import arrowjson, jsonrecords
from ingest.readers.feed import Feed
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings, Records
from ingest.readers.sources import Source
from ingest.readers.unpacking import as_bad_file, seekable

# Most rows are wider than this, however well they compress.
_ROW_BYTES = 128


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    reading = feed.reading
    with as_bad_file():
        location = seekable(source, reading)
        with open(location, "rb") if isinstance(location, str) else location as stream:
            file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
            for group in range(file.num_row_groups):
                facts = file.metadata.row_group(group)
                width = max(_ROW_BYTES, facts.total_byte_size // max(facts.num_rows, 1))
                for rows in file.iter_batches(max(1, reading.piece_size // width), [group], use_threads=False):
                    sink = pa.BufferOutputStream()
                    with pa.ipc.new_stream(sink, rows.schema) as writer:
                        writer.write_batch(rows)
                    feed.offset += source.size * rows.num_rows // file.metadata.num_rows
                    yield Cut(sink.getvalue().to_pybytes(), rows.num_rows, 0)


def read(cut: Cut, reading: Reading) -> Records:
    rows = pa.ipc.open_stream(cut.data).read_next_batch()
    errors: dict[int, BadRecord] = {}
    bodies = _objects(rows, 0, errors)

    def raw(index: int) -> bytes | None:
        return None if index in errors else bodies[index]

    def field(name: str) -> list[str | None]:
        index = -1 if errors or name.startswith("/") else rows.schema.get_field_index(name)
        is_plain = index >= 0 and arrowjson.is_text(rows.schema.types[index])
        return rows.column(index).to_pylist() if is_plain else jsonrecords.field(bodies, name)

    return Records("json", bodies, [0] * len(bodies), raw, field, dict(errors), "encoded")


def _objects(rows: Any, first: int, errors: dict[int, BadRecord]) -> list[bytes]:
    try:
        return list(arrowjson.objects(rows.schema.names, rows.columns, rows.num_rows).to_pylist())
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        if rows.num_rows == 1:
            errors[first] = BadRecord(f"a value has no JSON form: {error}", "correct the value or its column's type")
            return [b"null"]
    half = rows.num_rows // 2
    return _objects(rows.slice(0, half), first, errors) + _objects(rows.slice(half), first + half, errors)
