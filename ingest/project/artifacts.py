"""Finds a project's flow, step, step definition and entity files."""

import functools
import json
import os
import re
from typing import Any

from msgspec import Struct

from ingest import jsontext
from ingest.errors import UsageError, choices

STEP_TYPES = ("ingestion", "mapping", "matching", "merging", "mastering", "custom")
FOLDERS = ("flows", "steps", "step-definitions", "entities", "mappings")
DATA_FOLDER = os.path.join("src", "main", "ml-data")
_SUFFIXES = {".flow.json": "flow", ".step.json": "step", ".entity.json": "entity", ".mapping.json": "mapping"}
_PROPERTIES = {"mlStagingDbName": "staging", "mlFinalDbName": "final", "mlJobDbName": "jobs"}


class Artifact(Struct):
    kind: str
    name: str
    file: str
    data: dict[str, Any]


class Project:
    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(root)

    @functools.cached_property
    def _found(self) -> tuple[list[Artifact], list[UsageError]]:
        artifacts, broken = [], []
        for folder in FOLDERS:
            for parent, folders, names in os.walk(os.path.join(self.root, folder)):
                folders[:] = sorted(name for name in folders if not name.startswith("."))
                for name in sorted(names):
                    kind = next((kind for end, kind in _SUFFIXES.items() if name.lower().endswith(end)), None)
                    if kind and not name.startswith("."):
                        try:
                            artifacts.append(self._load(kind, os.path.join(parent, name)))
                        except UsageError as error:
                            broken.append(error)
        return artifacts, broken

    @property
    def broken(self) -> list[UsageError]:
        return self._found[1]

    def all(self, kind: str) -> list[Artifact]:
        return [artifact for artifact in self._found[0] if artifact.kind == kind]

    def find(self, kind: str, name: str, used_in: str | None = None, built_in: tuple[str, ...] = ()) -> Artifact:
        """A step's name here is its stepId, whose letter case does not count."""
        matches = [a for a in self.all(kind) if a.name == name or (kind == "step" and a.name.lower() == name.lower())]
        if len(matches) > 1:
            raise UsageError(f"the {kind} {name!r} is also defined in {matches[1].file}", "rename one", matches[0].file)
        if matches:
            return matches[0]
        suffix = ".step.json" if kind.startswith("step") else f".{kind}.json"
        # The one that is wanted may be the one that cannot be read.
        for error in self.broken:
            if (error.file or "").lower().endswith(suffix):
                raise error
        names = [artifact.name for artifact in self.all(kind)] + list(built_in)
        fix = choices(name, names) if names else f"add it under {os.path.join(self.root, 'flows')}, or set --project"
        raise UsageError(f"there is no {kind} {name!r}", fix, used_in)

    def _load(self, kind: str, file: str) -> Artifact:
        data = self._substitute(read_json(file))
        if not isinstance(data, dict):
            raise UsageError(f"a {kind} file must hold a JSON object", "put its keys inside { }", file)
        name = (
            data["info"].get("title") if kind == "entity" and isinstance(data.get("info"), dict) else data.get("name")
        )
        if not isinstance(name, str) or not name:
            raise UsageError(f"the {kind} has no name", 'add "name"', file)
        if kind == "step":
            folders = os.path.relpath(file, self.root).lower().split(os.sep)[:-1]
            if "step-definitions" in folders or ("type" in data and "stepDefinitionType" not in data):
                return Artifact("step definition", name, file, data)
            if folders[-1] in STEP_TYPES:
                data["stepDefinitionType"] = folders[-1]
            name = f"{name}-{str(data.get('stepDefinitionType', 'custom')).lower()}"
        return Artifact(kind, name, file, data)

    @functools.cached_property
    def _properties(self) -> dict[str, str]:
        found = dict(_PROPERTIES)
        for name in ("gradle.properties", "gradle-local.properties"):
            if os.path.exists(path := os.path.join(self.root, name)):
                with open(path, encoding="latin-1") as file:
                    found |= re.findall(r"(?m)^[ \t]*([\w.-]+)[ \t]*[=:][ \t]*(.*?)[ \t]*$", file.read())
        return found

    def _substitute(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._substitute(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._substitute(item) for item in value]
        if isinstance(value, str) and "%%" in value:
            return re.sub(r"%%([\w.-]+)%%", lambda m: self._properties.get(m[1], m[0]), value)
        return value


def read_json(file: str) -> Any:
    try:
        with open(file, "rb") as stream:
            return json.loads(stream.read(), parse_float=jsontext.number)
    except json.JSONDecodeError as error:
        raise UsageError(f"invalid JSON: {error.msg}", "correct the file", file, error.lineno) from None
    except UnicodeDecodeError:
        raise UsageError("the file is not UTF-8", "save it as UTF-8", file) from None
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}", "check the path", file) from None


def parse_options(text: str | None, flag: str = "--options") -> dict[str, Any]:
    try:
        options = json.loads(text or "{}", parse_float=jsontext.number)
    except json.JSONDecodeError as error:
        raise UsageError(f"{flag} is not valid JSON: {error}", """write it like '{"key": "value"}'""") from None
    if not isinstance(options, dict):
        raise UsageError(f"{flag} must be a JSON object", """write it like '{"key": "value"}'""")
    return options
