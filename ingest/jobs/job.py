"""What a job was asked to do, and how far it has come."""

import datetime
import getpass
import os
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ingest.readers.options import Reading

Policy = Literal["reject", "first", "last"]


class Request(Struct, omit_defaults=True, rename="camel"):
    """Kept with the job, so that resume and retry do the same again."""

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
    job_id: str | None = None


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
    definition: str | None
    database: str
    batch_size: int
    entered: int = 0
    failed: int = 0


class Job(Struct, rename="camel"):
    id: str
    request: Request
    user: str
    started: str
    key: int = 0
    """Its row in the history. Users may give two jobs the same id."""
    token: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())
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

    def forget_failure(self, step: str | None) -> None:
        """A retried record is counted again in each step that it enters."""
        names = [tally.name for tally in self.tallies]
        if step in names:
            self.tallies[names.index(step)].failed -= 1
            for tally in self.tallies[: names.index(step) + 1]:
                tally.entered -= 1


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def new_id() -> str:
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-a{h[17:20]}-{h[20:]}"


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
