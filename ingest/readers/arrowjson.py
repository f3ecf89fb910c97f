"""Arrow columns to JSON without loss. docs/formats.md lists the forms.

Arrow's kernels join the text, so no Python code runs for a string, an integer, a list or a struct.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ingest import jsontext
from ingest.readers.records import distinct_names

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_TEXT = pa.large_binary()
_Parts = list[Any]
"""Arrays and fixed `bytes`, which joined side by side give a JSON text for each row."""


def objects(names: Sequence[str], columns: Iterable[Any], count: int) -> Any:
    return _joined(_members(names, columns), count)


def is_text(kind: Any) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def _members(names: Sequence[str], columns: Iterable[Any]) -> _Parts:
    parts: _Parts = [b"{"]
    for position, (name, column) in enumerate(zip(distinct_names(names), columns)):
        parts += [b"," * bool(position) + jsontext.dump(name) + b":", *_parts(column)]
    return [*parts, b"}"]


def _joined(parts: _Parts, count: int) -> Any:
    merged: _Parts = []
    for part in parts:
        if isinstance(part, bytes) and merged and isinstance(merged[-1], bytes):
            merged[-1] += part
        else:
            merged.append(part)
    if len(merged) == 1:
        return pa.repeat(pa.scalar(merged[0], _TEXT), count) if isinstance(merged[0], bytes) else merged[0]
    return pc.binary_join_element_wise(*(pa.scalar(p, _TEXT) if isinstance(p, bytes) else p for p in [*merged, b""]))


def _parts(array: Any) -> _Parts:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name not in ("arrow.uuid", "arrow.bool8"):
        return _parts(array.storage)
    if types.is_dictionary(kind):
        return _parts(array.dictionary_decode())
    if is_text(kind):
        parts = [b'"', _escaped(array), b'"']
    elif types.is_integer(kind) or types.is_boolean(kind):
        parts = [array.cast(pa.large_string()).view(_TEXT)]
    elif types.is_struct(kind):
        parts = _members([field.name for field in kind], array.flatten())
    elif types.is_map(kind):
        return [_maps(array)]
    elif types.is_nested(kind):
        parts = [b"[", pc.binary_join(_lists(array, array.flatten()), pa.scalar(b",", _TEXT)), b"]"]
    else:
        return [pa.array(list(map(jsontext.dump, _scalars(array))), _TEXT)]
    if not array.null_count:
        return parts
    return [pc.if_else(array.is_valid(), _joined(parts, len(array)), pa.scalar(b"null", _TEXT))]


def _escaped(array: Any) -> Any:
    array.validate(full=True)
    # Joining makes a copy, which holds nothing of the rows around a slice.
    array = pa.concat_arrays([array.cast(pa.large_string()).view(_TEXT)])
    data = array.buffers()[2]
    special = data.to_pybytes().translate(None, jsontext.UNESCAPED) if data else b""
    for character, escape in jsontext.ESCAPES.items() if special else ():
        if character in special:
            array = pc.replace_substring(array, character, escape)
    return array


def _lists(array: Any, items: Any) -> Any:
    """The JSON texts of the items, in lists as long as the array's."""
    sizes = pc.list_value_length(array).fill_null(0).cast(pa.int64())
    offsets = pa.concat_arrays([pa.array([0], pa.int64()), pc.cumulative_sum(sizes)])
    return pa.LargeListArray.from_arrays(offsets, _joined(_parts(items), len(items)))


def _maps(array: Any) -> Any:
    # Not by a cast, which cuts short an inner map whose values have the null type.
    lists = pa.ListArray.from_arrays(array.offsets, array.values)
    keys, items = (_lists(lists, side).to_pylist() for side in lists.flatten().flatten())
    # Other values than strings can look like strings in JSON, and stay apart from them.
    textual = is_text(array.type.key_type) or types.is_temporal(array.type.key_type)
    texts = [_map(k, i, textual) if ok else b"null" for k, i, ok in zip(keys, items, array.is_valid().to_pylist())]
    return pa.array(texts, _TEXT)


def _map(keys: list[bytes], items: list[bytes], textual: bool) -> bytes:
    if not keys or (textual and len(set(keys)) == len(keys)):
        return b"{%b}" % b",".join(b"%b:%b" % pair for pair in zip(keys, items))
    return b"[%b]" % b",".join(b'{"key":%b,"value":%b}' % pair for pair in zip(keys, items))


def _scalars(array: Any) -> list[Any]:
    kind = array.type
    plain: list[Any]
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


def _in_range(text: str) -> str:
    if text.startswith("<"):
        raise ValueError(text.strip("<>"))
    return text


def _duration(ticks: int, unit: str) -> str:
    return f"{'-' * (ticks < 0)}PT{Decimal(abs(ticks)).scaleb(-_DIGITS[unit]):f}S"
