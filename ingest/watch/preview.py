"""Runs a sample through the steps, writes nothing, and compares the result with the last good one."""

import contextlib
import tempfile
from typing import Any

from msgspec import Struct, structs

from ingest.engine import selection
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.realtime import run_task
from ingest.engine.repeats import as_added, judge
from ingest.engine.stage import Stage, import_stage
from ingest.engine.worker import Outcome, describe, read_task
from ingest.engine.writer import END, Session
from ingest.errors import IngestError
from ingest.jobs.history import History
from ingest.jobs.job import Counts, Request, new_job
from ingest.model import DELETED, Document, Reject
from ingest.readers import stored
from ingest.readers.pieces import Piece
from ingest.readers.sources import Source
from ingest.readers.walk import roots_of
from ingest.stores import Scope
from ingest.stores.hub import Hub
from ingest.stores.memory import MemoryStore
from ingest.watch import sample
from ingest.watch.changes import Change, Watcher
from ingest.watch.diff import differences
from ingest.watch.report import Example, Report

SAMPLE_SIZE, _EXAMPLES = 1000, 3


class _Placed(Struct):
    document: Document
    place: int


_Documents = dict[tuple[str, str], _Placed]


class Preview:
    def __init__(self, request: Request, hub: Hub, watcher: Watcher, scratch: str) -> None:
        # One job for all runs, so that its id and start time never show as changes.
        self._job, self._hub, self._watcher, self._scratch = new_job(request), hub, watcher, scratch
        self._limit = SAMPLE_SIZE if request.limit is None else request.limit
        self._sample: list[Piece] = []
        self._sampled_by: Any = None
        self._good: _Documents = {}
        if request.paths:
            self._watch_paths(request.paths)

    def _watch_paths(self, paths: list[str]) -> None:
        reading = self._job.request.reading
        self._watcher.set_inputs(roots_of(paths), lambda: sample.walk_of(paths, self._hub.path, reading).files())

    def run(self, change: Change, pool: Pool) -> Report:
        report = Report()
        self._sampled_by = None if change.inputs else self._sampled_by
        stage = import_stage(self._job, self._hub)
        pool.check(stage)
        self._resample(stage, pool, report)
        if not self._sample:
            report.notes.append("there are no records to run on")
        if stage.followers and self._sample:
            documents, report.rejects = self._in_throwaway_hub(stage, pool)
        else:
            outcomes = [done[1] for done in pool.map(stage, iter([[*self._sample]]), self._scratch) if done]
            documents, report.rejects = self._settle(stage, outcomes)
        report.records, report.rejected = sum(len(piece.places) for piece in self._sample), len(report.rejects)
        if report.rejected and report.rejected == report.records:
            report.errors.append(IngestError(f"every record was rejected; the first: {report.rejects[0].reason}"))
        else:
            self._compare(documents, report)
        return report

    def _resample(self, stage: Stage, pool: Pool, report: Report) -> None:
        paths = self._job.request.paths
        step = next((step for step in stage.steps if step.type != "transform"), None)
        if step and not paths and step.type != "ingestion":
            with self._hub:
                found = selection.first(selection.select(stage, step, self._hub, pool, self._scratch), self._limit)
                packed = stored.pack(list(selection.as_input(found, step)))
            self._sample = [Piece(Source("", step.source, 0, stored=True, number=1), 1, packed)] * bool(packed.count)
            return
        walk = sample.walk_of(paths, self._hub.path, stage.reading)
        if step and not paths:
            self._watch_paths(paths := [selection.input_path(step, stage.setting.project)])
            stage.reading = selection.file_reading(stage.reading, step)
            walk = selection.walk_of(stage, step, self._hub)
        if (key := (structs.replace(stage.reading), paths)) != self._sampled_by:
            self._sample, self._sampled_by = sample.spread(list(walk), stage.reading, self._limit), key
            notes = {piece.source.file: piece.findings.notes for piece in self._sample if piece.findings}
            report.notes += [f"{file}: {note}" for file, found in notes.items() for note in found][:10]

    def _in_throwaway_hub(self, stage: Stage, pool: Pool) -> tuple[_Documents, list[Reject]]:
        """Matching and merging read what the steps before them have stored."""
        job = structs.replace(self._job, counts=Counts())
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder, Hub(folder) as hub:
            hub.create()
            for follower in stage.followers:
                follower.setting.hub = hub.path
            with contextlib.closing(History(hub)) as history:
                run_task(Session(job, hub, history, Observer(), Counts()), stage, pool, self._sample)
                found = ((name, document) for name in hub.databases() for document in hub.read(name).documents(Scope()))
                return {(name, d.uri): _Placed(d, 0) for name, d in found}, list(history.rejects(job.key))

    def _settle(self, stage: Stage, outcomes: list[Outcome]) -> tuple[_Documents, list[Reject]]:
        """Repeated URIs are judged as an import would judge them."""
        stores: dict[str, MemoryStore] = {}
        added = [
            as_added(s, stores.setdefault(s.database, MemoryStore()).add(s.delivery))
            for outcome in outcomes
            for s in outcome.shipments
        ]
        contests = {name: list(store.contests()) for name, store in stores.items()}
        verdict = judge(contests, added, self._job.request.on_duplicate, 0, END)
        if verdict.rejects:
            describe(verdict.rejects, read_task([*self._sample], stage.reading))
        documents: _Documents = {}
        for name, store in stores.items():
            store.settle(verdict.withdrawn[name])
            kept = (held for held in store.held.values() if DELETED not in held.shared.context.collections)
            documents |= {(name, held.uri): _Placed(held.document, held.place) for held in kept}
        rejects = {reject.place: reject for reject in [*(r for o in outcomes for r in o.rejects), *verdict.rejects]}
        return documents, [reject for _, reject in sorted(rejects.items())]

    def _compare(self, documents: _Documents, report: Report) -> None:
        # A rejected record's documents are not gone: once it loads again, it is compared with how it was.
        failed = {reject.place for reject in report.rejects}
        documents = {key: held for key, held in self._good.items() if held.place in failed} | documents
        keys: dict[str, list[tuple[str, str]]] = {"changed": [], "added": [], "removed": []}
        for key, held in documents.items():
            if (old := self._good.get(key)) is None:
                keys["added"].append(key)
            elif (old.document.content, old.document.context) != (held.document.content, held.document.context):
                keys["changed"].append(key)
        keys["removed"] = [key for key in self._good if key not in documents]
        report.changed, report.added, report.removed = map(len, keys.values())
        for kind, found in keys.items():
            # The last database first: that is where a flow's result is.
            last = [key for key in found if key[0] == found[-1][0]]
            for key in sorted(last, key=lambda key: (documents.get(key) or self._good[key]).place)[
                : _EXAMPLES if self._good else 1
            ]:
                before, after = (side[key].document if key in side else None for side in (self._good, documents))
                report.examples.append(Example(kind, *key, differences(before, after) if after else []))
        self._good = documents
