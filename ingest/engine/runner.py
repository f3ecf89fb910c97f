"""The step runner: batches through a stage's steps. Every command that runs steps does so here."""

import functools
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from ingest.engine.stage import Stage
from ingest.model import Batch, Context, Permission, Reject, without
from ingest.project.flows import Step
from ingest.steps import processor


class Output(Struct):
    order: int
    """The step's position in the stage."""
    database: str
    batch: Batch


class Result(Struct):
    outputs: list[Output] = []
    rejects: list[Reject] = []
    skipped: list[int] = []
    entered: list[list[Sequence[int]]] = []
    """For each step, the places of the documents that it got."""


class Runner:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._processors = [processor(step, stage.setting) for step in stage.steps]

    def run(
        self,
        batches: list[Batch],
        witness: Callable[[int, int], None] | None = None,
        fatal: dict[int, int] | None = None,
    ) -> Result:
        """`fatal` has the places of records that killed a worker, each with the position of its step."""
        stage, result = self.stage, Result()
        if not stage.steps:
            result.outputs = [Output(0, stage.database, batch) for batch in batches]
        dropped: set[int] = set()
        for order, (step, processing) in enumerate(zip(stage.steps, self._processors)):
            result.entered.append([batch.places for batch in batches])
            killers = {place for place, at in (fatal or {}).items() if at == order}
            inputs = [_permit(batch, step.permissions) for batch in without(batches, killers)]
            processed = processing.process(inputs, functools.partial(witness, order) if witness else None)
            rejects = [_crashed(place, step, batches) for place in killers] + processed.rejects
            outputs = _drop_repeats(processed.batches, step, rejects)
            failed = {reject.place: reject for reject in reversed(rejects)}
            result.rejects += failed.values()
            dropped.update(processed.dropped)
            batches = [self._stamp(batch, step) for batch in without(outputs, set(failed))]
            if step.writes:
                _shadow(result.outputs, step.database, batches)
                result.outputs += [Output(order, step.database, batch) for batch in batches]
        if not stage.databases:
            dropped.update(*(batch.places for batch in batches))
        elif dropped:
            dropped.difference_update(*(batch.places for batch in batches))
        result.skipped = sorted(dropped.difference(reject.place for reject in result.rejects))
        return result

    def _stamp(self, batch: Batch, step: Step) -> Batch:
        if step.type == "transform":
            return batch
        setting, context = self.stage.setting, batch.context
        jobs = str(context.metadata.get("datahubCreatedByJob", "")).split()
        metadata = context.metadata | {
            "datahubCreatedOn": setting.started,
            "datahubCreatedBy": setting.user,
            "datahubCreatedInFlow": step.flow,
            "datahubCreatedByStep": step.name,
            "datahubCreatedByJob": " ".join(dict.fromkeys([*jobs, setting.job])),
        }
        collections = [name for name in dict.fromkeys(context.collections + step.collections) if name.strip()]
        quality = context.quality or step.quality or 0
        return structs.replace(
            batch, context=Context(collections, metadata, context.permissions, quality, context.properties)
        )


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
    if not step.module or len(set().union(*(batch.places for batch in batches))) == total:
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
