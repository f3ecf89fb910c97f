"""Decides, before a source is read, whether it is skipped as unchanged or refused as another version of a file."""

import functools

from ingest.engine.stage import Stage
from ingest.engine.writer import Session
from ingest.errors import BadFile
from ingest.jobs.history import Version
from ingest.readers.pieces import Piece, digest_of
from ingest.readers.sources import Source
from ingest.stores import Scope


class Admission:
    def __init__(self, session: Session, stage: Stage) -> None:
        self._session, self._stage = session, stage
        self._job_at = functools.cache(session.history.saved)
        self._databases = set(stage.databases)
        self._intact = all(map(session.hub.has, self._databases))
        self.replacing: dict[int, list[Version]] = {}

    def verdict(self, source: Source) -> Piece | None:
        """A piece that stands for the whole source, if it is not to be read."""
        if source.stored:
            return None
        request = self._session.job.request
        digest = functools.cache(lambda: digest_of(source, self._stage.reading))
        if request.incremental and self._intact and (last := self._last_load(source)) and last[0] == digest():
            return Piece(source, 1, unchanged=last[1], digest=last[0], last=True)
        if not self._stage.reading.numbered:
            return None
        versions = [v for v in self._session.history.versions(source.name) if v.database in self._databases]
        others = [v for v in versions if (request.replace or digest() not in (v.digest, None)) and self._holds(v)]
        if request.replace and others:
            self.replacing[source.number] = others
        elif others:
            cause = f"{others[0].prefix} in {others[0].database} holds the records of another version of this file"
            fix = "give records their own URIs with --uri, or overwrite the old version with --replace"
            return Piece(source, 1, fault=BadFile(f"{cause}; --uri or --replace is needed", fix), last=True)
        return None

    def _holds(self, version: Version) -> bool:
        return next(self._session.hub.read(version.database).uris(Scope(prefixes=[version.prefix])), None) is not None

    def _last_load(self, source: Source) -> tuple[str, int] | None:
        """The digest and record count of the last load into these databases, if it was whole and made the same way."""
        job, history = self._session.job, self._session.history
        for key, number, progress in history.loads_of(source.file):
            if (
                key != job.key
                and progress.digest
                and self._databases.intersection((last := self._job_at(key)).databases)
            ):
                whole = progress.complete and next(history.rejects(key, number), None) is None
                return (progress.digest, progress.records) if whole and last.fingerprint == job.fingerprint else None
        return None
