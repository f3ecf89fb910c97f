"""What a step of a batch flow reads: files for an ingestion step, otherwise a snapshot of what its query selects."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import structs

from ingest.engine import pool as workers
from ingest.engine.databases import readable
from ingest.engine.matching import match
from ingest.engine.runner import open_access
from ingest.engine.stage import Stage
from ingest.engine.writer import Session
from ingest.errors import IngestError, UsageError, choices
from ingest.model import Batch, Context, batch_of
from ingest.project import modules
from ingest.project.flows import Step
from ingest.query import cts, model
from ingest.query.model import Query, Values
from ingest.readers import stored
from ingest.readers.options import Reading
from ingest.readers.sources import Source, extension, split_codecs
from ingest.readers.uris import check_uri
from ingest.readers.walk import Walk
from ingest.steps import Setting
from ingest.stores import Readable, Scope, disk
from ingest.stores.hub import Hub

_EXTENSIONS = {
    "json": {".json", ""},
    "xml": {".xml", ".xhtml", ".html", ""},
    "csv": {".csv", ".tsv", ".psv", ".txt"},
    "text": {".txt"},
    "jsonl": {".jsonl", ".ndjson"},
    "parquet": {".parquet"},
}
_TYPED = set().union(*(_EXTENSIONS[kind] for kind in ("json", "xml", "csv")))


def input_type(step: Step) -> str | None:
    kind = str(step.locations.get("inputFileType") or "").lower()
    if kind and kind not in (known := [*_EXTENSIONS, "binary"]):
        raise UsageError(f"step {step.name!r} has the unknown inputFileType {kind!r}", choices(kind, known), step.file)
    return kind or None


def input_path(step: Step, project: str) -> str:
    if not (path := step.locations.get("inputFilePath")):
        fix = f"add it, pass --input-file-path, or use `ingest import PATH --flow {step.flow}`"
        raise UsageError(f"step {step.name!r} has no inputFilePath", fix, step.file)
    if not os.path.exists(full := os.path.join(project, str(path))):
        raise UsageError(f"the inputFilePath of step {step.name!r} does not exist: {full}", "correct it", step.file)
    return full


def file_reading(reading: Reading, step: Step) -> Reading:
    """How a batch flow's ingestion step reads. Unlike an import, it has Data Hub's URIs by default."""
    prefix = "" if reading.numbered else reading.uri_prefix
    return structs.replace(reading, format=reading.format or input_type(step), uri_prefix=prefix)


def walk_of(stage: Stage, step: Step, hub: Hub) -> Walk:
    kind, path = input_type(step), os.path.abspath(input_path(step, stage.setting.project))

    def wanted(name: str) -> bool:
        found = extension(name if kind == "binary" else split_codecs(name)[0])
        return not kind or name == path or (found not in _TYPED if kind == "binary" else found in _EXTENSIONS[kind])

    walk = Walk([], hub.path, stage.reading, wanted)
    walk.roots.append(path)
    return walk


def files(session: Session, stage: Stage) -> Iterator[Source]:
    walk = walk_of(stage, step := stage.steps[0], session.hub)
    yield from (structs.replace(source, step=step.number) for source in walk)
    if others := walk.unwanted:
        left_out = f"{others:,} file{'s' * (others > 1)} not of type {input_type(step)}"
        session.observer.note(None, f"step {step.name}: left out {left_out}")


def script(step: Step) -> Query | Values | None:
    """None where a module yields the items."""
    if step.follows:
        return model.where(lambda c: c.context.metadata.get("datahubCreatedByStep") == step.follows)
    if step.source_module:
        return None
    if not (text := step.option("sourceQuery", str, "")):
        raise UsageError(
            f"step {step.name!r} has no sourceQuery", "add one, such as cts.collectionQuery('raw')", step.file
        )
    try:
        found = cts.parse_script(text)
    except UsageError as error:
        raise UsageError(f"the sourceQuery of step {step.name!r}: {error.cause}", error.fix, step.file) from None
    if isinstance(found, Values) and found.of and not step.option("sourceQueryIsScript", bool, False):
        raise UsageError(f"the sourceQuery of step {step.name!r} is a script", "set sourceQueryIsScript", step.file)
    return found


def _list_items(setting: Setting, step: Step, path: str) -> None:
    """Runs in a worker, like all users' code."""
    open_access(setting, step.source)
    main = modules.load(step.source_module or "", setting.project, "main", f"the sourceQuery of {step.name!r}")
    try:
        with open(path, "w", encoding="ascii") as file:
            for item in main(step.options):
                check_uri(item := item if isinstance(item, str) else json.dumps(item, default=str))
                file.write(json.dumps(item) + "\n")
    except BaseException as error:
        cause = f"the sourceQuery module of step {step.name!r} failed: {modules.describe(error)}"
        raise IngestError(cause, "correct the module", step.source_module) from None


def by_items(items: Iterable[str], database: Readable) -> Iterator[Batch]:
    """In the items' order. One that is no document's URI has the value None."""
    rest, bare = iter(items), Context()
    while chunk := list(islice(rest, 1000)):
        known = {document.uri: document for document in database.documents(Scope(uris=chunk))}
        for item in chunk:
            if document := known.get(item):
                yield batch_of(document.format, item, document.content, document.context)
            else:
                yield batch_of("json", item, "null", bare)


def select(
    stage: Stage, step: Step, hub: Hub, pool: workers.Pool, scratch: str, within: set[str] | None = None
) -> Iterator[Batch]:
    """What the step's sourceQuery selects. `within` narrows that to these URIs."""
    database, found = readable(hub, step.source), script(step)
    narrowing = [] if within is None else [model.at_uris(sorted(within))]
    if step.follows or step.option("constrainSourceQueryToJob", bool, False):
        narrowing.append(model.where(lambda c: c.context.is_of_job(stage.setting.job)))
    if isinstance(found, Query):
        return model.all_of([*narrowing, found]).batches(database)
    if found:
        return by_items(structs.replace(found, query=model.all_of([*narrowing, found.query])).items(database), database)
    pool.call(_list_items, stage.setting, step, listed := os.path.join(scratch, "items"))
    return by_items((item for item in _lines(listed) if within is None or item in within), database)


def as_input(batches: Iterable[Batch], step: Step) -> Iterator[Batch]:
    """A stored document's collections reach the output only if the step adds to them."""
    additive = step.option("targetCollectionsAdditivity", bool, False)
    for batch in batches:
        had = batch.context.collections
        context = structs.replace(batch.context, collections=had if additive else [], original_collections=had)
        yield structs.replace(batch, context=context)


def snapshot(session: Session, stage: Stage, pool: workers.Pool, within: set[str] | None = None) -> Source:
    """`within` narrows the selection to these URIs."""
    step, job, hub = stage.steps[0], session.job, session.hub
    batches = select(stage, step, hub, pool, hub.scratch, within)
    if step.option("excludeAlreadyProcessed", bool, False):
        batches = (_unprocessed(batch, step, session) for batch in batches)
    if (limit := step.option("sourceQueryLimit", int, None)) is not None:
        batches = first(batches, limit)
    source = take_snapshot(hub, f"{job.token}-{step.number}", as_input(batches, step), step.batch_size)
    if source.size and step.type == "matching" and step.sees_all:
        match(session, stage, pool, source)
    if not source.size and within is None:
        what = f"the output of {step.follows}" if step.follows else step.source_module or step.options["sourceQuery"]
        session.observer.note(None, f"step {step.name}: {what} selects nothing in {step.source}")
    return structs.replace(source, step=step.number)


def take_snapshot(hub: Hub, name: str, batches: Iterable[Batch], batch_size: int) -> Source:
    os.makedirs(hub.snapshots, exist_ok=True)
    with disk.replacing(path := os.path.join(hub.snapshots, name), hub.scratch) as file:
        stored.write(file, batches, batch_size)
    return Source(path, name, os.path.getsize(path), stored=True)


def _lines(path: str) -> Iterator[Any]:
    with open(path, encoding="ascii") as file:
        yield from map(json.loads, file)


def _unprocessed(batch: Batch, step: Step, session: Session) -> Batch:
    done = session.history.processed(step.id_in_flow, batch.uris)
    return batch.pick(index for index, uri in enumerate(batch.uris) if uri not in done)


def first(batches: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in batches:
        if limit <= 0:
            return
        yield batch.pick(range(min(limit, len(batch))))
        limit -= len(batch)
