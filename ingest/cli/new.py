from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import show_paths
from ingest.project import scaffold
from ingest.project.artifacts import Project


@click.group("new")
def command() -> None:
    """Add a flow or a step to the project."""


@command.command()
@click.argument("name")
@options.common
def flow(name: str, **values: Any) -> None:
    """Make an empty flow."""
    show_paths(scaffold.new_flow(Project(values["project"]), name), values["as_json"])


@command.command()
@click.argument("name")
@click.option(
    "--type",
    type=click.Choice(["custom", "ingestion", "mapping", "matching", "merging"], case_sensitive=False),
    default="custom",
    show_default=True,
)
@click.option("--flow", metavar="NAME", help="Add it to this flow, as the last step.")
@click.option("--definition", metavar="NAME", help="The step definition; made with its module if it is new.")
@click.option("--entity-type", metavar="NAME", help="A mapping step needs it.")
@options.common
def step(name: str, **values: Any) -> None:
    """Make a step, or add one that exists to a flow."""
    about = [values[key] for key in ("type", "definition", "entity_type", "flow")]
    show_paths(scaffold.new_step(Project(values["project"]), name, *about), values["as_json"])
