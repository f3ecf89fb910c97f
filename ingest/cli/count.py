from typing import Any

import click

from ingest.cli import options
from ingest.cli.selection import database_of, filters, query_of


@click.command("count")
@filters
@options.common
def command(**values: Any) -> None:
    """Print the number of documents."""
    query = query_of(values)
    with database_of(values) as database:
        click.echo(query.count(database.store))
