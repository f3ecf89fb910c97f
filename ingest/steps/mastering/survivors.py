"""Which values of a group's members survive in the merged instance."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ingest import jsontext, timetext
from ingest.errors import BadRecord, choices
from ingest.project import modules
from ingest.project.flows import Step, module_file
from ingest.steps import Setting, entities
from ingest.steps.mapping import nodes
from ingest.steps.mastering.options import Merging
from ingest.steps.mastering.rules import from_document, resolve


class Member(Struct):
    uri: str
    sources: list[str]
    time: float


Held = list[tuple[Member, dict[str, Any]]]
"""Each member with its instance, or with a structured value in it."""


def _number(value: Any, default: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return default


class Survivors:
    def __init__(self, given: Merging, step: Step, setting: Setting) -> None:
        strategies = {str(strategy.get("strategyName")): strategy for strategy in given.merge_strategies}

        def complete(rule: dict[str, Any]) -> dict[str, Any]:
            if (name := rule.get("mergeStrategyName")) and name not in strategies:
                raise BadRecord(f"there is no merge strategy {name!r}", choices(name, strategies))
            rule = strategies.get(name or "", {}) | {
                key: value for key, value in rule.items() if value not in (None, "")
            }
            if path := rule.get("mergeModulePath"):
                about = (
                    rule.get("mergeModuleFunction") or "main",
                    f"a merge rule of step {step.name!r}",
                    "name, values, rule",
                )
                rule["_function"] = modules.load(module_file(setting.project, path), setting.project, *about)
            return rule

        self._default = complete(next((s for s in given.merge_strategies if s.get("default") in (True, "true")), {}))
        self._rules: dict[tuple[str, ...], dict[str, Any]] = {}
        for rule in given.merge_rules:
            if path := rule.get("entityPropertyPath"):
                keys = ["instance", *resolve(entities.model_of(step), path)[0]]
                keys = keys[:-1] if keys[-1] != path.rpartition(".")[2] else keys
            else:
                _, *keys = [part.rpartition(":")[2] for part in str(rule.get("documentXPath")).strip("/").split("/")]
                keys = keys[:1] + keys[2:] if keys[:1] == ["instance"] else keys
                if len(keys) < 2 or keys[0] not in ("instance", "headers") or not all(keys):
                    raise BadRecord(
                        "a merge rule needs a property, or a plain path into headers or instance", "correct it"
                    )
            self._rules[tuple(keys)] = complete(rule)
        where = given.last_updated_location
        path = where.get("documentXPath")
        self._times: Callable[[Any], list[str]] = (
            from_document(path, where.get("namespaces") or {}) if path else lambda _: []
        )

    def member(self, uri: str, document: Any, headers: dict[str, Any]) -> Member:
        sources = [entities.members(source) for source in entities.as_list(headers.get("sources"))]
        names = [str(source[key]) for source in sources for key in ("name", "datahubSourceName") if source.get(key)]
        time = 0.0
        for text in self._times(document)[:1]:
            try:
                moment = timetext.parse(text.strip())
            except ValueError:
                raise BadRecord(
                    f"{uri}: its lastUpdatedLocation holds {text!r}, not a dateTime", "correct it"
                ) from None
            time = moment.timestamp()
        return Member(uri, names or [uri], time)

    def merge(self, held: Held, path: tuple[str, ...], audit: list[tuple[str, Any, list[str]]]) -> dict[str, Any]:
        """`audit` gets each surviving value with the URIs that had it."""
        merged: dict[str, Any] = {}
        for key in {key: None for _, values in held for key in values}:
            own, here = [(member, values[key]) for member, values in held if key in values], (*path, key)
            if any(len(rule) > len(here) and rule[: len(here)] == here for rule in self._rules) and all(
                isinstance(v, dict) for _, v in own
            ):
                merged[key] = self.merge(own, here, audit)
                continue
            pooled: dict[bytes, tuple[Any, list[Member]]] = {}
            for member, value in own:
                for item in entities.as_list(value):
                    pooled.setdefault(jsontext.dump(item), (item, []))[1].append(member)
            rule = self._rules.get(here, self._default if path[0] == "instance" else {})
            kept = _choose(key, list(pooled.values()), rule) if rule else list(pooled.values())
            audit += [(".".join(here[1:]), item, [member.uri for member in members]) for item, members in kept]
            if kept:
                many = len(kept) > 1 or any(isinstance(value, list) for _, value in own)
                merged[key] = [item for item, _ in kept] if many else kept[0][0]
        return merged


def _choose(name: str, pooled: list[tuple[Any, list[Member]]], rule: dict[str, Any]) -> list[tuple[Any, list[Member]]]:
    if function := rule.get("_function"):
        offered = [
            {"value": v, "sources": [{"name": n, "uri": m.uri, "time": m.time} for m in ms for n in m.sources]}
            for v, ms in pooled
        ]
        result = entities.as_list(function(name, offered, {k: v for k, v in rule.items() if k != "_function"}))
        values = [
            item["value"] if isinstance(item, dict) and item.keys() == {"value", "sources"} else item for item in result
        ]
        return [(value, next((members for known, members in pooled if known == value), [])) for value in values]
    order = entities.members(rule.get("priorityOrder"))
    weights = {
        s.get("sourceName"): _number(s.get("weight"), 0)
        for s in map(entities.members, entities.as_list(order.get("sources")))
    }
    members = sorted({m.uri: m for _, own in pooled for m in own}.values(), key=lambda member: member.uri)
    if (most := _number(rule.get("maxSources"), 0)) > 0:
        ranked = sorted(
            ((weights.get(n, 0), m.time, n) for m in members for n in m.sources), key=lambda s: s[:2], reverse=True
        )
        allowed = set(list(dict.fromkeys(source for *_, source in ranked))[: int(most)])
        pooled = [(value, own) for value, own in pooled if any(allowed.intersection(member.sources) for member in own)]
    longest = max((len(nodes.text(value)) for value, _ in pooled), default=0)

    def rank(item: tuple[Any, list[Member]]) -> tuple[bool, float, float, float]:
        by_source = sum(
            weights.get(source, 0) for source in {source for member in item[1] for source in member.sources}
        )
        by_length = _number(order.get("lengthWeight"), 0) if len(nodes.text(item[0])) == longest else 0
        return item[0] != "", max(by_length, by_source), by_source, max(member.time for member in item[1])

    return sorted(pooled, key=rank, reverse=True)[: int(_number(rule.get("maxValues"), 0)) or None]
