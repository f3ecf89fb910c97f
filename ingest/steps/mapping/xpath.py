"""XPath expressions, parsed by elementpath and compiled to closures.

Paths, conditions and the common string functions run natively. Other functions and operators run in the library on the
values alone. An expression that needs more, such as the parent axis, runs in the library on a whole tree.
"""

import copy
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from elementpath import ElementPathError, XPathContext
from elementpath.datatypes import UntypedAtomic
from elementpath.xpath30 import XPath30Parser
from lxml import etree
from msgspec import Struct

from ingest.errors import BadRecord, choices
from ingest.steps.convert import element_name
from ingest.steps.mapping import nodes

ROOT = "_root"
_STRING = r"""(?:"([^"]*)"|'([^']*)')"""
_BY_NAME = re.compile(
    rf"""(?:\*|node\(\))\[\s*local-name\(\s*\.?\s*\)\s*(?:=|eq)\s*{_STRING}\s*\]|\bnode\(\s*{_STRING}\s*\)"""
)
_OPERATORS = {*"+ - * div idiv mod = != < <= > >= eq ne lt le gt ge to ||".split()}
_ON_VALUES = {
    *"""abs avg ceiling floor round round-half-to-even sum min max number contains starts-with ends-with substring
    substring-before substring-after string-length translate replace matches tokenize distinct-values encode-for-uri
    compare format-number normalize-space normalize-unicode true false""".split()
}
Functions = dict[str, Callable[..., Any]]
Run = Callable[[Any, dict[str, Any]], list[Any]]
"""From the context node and the variables to a sequence."""


class Expression(Struct):
    run: Run
    gives_nodes: bool
    """Otherwise atomic values."""
    needs_tree: bool = False
    key: str | None = None
    """Set if it is nothing but a child's name."""


class _NeedsTree(Exception):
    pass


def string_of(item: Any) -> str:
    """Of an atomic value."""
    if type(item) is str:
        return item
    if isinstance(item, bool | float | Decimal):
        return str(_ANY_TOKEN.string_value(item))
    return str(item)


_ANY_TOKEN = XPath30Parser().parse("1")


def _plain(item: Any) -> Any:
    """What the library returned, as lxml elements and Python values."""
    if isinstance(item, UntypedAtomic):
        return item.value
    if hasattr(item, "node_kind"):
        return item.value if item.node_kind == "element" else item.string_value
    return item


def _exact(text: str) -> Any:
    """XPath would compute in doubles, in which 3 * 1.1 is not 3.3."""
    return Decimal(text) if re.fullmatch(r"\s*-?[0-9]{1,24}(\.[0-9]{1,12})?\s*", text) else UntypedAtomic(text)


def _one(items: list[Any], function: str) -> Any:
    if len(items) > 1:
        raise BadRecord(
            f"{function} takes one value, and got {len(items)}", "pick one, as in (a/b)[1], or use string-join"
        )
    return items[0] if items else None


def _truth(items: list[Any], gives_nodes: bool) -> bool:
    if gives_nodes or not items:
        return bool(items)
    value = _one(items, "a condition")
    return bool(value) and value == value


class Compiler:
    def __init__(self, namespaces: dict[str, str], functions: Functions, variables: set[str]) -> None:
        self._namespaces, self._functions, self._variables = namespaces, functions, variables
        self._keys: dict[str, str] = {}
        self._parser = XPath30Parser(namespaces)
        for name, function in functions.items():
            self._parser.external_function(_for_library(function), name)

    def _parse(self, text: str) -> tuple[str, Any]:
        def as_name(match: re.Match[str]) -> str:
            key = next(group for group in match.groups() if group is not None)
            self._keys[name := element_name(key)] = key
            return f"*:{name}"

        try:
            token = self._parser.parse(text := _BY_NAME.sub(as_name, text))
        except (ElementPathError, RecursionError) as error:
            unknown = re.search(r"unknown function '?([\w:-]+)", str(error))
            fix = (
                choices(unknown[1], {*self._functions, *_ON_VALUES, "concat", "upper-case"})
                if unknown
                else "correct the XPath"
            )
            raise BadRecord(re.sub(r"^.*?\[err:\w+\] ", "", str(error)), fix) from None
        if not any(inner.symbol in ("for", "let", "some", "every", "function") for inner in token.iter()):
            for name in {str(inner[0].value) for inner in token.iter("$")} - self._variables:
                raise BadRecord(f"there is no variable ${name}", choices(name, self._variables))
        return text, token

    def compile(self, text: str) -> Expression:
        try:
            return self._compile(self._parse(text)[1])
        except _NeedsTree:
            return self.in_library(text)

    def in_library(self, text: str) -> Expression:
        """The reference for what an expression means. The top is an element here, so `/` becomes a variable."""
        text, token = self._parse(text)
        for slash in sorted((t for t in token.iter("/", "//") if len(t) < 2), key=lambda t: -t.span[0]):
            text = f"{text[: slash.span[0]]}${ROOT}{text[slash.span[0] + (not len(slash)) :]}"
        token = self._parser.parse(text)

        def run(node: Any, variables: dict[str, Any]) -> list[Any]:
            # The library builds its own nodes for a tree, so that is done once for each document.
            if (context := variables.get("_context")) is None:
                context = variables["_context"] = XPathContext(variables[ROOT], fragment=True)
            own: Any = copy.copy(context)
            own.item = own.get_context_item(node)
            own.variables = {k: _Opaque(v) if isinstance(v, dict) else v for k, v in variables.items() if k[0] != "_"}
            own.variables[ROOT] = own.root
            found: list[Any] = list(token.select(own))
            if token.symbol in ("/", "//") and all(hasattr(item, "node_kind") for item in found):
                # After a variable, the library leaves descendants out of document order.
                found.sort(key=lambda item: item.position)
            return [_plain(item) for item in found]

        return Expression(run, False, needs_tree=True)

    def _step(self, token: Any) -> Any:
        """A name test's key in JSON and tag in XML; None for any other token."""
        if token.symbol == "(name)":
            return token.value, token.value
        if token.symbol == "*" and not len(token):
            return None, None
        if token.symbol == ":" and token[1].symbol == "(name)":
            local = token[1].value
            if token[0].symbol == "*":
                return self._keys.get(local, local), "{*}" + local
            return None, f"{{{self._parser.namespaces[token[0].value]}}}{local}"
        return None

    def _compile(self, token: Any) -> Expression:
        symbol = token.symbol
        if step := self._step(token):
            return Expression(lambda node, _: nodes.children(node, *step), True, key=step[0])
        if symbol in ("(string)", "(integer)", "(decimal)", "(float)") or (symbol == "(" and not len(token)):
            constant = [token.value] if symbol != "(" else []
            return Expression(lambda *_: constant, False)
        if symbol in ("/", "//"):
            return self._path(token)
        if symbol == ".":
            return Expression(lambda node, _: [node], True)
        if symbol == "text":
            return Expression(lambda node, _: nodes.texts(node), True)
        if symbol == "@" and (step := self._step(token[0])) and step[1] and "*" not in step[1]:
            return Expression(lambda n, _: nodes.flat(n.get(step[1])) if isinstance(n, etree._Element) else [], True)
        if symbol == "$":
            name = token[0].value
            return Expression(lambda _, variables: nodes.flat(variables.get(name)), False)
        if symbol == "(":
            return self._compile(token[0])
        if symbol == ":" and token[0].value == "fn":
            return self._compile(token[1])
        if symbol == ":" and token[0].value == "xs" and token[1].symbol != "(name)":
            return self._on_values(f"xs:{token[1].symbol}({{}})", list(token[1]))
        return self._operation(token)

    def _path(self, token: Any) -> Expression:
        left = self._compile(token[0]) if len(token) == 2 else Expression(lambda _, variables: [variables[ROOT]], True)
        if not len(token):
            return left
        start, last = left.run, token[-1]
        if token.symbol == "//":
            # From several nodes, results could repeat or come out of order.
            if not (step := self._step(last)) or (len(token) == 2 and token[0].symbol != "."):
                raise _NeedsTree
            return Expression(lambda n, v: [d for item in start(n, v) for d in nodes.descendants(item, *step)], True)
        right = self._compile(last)
        nested = any(inner.symbol in ("//", ",") for inner in token.iter())
        if not left.gives_nodes or nested or any(len(slash) < 2 for slash in last.iter("/")):
            raise _NeedsTree
        follow = right.run
        return Expression(lambda n, v: [found for item in start(n, v) for found in follow(item, v)], right.gives_nodes)

    def _operation(self, token: Any) -> Expression:
        symbol = token.symbol
        if symbol in _OPERATORS:
            return self._on_values(f"{symbol} {{}}" if len(token) == 1 else f"{{}} {symbol} {{}}", list(token))
        if symbol in self._functions or symbol in _NATIVE or symbol in _ON_VALUES:
            return self._call(token)
        if symbol not in (",", "[", "if", "and", "or", "not", "boolean", "exists", "empty", "count", "head"):
            raise _NeedsTree
        parts = [self._compile(child) for child in token]
        first, is_nodes = parts[0].run, parts[0].gives_nodes

        def holds(index: int, node: Any, variables: dict[str, Any]) -> bool:
            return _truth(parts[index].run(node, variables), parts[index].gives_nodes)

        if symbol in (",", "if"):
            kinds = {
                part.gives_nodes for part, child in zip(parts[-2:], token[-2:]) if child.symbol != "(" or len(child)
            }
            if len(kinds) > 1:
                raise _NeedsTree
            if symbol == ",":
                return Expression(lambda n, v: first(n, v) + parts[1].run(n, v), True in kinds)
            return Expression(lambda n, v: parts[1 if holds(0, n, v) else 2].run(n, v), True in kinds)
        if symbol == "head" or (symbol == "[" and token[1].symbol == "(integer)"):
            position = token[1].value if symbol == "[" else 1
            return Expression(lambda n, v: first(n, v)[position - 1 : position], is_nodes)
        if symbol == "[":
            if not is_nodes or not (parts[1].gives_nodes or token[1].symbol in _CONDITIONS):
                raise _NeedsTree
            return Expression(lambda n, v: [item for item in first(n, v) if holds(1, item, v)], True)
        simple: dict[str, Run] = {
            "and": lambda n, v: [holds(0, n, v) and holds(1, n, v)],
            "or": lambda n, v: [holds(0, n, v) or holds(1, n, v)],
            "not": lambda n, v: [not holds(0, n, v)],
            "boolean": lambda n, v: [holds(0, n, v)],
            "exists": lambda n, v: [bool(first(n, v))],
            "empty": lambda n, v: [not first(n, v)],
            "count": lambda n, v: [len(first(n, v))],
        }
        return Expression(simple[symbol], False)

    def _strings(self, token: Any) -> Callable[[Any, dict[str, Any]], list[str]]:
        part = self._compile(token)
        run, text = part.run, nodes.text if part.gives_nodes else string_of
        return lambda node, variables: [*map(text, run(node, variables))]

    def _string(self, token: Any, function: str) -> Callable[[Any, dict[str, Any]], str]:
        strings, key = self._strings(token), self._compile(token).key
        if token.symbol == "(string)":
            constant: str = token.value
            return lambda *_: constant

        def string(node: Any, variables: dict[str, Any]) -> str:
            if key and type(node) is dict and type(value := node.get(key)) is str:
                return value
            return _one(strings(node, variables), function) or ""

        return string

    def _call(self, token: Any) -> Expression:
        name = token.symbol
        if name in self._functions:
            function, parts = self._functions[name], [self._compile(child) for child in token]

            def call(node: Any, variables: dict[str, Any]) -> list[Any]:
                values = (
                    [*map(nodes.text, p.run(node, variables))] if p.gives_nodes else p.run(node, variables)
                    for p in parts
                )
                return nodes.flat(function(*map(_argument, values)))

            return Expression(call, False)
        if not len(token) and name not in ("true", "false"):
            raise _NeedsTree
        if name == "concat":
            pieces = [self._string(child, name) for child in token]
            return Expression(lambda n, v: ["".join([piece(n, v) for piece in pieces])], False)
        if name == "string-join":
            strings, glue = self._strings(token[0]), self._string(token[1], name) if len(token) > 1 else lambda *_: ""
            return Expression(lambda n, v: [glue(n, v).join(strings(n, v))], False)
        is_text = len(token) and (token[0].symbol in _STRINGS or self._compile(token[0]).gives_nodes)
        if name == "substring" and is_text and all(child.symbol == "(integer)" for child in token[1:]):
            string, start = self._string(token[0], name), token[1].value - 1
            cut = slice(max(start, 0), max(start + token[2].value, 0) if len(token) > 2 else None)
            return Expression(lambda n, v: [string(n, v)[cut]], False)
        if name == "string" or (name in _NATIVE and is_text):
            string, change = self._string(token[0], name), _NATIVE[name]
            return Expression(lambda n, v: [change(string(n, v))], False)
        return self._on_values(f"{name}({', '.join(['{}'] * len(token))})", list(token))

    def _on_values(self, template: str, operands: list[Any]) -> Expression:
        parts = {f"v{index}": self._compile(operand) for index, operand in enumerate(operands)}
        token = self._parser.parse(template.format(*(f"${name}" for name in parts)))
        context = XPathContext(item=0)
        atomize = _exact if token.symbol in ("+", "-", "*", "sum") else UntypedAtomic

        def run(node: Any, variables: dict[str, Any]) -> list[Any]:
            values = {}
            for name, part in parts.items():
                items = part.run(node, variables)
                items = [atomize(nodes.text(item)) for item in items] if part.gives_nodes else items
                values[name] = items[0] if len(items) == 1 else items
            context.variables = values
            return [_plain(item) for item in token.select(context)]

        return Expression(run, False)


_NATIVE: dict[str, Any] = {
    "upper-case": str.upper,
    "lower-case": str.lower,
    "string": str,
    "concat": str,
    "string-join": str,
}
_STRINGS = {"(string)", "substring", *_NATIVE}
_CONDITIONS = {
    *"= != < <= > >= eq ne lt le gt ge and or not exists empty contains starts-with ends-with matches".split()
}


class _Opaque(str):
    """Carries a parameter that is a dict through the library, which knows no such value."""

    value: Any

    def __new__(cls, value: Any) -> "_Opaque":
        made = super().__new__(cls, "")
        made.value = value
        return made


def _argument(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items or None


def _for_library(function: Callable[..., Any]) -> Callable[..., Any]:
    def values(argument: Any) -> Iterator[Any]:
        for item in nodes.flat(list(argument) if isinstance(argument, list) else argument):
            yield (
                item.value
                if isinstance(item, _Opaque)
                else item.string_value
                if hasattr(item, "node_kind")
                else _plain(item)
            )

    def call(*arguments: Any) -> Any:
        result = nodes.flat(function(*(_argument(list(values(argument))) for argument in arguments)))
        return result[0] if len(result) == 1 else result

    return call
