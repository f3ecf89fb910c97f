import contextlib
from typing import Any

import click
from msgspec import structs

from ingest.cli import options
from ingest.cli.console import Console
from ingest.engine.retrying import retry
from ingest.jobs.history import History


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
    hub = options.existing_hub(values)
    with contextlib.closing(History(hub)) as history:
        job = history.find(job_id)
    given = {name: values[name] for name in ("on_duplicate", "replace", "workers") if values[name]}
    request = structs.replace(job.request, reading=options.reading_of(values, job.request.reading), **given)
    with Console() as console:
        summary = retry(job, request, hub, console)
    console.finish(summary, values["as_json"])
