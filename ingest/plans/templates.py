"""Expressions in plans: Jinja, sandboxed."""

import datetime
import os
from typing import Any
from urllib.parse import quote

from jinja2 import StrictUndefined, Undefined, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from ingest.errors import UsageError


def text_of(value: Any) -> str:
    return (
        value.isoformat()
        if isinstance(value, datetime.date)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )


def _encoded(value: Any) -> Any:
    return value if isinstance(value, Markup | Undefined) else quote(text_of(value), safe="")


_PLAIN = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=text_of, keep_trailing_newline=True)
_URL = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=_encoded)
_FUNCTIONS = {
    "days": lambda count: datetime.timedelta(days=count),
    "hours": lambda count: datetime.timedelta(hours=count),
    "date": lambda value: datetime.date.fromisoformat(text_of(value)[:10]),
}


class Environ(dict[str, str]):
    """`env` in expressions. It notes what is read, so that those values can be kept out of the history."""

    def __init__(self) -> None:
        super().__init__(os.environ)
        self._read: set[str] = set()

    def __getitem__(self, name: str) -> str:
        self._read.add(value := super().__getitem__(name))
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def secrets_of(environ: Environ) -> list[str]:
    """Very short values would mask ordinary text."""
    return sorted((value for value in environ._read if len(value) > 3), key=len, reverse=True)


def render(value: Any, variables: dict[str, Any], file: str, url: bool = False) -> Any:
    """Every string in the value. What an expression gives is never read as a template again."""
    if isinstance(value, dict):
        return {key: render(item, variables, file) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, variables, file) for item in value]
    if not isinstance(value, str) or "{" not in value:
        return value
    try:
        return (_URL if url else _PLAIN).from_string(value).render(_FUNCTIONS | variables)
    except Exception as error:
        cause = f"the expression in {'a hook' if url else repr(value)} failed: {error}"
        raise UsageError(cause, "correct it; its variables are " + (", ".join(variables) or "none"), file) from None


def names_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(names_in, value.values() if isinstance(value, dict) else value))
    return meta.find_undeclared_variables(_PLAIN.parse(value)) - _FUNCTIONS.keys() if isinstance(value, str) else set()
