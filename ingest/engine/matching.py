"""Matching goes by all documents at once, so it is done before its step's tasks are."""

import os

from ingest.engine.pool import Pool
from ingest.engine.runner import open_access
from ingest.engine.stage import Stage
from ingest.engine.writer import Session
from ingest.errors import IngestError
from ingest.project import modules
from ingest.project.flows import Step
from ingest.readers import stored
from ingest.readers.sources import Source
from ingest.steps import Setting
from ingest.stores import Scope, disk
from ingest.stores.hub import Hub


def match(session: Session, stage: Stage, pool: Pool, snapshot: Source) -> None:
    """Puts the decision on each selected document in its place in the snapshot.

    Summaries that still wait to be merged may contradict these decisions, so their documents are matched anew too.
    """
    step, hub = stage.steps[0], session.hub
    notes, outdated = pool.call(_decide, stage.setting, step, snapshot, hub.scratch)
    snapshot.size = os.path.getsize(snapshot.path)
    for note in notes:
        session.observer.note(None, f"step {step.name}: {note}")
    if outdated:
        hub.begin_turn()
        hub.open(step.database).remove(Scope(uris=outdated))
        hub.open(step.database).commit()
        hub.end_turn()


def _decide(setting: Setting, step: Step, snapshot: Source, scratch: str) -> tuple[list[str], list[str]]:
    """Runs in a worker. Gives notes, and the URIs of outdated summaries."""
    from ingest.steps.mastering import matching

    # In the order of storage, so that merging reads and replaces neighbours together.
    selected = [uri for cut, _ in stored.cuts(snapshot) for batch in stored.unpack(cut, 0) for uri in batch.uris]
    open_access(setting, step.source)
    matcher = matching.Matcher(step, setting)
    try:
        with Hub(setting.hub) as hub:
            source, (outdated, named) = hub.read(step.source), matching.pending(step, hub.read(step.database))
            selected += source.uris(Scope(uris=list(named.difference(selected)))) if named else ()
            decisions = matcher.decide(source, selected)
    except Exception as error:
        cause = error.cause if isinstance(error, IngestError) else modules.describe(error)
        raise IngestError(
            f"step {step.name!r} cannot match: {cause}", getattr(error, "fix", "correct the rule's module")
        ) from None
    with disk.replacing(snapshot.path, scratch) as file:
        stored.write(file, matching.as_batches(selected, decisions), step.batch_size)
    return matcher.notes, outdated
