"""Runs tasks on a Dask cluster. Needs the `cluster` extra.

Dask runs a lost worker's tasks again elsewhere, which is harmless, as only the one writer writes. A task that has
killed several workers comes back as a broken pool, and is then rescued on this machine like any other.
"""

import logging
import os
import tempfile
import threading
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from typing import Any, NoReturn

import xxhash
from msgspec import structs

from ingest.engine.parcels import Parcel
from ingest.engine.runner import Runner
from ingest.engine.stage import Stage, module_files
from ingest.engine.worker import Outcome, Task, pieces_of, work
from ingest.errors import BadRecord, IngestError, UsageError
from ingest.project import modules
from ingest.steps import access

# Loaded modules and their access to the hub belong to the process, and a Dask worker may have several threads.
_one_at_a_time = threading.Lock()
_runner: Runner | None = None


def _moved(path: str, base: str) -> str:
    return base + os.path.splitdrive(path)[1]


def _unpack(stage: Stage, files: dict[str, bytes], base: str) -> Stage:
    """The stage, with its modules where they now are."""
    for path, data in files.items():
        os.makedirs(os.path.dirname(_moved(path, base)), exist_ok=True)
        with open(_moved(path, base), "wb") as file:
            file.write(data)
    steps = [
        structs.replace(
            step,
            module=step.module and _moved(step.module, base),
            extensions=[structs.replace(item, module=_moved(item.module, base)) for item in step.extensions],
        )
        for step in stage.steps
    ]
    return structs.replace(
        stage, steps=steps, setting=structs.replace(stage.setting, project=_moved(stage.setting.project, base))
    )


def _work(
    stage: Stage, files: Parcel[dict[str, bytes]], task: Parcel[Task], name: str, sign: str | None
) -> Parcel[Outcome]:
    """`sign` is a file that only this job's own hub has."""
    global _runner
    from distributed import get_worker

    base = os.path.join(get_worker().local_directory or tempfile.gettempdir(), name)
    with _one_at_a_time:
        if not _runner or _runner.stage.id != name:
            modules.forget()
            _runner = Runner(structs.replace(_unpack(stage, files.open(), base), id=name))
            if sign and not os.path.exists(sign):
                access.current.open = _refuse
        outcome = work(_runner, task.open())
    for shipment in outcome.shipments:
        shipment.delivery.stage = stage.id
    for reject in outcome.rejects:
        reject.fix, reject.trace = (text and text.replace(base, "") for text in (reject.fix, reject.trace))
    return Parcel(outcome, None)


def _refuse(database: str) -> NoReturn:
    fix = "share the hub's folder at the same path, or run without --scheduler"
    raise BadRecord(f"the step reads {database}, and its cluster worker cannot see the hub", fix)


def _same(value: Any) -> Any:
    return value


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError(
                "--scheduler needs Dask", "install ingest with its extra: pip install '.[cluster]'"
            ) from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach the scheduler at {address}: {error}", "check its address") from None
        # What goes wrong is reported as an error of the job, and Dask would print a traceback of it as well.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        # Not Dask's own executor, whose futures never end if a result is lost and then cannot be made again.
        self._waiters = ThreadPoolExecutor(8)
        self.threads: int = sum(self._client.nthreads().values())
        if not self.threads:
            self.close()
            raise UsageError(f"the scheduler at {address} has no workers", "start some with `dask worker`")
        self._shipped: dict[str, tuple[str, Any]] = {}

    def _ship(self, stage: Stage) -> tuple[str, Any]:
        """As a task's result, not as scattered data, which Dask could not make again after a worker is lost."""
        if stage.id not in self._shipped:
            files = {}
            for path in module_files(stage):
                with open(path, "rb") as file:
                    files[path] = file.read()
            name = f"ingest-{xxhash.xxh3_64_hexdigest(os.urandom(16))}"
            self._shipped[stage.id] = name, self._client.submit(_same, Parcel(files, None), pure=False)
        return self._shipped[stage.id]

    def submit(self, stage: Stage, task: Parcel[Task], scratch: str) -> Future[Parcel[Outcome]]:
        name, files = self._ship(stage)
        # A dry run's scratch folder is elsewhere, and it leaves the hub untouched.
        sign = os.path.join(scratch, name) if scratch.startswith(os.path.join(stage.setting.hub, "")) else None
        if sign:
            open(sign, "a").close()
        # Small files too are read here: another machine may have something else at their paths.
        cut: Task = [piece for item in task.open() for piece in pieces_of(item, stage.reading)]
        return self._waiters.submit(
            _result, self._client.submit(_work, stage, files, Parcel(cut, None), name, sign, pure=False)
        )

    def close(self) -> None:
        self._client.close()
        self._waiters.shutdown(wait=False, cancel_futures=True)


def _result(future: Any) -> Parcel[Outcome]:
    from distributed import KilledWorker

    try:
        outcome: Parcel[Outcome] = future.result()
    except KilledWorker:
        raise BrokenExecutor from None
    except CancelledError:
        raise IngestError("the connection to the scheduler was lost", "start it again, or go on without it") from None
    except Exception as error:
        fix = "check the scheduler, and give each worker the same version of ingest"
        raise IngestError(f"the cluster failed: {modules.describe(error)}", fix) from None
    return outcome
