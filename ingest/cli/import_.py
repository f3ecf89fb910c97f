import tempfile
from typing import Any

import click

from ingest import api
from ingest.cli import options
from ingest.cli.console import Console
from ingest.cli.mlcp import MlcpCommand
from ingest.cli.output import pretty, say, show
from ingest.cli.request import import_options, request_of
from ingest.delivery import Delivery
from ingest.engine.importing import run_import
from ingest.errors import UsageError
from ingest.model import Document, Origin
from ingest.stores.hub import Hub

_SHOWN = 3


class _Preview(Console):
    def __init__(self) -> None:
        super().__init__()
        self.first: dict[str, list[tuple[int, Document]]] = {}

    def deliver(self, database: str, delivery: Delivery) -> None:
        super().deliver(database, delivery)
        first = self.first.setdefault(database, [])
        if len(first) == _SHOWN and first[-1][0] <= delivery.frame.places[0]:
            return
        batch = delivery.batch().pick(range(min(_SHOWN, len(delivery))))
        for place, uri, content in zip(batch.places, batch.uris, batch.contents()):
            first.append((place, Document(uri, batch.format, content, batch.context, Origin())))
        first[:] = sorted(first, key=lambda item: item[0])[:_SHOWN]


@click.command("import", cls=MlcpCommand, short_help="Load files, through a flow if one is named.")
@click.argument("paths", metavar="PATH...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Show the first documents and every reject, and write nothing.")
@options.scheduler
@import_options
def command(**values: Any) -> None:
    """Load files, folders, globs, or - for standard input."""
    request, hub = request_of(values), options.hub_of(values)
    if not request.paths:
        raise UsageError("no input is named", "write ingest import PATH")
    if not values["dry_run"]:
        with Console() as console:
            summary = api.submit(request, hub, console)
        console.finish(summary, values["as_json"])
    with tempfile.TemporaryDirectory(prefix="ingest-") as folder, _Preview() as preview, hub:
        summary = run_import(request, Hub(folder), preview, trial_for=hub)
    for database, documents in preview.first.items():
        for _, document in documents:
            collections = "".join(f" [{name}]" for name in document.context.collections)
            text = pretty(document)
            print_ = say if values["as_json"] else show
            print_(f"{database}: {document.uri}{collections}\n{text[:4000]}{'...' * (len(text) > 4000)}\n")
    preview.finish(summary, values["as_json"], dry_run=True)
