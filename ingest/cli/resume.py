import contextlib
from typing import Any

import click

from ingest.cli import options
from ingest.cli.console import Console
from ingest.cli.output import say
from ingest.engine.importing import resume_import
from ingest.engine.session import Summary
from ingest.jobs.history import History


@click.command("resume")
@options.job
@options.errors
@options.workers
@options.common
def command(job_id: str | None, **values: Any) -> None:
    """Go on with a job that was interrupted, from its last checkpoint."""
    hub = options.existing_hub(values)
    with contextlib.closing(History(hub)) as history, Console() as console:
        job = history.find(job_id)
        job.request.workers = values["workers"] or job.request.workers
        if (max_errors := options.max_errors_of(values)) is not None:
            job.request.max_errors = max_errors
        if job.complete:
            say(f"job {job.id} has reached its end already")
        summary = Summary(job, job.counts) if job.complete else resume_import(job, hub, history, console)
    console.finish(summary, values["as_json"])
