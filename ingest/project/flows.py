"""A flow's files to the steps that run, with every source of options combined."""

import os
import re
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from ingest.errors import UsageError, choices
from ingest.model import Permission
from ingest.project import definitions, entities
from ingest.project.artifacts import STEP_TYPES, Artifact, Project, parse_options
from ingest.stores.hub import FINAL, JOBS, STAGING, database_name

T = TypeVar("T")
_CAPABILITIES = ("read", "insert", "update", "execute", "node-update")
_NOT_OPTIONS = {
    *("name", "description", "stepDefinitionName", "stepDefinitionType", "stepId", "batchSize", "threadCount"),
    *("customHook", "interceptors", "modulePath", "fileLocations", "options"),
}
_LOCATIONS = {"inputFilePath", "inputFileType", "separator", "outputURIPrefix", "outputURIReplacement"}


class Extension(Struct):
    """An interceptor or a custom hook."""

    module: str
    before: bool
    hook: bool
    values: dict[str, Any]


class _Interceptor(Struct):
    path: str
    when: Literal["beforeMain", "beforeContentPersisted"]
    vars: dict[str, Any] | None = None


class _Hook(Struct):
    module: str | None = None
    parameters: dict[str, Any] | str | None = None
    runBefore: bool = False


class Step(Struct):
    number: str
    name: str
    type: str
    flow: str | None = None
    file: str | None = None
    definition: str | None = None
    module: str | None = None
    function: str = "main"
    description: str = ""
    options: dict[str, Any] = {}
    locations: dict[str, Any] = {}
    collections: list[str] = []
    permissions: list[Permission] = []
    quality: int | None = None
    database: str = STAGING
    writes: bool = True
    batch_size: int = 100
    threads: int | None = None
    source: str = STAGING
    source_module: str | None = None
    extensions: list[Extension] = []
    models: dict[str, entities.Model] = {}
    follows: str | None = None
    """In an import, a step that has to wait for all records reads what this earlier one wrote in the same job."""

    @property
    def id(self) -> str:
        return f"{self.name}-{self.type}"

    @property
    def id_in_flow(self) -> str:
        """The history keeps the items that a step has processed under this."""
        return f"{self.flow}|{self.id}"

    @property
    def runs_modules(self) -> bool:
        return bool(self.module or self.extensions or self.source_module) or self.type != "ingestion"

    @property
    def sees_all(self) -> bool:
        return self.type in ("matching", "merging") and not self.module

    def inline(self) -> dict[str, Any]:
        """As Data Hub shows a step in its Batch documents."""
        about = {
            "name": self.name,
            "stepId": self.id,
            "stepDefinitionName": self.definition,
            "stepDefinitionType": self.type,
        }
        return about | {"batchSize": self.batch_size, "options": self.options, "fileLocations": self.locations}

    def option(self, key: str, kind: Any, default: T) -> T:
        return _typed(self.options, key, kind, default, f"step {self.name!r}", self.file)


def _typed(data: dict[str, Any], key: str, kind: Any, default: T, owner: str, file: str | None) -> T:
    """Lax as Data Hub is: "true" and "100" count as true and 100."""
    if data.get(key) is None:
        return default
    try:
        value: T = msgspec.convert(data[key], kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{key} of {owner} is invalid: {error}", f"correct {key}", file) from None
    return value


def parse_permissions(text: str, file: str | None = None) -> list[Permission]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if len(words) % 2:
        raise UsageError(f"the permissions {text!r} are not pairs", "write role,capability,role,capability", file)
    for capability in words[1::2]:
        if capability.lower() not in _CAPABILITIES:
            raise UsageError(f"unknown capability {capability!r}", choices(capability, _CAPABILITIES), file)
    return [Permission(role, capability.lower()) for role, capability in zip(words[::2], words[1::2])]


def names(value: str | Sequence[str]) -> list[str]:
    """A list, or its items joined by commas."""
    items = value.split(",") if isinstance(value, str) else value
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


def target_database(name: object) -> str:
    if (database := database_name(name)) == JOBS:
        raise UsageError("the jobs database holds the job history and cannot be written to", "choose another database")
    return database


class Flow:
    def __init__(self, project: Project, name: str | Artifact) -> None:
        self.project, self.name = project, name if isinstance(name, str) else name.name
        if name == definitions.DEFAULT_FLOW and all(flow.name != name for flow in project.all("flow")):
            self.file, self.data = None, definitions.DEFAULT_FLOW_DATA
        else:
            artifact = project.find("flow", name) if isinstance(name, str) else name
            self.file, self.data = artifact.file, artifact.data
        self.entries = self.get("steps", dict[str, dict[str, Any]], dict[str, dict[str, Any]]())
        for number in self.entries:
            if not (number.isascii() and number.isdigit()):
                raise UsageError(f"the step key {number!r} is not a number", 'number steps "1", "2", ...', self.file)

    def get(self, key: str, kind: Any, default: T) -> T:
        return _typed(self.data, key, kind, default, f"flow {self.name!r}", self.file)

    def steps(self, numbers: Sequence[str] | None, runtime: dict[str, Any]) -> list[Step]:
        if not self.entries:
            raise UsageError(f"the flow {self.name!r} has no steps", 'add one under "steps"', self.file)
        for number in numbers or ():
            if number not in self.entries:
                known = ", ".join(sorted(self.entries, key=int))
                raise UsageError(f"the flow {self.name!r} has no step {number}", f"choose from {known}", self.file)
        return [self._step(number, runtime) for number in dict.fromkeys(numbers or sorted(self.entries, key=int))]

    def _step(self, number: str, runtime: dict[str, Any]) -> Step:
        entry, file = self.entries[number], self.file
        referenced = "stepId" in entry and not {"stepDefinitionType", "modulePath"} & entry.keys()
        if referenced:
            artifact = self.project.find("step", str(entry["stepId"]), file)
            entry, file = artifact.data, artifact.file
        name = str(entry.get("name") or f"step-{number}")

        def get(data: dict[str, Any], key: str, kind: Any, default: T) -> T:
            return _typed(data, key, kind, default, f"step {name!r}", file)

        def table(data: dict[str, Any], key: str) -> dict[str, Any]:
            return {k: v for k, v in get(data, key, dict[str, Any], dict[str, Any]()).items() if v is not None}

        own, locations = _split_options(entry, table(entry, "options"), table(entry, "fileLocations"), referenced)
        module_path = get(entry, "modulePath", str, "") or get(own, "modulePath", str, "")
        definition = self._definition(entry, name, bool(module_path), file)
        type = str(entry.get("stepDefinitionType") or definition.data.get("type") or "custom").lower()
        if type not in STEP_TYPES:
            raise UsageError(f"step {name!r} has the unknown type {type!r}", choices(type, STEP_TYPES), file)
        defined, of_flow = table(definition.data, "options"), table(self.data, "options")
        if referenced:
            defaults = definitions.step_file_defaults(type, name, str(own.get("targetEntityType") or ""))
            own.setdefault("collections", defaults.pop("collections"))
            defined = defaults | defined
        specific = table(table(runtime, "stepOptions"), number)
        given = {key: value for key, value in runtime.items() if key != "stepOptions"} | specific
        options = defined | of_flow | own | given
        lists = [runtime, specific, own if "collections" in own else defined, of_flow]
        collections = [c for part in lists for c in names(get(part, "collections", str | list[str], ""))]
        collections += names(get(options, "additionalCollections", str | list[str], ""))

        def number_of(key: str) -> int | None:
            found = (get(part, key, int, 0) for part in (given, entry, own, self.data, of_flow, definition.data))
            return next((value for value in found if value > 0), None)

        holders = definition.data | own | {key: value for key, value in entry.items() if value}
        hook = get(holders, "customHook", _Hook, _Hook())
        query = get(options, "sourceQuery", str, "").strip()
        module_path = module_path or get(definition.data, "modulePath", str, "")
        located = table(definition.data, "fileLocations") | locations | table(given, "fileLocations")
        located |= {key: given[key] for key in _LOCATIONS & given.keys()}
        built_in = type in ("mapping", "matching", "merging") and not module_path
        models = entities.resolve(self.project, type, options, file) if built_in else {}
        return Step(
            models=models,
            description=get(entry, "description", str, ""),
            number=number,
            name=name,
            type=type,
            flow=self.name,
            file=file,
            definition=definition.name,
            module=module_file(self.project.root, module_path) if module_path else None,
            options=options,
            locations={key: value for key, value in located.items() if value != ""},
            collections=names(collections),
            permissions=parse_permissions(get(options, "permissions", str, ""), file),
            quality=get(options, "quality", int, None),
            database=target_database(options.get("targetDatabase") or (STAGING if type == "ingestion" else FINAL)),
            writes=get(options, "writeStepOutput", bool, True),
            batch_size=number_of("batchSize") or (1 if type == "merging" else 100),
            threads=number_of("threadCount"),
            source=database_name(options.get("sourceDatabase") or STAGING),
            source_module=module_file(self.project.root, query)
            if re.fullmatch(r"[^()]+\.(py|sjs|mjs)", query)
            else None,
            extensions=self._extensions(get(holders, "interceptors", list[_Interceptor], list[_Interceptor]()), hook),
        )

    def _extensions(self, interceptors: list[_Interceptor], hook: _Hook) -> list[Extension]:
        root = self.project.root
        found = [
            Extension(module_file(root, i.path), i.when == "beforeMain", False, i.vars or {}) for i in interceptors
        ]
        if hook.module:
            values = (
                hook.parameters if isinstance(hook.parameters, dict) else parse_options(hook.parameters, "parameters")
            )
            found.insert(
                0 if hook.runBefore else len(found),
                Extension(module_file(root, hook.module), hook.runBefore, True, values),
            )
        return found

    def _definition(self, entry: dict[str, Any], step: str, has_module: bool, file: str | None) -> Artifact:
        name = entry.get("stepDefinitionName")
        if not name and not has_module:
            name = definitions.DEFAULT_DEFINITIONS.get(str(entry.get("stepDefinitionType")).lower())
        if not name and not has_module:
            raise UsageError(f"step {step!r} has no code to run", "give it a modulePath or a stepDefinitionName", file)
        if all(artifact.name != name for artifact in self.project.all("step definition")):
            if has_module and name not in definitions.BUILT_IN:
                return Artifact("step definition", str(name or step), "", {})
            if str(name) in definitions.BUILT_IN:
                return Artifact("step definition", str(name), "", definitions.BUILT_IN[str(name)])
        return self.project.find("step definition", str(name), file, tuple(definitions.BUILT_IN))


def _split_options(
    entry: dict[str, Any], options: dict[str, Any], locations: dict[str, Any], referenced: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A step file keeps its options at the top level, an inline step under "options". Both work in both."""
    own = {key: value for key, value in entry.items() if key not in _NOT_OPTIONS and value is not None} | options
    if "sourceFormat" in own:
        own.setdefault("inputFileType", own["sourceFormat"])
    if "targetFormat" in own:
        own.setdefault("outputFormat", own.pop("targetFormat"))
    locations = {key: own.pop(key) for key in _LOCATIONS & own.keys()} | locations
    if referenced and locations.get("outputURIPrefix"):
        locations.pop("outputURIReplacement", None)
    return own, locations


def module_file(root: str, module_path: str) -> str:
    """`/a/b.sjs` means `transforms/a/b.py`."""
    relative = re.sub(r"\.(py|sjs|mjs|js|xqy)$", "", module_path.replace("\\", "/").lstrip("/")) + ".py"
    if ".." in relative.split("/"):
        raise UsageError(f"the module path {module_path!r} leaves transforms/", "move the module into transforms/")
    file = os.path.join(root, "transforms", *relative.split("/"))
    from_root = os.path.join(root, *relative.split("/"))
    return from_root if relative.startswith("transforms/") and not os.path.exists(file) else file
