import contextlib
import datetime
from itertools import islice
from typing import Any

import click
from msgspec import structs

from ingest.cli import options
from ingest.cli.output import plural, say, show, table, write_json
from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Job, seconds_between
from ingest.jobs.response import response
from ingest.stores.hub import database_name

_SHOWN = 50


@click.command("jobs")
@options.job
@click.option(
    "--prune", type=click.IntRange(0), metavar="DAYS", help="Delete jobs older than this, with their rejects."
)
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Delete all but the newest N jobs.")
@options.common
def command(job_id: str | None, **values: Any) -> None:
    """Show the job history, newest first, or one job in full."""
    hub = options.hub_of(values)
    if not hub.exists and not job_id:
        say(f"there is no hub at {hub.path} yet")
        return
    hub.require()
    with contextlib.closing(History(hub)) as history:
        jobs = iter([history.find(job_id)]) if job_id else filter(_is_listed, history.jobs())
        if values["prune"] is not None or values["keep"] is not None:
            if job_id:
                raise UsageError("--prune and --keep choose jobs by age", "leave out JOB")
            count = history.prune(hub, values["prune"], values["keep"])
            write_json({"deleted": count}) if values["as_json"] else show(f"Deleted {plural(count, 'job')}.")
        elif values["as_json"]:
            for job in jobs:
                notes = [{"file": file, "notes": notes} for file, notes in history.sources.notes(job.key)]
                write_json(response(job, history) | structs.asdict(job.counts) | {"detected": notes})
        elif job_id:
            _show_job(next(jobs), history)
        else:
            heading = ["JOB", "STARTED", "TIME", "STATUS", "FLOW", "READ", "LOADED", "SKIPPED", "REJECTED"]
            table([heading, *map(_row, islice(jobs, _SHOWN))])
            if older := sum(1 for _ in jobs):
                say(f"... and {older:,} older; --json prints all")


def _is_listed(job: Job) -> bool:
    """disableJobOutput hides a job, unless something is left to do about it."""
    return not job.quiet or job.status != "finished"


def duration(started: str | None, ended: str | None) -> str:
    return f"{seconds_between(started, ended):.1f} s" if started and ended and ended != "N/A" else "-"


def _row(job: Job) -> list[str]:
    counts = [f"{count:,}" for count in structs.astuple(job.counts)[:4]]
    started = datetime.datetime.fromisoformat(job.started).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return [job.id, started, duration(job.started, job.ended), job.status, job.request.flow or "-", *counts]


def _show_job(job: Job, history: History) -> None:
    labels = ["job", "started", "time", "status", "flow", "read", "loaded", "skipped", "rejected"]
    rows = [[label, value] for label, value in zip(labels, _row(job))]
    rows += [["written", f"{job.counts.written:,}"], ["replaced", f"{job.counts.replaced:,}"], ["user", job.user]]
    table(rows + [["input", path] for path in job.request.paths] + ([["error", job.error]] if job.error else []))
    if steps := response(job, history)["stepResponses"]:
        show()
        show_steps(steps)
        for message in (message for step in steps.values() for message in step["stepOutput"]):
            show(message)
    for file, notes in history.sources.notes(job.key):
        show(f"{file}: {'; '.join(notes)}")
    if not job.complete:
        say("The job has not reached its end. Unless it is still running, `ingest resume` goes on with it.")


def show_steps(steps: dict[str, dict[str, Any]]) -> None:
    rows = [["STEP", "NAME", "STATUS", "TIME", "IN", "FAILED", "DATABASE"]]
    for number, step in steps.items():
        status, time = step["status"].rpartition(" step ")[0], duration(step["stepStartTime"], step["stepEndTime"])
        counts = f"{step['totalEvents']:,}", f"{step['failedEvents']:,}"
        rows.append([number, step["stepName"], status, time, *counts, database_name(step["targetDatabase"])])
    table(rows)
