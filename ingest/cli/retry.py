from typing import Any

import click

from ingest import api
from ingest.cli import options
from ingest.cli.console import Console


@click.command("retry")
@options.job
@options.reading
@options.on_duplicate
@options.replace
@options.workers
@options.common
def command(job_id: str | None, **values: Any) -> None:
    """Run a job's rejected records again, with today's files and modules.

    Options given here take the place of the job's own.
    """
    job = api.find_job(hub := options.hub_of(values), job_id)
    given = {name: values[name] for name in ("on_duplicate", "replace", "workers") if values[name]}
    with Console() as console:
        summary = api.retry(job, hub, console, reading=options.reading_of(values, job.request.reading), **given)
    console.finish(summary, values["as_json"])
