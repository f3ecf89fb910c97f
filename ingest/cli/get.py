import sys
from typing import Any

import click
from msgspec import structs

from ingest import jsontext
from ingest.cli import options
from ingest.cli.output import pretty, write_json
from ingest.cli.selection import database_of
from ingest.errors import IngestError


@click.command("get")
@click.argument("uri")
@click.option("--pretty", "indent", is_flag=True, help="Indent JSON and XML.")
@options.common
def command(uri: str, **values: Any) -> None:
    """Print a document's content; with --json, all that is known of it."""
    with database_of(values) as database:
        document = database.get(uri)
    if document is None:
        raise IngestError(f"{database.name} has no document {uri}", "see `ingest list`, or set --database")
    if values["as_json"]:
        more = {"properties": document.context.properties, "origin": structs.asdict(document.origin)}
        write_json(structs.asdict(jsontext.row(document)) | more)
    elif isinstance(document.content, bytes):
        sys.stdout.buffer.write(document.content)
    else:
        text = pretty(document) if values["indent"] else document.content
        sys.stdout.buffer.write(text.encode() + b"\n" * (document.format != "text"))
