"""A plan's targets: what each reads and writes, and the order that follows from it."""

import graphlib
import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ingest import api, exporting
from ingest.engine.stage import Stage, import_stage, setting_of
from ingest.errors import UsageError, choices
from ingest.jobs.job import Request, Selection, new_job
from ingest.lineage.datasets import Dataset, step_inputs, step_outputs
from ingest.model import Context
from ingest.project.artifacts import Project
from ingest.project.flows import Flow, names
from ingest.readers.options import Reading
from ingest.readers.walk import roots_of
from ingest.stores.hub import STAGING, Hub, database_name

_FILTERS = ("database", "collection", "directory", "query")
_OF_RUNS = {*api.Options.__annotations__} - {"project", "hub", "store", "job_id"}
_KEYS = {
    "import": {*api.ImportOptions.__annotations__, "paths"} - {"project", "hub", "store", "job_id"},
    "run": {*_OF_RUNS, "flow"},
    "copy": {*_OF_RUNS, *_FILTERS, "to_database", "flow", "transform_module", "transform_param", "collections"},
    "export": {*_FILTERS, "path", "format"},
}


class Target(Struct):
    name: str
    kind: str
    spec: dict[str, Any]
    request: Request
    stages: list[Stage] = []
    reads: list[Dataset] = []
    writes: list[Dataset] = []
    after: set[str] = set()


def _list(value: Any) -> list[str]:
    return [] if value is None else list(map(str, value)) if isinstance(value, list) else [str(value)]


def make(name: str, given: dict[str, Any], project: Project, hub: Hub) -> Target:
    spec = {
        key.replace("-", "_"): value for key, value in given.items() if key not in ("description", "before", "after")
    }
    if (kind := str(spec.pop("kind", None))) not in _KEYS:
        raise UsageError(f"its kind is {kind}", choices(kind, _KEYS))
    for key in spec.keys() - _KEYS[kind]:
        raise UsageError(f"unknown key {key!r}", choices(key, _KEYS[kind]))
    if (needed := {"import": "paths", "run": "flow", "export": "path"}.get(kind)) and not spec.get(needed):
        raise UsageError(f"it has no {needed}", "add it")
    options: dict[str, Any] = {
        k: v for k, v in spec.items() if k not in ("paths", "path", "to_database", *_FILTERS[1:])
    }
    options["project"] = project.root
    if "transform_module" in options:
        options["transform_module"] = os.path.join(project.root, options["transform_module"])
    target = Target(name, kind, spec, Request())
    if kind in ("copy", "export"):
        source = database_name(spec.get("database", STAGING))
        chosen = Selection(
            hub.path, source, _list(spec.get("collection")), _list(spec.get("directory")), spec.get("query")
        )
        scope = chosen.as_query().scope
        target.reads = [Dataset(source, collection) for collection in scope.collections or [""]]
        options |= {"selection": chosen, "database": spec.get("to_database", source)}
    if kind == "export":
        if (format := spec.setdefault("format", "files")) not in exporting.FORMATS:
            raise UsageError(f"unknown format {format!r}", choices(format, exporting.FORMATS))
        target.request.selection, target.writes = (
            chosen,
            [Dataset(None, os.path.abspath(os.path.join(project.root, spec["path"])))],
        )
        return target
    paths = [os.path.join(project.root, path) for path in _list(spec.get("paths"))]
    target.request = request = api.request_from(options, kind="run" if kind == "run" else "import", paths=paths)
    target.reads += [Dataset(None, root) for root in roots_of(paths)]
    job = new_job(request)
    if kind == "run":
        steps = Flow(project, request.flow or "").steps(request.steps, request.options)
        target.stages = [Stage("", setting_of(job, hub), Reading(), steps, "", Context())]
    else:
        stage = import_stage(job, hub, project)
        target.stages = [stage, *stage.followers]
        steps = [step for part in target.stages for step in part.steps]
        carried = [dataset.name for dataset in target.reads if dataset.database]
        target.writes = [
            Dataset(name, c) for name in stage.databases for c in names(request.collections + carried) or [""]
        ]
    for step in steps:
        if kind == "run":
            target.reads += [
                found for found in step_inputs(step, project.root) if not any(map(found.overlaps, target.writes))
            ]
        target.writes += step_outputs(step)
    return target


def _providers(target: Target, others: list[Target]) -> Iterator[str]:
    for wanted in target.reads:
        named = [other.name for other in others if any(map(wanted.overlaps, other.writes))]
        yield from named
        # Modules and merging add collections that no file names.
        if wanted.database and not named and all(own.database != wanted.database for own in target.writes):
            yield from (
                other.name for other in others if any(made.database == wanted.database for made in other.writes)
            )


def in_order(specs: dict[str, dict[str, Any]], project: Project, hub: Hub, file: str) -> list[Target]:
    """Ties keep the order of the file."""
    targets: dict[str, Target] = {}
    for name, spec in specs.items():
        try:
            targets[name] = make(name, spec, project, hub)
            for other in {*_list(spec.get("after")), *_list(spec.get("before"))} - specs.keys():
                raise UsageError(f"there is no target {other!r}", choices(other, specs))
        except UsageError as error:
            raise UsageError(f"target {name!r}: {error.cause}", error.fix, error.file or file, error.line) from None
    for name, target in targets.items():
        target.after = {*_providers(target, [other for other in targets.values() if other is not target])}
        target.after |= {
            *_list(specs[name].get("after")),
            *(other for other in specs if name in _list(specs[other].get("before"))),
        }
    sorter = graphlib.TopologicalSorter({name: target.after for name, target in targets.items()})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise UsageError(
            f"targets depend on each other: {' -> '.join(error.args[1])}", "let one read or write elsewhere", file
        ) from None
    order: list[Target] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=list(targets).index)
        order.append(targets[ready.pop(0)])
        sorter.done(order[-1].name)
    return order
