"""Match rules. Each turns a value into keys, such that two values can only match if they share one."""

import copy
import functools
from collections.abc import Callable, Hashable, Iterable
from itertools import product
from typing import Any

from lxml import etree

from ingest import xmltext
from ingest.errors import BadRecord, choices
from ingest.project import modules
from ingest.project.entities import Model, Property
from ingest.project.flows import Step, module_file
from ingest.steps import Setting, entities
from ingest.steps.mapping import nodes
from ingest.steps.mapping.properties import evaluate, strings
from ingest.steps.mapping.xpath import ROOT, Compiler
from ingest.steps.mastering.options import MatchRule, Ruleset

Row = tuple[str, ...]
"""A value for each rule of a ruleset."""


def from_document(path: str, namespaces: dict[str, str]) -> Callable[[Any], list[str]]:
    """A documentXPath, which starts above the envelope."""
    expression = Compiler(namespaces, {}, set()).compile(path)

    def values(document: Any) -> list[str]:
        root = document
        if isinstance(document, xmltext.Element):
            (root := etree.Element("document")).append(copy.deepcopy(document))
        elif expression.needs_tree:
            root = nodes.as_tree(document)
        return strings(expression, evaluate(expression, root, {ROOT: root}, path))

    return values


def resolve(model: Model | None, path: str) -> tuple[list[str], Property]:
    """A dotted path as the keys of an instance, in which structured values are wrapped in their type's name."""
    keys: list[str] = []
    name, found = model.title if model else None, Property()
    for key in path.split("."):
        keys.append(key)
        if model:
            known = model.definitions[name].properties if name else {}
            if key not in known:
                raise BadRecord(f"the entity has no property {path!r}", choices(key, known))
            found = known[key]
            keys += [name] if (name := found.structure) else []
    return keys, found


class _Rule:
    def __init__(self, rule: MatchRule, step: Step, setting: Setting) -> None:
        self.path: list[str] = []
        self.in_document = None
        loose = False
        if rule.document_x_path:
            self.in_document = from_document(rule.document_x_path, step.options.get("namespaces") or {})
        elif rule.entity_property_path:
            self.path, found = resolve(entities.model_of(step), rule.entity_property_path)
            loose = found.facetable or found.sortable
        else:
            raise BadRecord("a match rule names no property", "add entityPropertyPath or documentXPath")
        self.keys: Callable[[str], Iterable[Hashable]] = (
            (lambda value: (value.casefold(),)) if loose else lambda value: (value,)
        )
        self.literal = rule.match_type == "exact" and not loose
        self.confirm: Callable[[str, str], bool] | None = None
        """Set where a shared key is not enough."""
        if rule.match_type != "exact":
            getattr(self, f"_{rule.match_type.lower()}")(rule, step, setting)

    def _synonym(self, rule: MatchRule, step: Step, setting: Setting) -> None:
        @functools.cache
        def entries() -> dict[str, list[int]]:
            thesaurus = entities.supporting_document(str(rule.options.get("thesaurusURI")), step, setting)
            if not isinstance(thesaurus, xmltext.Element):
                raise BadRecord("the thesaurus is not XML", "write <thesaurus><entry><term>...")
            wanted = xmltext.parse(text.encode()) if (text := rule.options.get("filter")) else None
            found: dict[str, list[int]] = {}
            for number, entry in enumerate(thesaurus.iter("{*}entry")):
                tag = "{*}" + xmltext.local_name(wanted.tag) if wanted is not None else ""
                if wanted is None or any(element.text == wanted.text for element in entry.iter(tag)):
                    for term in entry.iter("{*}term"):
                        found.setdefault((term.text or "").strip().casefold(), []).append(number)
            return found

        self.keys = lambda value: [value.casefold(), *entries().get(value.casefold(), ())]

    def _doublemetaphone(self, rule: MatchRule, step: Step, setting: Setting) -> None:
        from metaphone import doublemetaphone
        from rapidfuzz.distance import Levenshtein

        self.keys = functools.lru_cache(maxsize=100_000)(lambda value: set(doublemetaphone(value)) - {""} or {value})
        if (limit := float(rule.options.get("distanceThreshold") or 100)) < 100:
            self.confirm = lambda a, b: 100 * Levenshtein.normalized_distance(a.casefold(), b.casefold()) <= limit

    def _zip(self, rule: MatchRule, step: Step, setting: Setting) -> None:
        self.keys = lambda value: (value[:5],)
        self.confirm = lambda a, b: a == b or a.startswith(b + "-") or b.startswith(a + "-")

    def _custom(self, rule: MatchRule, step: Step, setting: Setting) -> None:
        file, name = module_file(setting.project, rule.algorithm_module_path or ""), rule.algorithm_function or "main"
        function = modules.load(
            file, setting.project, name, f"a match rule of step {step.name!r}", "values, rule, options"
        )
        about = {"entityPropertyPath": rule.entity_property_path, "options": rule.options}

        @functools.lru_cache(maxsize=100_000)
        def keys(value: str) -> set[str]:
            found = function([value], about, step.options)
            return {found} if isinstance(found, str) else set(map(str, found or ()))

        self.keys = keys

    def hit(self, a: str, b: str) -> bool:
        return not set(self.keys(a)).isdisjoint(self.keys(b)) and (not self.confirm or self.confirm(a, b))


def _values(node: Any, path: list[str]) -> list[str]:
    if len(path) == 1 and type(node) is dict and type(value := node.get(path[0])) is str:
        return [value] if value.strip() else []
    found = [node]
    for key in path:
        found = [child for item in found for child in nodes.children(item, key, key)]
    return [text for text in map(nodes.text, found) if text.strip()]


class CompiledRuleset:
    def __init__(self, ruleset: Ruleset, step: Step, setting: Setting) -> None:
        self.name, self.weight = ruleset.name, -abs(ruleset.weight) if ruleset.reduce else ruleset.weight
        if not ruleset.match_rules:
            raise BadRecord(f"the ruleset {ruleset.name!r} has no rules", "add one to matchRules")
        # Rules inside one structured property stand together, as they have to hit in the same member.
        self._groups: dict[str | None, list[_Rule]] = {}
        for rule in (_Rule(rule, step, setting) for rule in ruleset.match_rules):
            self._groups.setdefault(rule.path[0] if rule.path[1:] else None, []).append(rule)
        self._rules = [rule for group in self._groups.values() for rule in group]
        self.certain = not any(rule.confirm for rule in self._rules)
        self._lone_path = self._rules[0].path if len(self._rules) == 1 else []
        # Values that have to be equal as they stand are their own keys.
        self.keys: Callable[[tuple[Row, ...]], Iterable[Hashable]] = (
            tuple if all(rule.literal for rule in self._rules) else self._keys
        )

    def rows(self, instance: Any, document: Any) -> tuple[Row, ...]:
        if self._lone_path:
            return tuple(zip(_values(instance, self._lone_path)))
        found: list[Row] = [()]
        for parent, rules in self._groups.items():
            if parent is None:
                own = list(
                    product(
                        *[
                            rule.in_document(document) if rule.in_document else _values(instance, rule.path)
                            for rule in rules
                        ]
                    )
                )
            else:
                inside = nodes.children(instance, parent, parent)
                own = [row for member in inside for row in product(*[_values(member, rule.path[1:]) for rule in rules])]
            found = own if found == [()] else [left + right for left in found for right in own]
        return tuple(row for row in found if all(row))

    def _keys(self, rows: tuple[Row, ...]) -> list[Hashable]:
        if len(self._rules) == 1:
            return [key for (value,) in rows for key in self._rules[0].keys(value)]
        return [key for row in rows for key in product(*[rule.keys(value) for rule, value in zip(self._rules, row)])]

    def hit(self, left: tuple[Row, ...], right: tuple[Row, ...]) -> bool:
        return any(all(map(_Rule.hit, self._rules, a, b)) for a in left for b in right)
