"""Finds what is wrong with a project's flows, steps and modules, without touching any data."""

import difflib
import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ingest.engine import selection
from ingest.engine.pool import Pool
from ingest.engine.session import tallies
from ingest.engine.stage import combine_reading, step_stage
from ingest.errors import UsageError, choices
from ingest.jobs.job import Request, new_job
from ingest.project.artifacts import Artifact, Project
from ingest.project.definitions import FLOW_KEYS, STEP_KEYS
from ingest.project.entities import title_of
from ingest.project.flows import Flow, Step
from ingest.readers.options import Reading
from ingest.stores.hub import Hub


class Report(Struct):
    flows: int = 0
    steps: int = 0
    problems: list[UsageError] = []


def check(project: Project, hub: Hub, pool: Pool) -> Report:
    """The pool's workers are left with every module loaded."""
    report = Report(len(project.all("flow")), problems=list(project.broken))
    if not any(os.path.isdir(os.path.join(project.root, name)) for name in ("flows", "transforms", "steps")):
        raise UsageError(f"{project.root} is not a project: it has no flows/", "set --project, or run `ingest init`")
    used = set()
    for artifact in project.all("flow"):
        report.problems += _misspelt(artifact.data, FLOW_KEYS, artifact.file)
        try:
            flow = Flow(project, artifact.name)
        except UsageError as error:
            report.problems.append(error)
            continue
        for number, entry in flow.entries.items():
            used.add(str(entry.get("stepId")).lower())
            report.problems += _misspelt(entry, STEP_KEYS, artifact.file)
            _check_step(flow, number, hub, pool, report)
    for artifact in project.all("step"):
        report.problems += _misspelt(artifact.data, STEP_KEYS, artifact.file)
        if artifact.name.lower() not in used:
            alone = Artifact("flow", artifact.name, artifact.file, {"steps": {"1": {"stepId": artifact.name}}})
            _check_step(Flow(project, alone), "1", hub, pool, report)
    report.problems = list({str(problem): problem for problem in report.problems}.values())
    return report


def _check_step(flow: Flow, number: str, hub: Hub, pool: Pool, report: Report) -> None:
    report.steps += 1
    job = new_job(Request(project=flow.project.root))
    step: Step | None = None
    try:
        [step] = flow.steps([number], {})
        if step.type == "ingestion":
            combine_reading(Reading(), step)
            selection.input_type(step)
        elif step.options.get("sourceQuery"):
            selection.script(step)
        stage = step_stage(job, hub, step, Reading())
        tallies(stage, job)
        pool.check(stage)
        if step.type == "mapping" and (model := step.models.get(title_of(str(step.options.get("targetEntityType"))))):
            known = model.definitions[model.title].properties
            for key in step.options.get("properties", {}).keys() - known.keys():
                raise UsageError(f"step {step.name!r} maps {key!r}, which {model.title} lacks", choices(key, known))
    except UsageError as error:
        report.problems.append(
            UsageError(error.cause, error.fix, error.file or (step.file if step else flow.file), error.line)
        )


def _misspelt(data: dict[str, Any], known: frozenset[str], file: str) -> Iterator[UsageError]:
    """Modules may have options of their own, so only a key that is nearly a known one counts."""
    by_case = {key.lower(): key for key in known}
    for key, value in data.items():
        if key in ("options", "fileLocations") and isinstance(value, dict):
            yield from _misspelt(value, STEP_KEYS, file)
        elif key not in known and (close := difflib.get_close_matches(key.lower(), by_case, 1, 0.87)):
            yield UsageError(f"unknown key {key!r}", f"did you mean {by_case[close[0]]!r}?", file)
