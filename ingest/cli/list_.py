from typing import Any

import click

from ingest import jsontext
from ingest.cli.output import write_lines
from ingest.cli.selection import filters, selected


@click.command("list")
@filters
def command(**values: Any) -> None:
    """Print URIs, sorted; with --json, whole documents."""
    with selected(values) as (store, scope):
        if values["as_json"]:
            write_lines(jsontext.dump(jsontext.row(document)) for document in store.documents(scope))
        else:
            write_lines(map(str.encode, store.uris(scope)))
