from typing import Any

import click

from ingest import api
from ingest.cli import options
from ingest.cli.console import Console


@click.command("resume")
@options.job
@options.errors
@options.workers
@options.scheduler
@options.common
def command(job_id: str | None, **values: Any) -> None:
    """Go on with a job that was interrupted, from its last checkpoint."""
    job = api.find_job(hub := options.hub_of(values), job_id)
    job.request.workers = values["workers"] or job.request.workers
    job.request.scheduler = values["scheduler"]
    if (max_errors := options.max_errors_of(values)) is not None:
        job.request.max_errors = max_errors
    with Console() as console:
        summary = api.resume(job, hub, console)
    console.finish(summary, values["as_json"])
