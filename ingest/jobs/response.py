"""Data Hub's run-flow response, which is also the body of its Job document."""

from itertools import islice
from typing import Any

from ingest.errors import where
from ingest.jobs.history import History
from ingest.jobs.job import Job, Tally
from ingest.stores.hub import FINAL, STAGING

_MAX_MESSAGES = 10


def database_alias(name: str) -> str:
    return f"data-hub-{name.upper()}" if name in (STAGING, FINAL) else name


def response(job: Job, history: History) -> dict[str, Any]:
    steps = {}
    for tally in job.tallies:
        if tally.selects and not tally.started:
            break
        if tally.type != "transform":
            steps[tally.number] = _step_response(job, tally, history)
        if job.request.kind == "request" and tally.failed and (tally.failed == tally.entered or job.halted):
            break
    completed = [number for number, step in steps.items() if step["status"].startswith("completed")]
    found: dict[str, Any] = {
        "jobId": job.id,
        "flow": job.request.flow or "",
        "user": job.user,
        "lastAttemptedStep": next(reversed(steps), "0"),
        "lastCompletedStep": completed[-1] if completed else "0",
        "jobStatus": job.status,
        "timeStarted": job.started,
        "timeEnded": job.ended or "N/A",
        "stepResponses": steps,
    }
    if job.error:
        found["flowErrors"] = [{"name": "IngestError", "message": job.error, "description": job.error}]
    return found


def _status(job: Job, tally: Tally) -> str:
    if job.complete or tally.ended:
        return (
            "completed" if not tally.failed else "failed" if tally.failed >= tally.entered else "completed with errors"
        )
    if job.status == "stop-on-error" and job.request.fail_hard:
        return "stop on error in"
    return {"started": "running", "failed": "failed"}.get(job.status, "canceled")


def _step_response(job: Job, tally: Tally, history: History) -> dict[str, Any]:
    rejects = (reject for reject in history.rejects(job.key) if job.tally_of(reject) is tally) if tally.failed else ()
    messages = [f"{where(r.file, r.line) if r.file else r.uri}: {r.reason}" for r in islice(rejects, _MAX_MESSAGES)]
    status, failed_batches = _status(job, tally), tally.failed_batches if tally.failed else 0
    entity = tally.step.get("options", {}).get("targetEntityType")
    return {
        "jobId": job.id,
        "flowName": job.request.flow,
        "stepName": tally.name,
        "stepDefinitionName": tally.step.get("stepDefinitionName"),
        "stepDefinitionType": tally.type,
        **({"targetEntityType": entity} if entity else {}),
        "targetDatabase": database_alias(tally.database),
        "stepOutput": messages,
        "status": f"{status} step {tally.number}",
        "totalEvents": tally.entered,
        "successfulEvents": tally.entered - tally.failed,
        "failedEvents": tally.failed,
        "successfulBatches": tally.batches - failed_batches,
        "failedBatches": failed_batches,
        "success": status == "completed",
        "stepStartTime": tally.started or job.started,
        "stepEndTime": tally.ended or job.ended or "N/A",
    }
