"""Options that several commands share."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from ingest import api
from ingest.readers.options import Reading, parse_types
from ingest.stores.hub import Hub

F = TypeVar("F", bound=Callable[..., Any])
Values = dict[str, Any]


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _start_tracing(_: click.Context, __: click.Parameter, events: tuple[str, ...]) -> None:
    if events:
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    for event in {"hub-flow", *events} if events else ():
        logging.getLogger(f"ingest.{event}").setLevel(logging.DEBUG)


trace = click.option(
    "--trace",
    type=click.Choice(["hub-flow", "hub-flow-debug"]),
    multiple=True,
    expose_value=False,
    callback=_start_tracing,
    help="Log what the flow does.",
)
common = together(
    click.option("--project", default=".", metavar="DIR", help="The folder with flows/ and transforms/.  [default: .]"),
    click.option("--hub", metavar="DIR", help="The folder with the databases.  [default: hub in the project]"),
    click.option("--database", metavar="NAME", help="staging, final, jobs or any other name.  [default: staging]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)
store = click.option(
    "--store", type=click.Choice(["sqlite", "tinydb", "files"]), help="For a new hub.  [default: sqlite]"
)
poll = click.option("--poll", is_flag=True, help="Look for changes at intervals, for network and container mounts.")
job = click.argument("job_id", metavar="[JOB]", required=False)
workers = click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Processes.  [default: one a core; 4 at most without modules]",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run the steps on this Dask cluster.")
on_duplicate = click.option(
    "--on-duplicate",
    type=click.Choice(["reject", "first", "last"]),
    help="When two different records have one URI.  [default: reject]",
)
replace = click.option("--replace", is_flag=True, help="Overwrite another version of a file whose URIs are numbered.")
errors = together(
    click.option("--stop-on-error", is_flag=True, help="Stop at the first rejected record."),
    click.option("--max-errors", type=click.IntRange(0), metavar="N", help="Stop when more than N are rejected."),
)
reading = together(
    click.option("--uri", metavar="TEMPLATE", help="Such as /orders/{id}.json; also {@attribute} and {/a/b}."),
    click.option("--record", metavar="NAME|/POINTER", help="The XML element or JSON array that holds the records."),
    click.option("--types", metavar="COLUMN=TYPE,...", help="Convert CSV cells: number, integer or boolean."),
    click.option("--decimal-mark", type=click.Choice([".", ","]), help="For --types, where 1,234 is ambiguous."),
    click.option(
        "--format",
        type=click.Choice(["csv", "jsonl", "json", "xml", "parquet", "text", "binary", "archive"]),
        help="Read every file as this.  [default: by extension]",
    ),
    click.option("--encoding", metavar="NAME", help="Such as cp1252.  [default: detected]"),
    click.option("--delimiter", metavar="TEXT", help="One or more characters, or tab.  [default: detected]"),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Lines above the header.  [default: detected]"
    ),
    click.option("--no-header", is_flag=True, default=None, help="The first row is data."),
    click.option("--no-quotes", is_flag=True, default=None, help="Quotes are text like any other."),
    click.option(
        "--trust-quotes", is_flag=True, default=None, help="A quoted cell may hold lines that look like rows."
    ),
    click.option("--columns", metavar="A,B", help="Column names to use instead of the header's."),
    click.option("--max-record-size", type=click.IntRange(1, 900), metavar="MB", help="[default: 128]"),
    click.option("--max-expansion", type=click.IntRange(1), metavar="N", help="Of a compressed file.  [default: 500]"),
    click.option("--piece-size", type=click.IntRange(1), hidden=True),
)


def hub_of(values: Values) -> Hub:
    return api.open_hub(values["project"], values["hub"], values.get("store"))


def existing_hub(values: Values) -> Hub:
    hub = hub_of(values)
    hub.require()
    return hub


def reading_of(values: Values, base: Reading | None = None) -> Reading:
    given = {name: values[name] for name in Reading.__struct_fields__ if values.get(name) is not None}
    if "types" in given:
        given["types"] = parse_types(given["types"])
    if "columns" in given:
        given["columns"] = [name.strip() for name in given["columns"].split(",")]
    return Reading(**msgspec.structs.asdict(base or Reading()) | given)


def max_errors_of(values: Values) -> int | None:
    return 0 if values["stop_on_error"] else values["max_errors"]
