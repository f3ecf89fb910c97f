import contextlib
import sys
from collections.abc import Callable
from typing import Any

import click

from ingest import api
from ingest.cli import options
from ingest.cli.console import Console
from ingest.cli.jobs import show_steps
from ingest.cli.output import say, write_json
from ingest.cli.request import step_numbers
from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Request
from ingest.jobs.response import response
from ingest.project.artifacts import parse_options, read_json

_AS_OPTIONS = (
    "batchSize",
    "threadCount",
    "inputFilePath",
    "inputFileType",
    "separator",
    "outputURIPrefix",
    "outputURIReplacement",
)
_CONNECTION = ("host", "username", "password", "auth")


class _JarCommand(click.Command):
    """Reads the client JAR's and Gradle's spellings too: `-Pname=value`, and flags with or without `true`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {name for parameter in self.params for name in parameter.opts}
        words: list[str] = []
        for word in args:
            if word.startswith("-P") and "=" in word:
                name, _, value = word[2:].partition("=")
                name = "-optionsJson" if name == "options" else f"-{name}"
                words += [name, value] if name in known else ["-host", word]
            else:
                words.append(word)
        return super().parse_args(ctx, words)


def _switch(*names: str, **more: Any) -> Callable[[options.F], options.F]:
    return click.option(*names, type=bool, is_flag=False, flag_value=True, default=False, metavar="", **more)


@click.command("run", cls=_JarCommand)
@click.argument("flow", required=False)
@click.option("-flowName", "flow_name", hidden=True)
@click.option("--steps", "-steps", metavar="1,2", help="The steps to run.  [default: all]")
@click.option("--options", "-optionsJson", "-optionsJSON", "options", metavar="JSON", help="Runtime options.")
@click.option("--options-file", "-optionsFile", "options_file", metavar="FILE", help="The same, from a file.")
@click.option("--job-id", "-jobId", "job_id", metavar="ID")
@click.option("--batch-size", "-batchSize", "batchSize", type=click.IntRange(1), metavar="N")
@click.option("--input-file-path", "-inputFilePath", "inputFilePath", metavar="PATH", help="For ingestion steps.")
@click.option("-threadCount", "threadCount", type=click.IntRange(1), hidden=True)
@options.together(*(click.option(f"-{name}", name, hidden=True) for name in (*_AS_OPTIONS[3:], *_CONNECTION)))
@_switch("-failHard", "fail_hard", hidden=True)
@_switch("-showOptions", "show_options", hidden=True)
@_switch("-ssl", "ssl", hidden=True)
@options.errors
@options.on_duplicate
@options.workers
@options.scheduler
@options.trace
@options.store
@options.common
def command(**values: Any) -> None:
    """Run a batch flow: each step selects its own input."""
    if not (flow := values["flow"] or values["flow_name"]):
        raise UsageError("no flow is named", "write ingest run FLOW")
    if values["database"]:
        raise UsageError(
            "a batch flow's steps name their own databases", "set sourceDatabase or targetDatabase in --options"
        )
    runtime = read_json(values["options_file"]) if values["options_file"] else parse_options(values["options"])
    if not isinstance(runtime, dict):
        raise UsageError("the options must be a JSON object", "put them inside { }", values["options_file"])
    runtime |= {name: values[name] for name in _AS_OPTIONS if values[name] is not None}
    if any(values[name] for name in _CONNECTION):
        say("the flow runs locally; connection options and Gradle properties are ignored")
    if values["show_options"]:
        say(f"options: {runtime}")
    request = Request(
        kind="run",
        project=values["project"],
        flow=flow,
        steps=step_numbers(values["steps"]),
        options=runtime,
        on_duplicate=values["on_duplicate"] or "reject",
        max_errors=options.max_errors_of(values),
        workers=values["workers"],
        scheduler=values["scheduler"],
        job_id=values["job_id"],
        fail_hard=values["fail_hard"],
    )
    hub = options.hub_of(values)
    with Console(full_output=runtime.get("fullOutput") in (True, "true")) as console:
        summary = api.submit(request, hub, console)
    with contextlib.closing(History(hub)) as history:
        reply = console.added_to(response(summary.job, history))
    # The client JAR prints the response, and scripts written for it read that.
    if values["as_json"] or values["flow_name"]:
        write_json(reply)
        sys.stdout.flush()
        sys.exit(1 if summary.counts.rejected else 0)
    show_steps(reply["stepResponses"])
    console.finish(summary, as_json=False)
