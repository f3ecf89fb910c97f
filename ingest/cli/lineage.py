import contextlib
import sys
from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import complain, say, table, write_json
from ingest.jobs.history import History
from ingest.lineage import formats, graph
from ingest.project.artifacts import Project


@click.command("lineage")
@click.option("--format", type=click.Choice(["datahub", "openlineage", "mermaid"]), help="[default: a table]")
@click.option("--output", "-o", metavar="FILE")
@click.option("--search", metavar="TEXT", help="Only what has this in its name, description or owners.")
@click.option("--upstream", metavar="NAME", help="Only this flow, step or dataset, and what it comes from.")
@click.option("--downstream", metavar="NAME", help="Only this one, and what comes of it.")
@options.common
def command(**values: Any) -> None:
    """Show how flows, steps and datasets are connected."""
    hub, jobs = options.hub_of(values), []
    if hub.exists:
        with contextlib.closing(History(hub)) as history:
            jobs = [job for job in history.jobs() if not job.quiet]
    found = graph.build(Project(values["project"]), jobs)
    for problem in found.problems:
        complain(problem)
    walked = [
        node
        for way in ("upstream", "downstream")
        if values[way] is not None
        for node in found.walk(values[way], way == "upstream")
    ]
    found.nodes = {node.id: node for node in walked} or found.nodes
    if values["search"] is not None:
        found.nodes = {node.id: node for node in found.search(values["search"])}
    if values["format"] or values["output"]:
        with click.open_file(values["output"] or "-", "wb") as file:
            file.write(getattr(formats, values["format"] or "mermaid")(found, jobs).encode())
    elif values["as_json"]:
        write_json(*found.nodes.values())
    elif not found.nodes:
        say("nothing found")
    else:
        rows = [
            [n.kind, f"{n.flow}/{n.name}" if n.kind == "step" else n.name, ", ".join(n.owners), n.description]
            for n in found.nodes.values()
        ]
        table([["KIND", "NAME", "OWNERS", "DESCRIPTION"], *rows])
    sys.exit(1 if found.problems else 0)
