import contextlib
import os
from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import table, write_json
from ingest.errors import IngestError, where
from ingest.jobs.history import History
from ingest.lineage.tracing import Event, Tracer


@click.command("trace")
@click.argument("subject", metavar="URI|FILE")
@options.common
def command(subject: str, **values: Any) -> None:
    """Show where a document came from, or what came of a file."""
    with options.existing_hub(values) as hub, contextlib.closing(History(hub)) as history:
        tracer = Tracer(hub, history)
        events = tracer.of_file(os.path.abspath(subject)) or tracer.of_uri(subject.encode("utf-8", "replace").decode())
    if not events:
        raise IngestError(f"no job has read or written {subject}", "give a URI from `ingest list`, or an input file")
    if values["as_json"]:
        write_json(*events)
    else:
        table([["URI", "DATABASE", "STEP", "JOB", "FROM"], *map(_row, events)])


def _row(event: Event) -> list[str]:
    source = ", ".join(uri for uri in event.sources if uri != event.uri)
    if event.file:
        source = f"{where(event.file, event.line)}, record {event.record}"
    return [
        event.uri,
        event.database or "-",
        "/".join(filter(None, (event.flow, event.step))) or "-",
        event.job[:8],
        source,
    ]
