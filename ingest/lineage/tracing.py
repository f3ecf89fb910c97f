"""One document's history, or all that came of one file, from the jobs' trails and the documents' origins."""

import functools
from collections.abc import Iterator

from msgspec import Struct

from ingest.jobs import provenance
from ingest.jobs.history import History, Trail
from ingest.model import record_of, source_of
from ingest.steps.mastering import SUMMARY_FOLDER
from ingest.stores import Scope
from ingest.stores.hub import Hub


class Event(Struct):
    uri: str
    database: str | None
    """None where the step only passed it on."""
    job: str
    time: str | None = None
    flow: str | None = None
    step: str | None = None
    sources: list[str] = []
    file: str | None = None
    record: int | None = None
    line: int | None = None


class Tracer:
    def __init__(self, hub: Hub, history: History) -> None:
        self._hub, self._history = hub, history
        self._job_at = functools.lru_cache(maxsize=64)(history.saved)
        self._file_at = functools.lru_cache(maxsize=1024)(lambda key, n: history.sources.get(key, n)[0].file)

    def _events(self, trail: Trail, wanted: set[str] | None = None) -> Iterator[Event]:
        """With `wanted`, from the last step back, so that the set may grow on the way."""
        job = self._job_at(trail.job)
        for position, leg in list(enumerate(trail.legs))[:: -1 if wanted else 1]:
            tally = job.tally(leg.step)
            for place, uri, sources in provenance.outputs(job, trail, leg):
                if (wanted is None or uri in wanted) and not uri.startswith(SUMMARY_FOLDER):
                    written = tally.step["options"].get("writeStepOutput", True) not in (False, "false")
                    event = Event(
                        uri, tally.database if written else None, job.id, trail.written, job.request.flow, tally.name
                    )
                    if not position and (file := self._file_at(job.key, source_of(place))):
                        event.file, event.record = file, record_of(place)
                    else:
                        event.sources = [source for source in sources if not source.startswith(SUMMARY_FOLDER)]
                    yield event

    def _with_origins(self, events: list[Event], scope: Scope) -> list[Event]:
        """A job without steps leaves no trail, but its documents know their origin."""
        known = {(event.uri, event.database, event.job): event for event in events}
        lone = []
        for name in self._hub.databases():
            for document in self._hub.read(name).documents(scope):
                origin = document.origin
                if not (event := known.get((document.uri, name, origin.job))):
                    lone.append(
                        Event(document.uri, name, origin.job, step=origin.step, file=origin.file, line=origin.line)
                    )
                    lone[-1].record = origin.record if origin.file else None
                elif event.file:
                    event.line = origin.line
        return [event for event in lone if event.file] + events + [event for event in lone if not event.file]

    def of_uri(self, uri: str) -> list[Event]:
        """Oldest first, with the history of what it was made from."""
        wanted, events = {uri}, []
        for trail in self._history.trails(mentioning=wanted):
            for event in self._events(trail, wanted):
                events.append(event)
                wanted.update(event.sources)
        return self._with_origins(events[::-1], Scope(uris=sorted(wanted)))

    def of_file(self, file: str) -> list[Event]:
        if not (loads := self._history.sources.loads_under(file)):
            return []
        files = {name for _, name in loads}
        direct = self._with_origins([], Scope(files=sorted(files)))
        reached, events = {event.uri for event in direct}, []
        for trail in self._history.trails(after_job=min(key for key, _ in loads)):
            for event in self._events(trail):
                if event.file in files or not reached.isdisjoint(event.sources):
                    reached.add(event.uri)
                    events.append(event)
        traced = {(event.uri, event.database, event.job) for event in events}
        return [event for event in direct if (event.uri, event.database, event.job) not in traced] + events
