"""The step runner: batches through a stage's steps. Every command that runs steps does so here."""

import functools
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from ingest.engine.databases import readable
from ingest.engine.stage import Stage
from ingest.jobs.trail import Recorder
from ingest.model import DELETED, Batch, Context, Permission, Reject, without
from ingest.project.flows import Step
from ingest.steps import Processed, Processor, Setting, Witness, access, processor
from ingest.stores.hub import Hub


class Output(Struct):
    order: int
    """The step's position in the stage."""
    database: str
    batch: Batch
    forced: bool = False
    """A module wrote it itself, and means to overwrite."""


class Result(Struct):
    outputs: list[Output] = []
    rejects: list[Reject] = []
    skipped: list[int] = []
    entered: list[list[Sequence[int]]] = []
    """For each step, the places of the documents that it got."""
    trail: bytes | None = None


@functools.lru_cache(maxsize=1)
def _hub(path: str, job: str, database: str) -> Hub:
    """Opened anew for each job and stage, as TinyDB is read only once."""
    return Hub(path)


def open_access(setting: Setting, stage: str) -> None:
    if setting.hub:
        access.current.open = lambda name: readable(_hub(setting.hub, setting.job, stage), name)


class _Stamp:
    """Gives a step's output its metadata and collections."""

    def __init__(self, step: Step, setting: Setting) -> None:
        self._step, self._setting = step, setting

    def process(self, batches: list[Batch], witness: Witness | None) -> Processed:
        return Processed([structs.replace(batch, context=self._context(batch.context)) for batch in batches])

    def _context(self, context: Context) -> Context:
        step, setting = self._step, self._setting
        jobs = str(context.metadata.get("datahubCreatedByJob", ""))
        metadata = context.metadata | {
            "datahubCreatedOn": setting.started,
            "datahubCreatedBy": setting.user,
            "datahubCreatedInFlow": step.flow,
            "datahubCreatedByStep": step.name,
            "datahubCreatedByJob": jobs if context.is_of_job(setting.job) else f"{jobs} {setting.job}".lstrip(),
        }
        collections = [
            name
            for name in dict.fromkeys(context.collections + step.collections * (not context.complete))
            if name.strip()
        ]
        quality = context.quality or step.quality or 0
        return structs.replace(context, collections=collections, metadata=metadata, quality=quality, complete=False)


def _chain(step: Step, setting: Setting) -> list[Processor]:
    """Data Hub's order: hook, interceptors, the step's code, metadata, interceptors, hook."""
    chain = [processor(step, setting), *[_Stamp(step, setting)] * (step.type != "transform")]
    if not step.extensions:
        return chain
    from ingest.steps.extensions import make

    before = [make(extension, step, setting) for extension in step.extensions if extension.before]
    return [*before, *chain, *(make(extension, step, setting) for extension in step.extensions if not extension.before)]


class Runner:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        if stage.runs_modules:
            open_access(stage.setting, stage.id)
        self._chains = [_chain(step, stage.setting) for step in stage.steps]

    def run(
        self,
        batches: list[Batch],
        witness: Callable[[int, int], None] | None = None,
        fatal: dict[int, int] | None = None,
    ) -> Result:
        """`fatal` has the places of records that killed a worker, each with the position of its step."""
        stage, result, recorder = self.stage, Result(), Recorder()
        if not stage.steps:
            result.outputs = [Output(0, stage.database, batch) for batch in batches]
        dropped: set[int] = set()
        for order, step in enumerate(stage.steps):
            result.entered.append([batch.places for batch in batches])
            killers = {place for place, at in (fatal or {}).items() if at == order}
            done = self._step(order, batches, functools.partial(witness, order) if witness else None, killers)
            result.rejects += done.rejects
            dropped.update(done.dropped)
            deletions = [batch for batch in done.batches if DELETED in batch.context.collections]
            if step.writes:
                _shadow(result.outputs, step.database, done.batches)
                result.outputs += [Output(order, step.database, batch) for batch in done.batches]
            result.outputs += [Output(order, database, batch, forced=True) for database, batch in done.writes]
            outputs = [batch for batch in done.batches if DELETED not in batch.context.collections]
            if step.number in stage.trailed:
                recorder.add(step.number, batches, outputs, done.provenance)
            dropped.difference_update(*(batch.places for batch in deletions))
            batches = outputs
        if not stage.databases:
            dropped.update(*(batch.places for batch in batches))
        elif dropped:
            dropped.difference_update(*(batch.places for batch in batches))
        result.skipped = sorted(dropped.difference(reject.place for reject in result.rejects))
        result.trail = recorder.encode()
        return result

    def _step(self, order: int, inputs: list[Batch], witness: Witness | None, killers: set[int]) -> Processed:
        step = self.stage.steps[order]
        total = Processed(rejects=[_crashed(place, step, inputs) for place in killers])
        batches = [_permit(batch, step.permissions) for batch in without(inputs, killers)]
        if step.extensions:
            access.current.inputs = {place: uri for batch in inputs for place, uri in zip(batch.places, batch.uris)}
        for link in self._chains[order]:
            total.batches += [batch for batch in batches if DELETED in batch.context.collections]
            done = link.process([batch for batch in batches if DELETED not in batch.context.collections], witness)
            batches = list(without(done.batches, {reject.place for reject in done.rejects}))
            total.rejects += done.rejects
            total.dropped += done.dropped
            total.writes += done.writes
            total.provenance |= done.provenance
        batches = _drop_repeats(total.batches + batches, step, total.rejects)
        failed = {reject.place: reject for reject in reversed(total.rejects)}
        total.batches, total.rejects = list(without(batches, set(failed))), list(failed.values())
        total.writes = [(name, kept) for name, batch in total.writes for kept in without([batch], set(failed))]
        return total


def _permit(batch: Batch, permissions: list[Permission]) -> Batch:
    if not permissions or permissions == batch.context.permissions:
        return batch
    return structs.replace(batch, context=structs.replace(batch.context, permissions=permissions))


def _crashed(place: int, step: Step, batches: list[Batch]) -> Reject:
    uri = next(batch.uris[batch.places.index(place)] for batch in batches if place in batch.places)
    fix = "look for os._exit, a crash in native code, or a lack of memory"
    return Reject(place, "the worker process died while the step had this record", fix, uri=uri, step=step.name)


def _drop_repeats(batches: list[Batch], step: Step, rejects: list[Reject]) -> list[Batch]:
    """One record may not give one URI two contents. The writer sees to repeats between records."""
    total = sum(map(len, batches))
    if not step.runs_modules or len(set().union(*(batch.places for batch in batches))) == total:
        return batches
    seen: dict[tuple[int, str], tuple[object, Context]] = {}
    kept = []
    for batch in batches:
        indexes = []
        for index, (key, content) in enumerate(zip(zip(batch.places, batch.uris), batch.contents())):
            if key not in seen:
                seen[key] = content, batch.context
                indexes.append(index)
            elif seen[key] != (content, batch.context):
                cause = f"the step returned two different documents for {key[1]}"
                rejects.append(Reject(key[0], cause, "give each its own uri", uri=key[1], step=step.name))
        kept.append(batch.pick(indexes))
    return kept


def _shadow(outputs: list[Output], database: str, batches: list[Batch]) -> None:
    """Leave out what an earlier step made of a record where this step's document replaces it."""
    earlier = [output for output in outputs if output.database == database]
    if not earlier:
        return
    later = {key for batch in batches for key in zip(batch.places, batch.uris)}
    for output in earlier:
        batch = output.batch
        output.batch = batch.pick([i for i, key in enumerate(zip(batch.places, batch.uris)) if key not in later])
    outputs[:] = [output for output in outputs if len(output.batch)]
