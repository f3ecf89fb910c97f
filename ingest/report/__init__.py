"""One self-contained HTML page on a hub's jobs. It has no scripts and loads nothing."""

import os
from importlib import resources
from itertools import islice
from typing import Any

from jinja2 import Environment, StrictUndefined

from ingest.jobs import rejects
from ingest.jobs.history import History
from ingest.jobs.job import Job, now, seconds_between
from ingest.jobs.response import response
from ingest.lineage import graph
from ingest.plans import records
from ingest.project.artifacts import Project
from ingest.report import figures
from ingest.stores import Scope
from ingest.stores.hub import Hub

_JOBS, _RUNS, _REJECTS, _EXAMPLES, _CAUSES = 100, 30, 20_000, 3, 30
_TONES = {
    "finished": "good",
    "SUCCESS": "good",
    "SKIPPED": "quiet",
    "NOT_RUN": "quiet",
    "failed": "bad",
    "FAILED": "bad",
}


def _seconds(job: Job) -> float | None:
    return seconds_between(job.started, job.ended) if job.ended else None


def page(project: Project, hub: Hub, history: History) -> str:
    jobs = list(history.jobs())
    shown = [
        {"job": job, "seconds": _seconds(job), "steps": response(job, history)["stepResponses"]} for job in jobs[:_JOBS]
    ]
    found = (reject for job in jobs if job.counts.rejected for reject in history.rejects(job.key))
    rates = [(job, job.counts.read / seconds) for job in reversed(jobs[:_JOBS]) if (seconds := _seconds(job))]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    root = os.path.join(project.root, "")
    filters: dict[str, Any] = {
        "n": lambda number: f"{number:,.0f}",
        "time": lambda text: text[:19].replace("T", " "),
        "tone": lambda status: _TONES.get(status, "warn"),
        "words": lambda status: status.replace("_", " ").lower(),
        "raw": lambda reject: (rejects.raw_text(reject) or "")[:600],
        "local": lambda text: str(text).replace(root, ""),
    }
    environment.filters |= filters
    return environment.from_string(resources.files(__name__).joinpath("page.html").read_text("utf-8")).render(
        title=os.path.basename(project.root),
        made=now(),
        databases={name: hub.read(name).count(Scope()) for name in hub.databases()},
        jobs=shown,
        job_count=len(jobs),
        read=sum(job.counts.read for job in jobs),
        rejected=sum(job.counts.rejected for job in jobs),
        plot=figures.bars(rates),
        runs=records.runs(history, _RUNS),
        groups=rejects.grouped(islice(found, _REJECTS), _EXAMPLES)[:_CAUSES],
        diagram=figures.diagram(graph.build(project, jobs)),
    )
