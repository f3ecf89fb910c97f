import sys
from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import complain, plural, show, write_json
from ingest.engine.checking import check
from ingest.engine.pool import Pool
from ingest.plans.files import plan_problems
from ingest.project.artifacts import Project


@click.command("check")
@options.common
def command(**values: Any) -> None:
    """Validate every flow, step and module."""
    with Pool(1) as pool:
        report = check(Project(values["project"]), options.hub_of(values), pool)
    report.problems += plan_problems(values["project"])
    for problem in report.problems:
        if values["as_json"]:
            write_json({"file": problem.file, "line": problem.line, "cause": problem.cause, "fix": problem.fix})
        else:
            complain(problem)
    if not values["as_json"]:
        found = plural(len(report.problems), "problem") if report.problems else "no problems"
        show(f"{plural(report.flows, 'flow')}, {plural(report.steps, 'step')}: {found}.")
    sys.exit(2 if report.problems else 0)
