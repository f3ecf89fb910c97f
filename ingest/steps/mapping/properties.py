"""A mapping's properties, compiled once into a function from a source node to an instance."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from ingest.errors import BadRecord
from ingest.project import modules
from ingest.project.entities import Model, Property
from ingest.steps.mapping import nodes
from ingest.steps.mapping.casts import caster
from ingest.steps.mapping.xpath import Compiler, Expression, string_of
from ingest.xmltext import Element

Variables = dict[str, Any]
Field = Callable[[Any, Variables], Any]
FED = "_fed"
"""In the variables, if fine provenance is on: by expression, the property that it fed and the value."""


class Rule(Struct, rename="camel"):
    sourced_from: str | None = None
    properties: "dict[str, Rule]" = {}


def evaluate(expression: Expression, node: Any, variables: Variables, label: str) -> list[Any]:
    try:
        return expression.run(node, variables)
    except BadRecord as error:
        raise BadRecord(f"{label}: {error.cause}", error.fix) from None
    except Exception as error:
        cause = re.sub(r"^.*?\[err:\w+\] ", "", modules.describe(error))
        raise BadRecord(f"{label}: {cause}", "correct the value or the expression") from None


def strings(expression: Expression, items: list[Any]) -> list[str]:
    return [
        nodes.text(item) if expression.gives_nodes or isinstance(item, Element) else string_of(item) for item in items
    ]


class Properties:
    def __init__(self, compiler: Compiler, anywhere: bool = False) -> None:
        """`anywhere` is the older sourceContext `//`: plain paths may start at any depth."""
        self._compiler, self._anywhere = compiler, anywhere
        self.needs_tree = False

    def expression(self, text: str, label: str) -> Expression:
        try:
            found = self._compiler.compile(
                f"//{text}" if self._anywhere and re.fullmatch(r"\w[\w/:.-]*", text) else text
            )
        except BadRecord as error:
            raise BadRecord(f"{label}, {text!r}: {error.cause}", error.fix) from None
        self.needs_tree |= found.needs_tree
        return found

    def compile(
        self, model: Model, name: str, rules: dict[str, Rule], path: str = ""
    ) -> Callable[[Any, Variables], dict[str, Any]]:
        known = model.definitions[name].properties
        fields = [
            (key, *self._field(model, known[key], rule, path + key))
            for key, rule in rules.items()
            if key in known and (rule.sourced_from or "").strip()
        ]

        def instance(node: Any, variables: Variables) -> dict[str, Any]:
            made = {}
            direct = type(node) is dict and FED not in variables
            for key, source, converted, field in fields:
                # The most common rule by far: text from a key of the same object.
                if source and direct and type(value := node.get(source)) is str:
                    value = converted(value) if converted else value
                else:
                    value = field(node, variables)
                if value is not None:
                    made[key] = value
            return made

        return instance

    def _field(self, model: Model, target: Property, rule: Rule, path: str) -> tuple[str | None, Any, Field]:
        label, text = f"property {path}", (rule.sourced_from or "").strip()
        expression = self.expression(text, label)
        structure, many, datatype = target.structure, target.datatype == "array", target.item.datatype or "string"
        nested = self.compile(model, structure, rule.properties, path + ".") if structure else None
        cast, key = caster(datatype), expression.key

        def converted(value: str) -> Any:
            try:
                return value if cast is None else cast(value) if (value := value.strip()) else None
            except (ValueError, ArithmeticError):
                cause = f"{label}: Data type mismatch: {value[:60]!r} is not of type {datatype}"
                raise BadRecord(cause, "correct the value, or convert it in the expression") from None

        def field(node: Any, variables: Variables) -> Any:
            items = evaluate(expression, node, variables, label)
            if plain and len(items) == 1 and type(items[0]) is str and FED not in variables:
                return items[0]
            values: list[Any]
            if nested:
                values = [{structure: made} for item in items if (made := nested(item, variables))]
                if not values and any(type(item) is str and item.strip() for item in items):
                    raise BadRecord(
                        f"{label} is structured, and {text} selects plain text", "map it with other expressions"
                    )
            elif dict in map(type, items):
                raise BadRecord(f"{label}: {text} selects an object, not a value", "select one of its keys")
            else:
                values = strings(expression, items)
                values = [value for value in map(converted, values) if value is not None] if cast else values
                if FED in variables and values:
                    variables[FED][text if text not in variables[FED] else f"{text} ({path})"] = {
                        "destination": path,
                        "value": values if many else values[0],
                    }
            if len(values) > 1 and not many:
                raise BadRecord(
                    f"{label} holds one value, and {text} selects {len(values)}", "pick one, as in (a/b)[1]"
                )
            return None if not values else values if many else values[0]

        plain = not (many or nested or cast)
        return None if many or nested else key, converted if cast else None, field


def missing(model: Model, name: str, instance: dict[str, Any], path: str = "") -> Iterator[str]:
    """The required properties that an instance lacks. Its types are right already."""
    definition = model.definitions[name]
    yield from (
        path + key
        for key in dict.fromkeys([*definition.required, definition.primary_key])
        if key and key not in instance
    )
    for key, value in instance.items():
        for item in nodes.flat(value) if (structure := definition.properties[key].structure) else ():
            yield from missing(model, structure or "", item[structure], f"{path}{key}.")
