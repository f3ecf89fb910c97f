import contextlib
from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import show_paths
from ingest.jobs.history import History
from ingest.project.artifacts import Project
from ingest.report import page


@click.command("report")
@click.option("--output", "-o", default="report.html", show_default=True, metavar="FILE")
@options.common
def command(output: str, **values: Any) -> None:
    """Write one HTML page on the jobs, rejects and lineage."""
    with options.existing_hub(values) as hub, contextlib.closing(History(hub)) as history:
        text = page(Project(values["project"]), hub, history)
    with click.open_file(output, "wb") as file:
        file.write(text.encode("utf-8", "replace"))
    if output != "-":
        show_paths([output], values["as_json"])
