"""Decides, before a source is read, whether it is skipped as unchanged or refused as another version of a file."""

import functools
from collections.abc import Callable

from msgspec import structs

from ingest.engine.stage import Stage
from ingest.engine.writer import Session
from ingest.errors import BadFile
from ingest.jobs.history import History, Version
from ingest.jobs.sources import Progress
from ingest.model import place_of, record_of
from ingest.readers.pieces import Piece, digest_of
from ingest.readers.records import Findings
from ingest.readers.sources import Source
from ingest.readers.uris import numbered_stem
from ingest.readers.versions import same_bytes, same_numbering, same_version
from ingest.stores import Scope
from ingest.stores.hub import Hub


class Admission:
    def __init__(self, session: Session, stage: Stage, other: Hub | None = None) -> None:
        """`other` is the hub to judge by, if not the session's."""
        self._job, self._stage, self._lock = session.job, stage, session.lock
        self._hub, self._history = (other, History(other)) if other else (session.hub, session.history)
        if other:
            other.closing.callback(self._history.close)
        self._job_at = functools.cache(self._history.saved)
        self._databases = set(stage.databases)
        self._has_versions = stage.reading.numbered and self._history.has_versions()
        self._incremental = self._job.request.incremental and not session.retrying
        self.replacing: dict[int, list[Version]] = {}

    def verdict(self, source: Source) -> Piece | None:
        """A piece that stands for the whole source, if it is not to be read."""
        if source.stored or not (self._incremental or self._has_versions):
            return None
        with self._lock:
            return self._judge(source)

    def _judge(self, source: Source) -> Piece | None:
        digest = functools.cache(lambda: digest_of(source, self._stage.reading))
        if self._incremental and (last := self._last_load(source)) and same_version(last[2].digest, digest()):
            return self._unchanged(source, *last)
        replace = self._job.request.replace
        versions = self._history.versions(source.name) if self._has_versions else []
        others = [v for v in versions if replace or (digest() and not same_version(v.digest, digest()))]
        others = [v for v in others if self._holds(v) and not self._is_apart(v, source, digest)]
        if replace and others:
            self.replacing[source.number] = others
        elif others:
            cause = f"{others[0].prefix} in {others[0].database} holds the records of another version of this file"
            if same_bytes(others[0].digest, digest()):
                cause += ", read with another --record or header row"
            fix = "give records their own URIs with --uri, or overwrite the old version with --replace"
            return Piece(source, 1, fault=BadFile(f"{cause}; --uri or --replace is needed", fix), last=True)
        return None

    def _unchanged(self, source: Source, key: int, number: int, last: Progress) -> Piece:
        """Its rejects are reported again. Loading it again instead would put old records over newer files' ones."""
        rejects = self._history.rejects(key, number)
        carried = [
            structs.replace(reject, place=place_of(source.number, record_of(reject.place))) for reject in rejects
        ]
        findings = Findings(header=last.header)
        return Piece(
            source, 1, unchanged=last.records, carried=carried, digest=last.digest, findings=findings, last=True
        )

    def _is_apart(self, version: Version, source: Source, digest: Callable[[], str]) -> bool:
        """Whether it is another kind of record of this file, which was given other URIs."""
        reading = self._stage.reading
        elsewhere = version.prefix != numbered_stem(source, reading) and source.format(reading) != "csv"
        return elsewhere and not same_numbering(version.digest, digest())

    def _holds(self, version: Version) -> bool:
        uris = self._hub.read(version.database).uris(Scope(prefixes=[version.prefix]))
        return version.database in self._databases and next(uris, None) is not None

    def _last_load(self, source: Source) -> tuple[int, int, Progress] | None:
        """The last load into these databases, if it read the whole file and was made the same way."""
        for key, number, progress in self._history.sources.loads_of(source.file):
            last = self._job_at(key)
            if last.token != self._job.token and progress.digest and self._databases.intersection(last.databases):
                same = progress.complete and last.fingerprint == self._job.fingerprint
                kept = any(self._hub.read(name).count(Scope()) for name in self._databases) or not last.counts.written
                return (key, number, progress) if same and kept else None
        return None
