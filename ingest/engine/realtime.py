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
from ingest.engine.observer import FullOutput, Observer
from ingest.engine.pool import Pool
from ingest.engine.running import run_steps
from ingest.engine.session import tallies
from ingest.engine.stage import Stage, import_stage
from ingest.engine.worker import Outcome
from ingest.engine.writer import Session, Stopped, Writer
from ingest.errors import IngestError, UsageError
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
_GRACE_SECONDS = 2


class Reply(Struct):
    job: Job
    response: dict[str, Any]


class Service:
    """Takes one call at a time. Its worker holds the project's modules as they were when it was loaded."""

    def __init__(self, root: str, hub: Hub) -> None:
        self._root, self._hub = root, hub
        self._lock = threading.Lock()
        self._superseded = False
        self.closing: Callable[[], bool] = bool
        """Whether the server is shutting down."""
        self._stack = contextlib.ExitStack()
        self.project, self._pool, self.problems = self._load(Pool(1, may_fork=False))
        self._pool.while_waiting = self._give_up_if_asked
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
        pool.while_waiting = self._give_up_if_asked
        known = {str(problem) for problem in self.problems}
        if not (new := [problem for problem in problems if str(problem) not in known]):
            # A request gets a moment to end on the old code. If it does not, the save may be the fix for its loop.
            if not self._lock.acquire(timeout=_GRACE_SECONDS):
                self._superseded = True
                self._lock.acquire()
            self.project, self._pool, self.problems, pool = project, pool, problems, self._pool
            self._superseded = False
            self._lock.release()
        pool.stop()
        return new

    def _give_up_if_asked(self) -> None:
        if self._superseded or self.closing():
            raise IngestError("the run was cancelled, as the server reloads or stops", "send it again")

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
                if self._superseded or self.closing():
                    self._pool.stop()
                self._hub.close()
                raise

    def _run(self, job: Job, batches: list[Batch]) -> Reply:
        stage = import_stage(job, self._hub, self.project)
        observer = FullOutput(any(step.option("fullOutput", bool, False) for step in stage.steps))
        run_task(Session(job, self._hub, self._history, observer, Counts()), stage, self._pool, [_piece(batches)])
        return Reply(job, observer.added_to(response(job, self._history)))


def _piece(batches: list[Batch]) -> Piece:
    return Piece(Source("", "request", 0, stored=True, number=1), 1, stored.pack(batches), last=True)


def write_documents(request: Request, batches: list[Batch], hub: Hub) -> None:
    request.kind = "request"
    job = new_job(request)
    with contextlib.closing(History(hub)) as history:
        run_task(Session(job, hub, history, Observer(), Counts()), import_stage(job, hub), Pool(0), [_piece(batches)])


def run_task(session: Session, stage: Stage, pool: Pool, pieces: list[Piece]) -> None:
    """A whole job of one task, with one write to the history."""
    job, hub, history = session.job, session.hub, session.history
    job.databases, job.tallies = stage.all_databases, tallies(stage, job)
    stage.trailed = [tally.number for tally in job.tallies if tally.trailed]
    halts, stage.max_errors = stage.max_errors == 0, None
    pool.resize(int(stage.runs_modules))
    [(task, outcome)] = filter(None, pool.map(stage, iter([[*pieces]]), hub.scratch))
    job.halted = job.request.kind == "request" and _withhold(outcome, [step.name for step in stage.steps], halts)
    writer = Writer(session, stage, {})
    hub.begin_turn()
    writer.take(task, outcome)

    def finish() -> None:
        job.complete, job.ended, job.status = True, now(), job.final_status()
        history.save(job)

    follows = stage.followers and not job.halted
    with history.transaction():
        history.save(job)
        history.sources.add(job.key, {piece.source.number: piece.source for piece in pieces}.values())
        writer.commit()
        if not follows:
            finish()
    if follows:
        with contextlib.suppress(Stopped):
            run_steps(session, stage.followers, pool)
        finish()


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
