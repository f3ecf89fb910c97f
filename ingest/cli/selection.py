"""Which documents a reading command looks at."""

import click

from ingest import api
from ingest.cli import options
from ingest.cli.options import Values
from ingest.cli.output import say
from ingest.query.model import Query

filters = options.together(
    click.option(
        "--collection", multiple=True, metavar="NAME", help="Only this collection; repeat for any of several."
    ),
    click.option("--directory", multiple=True, metavar="/DIR/", help="Only URIs under it; repeat for any of several."),
    click.option("--query", metavar="CTS", help="Such as \"cts.jsonPropertyValueQuery('status', 'open')\"."),
)


def query_of(values: Values) -> Query:
    return api.query_of(values["collection"], values["directory"], values["query"])


def database_of(values: Values) -> api.Database:
    if not (hub := options.hub_of(values)).exists:
        say(f"there is no hub at {hub.path} yet")
    return api.database(values["database"], hub=hub.path)
