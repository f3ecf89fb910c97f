"""The options of `import`, which `watch` takes too, and the request that they make."""

import os

import click

from ingest.cli import mlcp, options
from ingest.cli.options import Values
from ingest.errors import UsageError
from ingest.jobs.job import Request
from ingest.project import transform_param
from ingest.project.artifacts import parse_options
from ingest.project.flows import names

flow_options = options.together(
    click.option("--flow", metavar="NAME", help="Pass each record through this flow."),
    click.option("--steps", metavar="1,2", help="The flow's steps to run.  [default: all]"),
    click.option("--options", metavar="JSON", help="Runtime options for the steps."),
    click.option("--transform-module", metavar="FILE.py", help="Pass each record through it."),
    click.option("--transform-function", metavar="NAME", help="[default: transform]"),
    click.option(
        "--transform-param",
        metavar="TEXT",
        help='For the module; with none, "flow-name=NAME,steps=1;2".',
    ),
    click.option("--collections", metavar="A,B", help="Put every document in these."),
    click.option("--permissions", metavar="ROLE,CAPABILITY,...", help="Stored, not enforced."),
    click.option("--quality", type=click.IntRange(-(1 << 31), (1 << 31) - 1), metavar="N"),
)
import_options = options.together(
    flow_options,
    options.reading,
    options.on_duplicate,
    options.replace,
    click.option("--incremental", is_flag=True, help="Skip files that are unchanged since they were last loaded."),
    click.option("--limit", type=click.IntRange(0), metavar="N", help="Read only N records."),
    options.errors,
    options.workers,
    click.option("--job-id", metavar="ID"),
    options.trace,
    options.store,
    options.common,
)


def step_numbers(text: str | None) -> list[str] | None:
    return names(text.replace(";", ",")) if text else None


def request_of(values: Values) -> Request:
    request = Request(
        project=values["project"],
        paths=list(values.get("paths", ())),
        database=values["database"],
        flow=values["flow"],
        steps=step_numbers(values["steps"]),
        options=parse_options(values["options"]),
        collections=names(values["collections"] or ""),
        permissions=values["permissions"],
        quality=values["quality"],
        reading=options.reading_of(values),
        on_duplicate=values["on_duplicate"] or "reject",
        max_errors=options.max_errors_of(values),
        limit=values.get("limit"),
        incremental=values.get("incremental", False),
        replace=values.get("replace", False),
        workers=values["workers"],
        scheduler=values.get("scheduler"),
        job_id=values.get("job_id"),
    )
    module, parameter = values["transform_module"], values["transform_param"]
    if module and not transform_param.is_flow_transform(module):
        request.transform_module = os.path.abspath(module) if os.path.isfile(module) else module
        request.transform_function = values["transform_function"] or "transform"
        request.transform_param = parameter
    elif module or parameter is not None:
        if request.flow or request.steps:
            raise UsageError("--transform-param names a flow, and so does --flow or --steps", "use one of them")
        call = transform_param.parse(parameter or "")
        request.flow, request.steps, request.single = call.flow, call.steps, call.single
        request.options, request.job_id = call.options | request.options, request.job_id or call.job_id
    if not request.flow and (request.steps or request.options):
        raise UsageError("--steps and --options are for a flow", "add --flow NAME")
    if given := mlcp.given():
        from ingest.mlcp import translation

        translation.apply(given, request)
    return request
