from typing import Any

import click

from ingest.cli.selection import filters, selected


@click.command("count")
@filters
def command(**values: Any) -> None:
    """Print the number of documents."""
    with selected(values) as (store, scope):
        click.echo(store.count(scope))
