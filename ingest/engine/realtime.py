"""Real-time runs: a few documents at a time through a flow, each call a job of its own."""

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from ingest.engine.checking import check
from ingest.engine.databases import readable
from ingest.engine.observer import FullOutput
from ingest.engine.pool import Pool
from ingest.engine.session import tallies
from ingest.engine.stage import import_stage
from ingest.engine.worker import Outcome
from ingest.engine.writer import Session, Writer
from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Counts, Job, Request, new_job, now
from ingest.jobs.response import response
from ingest.model import Batch, Reject
from ingest.project.artifacts import Project
from ingest.readers import stored
from ingest.readers.pieces import Piece
from ingest.readers.sources import Source
from ingest.stores import Readable
from ingest.stores.hub import Hub

T = TypeVar("T")


class Reply(Struct):
    job: Job
    response: dict[str, Any]


class Service:
    """Takes one call at a time. Its worker holds the project's modules as they were when it was loaded."""

    def __init__(self, root: str, hub: Hub) -> None:
        self._root, self._hub = root, hub
        self._lock = threading.Lock()
        self._stack = contextlib.ExitStack()
        self.project, self._pool, self.problems = self._load(Pool(1, may_fork=False))
        self._stack.callback(lambda: self._pool.stop())
        try:
            hub.create()
            if hub.store == "tinydb":
                # Its file is read once and then replaced whole, so a second writer's work would be lost.
                self._stack.enter_context(hub.locked())
            hub.scratch = tempfile.mkdtemp(prefix="serve-", dir=hub.scratch.removesuffix("scratch"))
            self._stack.callback(shutil.rmtree, hub.scratch, ignore_errors=True)
            self._stack.enter_context(hub)
            self._history = self._stack.enter_context(contextlib.closing(History(hub)))
        except BaseException:
            self.close()
            raise

    def _load(self, pool: Pool) -> tuple[Project, Pool, list[UsageError]]:
        project = Project(self._root)
        has_flows = project.all("flow") or project.broken
        pool.call(int)
        return project, pool, check(project, self._hub, pool).problems if has_flows else []

    def reload(self, while_waiting: Callable[[], None]) -> list[UsageError]:
        """Switch to the project as it is on disk, unless that has problems which the running one does not have."""
        pool = Pool(1, while_waiting, may_fork=False)
        try:
            project, pool, problems = self._load(pool)
        except BaseException:
            pool.stop()
            raise
        pool.while_waiting = int
        known = {str(problem) for problem in self.problems}
        if not (new := [problem for problem in problems if str(problem) not in known]):
            with self._lock:
                self.project, self._pool, self.problems, pool = project, pool, problems, self._pool
        pool.stop()
        return new

    def close(self) -> None:
        self._stack.close()

    def read(self, database: str, function: Callable[[Readable], T]) -> T:
        with self._lock, self._hub.closing:
            return function(readable(self._hub, database))

    def run(self, request: Request, batches: list[Batch]) -> Reply:
        """Returns once the documents are committed."""
        request.kind, request.project = "request", self.project.root
        with self._lock:
            try:
                return self._run(new_job(request), batches)
            except BaseException:
                self._hub.close()
                raise

    def _run(self, job: Job, batches: list[Batch]) -> Reply:
        hub, history = self._hub, self._history
        stage = import_stage(job, hub, self.project)
        job.databases, job.tallies = stage.databases, tallies(stage, job)
        stage.trailed = [tally.number for tally in job.tallies if tally.trailed]
        halts, stage.max_errors = stage.max_errors == 0, None
        source = Source("", "request", 0, stored=True, number=1)
        self._pool.resize(int(stage.runs_modules))
        piece = Piece(source, 1, stored.pack(batches), last=True)
        [(task, outcome)] = filter(None, self._pool.map(stage, iter([[piece]]), hub.scratch))
        job.halted = _withhold(outcome, [step.name for step in stage.steps], halts)
        observer = FullOutput(any(step.option("fullOutput", bool, False) for step in stage.steps))
        writer = Writer(Session(job, hub, history, observer, Counts()), stage, {})
        hub.begin_turn()
        writer.take(task, outcome)
        with history.transaction():
            history.save(job)
            history.add_sources(job, [source])
            writer.commit()
            job.complete, job.ended = True, now()
            job.status = job.final_status()
            history.save(job)
        return Reply(job, observer.added_to(response(job, history)))


def _withhold(outcome: Outcome, steps: list[str], halts: bool) -> bool:
    """Data Hub's rules for the first step with errors: if it failed outright nothing is written, and with
    stopOnError only what the steps before it made. Gives whether the run halted."""
    if not outcome.rejects:
        return False
    order = min(steps.index(reject.step or "") for reject in outcome.rejects)
    entered = {place for places in outcome.entered[order] for place in places}
    failed = {reject.place: reject for reject in outcome.rejects if reject.step == steps[order]}
    outright = len(failed) == len(entered) or (halts and min(entered) in failed)
    if not (outright or halts):
        return False
    outcome.shipments = [shipment for shipment in outcome.shipments if shipment.order < order and not outright]
    cause = f"not written, as step {steps[order]} stopped on another record's error"
    outcome.rejects = [failed.get(place) or Reject(place, cause, "send it again") for place in sorted(entered)]
    outcome.skipped = [[place for place in places if place not in entered] for places in outcome.skipped]
    outcome.entered[order + 1 :] = [[] for _ in steps[order + 1 :]]
    if outright:
        for reject in outcome.rejects:
            reject.step = steps[order]
    return True
