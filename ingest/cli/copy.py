from typing import Any

import click
from msgspec import structs

from ingest import api
from ingest.cli import mlcp, options
from ingest.cli.console import Console
from ingest.cli.request import flow_options, request_of
from ingest.cli.selection import filters, selection_of
from ingest.readers.options import Rewrite
from ingest.stores.hub import Hub


@click.command("copy", cls=mlcp.MlcpCommand, short_help="Copy documents to another database, hub or store.")
@click.option("--to-hub", metavar="DIR", help="[default: the same hub]")
@click.option("--to-database", metavar="NAME", help="[default: the same name]")
@options.store
@filters
@click.option("--uri-replace", metavar="REGEX,'TEXT',...", help="Rewrite each URI.")
@click.option("--uri-prefix", "prefix", metavar="TEXT")
@click.option("--uri-suffix", "suffix", metavar="TEXT")
@flow_options
@options.on_duplicate
@options.errors
@options.workers
@options.common
def command(**values: Any) -> None:
    """Copy documents from --hub and --database, with their context, through a flow or module if one is named."""
    source = options.existing_hub(values | {"store": None})
    request = request_of(values)
    request.selection = selection_of(values, source)
    request.database = values["to_database"] or request.selection.database
    rewrite = request.reading.rewrite or Rewrite()
    stated = {"replace": values["uri_replace"], "prefix": values["prefix"], "suffix": values["suffix"]}
    rewrite = structs.replace(rewrite, **{key: value for key, value in stated.items() if value})
    request.reading.rewrite = None if rewrite == Rewrite() else rewrite
    with Console() as console:
        summary = api.submit(request, Hub(values["to_hub"] or source.path, values["store"]), console)
    console.finish(summary, values["as_json"])
