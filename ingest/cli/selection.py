"""Which documents a reading command looks at."""

import contextlib
from collections.abc import Iterator

import click

from ingest.cli import options
from ingest.cli.options import Values
from ingest.errors import UsageError, choices
from ingest.stores import Scope, Store
from ingest.stores.hub import FINAL, JOBS, STAGING, database_name

filters = options.together(
    click.option(
        "--collection", multiple=True, metavar="NAME", help="Only this collection; repeat for any of several."
    ),
    options.common,
)


@contextlib.contextmanager
def selected(values: Values) -> Iterator[tuple[Store, Scope]]:
    name = database_name(values["database"] or STAGING)
    scope = Scope(list(values.get("collection", ())) or None)
    with options.hub_of(values) as hub:
        if not hub.exists:
            click.echo(f"there is no hub at {hub.path} yet", err=True)
        elif name not in (STAGING, FINAL, JOBS) and not hub.has(name):
            raise UsageError(f"there is no database {name!r}", choices(name, {STAGING, FINAL, JOBS, *hub.databases()}))
        if name == JOBS and hub.exists:
            from ingest.jobs.documents import jobs_database
            from ingest.jobs.history import History

            with contextlib.closing(History(hub)) as history:
                yield jobs_database(history), scope
        else:
            yield hub.read(name), scope
