"""The text of a query to a `Query`. JavaScript's calls and literals are also Python's, so `ast` reads them."""

import ast
import datetime
import operator
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from ingest import timetext
from ingest.errors import UsageError, choices
from ingest.query import model
from ingest.query.model import Candidate, Query, Values

_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}
_VALUE_OPTIONS = (
    *("exact", "case-sensitive", "case-insensitive", "diacritic-sensitive", "punctuation-sensitive"),
    *("whitespace-sensitive", "unstemmed", "unwildcarded"),
)
_MAX_LENGTH = 1 << 20


def _list(value: Any, kind: Any = object) -> list[Any]:
    items = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(item, kind) for item in items):
        raise TypeError(f"expected {'queries' if kind is Query else 'strings'}")
    return items


def _options(given: Any, known: tuple[str, ...]) -> list[str]:
    for option in (options := _list(given, str)):
        if not option.startswith(known):
            raise ValueError(f"the option {option!r} is not supported")
    return options


def _directory(uris: Any, depth: Any = "1") -> Query:
    if str(depth) not in ("1", "infinity"):
        raise ValueError('the depth is "1" or "infinity"')
    return model.in_directories(_list(uris, str), depth == "infinity")


def _value_query(names: Any, values: Any, options: Any = None, _weight: Any = None) -> Query:
    chosen, wanted, properties = _options(options, _VALUE_OPTIONS), _list(values), _list(names, str)
    sensitive = "exact" in chosen or "case-sensitive" in chosen

    def equal(found: Any, value: Any, in_xml: bool) -> bool:
        if isinstance(value, str):
            # As in MarkLogic, letter case counts only if the query has a capital.
            loose = "case-insensitive" in chosen or (not sensitive and value == value.lower())
            return isinstance(found, str) and (found.casefold() == value.casefold() if loose else found == value)
        if in_xml or isinstance(value, datetime.date):
            return bool(_as_type_of(value, found) == value)
        return (
            not isinstance(found, str)
            and isinstance(found, bool) == isinstance(value, bool)
            and _as_type_of(value, found) == value
        )

    return model.where(
        lambda c: any(
            equal(found, v, c.format == "xml") for name in properties for found in c.values(name) for v in wanted
        )
    )


def _range_query(names: Any, comparison: str, values: Any, options: Any = None, _weight: Any = None) -> Query:
    _options(options, ("collation=", "cached", "uncached", "score-function="))
    if comparison not in _OPERATORS:
        raise ValueError(f"{comparison!r} is not one of {' '.join(_OPERATORS)}")
    compare, bounds, properties = _OPERATORS[comparison], _list(values), _list(names, str)

    def test(candidate: Candidate) -> bool:
        found = [value for name in properties for value in candidate.values(name)]
        pairs = ((_as_type_of(bound, value), bound) for value in found for bound in bounds)
        return any(value is not None and compare(value, bound) for value, bound in pairs)

    return model.where(test)


def _as_type_of(bound: Any, value: Any) -> Any:
    """As a range index of the bound's type would hold the value; None if it cannot."""
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    try:
        if value is None or isinstance(bound, str):
            return value if value is None or isinstance(value, str) else text
        if isinstance(bound, bool):
            return {"true": True, "false": False}.get(text)
        if isinstance(bound, datetime.date):
            return (
                timetext.parse(text) if isinstance(bound, datetime.datetime) else datetime.date.fromisoformat(text[:10])
            )
        return None if (number := Decimal(text)).is_nan() else number
    except (ValueError, ArithmeticError):
        return None


def _values(reference: Any, start: Any = None, options: Any = None, query: Any = None) -> Values:
    if reference is not None and not callable(reference):
        raise TypeError("expected a reference, such as cts.elementReference('name')")
    chosen = _options(options, ("limit=", "document", "ascending", "item-order", "score-zero", "concurrent", "eager"))
    limit = next((int(option[6:]) for option in chosen if option.startswith("limit=")), None)
    return Values(reference, model.all_of(_list(query, Query)), start or None, limit)


def _reference(name: str, _options: Any = None) -> Callable[[Candidate], Iterator[Any]]:
    return lambda candidate: candidate.values(name)


def _not(query: Any) -> Query:
    [inner] = _list(query, Query)
    return model.where(lambda candidate: not inner.test(candidate))


def _number(value: Any) -> Decimal:
    return Decimal(str(value))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cts.collectionQuery": lambda names: model.in_collections(_list(names, str)),
    "cts.documentQuery": lambda uris: model.at_uris(_list(uris, str)),
    "cts.directoryQuery": _directory,
    "cts.andQuery": lambda queries, options=None: (
        _options(options, ("unordered",)) * 0 or model.all_of(_list(queries, Query))
    ),
    "cts.orQuery": lambda queries: model.any_of(_list(queries, Query)),
    "cts.notQuery": _not,
    "cts.andNotQuery": lambda positive, negative: model.all_of([*_list(positive, Query), _not(negative)]),
    "cts.trueQuery": model.everything,
    "cts.falseQuery": lambda: model.at_uris([]),
    "cts.jsonPropertyValueQuery": _value_query,
    "cts.elementValueQuery": _value_query,
    "cts.jsonPropertyRangeQuery": _range_query,
    "cts.elementRangeQuery": _range_query,
    "cts.uris": lambda start=None, options=None, query=None: _values(None, start, options, query),
    "cts.values": _values,
    "cts.uriReference": lambda: None,
    "cts.collectionReference": lambda: lambda candidate: iter(candidate.context.collections),
    "cts.elementReference": _reference,
    "cts.jsonPropertyReference": _reference,
    "xs.QName": str,
    "fn.QName": lambda namespace, name: f"{{{namespace}}}{name.rpartition(':')[2]}" if namespace else name,
    "xs.string": str,
    "xs.date": datetime.date.fromisoformat,
    "xs.dateTime": timetext.parse,
    **dict.fromkeys(["xs.int", "xs.integer", "xs.long", "xs.decimal", "xs.double", "xs.float"], _number),
}


def _evaluate(node: ast.expr, text: str) -> Any:
    match node:
        case ast.Constant(value=str() as value):
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case (
            ast.Constant(value=int() | float())
            | ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()))
        ):
            return Decimal(ast.unparse(node).replace("True", "1").replace("False", "0"))
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.List(elts=items):
            return [_evaluate(item, text) for item in items]
        case ast.Call(func=function, args=arguments, keywords=[]):
            if (name := ast.unparse(function)) not in _FUNCTIONS:
                raise UsageError(f"the query function {name} is not supported", choices(name, _FUNCTIONS))
            values = [_evaluate(argument, text) for argument in arguments]
            try:
                return _FUNCTIONS[name](*values)
            except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
                cause = "wrong number of arguments" if "positional argument" in str(error) else error
                raise UsageError(f"{name} in the query: {cause}", "correct its arguments") from None
    fix = "use only cts functions, quoted strings, numbers and arrays"
    raise UsageError(f"{ast.get_source_segment(text, node)} in the query is not supported", fix)


def parse_script(text: str) -> Query | Values:
    text = text.strip().rstrip(";")
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _evaluate(ast.parse(text[: _MAX_LENGTH + 1], mode="eval").body, text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        found = None
    if not isinstance(found, Query | Values):
        raise UsageError(f"{text[:200]!r} is not a query", "write it like cts.collectionQuery(['orders'])")
    return found


def parse(text: str) -> Query:
    found = parse_script(text)
    if isinstance(found, Query):
        return found
    if found.of or found.start or found.limit is not None:
        raise UsageError("a script cannot stand here, only a query", "give the query alone")
    return found.query
