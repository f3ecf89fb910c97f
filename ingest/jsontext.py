"""JSON text to Python values and back, without changing any value."""

import math
import re
from array import array
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

from ingest.errors import BadRecord
from ingest.model import Document, Format, Permission

MAX_DEPTH = 500
STRING = rb'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
# The backslash comes first, as the other escapes add some.
ESCAPES = {c.encode(): msgspec.json.encode(c)[1:-1] for c in ["\\", '"', *map(chr, range(32))]}
UNESCAPED = bytes(set(range(256)) - set(b"".join(ESCAPES)))


def number(text: str) -> float | Decimal:
    value = float(text)
    # Fifteen significant digits always survive a float.
    if len(text) <= 15 and "e" not in text and "E" not in text:
        return value
    return value if repr(value) == text or Decimal(repr(value)) == Decimal(text) else Decimal(text)


def _unknown(value: Any) -> Any:
    for builtin in (float, int, str):
        if isinstance(value, builtin):
            return _finite(builtin(value))
    raise TypeError(f"JSON has no form for this {type(value).__name__} as a key or value")


decode = msgspec.json.Decoder(float_hook=number).decode
dump = msgspec.json.Encoder(decimal_format="number", enc_hook=_unknown).encode
validate = msgspec.json.Decoder(msgspec.Raw).decode
_pack = msgspec.msgpack.Encoder(decimal_format="number").encode
_LF, _CR = b"\n\r"
_BARE = b'"attachments":null}}'
_PACKED_NON_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")


def non_finite(value: float | Decimal) -> str:
    """JSON has no such numbers, and null would lose them."""
    return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else non_finite(value)
    if isinstance(value, Decimal):
        return value if value.is_finite() else non_finite(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_finite(item) for item in value]
    if hasattr(value, "__dataclass_fields__") or isinstance(value, msgspec.Struct):
        return _finite(msgspec.to_builtins(value, builtin_types=[Decimal]))
    return value


def encode(value: Any) -> str:
    return encode_bytes(value).decode()


def encode_bytes(value: Any) -> bytes:
    """msgspec writes NaN as null, so a value with a null that is not an envelope's own gets a closer look."""
    try:
        text = dump(value)
        first = text.find(b"null")
        if first < 0:
            return text
        if first == len(text) - 6 and text.endswith(_BARE) and type(value) is dict:
            inside = value.get("envelope")
            if type(inside) is dict and inside.get("attachments", 0) is None:
                return text
        # Its MessagePack encoder shows a NaN far sooner than a walk in Python would.
        if not _PACKED_NON_FINITE.search(_pack(value)):
            return text
    except (TypeError, ValueError, OverflowError):
        pass
    return dump(_finite(value))


def decode_whole(text: str | bytes) -> Any:
    """Decode, but refuse an object that has a key twice: a dict would keep one of its values."""
    text = text.encode() if isinstance(text, str) else text
    value = decode(text)
    if dump(value).count(b":") != text.count(b":") or b"\\u003" in text:
        import json

        json.loads(text, object_pairs_hook=_refuse_repeated_key)
    return value


def _refuse_repeated_key(pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise BadRecord(f"the key {key!r} stands twice in one object", "rename or remove one of them")
        seen.add(key)


_NON_FINITE = re.compile(STRING + rb"|(-?Infinity|NaN)")
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep", "flatten the record"


def _depth(data: bytes) -> int:
    steps = data.translate(_STEPS, _NOT_BRACKETS)
    # Most brackets of a long record close at once.
    is_shallow = len(steps.replace(b"\x01\xff", b"")) < MAX_DEPTH
    return 0 if is_shallow else max(accumulate(array("b", steps)))


def check_depth(data: bytes) -> None:
    if _depth(data) > MAX_DEPTH and _depth(re.sub(STRING, b"", data)) > MAX_DEPTH:
        raise BadRecord(*_TOO_DEEP)


def check(data: bytes) -> bytes:
    """The text as valid JSON. An error's line counts from the start of the text."""
    check_depth(data)
    try:
        validate(data)
    except RecursionError:
        raise BadRecord(*_TOO_DEEP) from None
    except msgspec.DecodeError as error:
        if b"NaN" in data or b"Infinity" in data:
            quoted = _NON_FINITE.sub(lambda m: b'"%s"' % m[1] if m[1] else m[0], data)
            if quoted != data:
                return check(quoted)
        cause, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        line = len((data[: int(offset[:-1])] + b".").splitlines()) if offset else None
        fix = "correct the record"
        if cause == "trailing characters":
            fix = "keep one value to a record; for one value a line, use --format jsonl"
        if "truncated" in cause:
            cause = "it ends too soon" + ", or a \\u escape is half of a pair" * bool(
                re.search(rb"(?i)\\ud[89ab]", data)
            )
        raise BadRecord(f"invalid JSON: {cause}", fix, line=line) from None
    return data


def one_line(text: bytes) -> bytes:
    # Numbers are found in bytes several times faster than bytes are.
    return msgspec.json.format(text, indent=-1) if _LF in text or _CR in text else text


class Row(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A document as `list --json` prints it and TinyDB holds it."""

    uri: str
    format: Format
    content: msgspec.Raw
    collections: list[str] = []
    metadata: dict[str, Any] = {}
    permissions: list[Permission] = []
    quality: int = 0


def row(document: Document) -> Row:
    format, content, context = document.format, document.content, document.context
    text = one_line(content.encode()) if format == "json" and isinstance(content, str) else dump(content)
    about = context.collections, context.metadata, context.permissions, context.quality
    return Row(document.uri, format, msgspec.Raw(text), *about)


def to_ascii(text: bytes) -> bytes:
    import json

    return re.sub(r"[^\0-\x7f]+", lambda m: json.dumps(m[0])[1:-1], text.decode()).encode()


def from_ascii(text: bytes) -> bytes:
    if b"\\u" not in text:
        return text
    escapes = rb"\\\\|((?:\\u(?!00[0-7])[0-9a-fA-F]{4})+)"
    return re.sub(escapes, lambda m: decode(b'"%b"' % m[1]).encode() if m[1] else m[0], text)
