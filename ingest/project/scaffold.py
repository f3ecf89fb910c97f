"""Makes projects, flows and steps. It never overwrites a file."""

import os
import re
from typing import Any

import msgspec

from ingest import jsontext
from ingest.errors import UsageError
from ingest.project.artifacts import Project, read_json
from ingest.project.definitions import DEFAULT_DEFINITIONS, DEFAULT_PERMISSIONS
from ingest.project.flows import Flow

_MODULES = {
    "custom": '''def main(content, options):
    """Return the content, a list of contents, or [] to drop it."""
    instance = content.value["envelope"]["instance"]
    instance["checked"] = True
    return content
''',
    "ingestion": '''def main(content, options):
    """Gets each record as it was read."""
    content.value = {"envelope": {"headers": {}, "triples": [], "instance": content.value, "attachments": None}}
    return content
''',
}
_EXAMPLE_TEST = """from ingest.testing import run_steps


def test_an_order_is_checked():
    [content] = run_steps("example", {"id": "1", "item": "rope"})
    assert content.value["envelope"]["instance"]["checked"]
"""
_EMPTY: dict[str, dict[str, Any]] = {
    "mapping": {"properties": {}, "attachSourceDocument": False},
    "matching": {"matchRulesets": [], "thresholds": []},
    "merging": {"mergeRules": [], "mergeStrategies": []},
}
Files = dict[str, str | dict[str, Any]]


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-zA-Z][\w-]*", name, re.ASCII):
        raise UsageError(f"{name!r} cannot be a name", "start with a letter, then use letters, digits, - and _")


def _text(content: str | dict[str, Any]) -> str:
    return content if isinstance(content, str) else msgspec.json.format(jsontext.encode(content)) + "\n"


def _create(root: str, files: Files) -> list[str]:
    paths = [os.path.join(root, *name.split("/")) for name in files]
    for path in filter(os.path.lexists, paths):
        raise UsageError("this file exists already", "choose another name, or edit it", path)
    for path, content in zip(paths, files.values()):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "x", encoding="utf-8") as file:
            file.write(_text(content))
    return paths


def new_flow(project: Project, name: str) -> list[str]:
    _check_name(name)
    if existing := next((flow for flow in project.all("flow") if flow.name == name), None):
        raise UsageError(f"the flow {name!r} exists already", "choose another name", existing.file)
    return _create(project.root, {f"flows/{name}.flow.json": {"name": name, "description": "", "steps": {}}})


def _step_files(
    project: Project, name: str, type: str, definition: str | None, entity: str | None, source: str
) -> Files:
    step: dict[str, Any] = {"name": name, "stepId": f"{name}-{type}", "stepDefinitionType": type}
    definition = definition or DEFAULT_DEFINITIONS.get(type, name)
    step |= {"stepDefinitionName": definition, "collections": [name], "permissions": DEFAULT_PERMISSIONS}
    if type == "ingestion":
        step |= {
            "inputFilePath": "input",
            "outputURIPrefix": f"/{name}/",
            "targetFormat": "json",
            "targetDatabase": "staging",
        }
    else:
        step |= {"sourceDatabase": "staging" if type in ("custom", "mapping") else "final", "targetDatabase": "final"}
        step |= {"sourceQuery": f"cts.collectionQuery([{source and repr(source)}])"}
        step |= {"targetEntityType": entity} if entity else {}
    step |= _EMPTY.get(type, {})
    files: Files = {f"steps/{type}/{name}.step.json": step}
    known = [*DEFAULT_DEFINITIONS.values(), *(artifact.name for artifact in project.all("step definition"))]
    if definition not in known:
        if type not in _MODULES:
            raise UsageError(f"a {type} step cannot have a definition of its own", "leave out --definition")
        module = f"/{type}/{definition}/main.py"
        data = {"name": definition, "type": type, "modulePath": module}
        files[f"step-definitions/{type}/{definition}/{definition}.step.json"] = data
        files[f"transforms{module}"] = _MODULES[type]
    return files


def new_step(
    project: Project, name: str, type: str, definition: str | None, entity: str | None, flow: str | None
) -> list[str]:
    """A step that exists already is only added to the flow."""
    for word in filter(None, (name, definition)):
        _check_name(word)
    target = Flow(project, flow) if flow else None
    step_id, paths = f"{name}-{type}", []
    if not (target and any(step.name.lower() == step_id.lower() for step in project.all("step"))):
        if type == "mapping" and not entity:
            raise UsageError("a mapping step needs an entity type", "add --entity-type NAME")
        before = target.steps(None, {})[-1].collections if target and target.entries else []
        paths = _create(project.root, _step_files(project, name, type, definition, entity, before[0] if before else ""))
    if target and target.file:
        data = read_json(target.file)
        data["steps"] = (data.get("steps") or {}) | {
            str(max(map(int, target.entries), default=0) + 1): {"stepId": step_id}
        }
        with open(target.file, "w", encoding="utf-8") as file:
            file.write(_text(data))
        paths.append(target.file)
    return paths


def new_project(root: str) -> list[str]:
    project = Project(root)
    steps = {"1": {"stepId": "load-ingestion"}, "2": {"stepId": "check-custom"}}
    files: Files = {
        "flows/example.flow.json": {"name": "example", "steps": steps},
        **_step_files(project, "load", "ingestion", None, None, ""),
        **_step_files(project, "check", "custom", None, None, "load"),
        "input/orders.csv": "id,item,quantity\n1,rope,4\n2,tarpaulin,2\n3,hinge,12\n",
        "tests/test_example.py": _EXAMPLE_TEST,
    }
    if not os.path.exists(os.path.join(root, ".gitignore")):
        files[".gitignore"] = "/hub/\n__pycache__/\n"
    return _create(project.root, files)
