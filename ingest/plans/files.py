"""Plan files, with what they inherit."""

import os
from typing import Any, Literal, TypeVar

import msgspec
import yaml
from msgspec import Struct

from ingest.errors import UsageError, choices

T = TypeVar("T")
_SUFFIXES = (".plan.yml", ".plan.yaml")


class Parameter(Struct, forbid_unknown_fields=True):
    name: str
    type: Literal["string", "integer", "double", "boolean", "date", "timestamp"] = "string"
    description: str = ""
    default: Any = None
    granularity: Any = None


class Selector(Struct, forbid_unknown_fields=True):
    name: str = ".*"
    labels: dict[str, str] = {}


class Metric(Struct, forbid_unknown_fields=True):
    selector: Selector
    name: str | None = None
    labels: dict[str, str] = {}


class Board(Struct, forbid_unknown_fields=True):
    labels: dict[str, str] = {}
    metrics: list[Metric] = []


class Plan(Struct, forbid_unknown_fields=True):
    name: str = ""
    description: str = ""
    extends: list[str] | str = []
    parameters: list[Parameter] = []
    environment: dict[str, Any] | list[str] = {}
    targets: dict[str, dict[str, Any]] = {}
    hooks: list[dict[str, Any]] = []
    metrics: Board | None = None
    file: str = ""


class _Loader(yaml.SafeLoader):
    """YAML's defaults would keep one of two equal keys, and turn 007, no and 12:30 into other values."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} stands twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        typed = isinstance(node, yaml.ScalarNode) and value is not None
        plain = typed and isinstance(value, int | float) and str(value).lower() == node.value.lower()
        return node.value if typed and not plain else value


def read_yaml(file: str, kind: type[T]) -> T:
    try:
        with open(file, "rb") as stream:
            return msgspec.convert(yaml.load(stream, _Loader) or {}, kind, strict=False)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        fix = "correct it; a value that starts with {{ needs quotes"
        raise UsageError(
            f"invalid YAML: {getattr(error, 'problem', error)}", fix, file, mark and mark.line + 1
        ) from None
    except msgspec.ValidationError as error:
        raise UsageError(str(error), "see docs/plans.md", file) from None


def plan_files(root: str) -> dict[str, str]:
    """A plan is named after its file."""
    found: dict[str, str] = {}
    for folder, _, names in os.walk(os.path.join(root, "flows")):
        for name in sorted(n for n in names if n.endswith(_SUFFIXES) and not n.startswith(".")):
            if (other := found.setdefault(name.rpartition(".plan.")[0], path := os.path.join(folder, name))) != path:
                raise UsageError(f"this plan has the same name as {other}", "rename one", path)
    return found


def load(root: str, name: str, children: tuple[str, ...] = ()) -> Plan:
    """The child beats its later parent, which beats its earlier one."""
    files = plan_files(root)
    if name in children:
        raise UsageError(
            f"plans extend each other: {' -> '.join((*children, name))}", "remove one extends", files[name]
        )
    if name not in files:
        raise UsageError(f"there is no plan {name!r}", choices(name, files) if files else f"add flows/{name}.plan.yml")
    own = read_yaml(files[name], Plan)
    parents = [
        load(root, parent, (*children, name))
        for parent in ([own.extends] if isinstance(own.extends, str) else own.extends)
    ]
    plan, environment = Plan(name, own.description, file=files[name]), dict[str, Any]()
    parameters: dict[str, Parameter] = {}
    for part in (*parents, own):
        if isinstance(entries := part.environment, list):
            if bad := [entry for entry in entries if "=" not in entry]:
                raise UsageError(
                    f"the environment entry {bad[0]!r} is not key=value", "add its value", part.file or files[name]
                )
            entries = {key.strip(): value for key, _, value in (entry.partition("=") for entry in entries)}
        parameters = {key: p for key, p in parameters.items() if key not in entries} | {
            p.name: p for p in part.parameters
        }
        environment = {key: value for key, value in (environment | entries).items() if key not in parameters}
        plan.targets |= part.targets
        plan.hooks += [hook for hook in part.hooks if hook not in plan.hooks]
    plan.parameters, plan.environment = list(parameters.values()), environment
    plan.metrics = next((part.metrics for part in (own, *parents) if part.metrics), None)
    return plan


def plan_problems(root: str) -> list[UsageError]:
    """Targets depend on parameters, so `build --dry-run` is what checks those."""
    problems = []
    for name in plan_files(root):
        try:
            load(root, name)
        except UsageError as error:
            problems.append(error)
    return problems
