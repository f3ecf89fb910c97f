"""A copy is an import whose one source is a snapshot of another database."""

import contextlib

from msgspec import structs

from ingest.engine.databases import readable
from ingest.engine.selection import take_snapshot
from ingest.engine.stage import Stage
from ingest.engine.writer import Session
from ingest.errors import UsageError, choices
from ingest.jobs.history import History
from ingest.jobs.job import Selection
from ingest.model import Context
from ingest.query import query_of
from ingest.readers.sources import Source
from ingest.stores.hub import JOBS, Hub


def check(selection: Selection, target: Hub, stage: Stage) -> None:
    query_of(text=selection.query)
    if selection.database not in (known := [*Hub(selection.hub).databases(), JOBS]):
        raise UsageError(
            f"there is no database {selection.database!r} to copy from", choices(selection.database, known)
        )
    changes = stage.steps or stage.reading.rewrite or stage.reading.drop or stage.context != Context()
    if (selection.hub, selection.database) == (target.path, stage.database) and not changes:
        raise UsageError("this would copy the database onto itself", "set --to-database or --to-hub")


def snapshot(selection: Selection, session: Session, stage: Stage) -> Source:
    query = selection.as_query()
    with Hub(selection.hub) as hub, contextlib.closing(History(hub)) as history:
        source = take_snapshot(session.hub, session.job.token, query.batches(readable(hub, selection.database)), 1000)
        # Numbered URIs stay guarded where they arrive.
        versions = [v for v in history.versions(None) if v.database == selection.database]
    with session.history.transaction():
        session.history.save_versions(
            [structs.replace(v, database=name) for v in versions for name in stage.databases], False
        )
    if not source.size:
        session.observer.note(None, f"nothing in {selection.database} is selected")
    return source
