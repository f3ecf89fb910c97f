import sys
from typing import Any

import click

from ingest.cli import options
from ingest.cli.console import Console
from ingest.cli.output import say, show, table, write_json
from ingest.plans.building import GOOD, Builder, Switches


class _Console(Console):
    def note(self, file: str | None, text: str) -> None:
        """A plan's own notes, such as its metrics, are never cut short."""
        super().note(file, text) if file else say(text)


@click.command("build", short_help="Build a plan's targets that are out of date.")
@click.argument("plan")
@click.argument("arguments", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--force", is_flag=True, help="Build unchanged targets too.")
@click.option("--dry-run", is_flag=True, help="Only show the order, and what is out of date.")
@click.option("--keep-going", is_flag=True, help="After a failure, build what does not depend on it.")
@options.store
@options.common
def command(plan: str, arguments: tuple[str, ...], **values: Any) -> None:
    """Build flows/PLAN.plan.yml. For a range, give NAME:start=, NAME:end= and NAME:step=; the end is left out."""
    switches, good = Switches(values["force"], values["dry_run"], values["keep_going"]), True
    with _Console() as console:
        for run in Builder(values["project"], plan, options.hub_of(values), switches, console).build(arguments):
            good &= run.status in GOOD
            if values["as_json"]:
                write_json(run)
                continue
            show(f"{' '.join([run.plan, *(f'{k}={v}' for k, v in run.parameters.items())])}: {run.status}")
            table(
                [
                    [
                        "",
                        t.name,
                        t.kind,
                        t.status,
                        f"{t.records:,} records in {t.seconds:.1f} s" * bool(t.records),
                        t.error or "",
                    ]
                    for t in run.targets
                ]
            )
    sys.stdout.flush()
    sys.exit(0 if good else 1)
