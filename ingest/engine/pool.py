"""Runs tasks on worker processes, a bounded number at a time, and hands back their outcomes in order."""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ingest.engine.parcels import Parcel
from ingest.engine.processes import keep_freed_memory, process_context, start_worker, uninterrupted
from ingest.engine.runner import Runner
from ingest.engine.stage import Stage
from ingest.engine.worker import Outcome, Task, work
from ingest.errors import IngestError, UsageError
from ingest.project import modules
from ingest.readers.pieces import reader

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from ingest.engine.cluster import Cluster

T = TypeVar("T")
Done = tuple[Parcel[Task], Outcome]
# Tasks under way. They wait on disk, and there are enough to keep the workers busy through a commit. Plain
# reading is faster than modules, and needs more.
_AHEAD = 64
# On Windows, ProcessPoolExecutor refuses more.
_MAX_WORKERS = 61
_IDLE_SECONDS = 0.05
_WITNESS = struct.Struct("qq")
_runners: dict[str, Runner] = {}


def _runner(stage: Stage) -> Runner:
    if stage.id not in _runners:
        _runners.clear()
        _runners[stage.id] = Runner(stage)
    _runners[stage.id].stage = stage
    return _runners[stage.id]


def _check(stage: Stage) -> None:
    _runner(stage)
    for step in stage.steps:
        if step.source_module:
            modules.load(step.source_module, stage.setting.project, "main", f"the sourceQuery of step {step.name!r}")


def _import_reader(format: str | None) -> None:
    reader(format)


def _work(stage: Stage, task: Parcel[Task], scratch: str, fatal: dict[int, int], log: str | None) -> Parcel[Outcome]:
    if log is None:
        return Parcel(work(_runner(stage), task.open(), None, fatal), scratch)
    with open(log, "r+b", buffering=0) as file:

        def witness(order: int, place: int) -> None:
            file.seek(0)
            file.write(_WITNESS.pack(order, place))

        return Parcel(work(_runner(stage), task.open(), witness, fatal), scratch)


class Pool:
    """With no workers, tasks run in this process. Users' code never does, as it could take the job down with it."""

    def __init__(
        self, workers: int, while_waiting: Callable[[], object] = int, may_fork: bool = True, rescues: int | None = None
    ) -> None:
        """`rescues` is how many records of a task may kill a worker before the run is given up."""
        self._workers, self.while_waiting, self._may_fork, self._rescues = workers, while_waiting, may_fork, rescues
        self._executor: Executor | None = None
        self._idle = False
        self._cluster: Cluster | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self._cluster:
            self._cluster.close()

    def connect(self, scheduler: str | None) -> None:
        """From now on tasks go to this Dask cluster. Checks, matching and rescues stay on this machine."""
        if scheduler:
            from ingest.engine.cluster import Cluster

            self._cluster, self._workers, self._may_fork = Cluster(scheduler), max(self._workers, 1), False

    def start(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if not self._executor:
            from concurrent.futures import ProcessPoolExecutor

            keep_freed_memory()

            self._executor = ProcessPoolExecutor(
                min(self._workers, _MAX_WORKERS), process_context(self._may_fork), start_worker
            )
            self._may_fork = False
        with uninterrupted():
            return self._executor.submit(function, *arguments)

    def _is_done(self, future: Future[Any]) -> bool:
        from concurrent.futures import wait

        if not (done := bool(wait([future], _IDLE_SECONDS).done)):
            self.while_waiting()
        return done

    def _result(self, future: Future[T]) -> T:
        while not self._is_done(future):
            pass
        return future.result()

    def stop(self) -> None:
        if executor := self._executor:
            self._executor = None
            # A step may be in an endless loop, and Python has no public way to end the workers before 3.14.
            for process in list(getattr(executor, "_processes", {}).values()):
                process.kill()
            executor.shutdown(cancel_futures=True)

    def resize(self, workers: int) -> None:
        """With 0, tasks run in this process, and the workers wait for a later stage."""
        self._idle = not workers
        if workers and workers != self._workers:
            self.stop()
            self._workers = workers

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        from concurrent.futures import BrokenExecutor

        try:
            result = self._result(self.start(function, *arguments))
        except BrokenExecutor:
            self.stop()
            raise UsageError("a module ended the process before it got any record", "correct the module") from None
        return result

    def check(self, stage: Stage) -> None:
        """Raise what is wrong with the stage's steps and modules."""
        for follower in stage.followers:
            self.check(follower)
        if not stage.runs_modules:
            Runner(stage)
        if self._workers:
            self.call(_check, stage)
        self._may_fork = False

    def prepare(self, format: str | None) -> None:
        """The workers import this reader while this process surveys the first file."""
        for _ in range(0 if self._cluster else self._workers):
            self.start(_import_reader, format)

    def map(self, stage: Stage, tasks: Iterator[Task], scratch: str) -> Generator[Done | None, None, None]:
        """Yields None now and then while it waits, so that the writer can commit what it has."""
        if not self._workers or (self._idle and not stage.runs_modules and not self._cluster):
            runner = Runner(stage)
            yield from ((Parcel(task, scratch), work(runner, task)) for task in tasks)
            return
        from concurrent.futures import BrokenExecutor

        from ingest.engine.feeder import Feeder

        submit = functools.partial(self.start, _work, stage)
        cluster = self._cluster

        def send(task: Parcel[Task]) -> Future[Parcel[Outcome]]:
            return cluster.submit(stage, task, scratch) if cluster else submit(task, scratch, {}, None)

        ahead = max(
            _AHEAD if stage.runs_modules or cluster else 4 * _AHEAD, 4 * (cluster.threads if cluster else self._workers)
        )
        with Feeder(tasks, scratch, send, ahead) as feeder:
            for sent in feeder:
                if sent is None:
                    self.while_waiting()
                    yield None
                    continue
                task, future = sent
                while future and not self._is_done(future):
                    yield None
                if future and not isinstance(future.exception(), BrokenExecutor):
                    yield task, _unpack(future.result())
                    continue
                with feeder.paused() as others:
                    self.stop()
                    for lost in (task, *others):
                        yield lost, _unpack(self._rescue(submit, lost, scratch))

    def _rescue(
        self, submit: Callable[..., Future[Parcel[Outcome]]], task: Parcel[Task], scratch: str
    ) -> Parcel[Outcome]:
        """Run a task on its own. If it kills the worker again, find the records that do, and leave them out."""
        from concurrent.futures import BrokenExecutor

        fatal: dict[int, int] = {}
        log = None
        while True:
            try:
                return self._result(submit(task, scratch, fatal, log))
            except BrokenExecutor:
                self.stop()
            if log:
                with open(log, "rb") as file:
                    order, place = _WITNESS.unpack(file.read())
                if not place or place in fatal:
                    raise IngestError("a worker process keeps dying outside any step", "check the free memory")
                if len(fatal) == self._rescues:
                    raise IngestError(
                        "a module keeps killing its process", "look for os._exit or a crash in native code"
                    )
                fatal[place] = order
            with open(log := os.path.join(scratch, "witness"), "wb") as file:
                file.write(_WITNESS.pack(0, 0))


def _unpack(parcel: Parcel[Outcome]) -> Outcome:
    outcome = parcel.open()
    parcel.discard()
    return outcome
