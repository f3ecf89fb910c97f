import sys
import time
from typing import Any

import click
from msgspec import structs

from ingest import exporting
from ingest.cli import mlcp, options
from ingest.cli.output import plural, say, show, write_json
from ingest.cli.selection import database_of, filters, query_of
from ingest.errors import UsageError
from ingest.mlcp import translation
from ingest.readers.options import Reading


@click.command("export", cls=mlcp.MlcpCommand)
@click.argument("folder", metavar="DIR", required=False)
@click.option("--format", type=click.Choice(list(exporting.FORMATS)), help="[default: files; for -, jsonl]")
@click.option("--pretty", is_flag=True, help="Indent JSON and XML files.")
@filters
@options.common
def command(folder: str | None, **values: Any) -> None:
    """Write documents to a new folder, or a table to - for standard output."""
    started, given = time.monotonic(), mlcp.given()
    if bool(folder) == ("output_file_path" in given):
        raise UsageError("export needs one folder", "write ingest export DIR")
    folder = folder or translation.local_path(given["output_file_path"])
    archive = translation.keyword(given, "output_type", ["document", "archive"]) == "archive"
    implied = (
        "archive"
        if archive
        else "zip"
        if translation.flag(given, "compress")
        else "jsonl"
        if folder == "-"
        else "files"
    )
    query, drop = query_of(values), translation.dropped(given)
    options.existing_hub(values)
    with database_of(values) as database, database.store.unchanging():
        export = exporting.Export(
            name=database.name,
            batches=lambda: (
                structs.replace(b, context=b.context.without(drop)) for b in query.batches(database.store)
            ),
            folder=None if folder == "-" else folder,
            stream=sys.stdout.buffer,
            indent=values["pretty"] or translation.flag(given, "indented"),
            encoding=Reading(encoding=translation.encoding(given)).encoding,
            decode_uris="output_file_path" in given,
        )
        exporting.run(export, values["format"] or implied)
    for message in export.messages:
        say(message)
    if values["as_json"] and export.folder:
        write_json({"exported": export.exported, "failed": export.failed})
    else:
        failed = f"; {export.failed:,} could not be" if export.failed else ""
        (show if export.folder else say)(f"Exported {plural(export.exported, 'document')}{failed}.")
    if "output_file_path" in given:
        counters = dict.fromkeys(["ESTIMATED_INPUT_RECORDS", "INPUT_RECORDS"], export.exported + export.failed)
        mlcp.show_counters(
            counters | {"OUTPUT_RECORDS": export.exported}, time.monotonic() - started, values["as_json"]
        )
    sys.stdout.flush()
    sys.exit(1 if export.failed else 0)
