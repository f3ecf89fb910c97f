from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import say, show_paths
from ingest.project.scaffold import new_project


@click.command("init")
@click.argument("folder", metavar="[DIR]", required=False)
@options.common
def command(folder: str | None, **values: Any) -> None:
    """Make a project with a flow that runs at once."""
    root = folder or values["project"]
    show_paths(new_project(root), values["as_json"])
    say(f"Try it: ingest run example{f' --project {root}' * (root != '.')}")
