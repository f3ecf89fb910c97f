"""The Python API. The commands are built on it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

import msgspec
from msgspec import structs

from ingest.engine.databases import readable
from ingest.engine.observer import Observer
from ingest.engine.session import Summary
from ingest.errors import BadRecord, UsageError, choices
from ingest.jobs.history import History
from ingest.jobs.job import Job, Policy, Request, new_job
from ingest.model import Document, Reject
from ingest.project.flows import names, target_database
from ingest.query import model, query_of
from ingest.readers.options import InputFormat, Reading
from ingest.steps import access
from ingest.steps.content import Content
from ingest.stores import Readable
from ingest.stores.hub import FINAL, JOBS, STAGING, Hub, StoreName, database_name

Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The commands' options, under the same names."""

    project: Path
    hub: Path
    store: StoreName
    steps: Sequence[int | str]
    options: dict[str, Any]
    job_id: str
    workers: int
    scheduler: str
    max_errors: int
    on_duplicate: Policy


class ImportOptions(Options, total=False):
    flow: str
    database: str
    transform_module: Path
    transform_param: str
    collections: list[str]
    permissions: str
    quality: int
    limit: int
    incremental: bool
    replace: bool
    uri: str
    record: str
    format: InputFormat
    encoding: str
    delimiter: str
    skip_rows: int
    no_header: bool
    no_quotes: bool
    trust_quotes: bool
    columns: list[str]
    types: dict[str, str]
    decimal_mark: Literal[".", ","]


def open_hub(project: Path = ".", hub: Path | None = None, store: StoreName | None = None) -> Hub:
    return Hub(os.fspath(hub or os.path.join(project, "hub")), store)


def import_files(*paths: Path, **options: Unpack[ImportOptions]) -> Summary:
    """As `ingest import`. Rejected records do not raise: see the summary's counts, and `rejects`."""
    return _submit(dict(options), paths=[os.fspath(path) for path in paths])


def run_flow(flow: str, **options: Unpack[Options]) -> Summary:
    """As `ingest run`."""
    return _submit(dict(options), kind="run", flow=flow)


def _submit(given: dict[str, Any], **fixed: Any) -> Summary:
    if (store := given.pop("store", None)) not in (None, *get_args(StoreName)):
        raise UsageError(f"there is no store {store!r}", choices(str(store), get_args(StoreName)))
    hub = open_hub(given.get("project", "."), given.pop("hub", None), store)
    return submit(request_from(given, **fixed), hub, Observer())


def request_from(given: dict[str, Any], **fixed: Any) -> Request:
    given |= {key: os.path.abspath(given[key]) for key in ("project", "transform_module") if key in given}
    for key in given.keys() & {"steps", "collections", "columns"}:
        given[key] = names(given[key] if isinstance(given[key], str) else list(map(str, given[key])))
    try:
        reading = Reading(**{key: given.pop(key) for key in Reading.__struct_fields__ if key in given})
        return msgspec.convert(
            msgspec.to_builtins(Request(reading=reading, **given, **fixed), builtin_types=[Decimal]),
            Request,
            strict=False,
        )
    except (TypeError, AttributeError, msgspec.ValidationError) as error:
        raise UsageError(f"an option is invalid: {error}", "see docs/python.md") from None


def submit(request: Request, hub: Hub, observer: Observer) -> Summary:
    if request.kind == "run":
        from ingest.engine.running import run_flow

        return run_flow(new_job(request), hub, observer)
    from ingest.engine.importing import run_import

    return run_import(request, hub, observer)


def find_job(hub: Hub, job_id: str | None) -> Job:
    hub.require()
    with contextlib.closing(History(hub)) as history:
        return history.find(job_id)


def _check_repeatable(job: Job) -> None:
    if job.request.private:
        raise UsageError(
            "the job's options came from a plan's environment, and were not kept",
            f"run `ingest build {job.request.plan}`",
        )


def resume(job: Job, hub: Hub, observer: Observer) -> Summary:
    from ingest.engine import importing, running

    _check_repeatable(job)
    if job.complete:
        observer.note(None, f"job {job.id} has reached its end already")
        return Summary(job, job.counts)
    return (running.run_flow if job.request.kind == "run" else importing.resume_import)(job, hub, observer)


def retry(job: Job, hub: Hub, observer: Observer, **changes: Any) -> Summary:
    """`changes` replace fields of the job's request."""
    from ingest.engine import retrying, running

    _check_repeatable(job)
    request = structs.replace(job.request, scheduler=None, **changes)
    reread, job.request = request.reading != job.request.reading, request
    return (running.retry_run if request.kind == "run" else retrying.retry_import)(job, hub, observer, reread)


def rejects(job_id: str | None = None, *, project: Path = ".", hub: Path | None = None) -> Iterator[Reject]:
    """Of this job, or of the latest."""
    job = find_job(opened := open_hub(project, hub), job_id)
    with contextlib.closing(History(opened)) as history:
        yield from history.rejects(job.key)


class Database:
    """Reads a database's last commit. Inside a step it can also write, where stepUpdate or a hook allows it."""

    def __init__(self, name: str, store: Readable, hub: Hub | None = None) -> None:
        self.name, self.store, self._hub = name, store, hub

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._hub:
            self._hub.close()

    def get(self, uri: str) -> Document | None:
        return next(model.at_uris([uri.encode("utf-8", "replace").decode()]).documents(self.store), None)

    def documents(self, collection: str | None = None, query: str | None = None) -> Iterator[Document]:
        return query_of([collection] if collection else [], text=query).documents(self.store)

    def uris(self, collection: str | None = None, query: str | None = None) -> Iterator[str]:
        return query_of([collection] if collection else [], text=query).uris(self.store)

    def count(self, collection: str | None = None, query: str | None = None) -> int:
        return query_of([collection] if collection else [], text=query).count(self.store)

    def put(
        self, uri: str, value: Any, collections: Sequence[str] = (), metadata: dict[str, Any] | None = None
    ) -> None:
        """Committed with the record that the module is working on, and not at all if that fails."""
        self._write(Content(uri, value, {"collections": collections, "metadata": metadata or {}}).copy())

    def delete(self, uri: str) -> None:
        content = Content(uri)
        content.delete = True
        self._write(content)

    def _write(self, content: Content) -> None:
        if self._hub or not access.current.writable:
            fix = 'set "stepUpdate": true on the step, or return the document as a content'
            raise BadRecord("only a hook, or a step with stepUpdate, may write to a database", fix)
        access.current.writes.append((target_database(self.name), content))


def database(name: str | None = None, *, project: Path = ".", hub: Path | None = None) -> Database:
    """Inside a step, of the job's hub, and by default the step's source database. Otherwise by default staging."""
    if access.current.open and hub is None:
        name = database_name(name or access.current.database)
        return Database(name, access.current.open(name))
    name, opened = database_name(name or STAGING), open_hub(project, hub)
    if name not in (STAGING, FINAL, JOBS) and opened.exists and not opened.has(name):
        raise UsageError(f"there is no database {name!r}", choices(name, {STAGING, FINAL, JOBS, *opened.databases()}))
    return Database(name, readable(opened, name), opened)
