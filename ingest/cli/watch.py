import contextlib
import sys
import time
from typing import Any

import click

from ingest.cli import options
from ingest.cli.mlcp import MlcpCommand
from ingest.cli.output import plural, reject_line, say, tame, write_json
from ingest.cli.request import import_options, request_of
from ingest.jobs import rejects
from ingest.watch.diff import Difference
from ingest.watch.loop import watch
from ingest.watch.report import Report

_FIELDS, _CAUSES, _WIDTH = 8, 3, 100
_COUNTS = ("added", "changed", "removed", "rejected")
_SIGNS = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}


@click.command("watch", cls=MlcpCommand, short_help="Show what each save does to a sample of the records.")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--write", is_flag=True, help="Import each change incrementally instead: a drop folder.")
@click.option("--settle", type=click.FloatRange(0), default=1, metavar="SECONDS", help="How long a file must be still.")
@options.poll
@import_options
def command(**values: Any) -> None:
    """Run a sample again whenever a module, flow or input is saved, and show what changed.

    The sample is 1,000 records, or --limit. With --flow and no PATH it comes from the first step's own input. With
    neither, the project is checked on each save.
    """
    reports = watch(
        request_of(values), options.hub_of(values), values["poll"], values["settle"] if values["write"] else None
    )
    with contextlib.closing(reports):
        for report in reports:
            (_print_json if values["as_json"] else _print)(report)
            sys.stdout.flush()


def _print_json(report: Report) -> None:
    for note in report.notes:
        say(note)
    counts = {name: getattr(report, name) for name in (*_COUNTS, "reloaded")}
    write_json({"ok": not report.errors, **counts, "error": "\n".join(map(str, report.errors)) or None})


def _line(text: str, **style: Any) -> None:
    click.secho(tame(text), **style)


def _short(value: str | None) -> str:
    return tame(value if value is None or len(value) <= _WIDTH else value[:_WIDTH] + "...") if value else ""


def _print(report: Report) -> None:
    files = ", ".join(report.reloaded[:3]) + (f" and {len(report.reloaded) - 3} more" if report.reloaded[3:] else "")
    _line(f"{time.strftime('%H:%M:%S')} {f'reloaded {files}' if files else 'watching; Ctrl-C stops'}", bold=True)
    for note in report.notes:
        _line(note, dim=True)
    if report.records is not None:
        counts = ", ".join(f"{getattr(report, name):,} {name}" for name in _COUNTS)
        _line(f"{plural(report.records, 'record')} in {report.seconds * 1000:,.0f} ms: {counts}")
    for example in report.examples:
        sign, colour = _SIGNS[example.kind]
        _line(f"{sign} {example.database} {example.uri}", fg=colour)
        for difference in example.differences[:_FIELDS]:
            click.echo(f"    {_short(difference.field)}: {_coloured(difference)}")
        if more := example.differences[_FIELDS:]:
            _line(f"    ... and {plural(len(more), 'more field')}", dim=True)
    for group in rejects.grouped(report.rejects, 1)[:_CAUSES]:
        [reject] = group.examples
        _line(f"! {reject_line(reject)}{f' (and {group.count - 1:,} like it)' * (group.count > 1)}", fg="red")
        if raw := rejects.raw_text(reject):
            _line(f"  record: {' '.join(raw[:300].split())}")
        _line(reject.trace.rstrip() if reject.trace else f"  fix: {reject.fix}")
    for error in report.errors if not report.rejects else ():
        _line(f"! {error}", fg="red")
        if error.fix:
            _line(f"  fix: {error.fix}")
    click.echo()


def _coloured(difference: Difference) -> str:
    old, new = click.style(_short(difference.old), fg="red"), click.style(_short(difference.new), fg="green")
    return f"+ {new}" if difference.old is None else f"- {old}" if difference.new is None else f"{old} -> {new}"
