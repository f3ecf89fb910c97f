"""A stage is one pass of records through steps into databases. An import is a single stage."""

import os
from typing import Any

import msgspec
import xxhash
from msgspec import Struct, structs

from ingest import jsontext
from ingest.errors import UsageError
from ingest.jobs.job import Job, Request
from ingest.model import Context
from ingest.project.artifacts import DATA_FOLDER, Project
from ingest.project.flows import Flow, Step, module_file, names, parse_permissions, target_database
from ingest.readers import uris
from ingest.readers.options import Reading, parse_types
from ingest.steps import Setting
from ingest.stores.hub import STAGING, Hub

_STEP_READING = (
    *("format", "encoding", "delimiter", "skipRows", "noHeader", "noQuotes", "columns", "types", "decimalMark"),
    *("trustQuotes", "record", "uri", "maxRecordSize", "maxExpansion"),
)
_LOCATION_READING = {"separator": "delimiter", "outputURIPrefix": "uriPrefix", "outputURIReplacement": "uriReplacement"}


class Stage(Struct):
    id: str
    setting: Setting
    reading: Reading
    steps: list[Step]
    database: str
    context: Context
    """What every document starts with."""
    max_errors: int | None = None
    trailed: list[str] = []
    """The numbers of the steps that leave a trail."""
    names_files: bool = False
    followers: list["Stage"] = []
    """In an import: matching, and every step after it, each as a stage of its own."""

    @property
    def databases(self) -> list[str]:
        return (
            list(dict.fromkeys(step.database for step in self.steps if step.writes)) if self.steps else [self.database]
        )

    @property
    def runs_modules(self) -> bool:
        return any(step.runs_modules for step in self.steps) or bool(self.followers)

    @property
    def all_databases(self) -> list[str]:
        return list(dict.fromkeys(name for stage in (self, *self.followers) for name in stage.databases))


def setting_of(job: Job, hub: Hub) -> Setting:
    return Setting(job.request.project, job.id, job.started, job.user, hub.path)


def step_stage(job: Job, hub: Hub, step: Step, reading: Reading, max_errors: int | None = None) -> Stage:
    """For a step that selects its own input."""
    return Stage(
        f"{job.token}-{step.number}", setting_of(job, hub), reading, [step], step.database, Context(), max_errors
    )


def step_error_limit(steps: list[Step]) -> int | None:
    return 0 if any(step.option("stopOnError", bool, False) for step in steps) else None


def import_stage(job: Job, hub: Hub, project: Project | None = None) -> Stage:
    request = job.request
    project = project or Project(request.project)
    database = target_database(request.database or STAGING)
    steps = Flow(project, request.flow).steps(request.steps, request.options) if request.flow else []
    context = Context(request.collections, {}, parse_permissions(request.permissions or ""), request.quality or 0)
    for step in steps:
        step.collections = names(step.collections + request.collections)
        step.permissions = context.permissions or step.permissions
        step.quality = step.quality if request.quality is None else request.quality
        if step.database == STAGING or (request.single and request.database):
            step.database = database
        step.writes |= request.single
    reading = combine_reading(request.reading, steps[0] if steps and steps[0].type == "ingestion" else None)
    max_errors = step_error_limit(steps) if request.max_errors is None else request.max_errors
    followers = _followers(steps, job, hub, max_errors)
    if request.transform_module:
        steps.insert(0, _transform(request, database, context, writes=not steps))
    return Stage(job.token, setting_of(job, hub), reading, steps, database, context, max_errors, followers=followers)


def _followers(steps: list[Step], job: Job, hub: Hub, max_errors: int | None) -> list[Stage]:
    """Takes them off the steps."""
    start = next((index for index, step in enumerate(steps) if step.sees_all), len(steps))
    stages = []
    for index, step in enumerate(steps[start:], start):
        if not index or not steps[index - 1].writes:
            fix = "run a step before it that writes its output, or use `ingest run`"
            raise UsageError(f"step {step.name!r} works on stored documents", fix, step.file)
        step.follows, step.source = steps[index - 1].name, steps[index - 1].database
        step.options = step.options | {"targetCollectionsAdditivity": not step.sees_all}
        stages.append(step_stage(job, hub, step, Reading(), max_errors))
    del steps[start:]
    return stages


def _transform(request: Request, database: str, context: Context, writes: bool) -> Step:
    path = request.transform_module or ""
    return Step(
        number="0",
        name=os.path.basename(path),
        type="transform",
        module=path if path.endswith(".py") and os.path.isfile(path) else module_file(request.project, path),
        function=request.transform_function,
        options={"transform_param": request.transform_param},
        database=database,
        writes=writes,
    )


def combine_reading(given: Reading, step: Step | None) -> Reading:
    """The step's reading options, under those of the command line."""
    values: dict[str, Any] = {}
    if step:
        stated = step.options | step.locations
        values = {new: stated[old] for old, new in _LOCATION_READING.items() if old in stated}
        values |= {key: stated[key] for key in _STEP_READING if key in stated}
        if "uriPrefix" in values and "uriReplacement" in values:
            raise UsageError(
                f"step {step.name!r} has both outputURIPrefix and outputURIReplacement", "keep one", step.file
            )
        if given.mlcp:
            # MLCP reads the files, and a step only sees what comes of that.
            values = {}
        if isinstance(values.get("types"), str):
            values["types"] = parse_types(values["types"])
        if (kind := str(stated.get("inputFileType")).lower()) in ("csv", "json", "xml"):
            values["fallbackFormat"] = kind
    try:
        reading = msgspec.convert(values | msgspec.to_builtins(given), Reading, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"a reading option is invalid: {error}", "correct it", step.file if step else None) from None
    if reading.uri is not None:
        uris.template_parts(reading.uri)
    if reading.uri_replacement is not None:
        uris.replacements(reading.uri_replacement)
    if reading.rewrite and reading.rewrite.replace:
        uris.replacements(reading.rewrite.replace)
    return reading


def fingerprint(stage: Stage, request: Request) -> str:
    """Changes with anything but the input that could change the documents."""
    reading = structs.replace(stage.reading, piece_size=0)
    digest = xxhash.xxh3_128(
        jsontext.dump(
            [
                reading,
                stage.steps,
                [follower.steps for follower in stage.followers],
                stage.database,
                stage.context,
                request.on_duplicate,
            ]
        )
    )
    for path in module_files(stage):
        digest.update(os.fsencode(path))
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _leads_back(folder: str) -> bool:
    """Whether it is a link to a folder on the way to it."""
    from pathlib import Path

    return os.path.islink(folder) and any(os.path.samefile(folder, above) for above in Path(folder).parents)


def module_files(stage: Stage) -> list[str]:
    """All of transforms/ and the lookup data; for a module elsewhere, the Python files beside it."""
    if not stage.runs_modules:
        return []
    root = os.path.join(stage.setting.project, "transforms")
    data = os.path.join(stage.setting.project, DATA_FOLDER)
    files: set[str] = set()
    for top in {
        root,
        data,
        *(os.path.dirname(s.module) for s in stage.steps if s.module and not s.module.startswith(root)),
    }:
        for folder, folders, found in os.walk(top, followlinks=top in (root, data)):
            folders[:] = [
                name
                for name in folders
                if not name.startswith((".", "__pycache__"))
                and not _leads_back(os.path.join(folder, name))
                and (top in (root, data) or any(n.endswith(".py") for n in os.listdir(os.path.join(folder, name))))
            ]
            wanted = (
                name for name in found if not name.startswith(".") and (top in (root, data) or name.endswith(".py"))
            )
            files.update(os.path.join(folder, name) for name in wanted)
    return sorted(filter(os.path.isfile, files))
