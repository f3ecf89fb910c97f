"""Data Hub's mapping functions, and the project's own."""

import datetime
import functools
import glob
import inspect
import os
import re
from collections.abc import Callable
from typing import Any

from ingest import jsontext
from ingest.errors import BadRecord
from ingest.project import modules
from ingest.project.flows import Step
from ingest.steps import Setting
from ingest.steps.entities import members, supporting_document
from ingest.steps.mapping.xpath import Functions, string_of

_FIELDS = {
    "YYYY": "%Y",
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "Mon": "%b",
    "MM": "%m",
    "M": "%m",
    "DD": "%d",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "hh": "%H",
    "H": "%H",
    "h": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%f",
    "a": "%p",
    "XXX": "%z",
    "Z": "%z",
    "%": "%%",
}
_FIELD = re.compile("'([^']*)'|" + "|".join(_FIELDS))


@functools.cache
def _format(pattern: str) -> str:
    return _FIELD.sub(lambda m: _FIELDS.get(m[0]) or m[1].replace("%", "%%"), pattern).replace(", ", ",")


def _moment(value: Any, pattern: str) -> datetime.datetime | None:
    """Data Hub gives nothing for some mismatches, which would lose the value."""
    if value is None or not (text := string_of(value).strip()):
        return None
    try:
        return datetime.datetime.strptime(text.replace(", ", ","), _format(pattern))
    except (ValueError, re.error):
        raise BadRecord(f"{text!r} does not fit the pattern {pattern!r}", "correct the value or the pattern") from None


def _parse_date(value: Any, pattern: str) -> str | None:
    return moment.date().isoformat() if (moment := _moment(value, pattern)) else None


def _parse_date_time(value: Any, pattern: str) -> str | None:
    return moment.isoformat() if (moment := _moment(value, pattern)) else None


def _folded(table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise BadRecord("the lookup table is not a JSON object", 'write it like {"key": "value"}')
    return {key.casefold(): value for key, value in table.items()}


def _look_up(table: Callable[[str], dict[str, Any]], key: Any, where: str) -> Any:
    return None if key is None else table(where).get(string_of(key).casefold())


def built_in(step: Step, setting: Setting) -> Functions:
    in_text = functools.lru_cache(maxsize=64)(lambda text: _folded(jsontext.decode(text)))
    in_document = functools.lru_cache(maxsize=64)(lambda uri: _folded(supporting_document(uri, step, setting)))
    return {
        "parseDate": _parse_date,
        "parseDateTime": _parse_date_time,
        "memoryLookup": functools.partial(_look_up, in_text),
        "documentLookup": functools.partial(_look_up, in_document),
        "lookup": lambda key, table: None if key is None else members(table).get(string_of(key)),
    }


def of_project(setting: Setting) -> Functions:
    """An underscore in a name may be written as a hyphen."""
    found: Functions = {}
    for folder in ("mapping-functions", os.path.join("custom-modules", "mapping-functions")):
        for file in sorted(glob.glob(os.path.join(glob.escape(setting.project), "transforms", folder, "*.py"))):
            module = modules.load_module(file, setting.project)
            for name, function in inspect.getmembers(module, inspect.isfunction):
                if not name.startswith("_") and function.__module__ == module.__name__:
                    found[name] = found[name.replace("_", "-")] = function
    return found
