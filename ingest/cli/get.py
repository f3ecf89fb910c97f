import sys
from typing import Any

import click
from msgspec import structs

from ingest import jsontext
from ingest.cli import options
from ingest.cli.output import pretty, write_json
from ingest.cli.selection import selected
from ingest.errors import IngestError
from ingest.stores import Scope


@click.command("get")
@click.argument("uri")
@click.option("--pretty", "indent", is_flag=True, help="Indent JSON and XML.")
@options.common
def command(uri: str, **values: Any) -> None:
    """Print a document's content; with --json, all that is known of it."""
    with selected(values) as (store, _):
        document = next(store.documents(Scope(uris=[uri.encode("utf-8", "replace").decode()])), None)
    if document is None:
        raise IngestError(
            f"{values['database'] or 'staging'} has no document {uri}", "see `ingest list`, or set --database"
        )
    if values["as_json"]:
        more = {"properties": document.context.properties, "origin": structs.asdict(document.origin)}
        write_json(jsontext.row(document) | more)
    elif isinstance(document.content, bytes):
        sys.stdout.buffer.write(document.content)
    else:
        text = pretty(document) if values["indent"] else document.content
        sys.stdout.buffer.write(text.encode() + b"\n" * (document.format != "text"))
