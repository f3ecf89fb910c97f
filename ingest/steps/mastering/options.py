"""Matching and merging options, with the older format turned into the current one."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from ingest.project.flows import Step
from ingest.steps.entities import as_list, invalid, members

T = TypeVar("T")
_ALGORITHMS = {"thesaurus": "synonym", "double-metaphone": "doubleMetaphone", "zip-match": "zip"}


class Located(Struct, rename="camel", kw_only=True):
    entity_property_path: str | None = None
    document_x_path: str | None = None


class MatchRule(Located):
    match_type: Literal["exact", "synonym", "doubleMetaphone", "zip", "custom"] = "exact"
    options: dict[str, Any] = {}
    algorithm_module_path: str | None = None
    algorithm_function: str | None = None


class Ruleset(Struct, rename="camel"):
    match_rules: list[MatchRule]
    weight: float
    name: str = ""
    reduce: bool = False


class Threshold(Struct, rename="camel"):
    score: float
    action: Literal["merge", "notify", "custom"]
    threshold_name: str = ""
    action_module_path: str | None = None
    action_module_function: str | None = None


class Matching(Struct, rename="camel"):
    match_rulesets: list[Ruleset] = []
    thresholds: list[Threshold] = []
    filter_query: str | None = None
    tuning: dict[str, int] = {}


class Merging(Struct, rename="camel"):
    merge_rules: list[dict[str, Any]] = []
    merge_strategies: list[dict[str, Any]] = []
    target_collections: dict[str, dict[Literal["add", "remove", "set"], list[str]]] = {}
    last_updated_location: dict[str, Any] = {}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = members(value).get(key)
    return value


def _paths(older: dict[str, Any]) -> dict[str, dict[str, str]]:
    definitions = as_list(_at(older, "propertyDefs", "property") or _at(older, "propertyDefs", "properties"))
    return {
        d["name"]: {"documentXPath": d["path"]}
        if d.get("path")
        else {"documentXPath": f"/*:envelope/*:instance//*:{d['localname']}"}
        for d in definitions
    }


def _older_matching(older: dict[str, Any]) -> dict[str, Any]:
    paths = _paths(older)
    own = {a["name"]: a for a in as_list(_at(older, "algorithms", "algorithm"))}
    actions = {a["name"]: a for a in as_list(_at(older, "actions", "action"))}

    def rule(name: str, given: dict[str, Any]) -> dict[str, Any]:
        reference = given.get("algorithmRef", "exact")
        algorithm = own.get(reference, {})
        kind = _ALGORITHMS.get(algorithm.get("function") or reference, "custom" if algorithm.get("at") else reference)
        module = {"algorithmModulePath": algorithm.get("at"), "algorithmFunction": algorithm.get("function")}
        options = given | {"thesaurusURI": given.get("thesaurus")}
        return paths.get(name, {"entityPropertyPath": name}) | {"matchType": kind, "options": options} | module

    rulesets = [
        {
            "weight": item.get("weight") or max(float(z["weight"]) for z in item["zip"]),
            "matchRules": [rule(item["propertyName"], item)],
        }
        for part in ("add", "expand")
        for item in as_list(_at(older, "scoring", part))
    ]
    for item in as_list(_at(older, "scoring", "reduce")):
        rules = [rule(name, {}) for name in as_list(_at(item, "allMatch", "property"))]
        rulesets.append({"weight": item["weight"], "reduce": True, "matchRules": rules})
    thresholds = []
    for item in as_list(_at(older, "thresholds", "threshold")):
        action = actions.get(item.get("action"))
        module = (
            {"action": "custom", "actionModulePath": action["at"], "actionModuleFunction": action["function"]}
            if action
            else {}
        )
        if item.get("action"):
            thresholds.append(
                {"score": item["above"], "action": item["action"], "thresholdName": item.get("label", "")} | module
            )
    return {"matchRulesets": rulesets, "thresholds": thresholds, "tuning": older.get("tuning") or {}}


def _older_merging(older: dict[str, Any]) -> dict[str, Any]:
    local = {d["name"]: d.get("localname") for d in as_list(_at(older, "propertyDefs", "properties"))}
    own = {a["name"]: a for a in as_list(_at(older, "algorithms", "custom"))}

    def settings(item: dict[str, Any]) -> dict[str, Any]:
        sources = [s.get("source", s) for s in as_list(item.get("sourceWeights"))]
        order = {
            "lengthWeight": _at(item, "length", "weight"),
            "sources": [{"sourceName": s["name"], "weight": s["weight"]} for s in sources],
        }
        module = own.get(item.get("algorithmRef"), {})
        found = {key: item.get(key) for key in ("maxValues", "maxSources", "default")}
        found |= {"priorityOrder": order if any(order.values()) else None, "mergeStrategyName": item.get("strategy")}
        found |= {"mergeModulePath": module.get("at"), "mergeModuleFunction": module.get("function")}
        return {key: value for key, value in found.items() if value is not None}

    rules, events = as_list(older.get("merging")), members(_at(older, "algorithms", "collections"))
    return {
        "mergeRules": [
            settings(r) | {"entityPropertyPath": local.get(r["propertyName"]) or r["propertyName"]}
            for r in rules
            if r.get("propertyName")
        ],
        "mergeStrategies": [
            settings(s) | {"strategyName": s.get("name")}
            for s in [*as_list(older.get("mergeStrategies")), *rules]
            if not s.get("propertyName")
        ],
        "targetCollections": {
            event: {
                verb: as_list(_at(v, "collection")) for verb, v in verbs.items() if verb in ("add", "remove", "set")
            }
            for event, verbs in events.items()
        },
        "lastUpdatedLocation": {"documentXPath": _at(older, "algorithms", "stdAlgorithm", "timestamp", "path")},
    }


def _read(step: Step, kind: type[T], key: str, convert: Any) -> T:
    try:
        older = step.options.get(key)
        return msgspec.convert(step.options | (convert(older) if older else {}), kind, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(step, f"an option is invalid: {error}", "correct it") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise invalid(step, f"{key} is malformed, or lacks {error}", "correct it") from None


def matching(step: Step) -> Matching:
    return _read(step, Matching, "matchOptions", _older_matching)


def merging(step: Step) -> Merging:
    return _read(step, Merging, "mergeOptions", _older_merging)
