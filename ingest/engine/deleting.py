"""Removes documents."""

import contextlib
from collections.abc import Callable

from ingest.jobs.history import History
from ingest.query.model import Query
from ingest.stores import Scope
from ingest.stores.hub import Hub


def delete(hub: Hub, database: str, query: Query, confirm: Callable[[int], None]) -> int:
    """`confirm` gets the count, and raises to refuse."""
    with hub.locked(), contextlib.closing(History(hub)) as history:
        store = hub.read(database)
        scope = query.scope if query.exact else Scope(uris=list(query.uris(store)))
        if count := store.count(scope):
            confirm(count)
            remove(hub, history, database, scope)
    return count


def remove(hub: Hub, history: History, database: str, scope: Scope) -> None:
    hub.begin_turn()
    with history.transaction():
        history.count_edit(database, "")
        # What those jobs loaded is no longer whole, so --incremental must not skip their files.
        for job in [job for job in history.jobs() if database in job.databases and job.fingerprint]:
            job.fingerprint = ""
            history.save(job)
    hub.open(database).remove(scope)
    hub.open(database).commit()
    hub.end_turn()
