"""The one writer: outcomes go into the stores, and then a checkpoint into the history.

A crash between the two only makes resume write the same documents again.
"""

import logging
import threading
import time
from bisect import bisect_right

from msgspec import Struct, field, structs

from ingest.engine.accounts import count_through, record_steps
from ingest.engine.observer import Observer
from ingest.engine.parcels import Parcel
from ingest.engine.repeats import Added, Verdict, as_added, judge
from ingest.engine.stage import Stage
from ingest.engine.worker import Outcome, Task, describe, read_task
from ingest.jobs.history import History, Version
from ingest.jobs.job import Counts, Job, masked
from ingest.jobs.sources import Progress
from ingest.model import DELETED, LAST_RECORD, Reject, place_of, record_of, source_of
from ingest.stores import Scope, Store
from ingest.stores.hub import Hub

_debug = logging.getLogger("ingest.hub-flow-debug")
END = 1 << 62
COMMIT_SECONDS = 2.0
_MANY_DOCUMENTS = 1_000_000
_MANY_REJECTS = 50_000
# Each takes memory until it is judged.
_MANY_REPEATS = 50_000


class Session(Struct):
    """A job at work on a hub."""

    job: Job
    hub: Hub
    history: History
    observer: Observer
    counts: Counts
    """Of this sitting alone."""
    retrying: bool = False
    written: dict[str, list[str]] | None = None
    """If asked for, the URIs written to each database."""
    lock: threading.RLock = field(default_factory=threading.RLock)
    """Between the writer and the thread that makes tasks, where that looks into the hub."""


class Stopped(Exception):
    """More records were rejected than the stage allows."""


class Writer:
    def __init__(self, session: Session, stage: Stage, replacing: dict[int, list[Version]]) -> None:
        """`replacing` has, by source, the old versions to remove once it is in."""
        self._session, self._stage, self._replacing = session, stage, replacing
        self._stores: dict[str, Store] = {}
        self._size = 0
        self._rejected = 0
        self._done = 0 if session.retrying else session.job.done
        self._share = (0, 0.0)
        self._repeat_rate = 0.0
        self._reset()

    def _reset(self) -> None:
        self._window: list[tuple[Parcel[Task], Outcome]] = []
        self._added: list[Added] = []
        self._documents = self._rejects = self._repeats = 0
        self._since = time.monotonic()

    def _store(self, database: str) -> Store:
        if database not in self._stores:
            self._stores[database] = self._session.hub.open(database)
            self._size = max(self._size, self._stores[database].count(Scope()))
        return self._stores[database]

    def take(self, task: Parcel[Task], outcome: Outcome) -> None:
        observer = self._session.observer
        for shipment in outcome.shipments:
            self._session.hub.begin_turn()
            delivery = shipment.delivery
            if _debug.isEnabledFor(logging.DEBUG):
                _debug.debug("step %s gives %s to %s", delivery.step, delivery.uris(), shipment.database)
            if self._session.written is not None:
                self._session.written.setdefault(shipment.database, []).extend(delivery.uris())
            first = self._store(shipment.database).add(delivery)
            self._added.append(as_added(shipment, first))
            self._documents += len(delivery)
            self._repeats += max(shipment.repeats, round(len(delivery) * self._repeat_rate))
            observer.deliver(shipment.database, delivery)
        outcome.shipments = []
        self._window.append((task, outcome))
        self._rejects += len(outcome.rejects)
        size = 0.0
        for mark in outcome.marks:
            size += mark.size * (mark.share - (self._share[1] if self._share[0] == mark.source else 0))
            self._share = mark.source, mark.share
        observer.advance(round(size), sum(map(len, outcome.read)))

    def commit_if_due(self) -> None:
        """A commit walks much of the index, so a large store gets fewer. That keeps a long load linear."""
        cost = max((store.seconds_per_document for store in self._stores.values()), default=0) * self._size
        allowed, ahead = self._stage.max_errors, self._session.job.ahead
        if self._window and ahead:
            due = self._window[-1][1].marks[-1].through >= ahead[0]
        else:
            due = time.monotonic() - self._since >= max(COMMIT_SECONDS, 8 * cost)
            due |= cost < 0.5 and self._documents >= max(_MANY_DOCUMENTS, self._size)
            due |= self._rejects >= _MANY_REJECTS or self._repeats >= _MANY_REPEATS
        due |= self._documents >= (self._session.job.request.commit_every or END) and not ahead
        if due or (allowed is not None and self._rejected + self._rejects > allowed):
            self.commit()

    def commit(self) -> None:
        if not self._window:
            return
        job, history = self._session.job, self._session.history
        self._session.hub.begin_turn()
        verdict, rejects, cutoff = self._decide()
        through = min(cutoff, self._window[-1][1].marks[-1].through)
        counts = self._tally(verdict, rejects, cutoff)
        counts.replaced += sum(store.settle(verdict.withdrawn[name]) for name, store in self._stores.items())
        if any(batch.deletes for batch in self._added):
            deleted = sum(store.remove(Scope(collections=[DELETED])) for store in self._stores.values())
            counts.written, counts.replaced = counts.written - deleted, max(0, counts.replaced - deleted)
        if job.ahead and job.ahead[0] == through:
            counts.replaced = job.ahead[1]
        progress = self._progress(cutoff)
        swept = self._sweep(progress)
        with history.transaction():
            saved = history.saved(job.key)
            saved.ahead = job.ahead if self._session.retrying else (through, counts.replaced)
            history.save(saved)
            # Whole documents are simply written again, but resume must know which version of a file was numbered.
            history.sources.save_progress(
                job.key, {n: structs.replace(p, complete=False) for n, p in progress.items() if p.numbered}
            )
            self._save_versions()
        for store in self._stores.values():
            store.commit()
        with history.transaction():
            self._checkpoint(counts, rejects, progress, through)
            history.save_versions(swept)
        self._session.hub.end_turn()
        self._report(rejects, progress)
        for task, _ in self._window:
            task.discard()
        self._size = max((store.count(Scope()) for store in self._stores.values()), default=0)
        self._reset()
        if cutoff != END:
            raise Stopped

    def _decide(self) -> tuple[Verdict, list[Reject], int]:
        """Settle repeats, and find the place at which there is one reject too many, if there is one."""
        contests = {name: list(store.contests()) for name, store in self._stores.items()}
        repeats = sum(len(claims) - 1 for found in contests.values() for _, claims in found)
        self._repeat_rate = repeats / max(self._documents, 1)
        policy, done = self._session.job.request.on_duplicate, END if self._session.retrying else self._done
        verdict = judge(contests, self._added, policy, done, END)
        known = [reject for _, outcome in self._window for reject in outcome.rejects]
        rejects = [reject for _, reject in sorted({r.place: r for r in known + verdict.rejects}.items())]
        cutoff, allowed = END, self._stage.max_errors
        if allowed is not None and self._rejected + len(rejects) > allowed:
            rejects = rejects[: allowed - self._rejected + 1]
            cutoff = rejects[-1].place | (LAST_RECORD if rejects[-1].onward else 0)
            verdict = judge(contests, self._added, policy, done, cutoff)
        self._rejected += len(rejects)
        for reject in rejects if (secrets := self._session.job.request.secrets) else ():
            reject.reason = masked(reject.reason, secrets)
        unplaced = [reject for reject in rejects if reject.file is None]
        for task, outcome in self._window:
            if here := bisect_right(unplaced, outcome.marks[-1].through, key=lambda reject: reject.place):
                describe(unplaced[:here], read_task(task.open(), self._stage.reading))
                del unplaced[:here]
        return verdict, rejects, cutoff

    def _tally(self, verdict: Verdict, rejects: list[Reject], cutoff: int) -> Counts:
        outcomes = [outcome for _, outcome in self._window]
        counts = Counts(read=sum(count_through(outcome.read, cutoff) for outcome in outcomes), rejected=len(rejects))
        skipped = [places for outcome in outcomes for places in outcome.skipped]
        counts.skipped = count_through(skipped, cutoff)
        if verdict.rejects or verdict.skipped:
            places = verdict.skipped.union(*skipped).difference(reject.place for reject in rejects)
            counts.skipped = sum(place <= cutoff for place in places)
        counts.loaded = counts.read - counts.skipped - counts.rejected
        if self._stage.steps and self._stage.steps[0].follows:
            # An import counts the records of its files, and these are only counted where they fail.
            counts = Counts(read=counts.rejected, rejected=counts.rejected)
        counts.written = self._documents - sum(map(len, verdict.withdrawn.values())) + verdict.overwritten
        counts.replaced = verdict.replaced
        return counts

    def _progress(self, cutoff: int) -> dict[int, Progress]:
        job, history = self._session.job, self._session.history
        found: dict[int, Progress] = {}
        reached, whole = source_of(cutoff), source_of(cutoff + 1)
        for _, outcome in self._window:
            for mark in outcome.marks:
                found |= {n: Progress(text, 1, n < whole) for n, text in mark.bundled.items() if n <= reached}
                if mark.source <= reached:
                    earlier = found.get(mark.source)
                    if not earlier and (mark.source == source_of(self._done) or self._session.retrying):
                        earlier = history.sources.get(job.key, mark.source)[1]
                    item = found[mark.source] = mark.progress
                    item.complete &= mark.through <= cutoff
                    item.anchor = item.anchor or (earlier.anchor if earlier else "")
                    item.notes = list(dict.fromkeys((earlier.notes if earlier else []) + item.notes))
        return found

    def _sweep(self, progress: dict[int, Progress]) -> list[Version]:
        swept = []
        for number in self._replacing.keys() & progress.keys():
            olds = self._replacing[number] if progress[number].complete else []
            for database, prefix in dict.fromkeys((old.database, old.prefix) for old in olds):
                store, leftovers = self._store(database), Scope(prefixes=[prefix], not_of_stage=self._stage.id)
                if store.count(leftovers) == store.count(Scope(prefixes=[prefix])):
                    # An empty or unreadable file is more often a failed download than a wish to delete everything.
                    note = f"no new record went under {prefix}, so the old version stays there in {database}"
                else:
                    note = f"removed {store.remove(leftovers):,} of the old version's documents from {database}"
                    own = [old for old in olds if (old.database, old.prefix) == (database, prefix)]
                    swept += [structs.replace(old, digest=progress[number].digest) for old in own]
                progress[number].notes.append(note)
        return swept

    def _save_versions(self) -> None:
        versions = {version for _, outcome in self._window for version in outcome.versions}
        mixed = {(old.database, old.prefix) for olds in self._replacing.values() for old in olds}
        history = self._session.history
        history.save_versions([v for v in versions if (v.database, v.prefix) not in mixed])
        # Until its leftovers are gone, a prefix holds no single version.
        history.save_versions([structs.replace(v, digest="") for v in versions if (v.database, v.prefix) in mixed])

    def _checkpoint(self, counts: Counts, rejects: list[Reject], progress: dict[int, Progress], through: int) -> None:
        job, history = self._session.job, self._session.history
        if self._session.retrying:
            for number in progress:
                after, end = max(self._done, place_of(number, 0)), min(through, place_of(number, LAST_RECORD))
                for reject in history.clear_rejects(job, after, end):
                    job.forget(reject)
        else:
            job.done, job.ahead = through, None
        self._done = through
        job.counts.add(counts)
        self._session.counts.add(counts)
        for database in {batch.database for batch in self._added}:
            history.count_edit(database, job.request.plan or ("" if counts.replaced else "-"))
        history.add_rejects(job, rejects)
        record_steps(job, history, self._stage, [outcome for _, outcome in self._window], rejects, through)
        history.sources.save_progress(job.key, progress)
        history.save(job)

    def _report(self, rejects: list[Reject], progress: dict[int, Progress]) -> None:
        observer = self._session.observer
        for _, outcome in self._window:
            for mark in outcome.marks:
                if record_of(mark.through) == LAST_RECORD and mark.source in progress:
                    for note in progress[mark.source].notes:
                        observer.note(mark.file, note)
        for reject in rejects:
            observer.reject(reject)
