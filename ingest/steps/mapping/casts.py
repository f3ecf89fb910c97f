"""Selected values to an entity model's datatypes, exactly or not at all."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from elementpath import datatypes

from ingest import jsontext

_BITS = {"long": 64, "int": 32, "short": 16, "byte": 8}
_RANGES = {
    **{name: (-(1 << bits - 1), (1 << bits - 1) - 1) for name, bits in _BITS.items()},
    **{f"unsigned{name.title()}": (0, (1 << bits) - 1) for name, bits in _BITS.items()},
    "positiveInteger": (1, None),
    "nonNegativeInteger": (0, None),
    "integer": (None, None),
    "negativeInteger": (None, -1),
    "nonPositiveInteger": (None, 0),
}
_CHECKED = {
    "date": "Date10",
    "dateTime": "DateTime10",
    "time": "Time",
    "gYear": "GregorianYear10",
    "duration": "Duration",
    "gYearMonth": "GregorianYearMonth10",
    "dayTimeDuration": "DayTimeDuration",
    "yearMonthDuration": "YearMonthDuration",
}
_INTEGER = re.compile(r"[-+]?[0-9]+(\.0*)?")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_PLAIN_DATE = re.compile(r"[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])")
_NON_FINITE = {"NaN": "NaN", "INF": "Infinity", "-INF": "-Infinity", "Infinity": "Infinity", "-Infinity": "-Infinity"}


def caster(datatype: str) -> Callable[[str], Any] | None:
    """Takes trimmed text that is not empty, and raises ValueError. None for types that are plain text."""

    def integer(text: str) -> int:
        if not (text.isascii() and text.isdigit()) and not _INTEGER.fullmatch(text):
            raise ValueError
        value = int(text.partition(".")[0])
        if (low is not None and value < low) or (high is not None and value > high):
            raise ValueError
        return value

    def number(text: str) -> float | Decimal | str:
        if _NUMBER.fullmatch(text):
            return jsontext.number(text) if datatype != "decimal" else Decimal(text)
        if datatype == "decimal" or text not in _NON_FINITE:
            raise ValueError
        return _NON_FINITE[text]

    def boolean(text: str) -> bool:
        return bool(["false", "true", "0", "1"].index(text.lower()) % 2)

    def checked(text: str) -> str:
        if datatype != "date" or not _PLAIN_DATE.fullmatch(text):
            getattr(datatypes, _CHECKED[datatype]).fromstring(text)
        return text

    if datatype in _RANGES:
        low, high = _RANGES[datatype]
        return integer
    others: dict[str, Any] = {"decimal": number, "double": number, "float": number, "boolean": boolean}
    return checked if datatype in _CHECKED else others.get(datatype)
