"""What has to hold before a job goes on from its checkpoint."""

import os

from ingest.engine.observer import Observer
from ingest.engine.stage import Stage
from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Job
from ingest.model import LAST_RECORD, record_of, source_of
from ingest.readers.pieces import digest_of
from ingest.readers.versions import same_version


def check_sources(job: Job, stage: Stage, history: History, observer: Observer) -> int:
    """Refuse to join two versions of a file. Gives the size of what is left."""
    total = 0
    for source, progress in history.sources.of(job.key):
        if source.stored or source.step not in (None, *(step.number for step in stage.steps)):
            continue
        left = (source.number, LAST_RECORD) > (source_of(job.done), record_of(job.done))
        total += source.size * left
        if progress and progress.digest and (left or os.path.exists(source.path)):
            if not same_version(progress.digest, digest_of(source, stage.reading)):
                fix = (
                    "if you fixed rejects in it, run `ingest retry` first; or import it again (--replace, if numbered)"
                )
                raise UsageError("the file has changed or gone since the job read it", fix, source.file)
        elif left and os.path.exists(source.path) and os.stat(source.path).st_mtime_ns != source.modified:
            observer.note(source.file, "changed since the job began; none of it was loaded, so it is read as it is now")
    return total
