from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import show, write_json
from ingest.engine.unmerging import unmerge
from ingest.project.flows import target_database
from ingest.stores.hub import FINAL


@click.command("unmerge")
@click.argument("uri")
@click.option("--no-audit", is_flag=True, help="Delete the merged document and its audit, instead of archiving them.")
@options.common
def command(uri: str, **values: Any) -> None:
    """Restore a merged document's members, and keep them from matching again. The database defaults to final."""
    name = target_database(values["database"] or FINAL)
    restored = unmerge(options.existing_hub(values), name, uri, not values["no_audit"])
    write_json({"restored": restored}) if values["as_json"] else show("\n".join(restored))
