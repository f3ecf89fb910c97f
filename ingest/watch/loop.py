"""The loop of watch mode: a report for each change, until it is interrupted."""

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Callable, Generator, Iterator

from ingest.engine.checking import check
from ingest.engine.pool import Pool
from ingest.errors import HubBusy, IngestError, UsageError
from ingest.jobs.job import Request
from ingest.project.artifacts import Project
from ingest.readers.sources import STDIN
from ingest.readers.walk import roots_of
from ingest.stores.hub import Hub
from ingest.watch.changes import Cancelled, Change, Watcher
from ingest.watch.dropping import DropFolder
from ingest.watch.preview import Preview
from ingest.watch.report import Report
from ingest.watch.workers import Workers


def watch(request: Request, hub: Hub, poll: bool, settle: float | None) -> Generator[Report, None, None]:
    """With `settle`, the seconds for which a file must be still, it writes to the hub."""
    if STDIN in request.paths or (settle is not None and not request.paths):
        raise UsageError("watch needs files or folders here", "name the input")
    if settle is not None and request.reading.rewrite and request.reading.rewrite.directory:
        raise UsageError(
            "-output_directory has to be empty for each import, so it does not suit --write", "use -output_uri_prefix"
        )
    for path, root in zip(request.paths, roots_of(request.paths)):
        if not os.path.exists(root):
            raise UsageError(f"no input matches {path}", "check the path")
    watcher = Watcher(request.project, hub.path, poll)
    if (module := request.transform_module) and os.path.isfile(module):
        folder = os.path.dirname(module)
        watcher.helpers = {os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".py")}
    with watcher:
        if settle is not None:
            yield from _writing(DropFolder(request, hub, watcher, settle), watcher)
            return
        with tempfile.TemporaryDirectory(prefix="ingest-") as scratch:
            preview = Preview(request, hub, watcher, scratch)
            yield from _previewing(
                preview.run if request.paths or request.flow else functools.partial(_check, request, hub), watcher
            )


def _check(request: Request, hub: Hub, _: Change, pool: Pool) -> Report:
    found = check(Project(request.project), hub, pool)
    return Report(errors=[*found.problems], notes=[f"checked {found.flows} flow(s) with {found.steps} step(s)"])


def _attempt(run: Callable[[], Report], change: Change) -> Report:
    started = time.monotonic()
    try:
        report = run()
    except IngestError as error:
        report = Report(errors=[error.with_traceback(None)])
    report.reloaded, report.seconds = change.code + change.inputs, time.monotonic() - started
    return report


def _previewing(run: Callable[[Change, Pool], Report], watcher: Watcher) -> Iterator[Report]:
    def in_fresh_worker() -> Report:
        with workers.fresh() as pool:
            return run(change, pool)

    change = Change()
    with contextlib.closing(Workers(watcher.cancel_on_save)) as workers:
        while True:
            try:
                report = _attempt(in_fresh_worker, change)
            except Cancelled:
                later = watcher.wait(1)
                change = Change(sorted({*change.code, *later.code}), change.inputs + later.inputs)
                continue
            watcher.follow(workers.files)
            yield report
            workers.prepare()
            change = watcher.wait()


def _writing(folder: DropFolder, watcher: Watcher) -> Iterator[Report]:
    change, first = Change(), True
    while True:
        if (files := folder.ready()) or (first and not folder.waiting):
            first = False
            with contextlib.suppress(Cancelled):
                report = _attempt(functools.partial(folder.run, files), Change(change.code, files))
                if report.errors and isinstance(report.errors[0], HubBusy):
                    continue
                if report.errors:
                    # The next save, or the next start, tries them again.
                    folder.forget(files)
                yield report
        change = watcher.wait(0.1 if folder.waiting else None)
        folder.notice(change)
