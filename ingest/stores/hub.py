"""The hub: a folder of databases, all in one kind of store."""

import contextlib
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from typing import Literal, Self

import msgspec

from ingest.errors import HubBusy, UsageError
from ingest.stores import Store, disk
from ingest.stores.memory import MemoryStore
from ingest.stores.sqlite.writing import SqliteStore

FORMAT_VERSION = 2
STAGING, FINAL, JOBS = "staging", "final", "jobs"
StoreName = Literal["sqlite", "tinydb", "files"]


class _Marker(msgspec.Struct):
    version: int
    store: StoreName = "sqlite"


def database_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise UsageError(f"{name!r} cannot name a database", "use letters, digits, - and _")
    # Names become file names, and some systems take two spellings for one file.
    plain = name.lower().removeprefix("data-hub-")
    return plain if plain in (STAGING, FINAL, JOBS) else name


class Hub:
    def __init__(self, path: str, store: StoreName | None = None) -> None:
        self.path = os.path.abspath(path)
        self.scratch = os.path.join(self.path, ".ingest", "scratch")
        self._marker = os.path.join(self.path, ".ingest", "hub.json")
        self.snapshots = os.path.join(self.path, ".ingest", "snapshots")
        self.closing = contextlib.ExitStack()
        self._locks: dict[str, sqlite3.Connection] = {}
        self._wanted = store
        self._stores: dict[str, Store] = {}
        self._read_marker()

    def _read_marker(self) -> None:
        self.exists = os.path.exists(self._marker)
        self.store: StoreName = self._wanted or "sqlite"
        self._version = FORMAT_VERSION
        if not self.exists:
            return
        try:
            with open(self._marker, "rb") as file:
                marker = msgspec.json.decode(file.read(), type=_Marker)
        except msgspec.DecodeError as error:
            raise UsageError(f"the hub's marker is damaged: {error}", "restore it", self._marker) from None
        if marker.version > FORMAT_VERSION:
            raise UsageError(f"the hub has format version {marker.version}", "upgrade ingest", self.path)
        if self._wanted not in (None, marker.store):
            raise UsageError(
                f"this hub's store is {marker.store}", "leave out --store, or choose another --hub", self.path
            )
        self.store, self._version = marker.store, marker.version

    def require(self) -> None:
        if not self.exists:
            raise UsageError(f"there is no hub at {self.path}", "import something first, or set --hub or --project")

    def create(self) -> None:
        try:
            os.makedirs(self.scratch, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the hub: {error.strerror}", "choose another --hub", self.path) from None
        self._read_marker()
        if not self.exists or self._version < FORMAT_VERSION:
            # Not in the scratch folder, which a job that starts meanwhile would clear.
            with disk.replacing(self._marker, os.path.dirname(self._marker)) as file:
                file.write(msgspec.json.encode(_Marker(FORMAT_VERSION, self.store)))
            self.exists, self._version = True, FORMAT_VERSION

    def mark_upgraded(self) -> None:
        """Each SQLite file is migrated as it is opened. Earlier releases must refuse the hub from then on."""
        try:
            if self._version < FORMAT_VERSION:
                self.create()
        except OSError as error:
            cause = f"the hub has format version {self._version} and cannot be converted: {error.strerror}"
            raise UsageError(cause, "make it writable, or copy it to a folder that is", self.path) from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """One job at a time. SQLite's lock works on every system and goes with its process, however that ends."""
        self.create()
        with contextlib.closing(sqlite3.connect(os.path.join(self.path, ".ingest", "lock"), timeout=2)) as lock:
            try:
                lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise HubBusy("another job is running on this hub", "wait until it ends", self.path) from None
            self._clear_scratch()
            try:
                yield
            finally:
                self.close()
                self._clear_scratch()

    def begin_turn(self) -> None:
        """Writers take turns, a commit each. One that waits holds the gate, so the other cannot go twice in a row."""
        if not self._lock("turn").in_transaction:
            self._lock("gate").execute("BEGIN EXCLUSIVE")
            try:
                self._lock("turn").execute("BEGIN EXCLUSIVE")
            finally:
                self._lock("gate").rollback()

    def end_turn(self) -> None:
        self._lock("turn").rollback()

    def _lock(self, name: str) -> sqlite3.Connection:
        if name not in self._locks:
            path = os.path.join(self.path, ".ingest", name)
            self._locks[name] = sqlite3.connect(path, timeout=600, isolation_level=None, check_same_thread=False)
            self._locks[name].execute("PRAGMA journal_mode=OFF")
        return self._locks[name]

    def discard_snapshots(self, token: str) -> None:
        for name in os.listdir(self.snapshots) if os.path.isdir(self.snapshots) else ():
            if name.startswith(token):
                os.remove(os.path.join(self.snapshots, name))

    def _clear_scratch(self) -> None:
        for entry in os.scandir(self.scratch):
            with contextlib.suppress(OSError):
                shutil.rmtree(entry) if entry.is_dir() else os.remove(entry)

    def _file(self, database: str) -> str:
        if self.store == "files":
            return os.path.join(self.path, ".ingest", "catalogs", f"{database}.sqlite")
        return os.path.join(self.path, database + (".json" if self.store == "tinydb" else ".sqlite"))

    def databases(self) -> list[str]:
        folder, suffix = os.path.split(self._file(""))
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        return [name.removesuffix(suffix) for name in names if name.endswith(suffix) and name != JOBS + suffix]

    def has(self, database: str) -> bool:
        return database in self._stores or os.path.exists(self._file(database))

    def read(self, database: str) -> Store:
        """A database that was never written is empty, and stays uncreated."""
        return self.open(database) if self.exists and self.has(database) else MemoryStore()

    def open(self, database: str) -> Store:
        if database not in self._stores:
            self._stores[database] = self._open(database)
        return self._stores[database]

    def _open(self, database: str) -> Store:
        if self.store == "tinydb":
            from ingest.stores.tinydb import TinyDbStore

            return TinyDbStore(self._file(database), self.scratch)
        self.mark_upgraded()
        if self.store == "files":
            from ingest.stores.files import FilesStore

            return FilesStore(self._file(database), os.path.join(self.path, database), self.scratch)
        return SqliteStore(self._file(database), self.scratch)

    def close(self) -> None:
        while self._stores:
            self._stores.popitem()[1].close()
        while self._locks:
            self._locks.popitem()[1].close()
        self.closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
