"""What a job was asked to do, and how far it has come."""

import datetime
import getpass
import os
import sys
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ingest.errors import UsageError
from ingest.model import Reject, source_of
from ingest.query import query_of
from ingest.query.model import Query
from ingest.readers.options import Reading

Policy = Literal["reject", "first", "last"]


class Selection(Struct):
    """The documents that a copy reads."""

    hub: str
    database: str
    collections: list[str] = []
    directories: list[str] = []
    query: str | None = None

    def as_query(self) -> Query:
        return query_of(self.collections, self.directories, self.query)


class Request(Struct, omit_defaults=True, rename="camel"):
    """Kept with the job, so that resume and retry do the same again."""

    kind: Literal["import", "run", "request"] = "import"
    project: str = "."
    paths: list[str] = []
    database: str | None = None
    flow: str | None = None
    steps: list[str] | None = None
    single: bool = False
    options: dict[str, Any] = {}
    transform_module: str | None = None
    transform_function: str = "transform"
    transform_param: str | None = None
    collections: list[str] = []
    permissions: str | None = None
    quality: int | None = None
    reading: Reading = msgspec.field(default_factory=Reading)
    on_duplicate: Policy = "reject"
    max_errors: int | None = None
    limit: int | None = None
    incremental: bool = False
    replace: bool = False
    workers: int | None = None
    scheduler: str | None = None
    job_id: str | None = None
    fail_hard: bool = False
    selection: Selection | None = None
    plan: str | None = None
    private: bool = False
    """Its options may hold secrets, and are left out of the history."""
    secrets: list[str] = []
    """Values of environment variables, which are masked in whatever is kept."""
    clean_directory: bool = False
    commit_every: int | None = None


class Counts(Struct):
    """The first four count records, the others documents."""

    read: int = 0
    loaded: int = 0
    skipped: int = 0
    rejected: int = 0
    written: int = 0
    replaced: int = 0

    def add(self, other: "Counts") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Tally(Struct, rename="camel"):
    """One step's part in a job."""

    number: str
    name: str
    type: str
    step: dict[str, Any]
    database: str
    batch_size: int
    batch_output: str
    provenance: str
    remembers: bool
    """The items that it processes are kept for excludeAlreadyProcessed."""
    selects: bool = False
    """It is a stage of its own, as in a batch flow."""
    entered: int = 0
    failed: int = 0
    batches: int = 0
    failed_batches: int = 0
    started: str | None = None
    ended: str | None = None
    sources: list[tuple[int, int]] = []
    """In a batch flow, the first and last numbers of the sources that it reads."""
    size: int = 0

    @property
    def trailed(self) -> bool:
        return self.batch_output != "never" or self.provenance != "off" or self.remembers


class Job(Struct, rename="camel"):
    id: str
    request: Request
    user: str
    started: str
    key: int = 0
    """Its row in the history. Users may give two jobs the same id."""
    token: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())
    host: str = ""
    quiet: bool = False
    """With disableJobOutput. It is kept for its rejects and checkpoints, but has no Job document."""
    halted: bool = False
    ended: str | None = None
    status: str = "started"
    error: str | None = None
    complete: bool = False
    fingerprint: str = ""
    databases: list[str] = []
    counts: Counts = msgspec.field(default_factory=Counts)
    tallies: list[Tally] = []
    done: int = 0
    """The checkpoint: every record up to this place is stored and counted."""
    ahead: tuple[int, int] | None = None
    """While stores commit: the place they will reach and the documents that replaces, which a replay cannot see."""

    def tally(self, number: str) -> Tally:
        for tally in self.tallies:
            if tally.number == number:
                return tally
        raise UsageError(f"the flow has got a step {number} since job {self.id} began", "run the flow again")

    def tally_of(self, reject: Reject) -> Tally | None:
        """In a batch flow a record that cannot be read fails its ingestion step."""
        source = source_of(reject.place)
        own = (tally for tally in self.tallies if any(first <= source <= last for first, last in tally.sources))
        return next(own, None) or next((tally for tally in self.tallies if tally.name == reject.step), None)

    def forget(self, reject: Reject) -> None:
        """A retried record is counted again in each step that it enters."""
        self.counts.add(Counts(read=-1, rejected=-1))
        if failed := self.tally_of(reject):
            failed.failed -= 1
            for tally in [failed] if failed.selects else self.tallies[: self.tallies.index(failed) + 1]:
                tally.entered -= 1

    def final_status(self) -> str:
        if not self.counts.rejected:
            return "finished"
        if self.request.kind == "import":
            return "failed" if self.counts.rejected == self.counts.read else "finished_with_errors"
        failed = [
            tally.failed >= max(tally.entered, 1)
            for tally in self.tallies
            if tally.failed or self.request.kind == "run"
        ]
        return "failed" if all(failed if self.request.kind == "run" else failed[:1]) else "finished_with_errors"


def new_job(request: Request) -> Job:
    request.project = os.path.abspath(request.project)
    host = os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename
    return Job(request.job_id or new_id(), request, current_user(), now(), host=host)


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def seconds_between(started: str, ended: str) -> float:
    return (datetime.datetime.fromisoformat(ended) - datetime.datetime.fromisoformat(started)).total_seconds()


def masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def new_id() -> str:
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-a{h[17:20]}-{h[20:]}"


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
