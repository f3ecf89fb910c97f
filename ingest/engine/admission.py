"""Decides, before a source is read, whether it is skipped as unchanged or refused as another version of a file."""

import functools

from msgspec import structs

from ingest.engine.holdings import Holdings
from ingest.engine.stage import Stage
from ingest.engine.writer import Session
from ingest.errors import BadFile
from ingest.jobs.history import History, Version
from ingest.jobs.sources import Progress
from ingest.model import place_of, record_of, source_of
from ingest.readers.pieces import Piece, digest_of
from ingest.readers.records import Findings
from ingest.readers.sources import Source
from ingest.readers.versions import same_bytes, same_version
from ingest.stores import Scope
from ingest.stores.hub import Hub

OVERTAKEN = "a later import has given its numbered URIs to another version of the file"


class Admission:
    def __init__(self, session: Session, stage: Stage, other: Hub | None = None) -> None:
        """`other` is the hub to judge by, if not the session's."""
        self._job, self._stage, self._lock = session.job, stage, session.lock
        self._hub, self._history = (other, History(other)) if other else (session.hub, session.history)
        if other:
            other.closing.callback(self._history.close)
        self._job_at = functools.cache(self._history.saved)
        self._databases = set(stage.databases)
        self._holdings = Holdings(self._hub, self._history, stage)
        self._trial_note = session.observer.note if other else None
        self._resumed = 0 if session.retrying else self._job.done
        self._incremental = self._job.request.incremental and not session.retrying
        self.replacing: dict[int, list[Version]] = {}

    def verdict(self, source: Source) -> Piece | None:
        """A piece that stands for the whole source, if it is not to be read."""
        if source.stored or not (self._incremental or self._holdings.exist):
            return None
        with self._lock:
            return self._judge(source)

    def _judge(self, source: Source) -> Piece | None:
        digest = functools.cache(lambda: digest_of(source, self._stage.reading))
        if self._incremental and (last := self._last_load(source)) and same_version(last[2].digest, digest()):
            return self._unchanged(source, *last)
        replace, done = self._job.request.replace, record_of(self._resumed)
        if done and source.number == source_of(self._resumed) and self.is_overtaken(source, [digest()]):
            fault = BadFile(OVERTAKEN, "import the file again, with --replace")
            return Piece(source, done + 1, fault=fault, digest=digest(), last=True)
        held = self._holdings.of(source, digest)
        if not replace:
            others = [version for version in held if digest() and not same_version(version.digest, digest())]
            return Piece(source, 1, fault=self._refusal(others[0], digest()), last=True) if others else None
        if self._trial_note:
            for version in held:
                self._trial_note(source.file, f"--replace would remove the leftovers under {version.prefix}")
        elif held:
            # Where another file had the numbers, both names come to stand for this version.
            self.replacing[source.number] = [*held, *(structs.replace(v, name=source.name) for v in held)]
        return None

    def is_overtaken(self, source: Source, digests: list[str]) -> bool:
        """For a file that the job has loaded in part, as one of these versions."""
        return self._holdings.are_taken(source, digests, self._job.request.replace)

    def _refusal(self, version: Version, digest: str) -> BadFile:
        cause = f"{version.prefix} in {version.database} holds the records of another version of this file"
        if same_bytes(version.digest, digest):
            cause += ", read with other options"
        option = "-output_uri_prefix" if self._stage.reading.mlcp else "--uri"
        fix = f"give records their own URIs with {option}, or overwrite the old version with --replace"
        return BadFile(f"{cause}; {option} or --replace is needed", fix)

    def _unchanged(self, source: Source, key: int, number: int, last: Progress) -> Piece:
        """Its rejects are reported again. Loading it again instead would put old records over newer files' ones."""
        rejects = self._history.rejects(key, number) if self._job_at(key).counts.rejected else ()
        carried = [
            structs.replace(reject, place=place_of(source.number, record_of(reject.place))) for reject in rejects
        ]
        findings = Findings(header=last.header)
        return Piece(
            source, 1, unchanged=last.records, carried=carried, digest=last.digest, findings=findings, last=True
        )

    def _last_load(self, source: Source) -> tuple[int, int, Progress] | None:
        """The last load into these databases, if it read the whole file and was made the same way."""
        for key, number, progress in self._history.sources.loads_of(source.file):
            last = self._job_at(key)
            if last.token != self._job.token and progress.digest and self._databases.intersection(last.databases):
                same = progress.complete and last.fingerprint == self._job.fingerprint
                kept = any(self._hub.read(name).count(Scope()) for name in self._databases) or not last.counts.written
                return (key, number, progress) if same and kept else None
        return None
