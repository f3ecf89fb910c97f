import sys
from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import plural, say, show, write_json
from ingest.cli.selection import filters, query_of
from ingest.engine.deleting import delete
from ingest.errors import UsageError
from ingest.project.flows import target_database
from ingest.query import model
from ingest.stores.hub import STAGING


@click.command("delete")
@click.argument("uris", metavar="[URI]...", nargs=-1)
@filters
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.common
def command(uris: tuple[str, ...], **values: Any) -> None:
    """Delete documents, after showing how many."""
    if not (uris or values["collection"] or values["directory"] or values["query"]):
        raise UsageError("nothing is chosen to delete", "give URIs, --collection, --directory or --query")
    query = model.all_of([*[model.at_uris(list(uris))] * bool(uris), query_of(values)])
    name = target_database(values["database"] or STAGING)

    def confirm(count: int) -> None:
        say(f"{plural(count, 'document')} in {name} will be deleted.")
        if count < len(set(uris)):
            say(f"{plural(len(set(uris)) - count, 'URI')} of those named will not be: not there, or filtered out.")
        if not values["yes"]:
            click.echo("Go on? [y/N] ", err=True, nl=False)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise UsageError("nothing was deleted", "answer y, or add --yes")

    count = delete(options.existing_hub(values), name, query, confirm)
    write_json({"deleted": count}) if values["as_json"] else show(f"Deleted {plural(count, 'document')}.")
