"""The jobs database: Job, Batch and provenance documents, derived from the history as they are read."""

import functools
import heapq
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType

from ingest import jsontext
from ingest.jobs import batches, provenance
from ingest.jobs.history import History
from ingest.jobs.job import Job
from ingest.jobs.response import response
from ingest.model import Batch, Context, Document, Origin, batch_of
from ingest.stores import Scope

_JOB_COLLECTIONS = ["Jobs", "Job"]
_Entry = tuple[str, Callable[[], str], list[str], str]
"""URI, how to make the content, collections, job id."""


class JobsDatabase:
    def __init__(self, history: History) -> None:
        self._history = history

    def _jobs(self) -> list[_Entry]:
        def content(job: Job) -> str:
            return jsontext.encode({"job": response(job, self._history)})

        latest = {job.id: job for job in reversed(list(self._history.jobs())) if not job.quiet}
        entries = [
            (f"/jobs/{id}.json", functools.partial(content, job), _JOB_COLLECTIONS, id) for id, job in latest.items()
        ]
        return sorted(entries, key=lambda entry: entry[0])

    def _derived(self, module: ModuleType, scope: Scope) -> Iterator[_Entry]:
        prefix, numbers = module.PREFIX, None
        if scope.prefixes is not None and not any(p.startswith(prefix) or prefix.startswith(p) for p in scope.prefixes):
            return
        if scope.uris is not None:
            digits = (uri[len(prefix) :][:8] for uri in scope.uris if uri.startswith(prefix))
            numbers = [int(text, 16) for text in digits if text and not text.strip("0123456789abcdef")]
        job_at = functools.lru_cache(maxsize=16)(self._history.saved)
        for trail in self._history.trails(numbers):
            job = job_at(trail.job)
            yield from ((uri, content, module.COLLECTIONS, job.id) for uri, content in module.documents(job, trail))

    def _entries(self, scope: Scope) -> Iterator[_Entry]:
        def wanted(collections: list[str]) -> bool:
            return scope.collections is None or not set(collections).isdisjoint(scope.collections)

        streams = [self._derived(kind, scope) for kind in (batches, provenance) if wanted(kind.COLLECTIONS)]
        uris, prefixes = set(scope.uris or ()), ("",) if scope.prefixes is None else tuple(scope.prefixes)
        for entry in heapq.merge(self._jobs() if wanted(_JOB_COLLECTIONS) else [], *streams, key=lambda e: e[0]):
            if entry[0].startswith(prefixes) and (scope.uris is None or entry[0] in uris):
                yield entry

    def unchanging(self) -> AbstractContextManager[object]:
        return nullcontext()

    def count(self, scope: Scope) -> int:
        return sum(1 for _ in self._entries(scope))

    def uris(self, scope: Scope) -> Iterator[str]:
        return (entry[0] for entry in self._entries(scope))

    def documents(self, scope: Scope) -> Iterator[Document]:
        for uri, content, collections, job in self._entries(scope):
            yield Document(uri, "xml" if uri.endswith(".xml") else "json", content(), Context(collections), Origin(job))

    def batches(self, scope: Scope) -> Iterator[Batch]:
        return (batch_of(d.format, d.uri, d.content, d.context) for d in self.documents(scope))
