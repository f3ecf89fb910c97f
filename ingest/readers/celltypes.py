"""A cell's text to the JSON literal of a type. Numbers are rewritten as text, so no digit is ever rounded."""

import re

from ingest.errors import BadRecord

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], b"true") | dict.fromkeys(
    ["false", "f", "no", "n", "0"], b"false"
)
_NON_FINITE = {"nan": b'"NaN"', "inf": b'"Infinity"', "infinity": b'"Infinity"'}
_NON_FINITE |= {"-inf": b'"-Infinity"', "-infinity": b'"-Infinity"'}
_PLAIN = re.compile(rb"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    group = rf"[{separator} '’\u00a0\u202f]"
    whole = (
        rf"[0-9]*|[1-9][0-9]{{0,2}}(?P<g>{group})(?:[0-9]{{3}}(?P=g))*[0-9]{{3}}|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    )
    return re.compile(rf"(?P<sign>[-+]?)(?P<whole>{whole})(?:[{mark}](?P<part>[0-9]*))?(?P<power>[eE][-+]?[0-9]+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _readings(text: str) -> dict[str, str]:
    """The number that the text is under each decimal mark that fits it."""
    found = {}
    for mark, pattern in _PATTERNS.items():
        if (m := pattern.fullmatch(text)) and (m["whole"] or m["part"]) and mark not in m["whole"]:
            whole = re.sub(r"\D", "", m["whole"]).lstrip("0") or "0"
            part = "." + m["part"] if m["part"] else ""
            found[mark] = m["sign"].strip("+") + whole + part + (m["power"] or "")
    return found


def may_use_decimal_comma(cells: list[bytes], delimiter: str) -> bool:
    marks = [list(_readings(cell.decode("utf-8", "replace").strip())) for cell in cells]
    return [","] in marks or (delimiter == ";" and ["."] not in marks)


def convert_as_mlcp(cell: bytes, column: str, kind: str, mark: str | None, may_be_comma: bool) -> bytes:
    """MLCP knows only true and false, and would drop the zeros of 007."""
    if cell.lower() not in (b"", b"true", b"false") if kind == "boolean" else re.match(rb"[-+]?0[0-9]", cell):
        raise BadRecord(
            f"{cell.decode()!r} in column {column!r} is not a plain {kind}", "correct the cell, or change -data_type"
        )
    return convert(cell, column, kind, mark, may_be_comma)


def convert(cell: bytes, column: str, kind: str, mark: str | None, may_be_comma: bool) -> bytes:
    if kind == "number" and not may_be_comma and mark != "," and _PLAIN.fullmatch(cell):
        return cell
    text = cell.decode().strip().replace("−", "-")
    if not text:
        return b"null"
    if literal := (_BOOLEANS if kind == "boolean" else _NON_FINITE if kind == "number" else {}).get(text.lower()):
        return literal
    readings = {} if kind == "boolean" else _readings(text)
    if mark or ("," not in text and not may_be_comma and "." in readings):
        readings = {key: value for key, value in readings.items() if key == (mark or ".")}
    numbers = set(readings.values())
    if len(numbers) > 1:
        cause = f"{text!r} in column {column!r} is ambiguous: {' or '.join(readings.values())}"
        raise BadRecord(cause, "set --decimal-mark")
    for number in numbers:
        whole, _, part = number.partition(".")
        if kind == "number" or not (part.strip("0") or "e" in number.lower()):
            return (number if kind == "number" else whole).encode()
    article = "an" if kind == "integer" else "a"
    raise BadRecord(
        f"{text[:60]!r} in column {column!r} is not {article} {kind}", "correct the cell, or change --types"
    )
