"""Which documents a reading command looks at."""

import click

from ingest import api
from ingest.cli import mlcp, options
from ingest.cli.options import Values
from ingest.cli.output import say
from ingest.errors import UsageError
from ingest.jobs.job import Selection
from ingest.query.model import Query
from ingest.stores.hub import STAGING, Hub, database_name

filters = options.together(
    click.option(
        "--collection", multiple=True, metavar="NAME", help="Only this collection; repeat for any of several."
    ),
    click.option("--directory", multiple=True, metavar="/DIR/", help="Only URIs under it; repeat for any of several."),
    click.option("--query", metavar="CTS", help="Such as \"cts.jsonPropertyValueQuery('status', 'open')\"."),
)


def selection_of(values: Values, hub: Hub) -> Selection:
    """MLCP's filters narrow ours."""
    if "" in (*values["collection"], *values["directory"]):
        raise UsageError("--collection or --directory is empty", "name one, or leave the option out")
    found = Selection(hub.path, database_name(values["database"] or STAGING))
    found.collections, found.directories, found.query = (
        list(values["collection"]),
        list(values["directory"]),
        values["query"],
    )
    if given := mlcp.given():
        from ingest.mlcp import translation

        more = translation.filters(given)
        if any(values[name] for name in more):
            raise UsageError("a filter is given in both MLCP's spelling and ours", "keep one")
        found.collections += more.get("collection", [])
        found.directories += more.get("directory", [])
        found.query = more.get("query", found.query)
    return found


def query_of(values: Values) -> Query:
    return selection_of(values, options.hub_of(values)).as_query()


def database_of(values: Values) -> api.Database:
    if not (hub := options.hub_of(values)).exists:
        say(f"there is no hub at {hub.path} yet")
    return api.database(values["database"], hub=hub.path)
