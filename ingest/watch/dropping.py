"""`--write`: an incremental import of each file once it has stopped growing."""

import time

from msgspec import structs

from ingest import api
from ingest.engine.observer import Observer
from ingest.jobs.job import Request
from ingest.model import Reject
from ingest.readers.walk import roots_of
from ingest.stores.hub import Hub
from ingest.watch import sample
from ingest.watch.changes import Change, Watcher
from ingest.watch.report import Report

# How much longer than usual to wait for a file that its writer still has open.
_PATIENCE = 15


class _Collecting(Observer):
    may_fork = False

    def __init__(self, report: Report, watcher: Watcher) -> None:
        self._report, self._watcher = report, watcher

    def waiting(self) -> None:
        self._watcher.cancel_on_save()

    def reject(self, reject: Reject) -> None:
        self._report.rejects += [reject] * (len(self._report.rejects) < 100)

    def note(self, file: str | None, text: str) -> None:
        self._report.notes += [f"{file}: {text}" if file else text] * (len(self._report.notes) < 10)


class DropFolder:
    def __init__(self, request: Request, hub: Hub, watcher: Watcher, settle: float) -> None:
        self._request, self._hub, self._watcher, self._settle = request, hub, watcher, settle
        paths = request.paths
        watcher.set_inputs(roots_of(paths), lambda: sample.walk_of(paths, hub.path, request.reading).files())
        self._sizes: dict[str, int] = {}
        self.waiting: dict[str, float] = {}
        """Files to load, each with the time at which it last changed."""
        now = time.monotonic()
        for path, stamp in watcher.inputs.items():
            self.waiting[path] = now - max(0.0, time.time() - max(stamp[1:]) / 1e9)

    def notice(self, change: Change) -> None:
        inputs = self._watcher.inputs
        self.waiting |= dict.fromkeys(change.inputs, time.monotonic())
        self.waiting = (dict.fromkeys(inputs, 0.0) if change.code else {}) | self.waiting
        self.waiting = {path: changed for path, changed in self.waiting.items() if path in inputs}

    def ready(self) -> list[str]:
        def settled(path: str, changed: float) -> bool:
            grown = self._watcher.inputs[path][0] != self._sizes.get(path)
            patience = _PATIENCE if grown and path in self._watcher.unclosed else 1
            return time.monotonic() - changed >= self._settle * patience

        return sorted(path for path, changed in self.waiting.items() if settled(path, changed))

    def run(self, files: list[str]) -> Report:
        report = Report(records=0)
        if files:
            request = structs.replace(
                self._request, paths=files, incremental=True, reading=structs.replace(self._request.reading)
            )
            counts = api.submit(request, self._hub, _Collecting(report, self._watcher)).counts
            report.records, report.rejected = counts.read, counts.rejected
            report.added, report.changed = counts.written - counts.replaced, counts.replaced
        self.forget(files)
        return report

    def forget(self, files: list[str]) -> None:
        for path in files:
            self._sizes[path] = self._watcher.inputs[path][0]
            del self.waiting[path]
        self._sizes = {path: size for path, size in self._sizes.items() if path in self._watcher.inputs}
