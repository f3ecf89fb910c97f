"""Steps that call a user's module: custom steps, and MLCP's transforms."""

import copy
import traceback
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from ingest.errors import BadRecord
from ingest.model import Batch, Context, Reject
from ingest.project import modules
from ingest.project.flows import Step
from ingest.steps import Processed, Setting, Witness, access
from ingest.steps.collector import Collector, Encoded, as_contents
from ingest.steps.content import Content, contents_of

Call = Callable[[Any, dict[str, Any]], Any]


def make(step: Step, setting: Setting) -> "CustomStep":
    takes = "content, context" if step.type == "transform" else "content, options"
    call = modules.load(step.module or "", setting.project, step.function, f"step {step.name!r}", takes)
    if step.type == "transform":
        call = _as_transform(call, step.options.get("transform_param"))
    elif step.type == "ingestion":
        call = _renaming(call)
    return CustomStep(
        step, call, step.option("acceptsBatch", bool, False), step.option("stepUpdate", bool, False), step.source
    )


def _as_transform(transform: Call, parameter: str | None) -> Call:
    def call(content: Content, _: dict[str, Any]) -> list[Content]:
        context = content.context
        context.transform_param = parameter
        outputs = as_contents(transform(content, context))
        for output in outputs:
            if output._context is None:
                output.context = context
        return outputs

    return call


def _renaming(main: Call) -> Call:
    """Data Hub's ingestion modules rename a document through its context."""

    def call(content: Any, options: dict[str, Any]) -> list[Content]:
        outputs = as_contents(main(content, options))
        for output in outputs:
            if output._context is not None:
                output.uri = output._context.get("uri") or output.uri
        return outputs

    return call


def failure(error: BaseException, place: int, uri: str, step: Step) -> Reject:
    if isinstance(error, BadRecord):
        return Reject(place, error.cause, error.fix, uri=uri, step=step.name)
    frames = modules.user_frames(error)
    fix = f"see {frames[-1].filename}:{frames[-1].lineno}" if frames else None
    trace = "".join(traceback.format_list(frames[-20:])) or None
    return Reject(place, modules.describe(error), fix, uri=uri, step=step.name, trace=trace)


class CustomStep:
    def __init__(self, step: Step, call: Call, accepts_batch: bool, may_write: bool, database: str) -> None:
        """`database` is the one that the module gets if it names none."""
        self._step, self._call, self._accepts_batch = step, call, accepts_batch
        self._may_write, self._database = may_write, database

    def process(self, batches: list[Batch], witness: Witness | None) -> Processed:
        access.current.writable, access.current.database = self._may_write, self._database
        run = _Run(self._step, self._call, witness)
        contents = [content for batch in batches for content in contents_of(batch)]
        if len(batches) > 1:
            contents.sort(key=lambda content: content._place or 0)
        if self._accepts_batch:
            size = 1 if witness else self._step.batch_size
            for start in range(0, len(contents), size):
                run.call_with_batch(contents[start : start + size])
        else:
            run.call_with_each(contents)
        for collector in (run.collector, *run.written.values()):
            run.rejects += [failure(error, place, uri, self._step) for place, uri, error in collector.repeated_keys()]
        writes = [(database, batch) for database, collector in run.written.items() for batch in collector.batches()]
        return Processed(run.collector.batches(), run.rejects, run.dropped, writes, run.collector.provenance)


class _Run:
    """A result is encoded as soon as it is returned: the module may go on to change objects that it shares."""

    def __init__(self, step: Step, call: Call, witness: Witness | None) -> None:
        self.step, self.call, self.witness = step, call, witness
        # What a module does to its options must not depend on which worker ran what before.
        self.options = copy.deepcopy(step.options)
        self.fresh = Context(permissions=step.permissions)
        self.collector = Collector()
        self.written: dict[str, Collector] = {}
        self.rejects: list[Reject] = []
        self.dropped: list[int] = []

    def call_with_each(self, contents: list[Content]) -> None:
        call, options, witness, encode, fresh = self.call, self.options, self.witness, self.collector.encode, self.fresh
        writes = access.current.writes
        for content in contents:
            uri, place = content.uri, content._place or 0
            if witness:
                witness(place)
            try:
                result = call(content, options)
                if writes:
                    self._keep(self._take_writes(), repeat(place))
                if result is content:
                    batch, new_uri, body = encode(content, fresh)
                    batch.uris.append(new_uri)
                    batch.bodies.append(body)
                    batch.places.append(place)  # type: ignore[attr-defined]
                elif outputs := [encode(output, fresh) for output in as_contents(result)]:
                    self._keep(outputs, repeat(place))
                else:
                    self.dropped.append(place)
            except BaseException as error:
                writes.clear()
                self.rejects.append(failure(error, place, uri, self.step))
            content._value = content._context = None

    def call_with_batch(self, contents: list[Content]) -> None:
        spares = list(map(Content.__copy__, contents))
        places = [content._place or 0 for content in contents]
        if self.witness:
            self.witness(places[0])
        try:
            outputs = as_contents(self.call(contents, self.options))
            encoded = [self.collector.encode(output, self.fresh) for output in outputs]
            self._keep(self._take_writes(), repeat(places[0]))
        except BaseException as error:
            access.current.writes.clear()
            if len(spares) == 1:
                self.rejects.append(failure(error, places[0], spares[0].uri, self.step))
            else:
                # Halving finds the records at fault, and lets the others through.
                self.call_with_batch(spares[: len(spares) // 2])
                self.call_with_batch(spares[len(spares) // 2 :])
            return
        by_uri, given = {spare.uri: place for spare, place in zip(spares, places)}, set(places)
        origins = [out._place if out._place in given else by_uri.get(out.uri) for out in outputs]
        if None in origins:
            # New contents do not say which input they came from, so no input counts as dropped.
            paired = len(origins) == len(places)
            origins = [origin or places[index if paired else 0] for index, origin in enumerate(origins)]
        else:
            self.dropped += given.difference(origins)
        order = sorted(range(len(origins)), key=lambda index: origins[index] or 0)
        self._keep([encoded[index] for index in order], [origins[index] for index in order])

    def _take_writes(self) -> list[Encoded]:
        writes = access.current.writes
        encoded = [self.written.setdefault(name, Collector()).encode(content, self.fresh) for name, content in writes]
        writes.clear()
        return encoded

    def _keep(self, outputs: list[Encoded], places: Iterable[Any]) -> None:
        for (batch, uri, body), place in zip(outputs, places):
            batch.uris.append(uri)
            batch.bodies.append(body)
            batch.places.append(place)  # type: ignore[attr-defined]
