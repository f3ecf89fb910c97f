"""Opens any database for reading, the derived jobs database too."""

from ingest.jobs.history import History
from ingest.stores import Readable
from ingest.stores.hub import JOBS, Hub


def readable(hub: Hub, name: str) -> Readable:
    if name != JOBS or not hub.exists:
        return hub.read(name)
    from ingest.jobs.database import JobsDatabase

    history = History(hub)
    hub.closing.callback(history.close)
    return JobsDatabase(history)
