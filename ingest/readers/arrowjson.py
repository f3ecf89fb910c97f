"""Arrow columns to values that JSON holds without loss. docs/formats.md lists the forms."""

import functools
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice, repeat
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ingest import jsontext
from ingest.readers.records import distinct_names

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def objects(names: Sequence[str], columns: Iterable[Any], count: int) -> Iterable[Any]:
    if not names:
        return repeat({}, count)
    return map(_maker(tuple(names)), *map(values, columns))


@functools.cache
def _maker(names: tuple[str, ...]) -> Any:
    """Structs are built and encoded faster than dicts, but take no name that JSON would escape."""
    fields = {f"f{position}": name for position, name in enumerate(names)}
    try:
        return msgspec.defstruct("Row", list(fields), rename=fields, gc=False)
    except ValueError:
        return lambda *row: dict(zip(names, row))


def values(array: Any) -> list[Any]:
    kind = array.type
    plain: list[Any]
    if isinstance(kind, pa.BaseExtensionType):
        return array.to_pylist() if kind.extension_name in ("arrow.uuid", "arrow.bool8") else values(array.storage)
    if types.is_dictionary(kind):
        return values(array.dictionary_decode())
    if types.is_struct(kind):
        names = distinct_names([field.name for field in kind])
        return _with_nulls(array, objects(names, array.flatten(), len(array)))
    if types.is_map(kind):
        pair = pa.struct([kind.key_field, kind.item_field])
        lists = array.cast(pa.list_(pair))
        keys, items = map(values, lists.flatten().flatten())
        return [pairs if pairs is None else _map(pairs) for pairs in _lists(lists, zip(keys, items))]
    if types.is_nested(kind):
        return _lists(array, values(array.flatten()))
    if types.is_floating(kind):
        # A float32 widened to a double grows digits that the file never had.
        plain = (array.cast(pa.string()).cast(pa.float64()) if types.is_float32(kind) else array).to_pylist()
        if types.is_float16(kind) or not pc.all(pc.is_finite(array), min_count=0).as_py():
            return [v if v is None or math.isfinite(v) else jsontext.non_finite(v) for v in plain]
    elif types.is_timestamp(kind):
        texts = array.view(pa.timestamp(kind.unit)).cast(pa.string()).to_pylist()
        zone = "Z" if kind.tz else ""
        plain = [text and _in_range(text).replace(" ", "T") + zone for text in texts]
    elif types.is_date(kind) or types.is_time(kind):
        plain = [text and _in_range(text) for text in array.cast(pa.string()).to_pylist()]
    elif types.is_duration(kind):
        plain = [v if v is None else _duration(v, kind.unit) for v in array.view(pa.int64()).to_pylist()]
    else:
        plain = array.to_pylist()
    return plain


def _with_nulls(array: Any, items: Iterable[Any]) -> list[Any]:
    if not array.null_count:
        return list(items)
    return [item if valid else None for item, valid in zip(items, array.is_valid().to_pylist())]


def _lists(array: Any, flat: Iterable[Any]) -> list[Any]:
    items = iter(flat)
    return [size if size is None else list(islice(items, size)) for size in pc.list_value_length(array).to_pylist()]


def _map(pairs: list[tuple[Any, Any]]) -> Any:
    if all(isinstance(key, str) for key, _ in pairs) and len(members := dict(pairs)) == len(pairs):
        return members
    return [{"key": key, "value": value} for key, value in pairs]


def _in_range(text: str) -> str:
    if text.startswith("<"):
        raise ValueError(text.strip("<>"))
    return text


def _duration(ticks: int, unit: str) -> str:
    return f"{'-' * (ticks < 0)}PT{Decimal(abs(ticks)).scaleb(-_DIGITS[unit]):f}S"
