from typing import Any

import click

from ingest import jsontext
from ingest.cli import options
from ingest.cli.output import write_lines
from ingest.cli.selection import database_of, filters, query_of


@click.command("list")
@filters
@options.common
def command(**values: Any) -> None:
    """Print URIs, sorted; with --json, whole documents."""
    query = query_of(values)
    with database_of(values) as database:
        if values["as_json"]:
            write_lines(map(jsontext.dump, map(jsontext.row, query.documents(database.store))))
        else:
            write_lines(map(str.encode, query.uris(database.store)))
