"""Runs a step on one value in this process, with no hub: for pytest."""

import os
from collections.abc import Sequence
from typing import Any

from ingest.api import Path
from ingest.delivery import delivery_of
from ingest.engine.runner import Runner
from ingest.engine.stage import Stage
from ingest.errors import IngestError
from ingest.jobs.job import now
from ingest.model import DELETED, Batch, Context
from ingest.project.artifacts import Project
from ingest.project.flows import Flow, Step
from ingest.readers.options import Reading
from ingest.steps import Setting, access
from ingest.steps.collector import Collector
from ingest.steps.content import Content, contents_of
from ingest.stores.memory import MemoryStore

Databases = dict[str, dict[str, Any]]


class Rejected(IngestError):
    """The step rejected the value."""


def run_module(
    module: Path,
    value: Any,
    *,
    uri: str = "/test.json",
    options: dict[str, Any] | None = None,
    project: Path = ".",
    databases: Databases | None = None,
) -> list[Content]:
    """What the module's `main` makes of the value. `databases` holds what it may read: values by database and URI."""
    step = Step("1", os.path.basename(module), "custom", "test", module=os.path.abspath(module), options=options or {})
    return _run([step], value, uri, project, databases or {})


def run_steps(
    flow: str,
    value: Any,
    *,
    steps: Sequence[int | str] | None = None,
    uri: str = "/test.json",
    options: dict[str, Any] | None = None,
    project: Path = ".",
    databases: Databases | None = None,
) -> list[Content]:
    """What comes out of the last of these steps of a flow, with their options, interceptors and hooks."""
    found = Flow(Project(os.fspath(project)), flow).steps(steps and list(map(str, steps)), options or {})  # type: ignore[arg-type]
    return _run(found, value, uri, project, databases or {})


def _batch(uri: str, value: Any) -> Batch:
    batch, uri, body = Collector().encode(Content(uri, value), Context())
    return Batch(batch.format, [uri], [body], [1], shape=batch.shape)


def _store(values: dict[str, Any]) -> MemoryStore:
    store = MemoryStore()
    for uri, value in values.items():
        store.add(delivery_of(_batch(uri, value), "", "", None, {}, [0]))
    store.settle(())
    return store


def _run(steps: list[Step], value: Any, uri: str, project: Path, databases: Databases) -> list[Content]:
    for step in steps:
        step.writes = step is steps[-1]
    stage = Stage("test", Setting(os.path.abspath(project), "test", now(), "test"), Reading(), steps, "", Context())
    access.current.open = lambda name: _store(databases.get(name, {}))
    try:
        result = Runner(stage).run([_batch(uri, value)])
    finally:
        access.current.open, access.current.writable = None, False
    for reject in result.rejects:
        raise Rejected(f"step {reject.step}: {reject.reason}\n{reject.trace or ''}".rstrip(), reject.fix)
    contents = [content for output in result.outputs if not output.forced for content in contents_of(output.batch)]
    for content in contents:
        content.delete = DELETED in content.context.collections
    return contents
