"""Command-line arguments to the sets of parameter values that a plan is built for."""

import datetime
import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import product
from typing import Any

import msgspec

from ingest import timetext
from ingest.errors import UsageError, choices
from ingest.plans.files import Parameter

MAX_RUNS = 10_000
_EPOCHS = {"date": datetime.date(1970, 1, 1), "timestamp": datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)}
_UNITS: dict[str, Any] = {
    "date": datetime.timedelta(1),
    "timestamp": datetime.timedelta(0, 1),
    "integer": 1,
    "double": 1,
}


_PARSERS: dict[str, Any] = {
    "string": str,
    "integer": int,
    "double": Decimal,
    "boolean": lambda text: bool(["false", "true"].index(text.lower())),
    "date": datetime.date.fromisoformat,
    "timestamp": timetext.parse,
}


def _step(parameter: Parameter, text: Any) -> Any:
    if parameter.type not in _UNITS:
        raise UsageError(f"the {parameter.type} parameter {parameter.name!r} cannot have a range or granularity")
    try:
        timed = parameter.type in _EPOCHS
        step = msgspec.convert(str(text), datetime.timedelta) if timed else _PARSERS[parameter.type](str(text))
        if step <= step * 0 or (parameter.type == "date" and step % _UNITS["date"]):
            raise ValueError
    except (ValueError, ArithmeticError):
        raise UsageError(
            f"{text!r} is no step for {parameter.name!r}", "give a positive number, or a duration like P1D"
        ) from None
    return step


def _value(parameter: Parameter, text: Any) -> Any:
    try:
        value = _PARSERS[parameter.type](str(text))
        if parameter.granularity is None:
            return value
        step, zero = _step(parameter, parameter.granularity), _EPOCHS.get(parameter.type, 0)
        return zero + math.floor((value - zero) / step) * step
    except (ValueError, ArithmeticError):
        fix = "write dates like 2027-01-04" if parameter.type in _EPOCHS else "correct it"
        raise UsageError(f"{text!r} is not of type {parameter.type}, as {parameter.name!r} is", fix) from None


def _values(parameter: Parameter, given: dict[str, str]) -> list[Any]:
    name = parameter.name
    if not given.keys() - {""}:
        if (text := given.get("", parameter.default)) is None:
            raise UsageError(f"the parameter {name!r} is missing", f"add {name}=VALUE")
        return [_value(parameter, text)]
    if not {"start", "end"} <= given.keys() <= {"start", "end", "step"}:
        raise UsageError(
            f"the range of {name!r} is incomplete", f"give {name}:start=, {name}:end= and, if wanted, {name}:step="
        )
    stated = given.get("step", parameter.granularity)
    step = _UNITS[parameter.type] if stated is None and parameter.type in _UNITS else _step(parameter, stated)
    start, end = _value(parameter, given["start"]), _value(parameter, given["end"])
    if not 0 < (count := math.ceil((end - start) / step)) <= MAX_RUNS:
        raise UsageError(
            f"the range of {name!r} has {max(count, 0):,} values", f"give 1 to {MAX_RUNS:,}; its end is left out"
        )
    return list(dict.fromkeys(_value(parameter, start + index * step) for index in range(count)))


def instances(parameters: list[Parameter], arguments: Sequence[str]) -> list[dict[str, Any]]:
    given: dict[str, dict[str, str]] = {parameter.name: {} for parameter in parameters}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        name, _, part = key.partition(":")
        if not equals or name not in given:
            raise UsageError(
                f"{key!r} is not a parameter with a value", choices(name, given) if equals else "write NAME=VALUE"
            )
        given[name][part] = text
    lists = [_values(parameter, given[parameter.name]) for parameter in parameters]
    if math.prod(map(len, lists)) > MAX_RUNS:
        raise UsageError(f"the ranges multiply to more than {MAX_RUNS:,} runs", "narrow them")
    return [dict(zip(given, values)) for values in product(*lists)]
