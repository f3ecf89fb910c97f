"""The jobs database: Data Hub's documents, derived from the history when they are read."""

from itertools import islice
from typing import Any

from ingest import jsontext
from ingest.errors import where
from ingest.jobs.history import History
from ingest.jobs.job import Job, Tally
from ingest.model import Context, Document, Origin
from ingest.stores.hub import FINAL, STAGING
from ingest.stores.memory import Held, MemoryStore

_MAX_MESSAGES = 10


def response(job: Job, history: History) -> dict[str, Any]:
    """Data Hub's run-flow response, which is also the body of its Job document."""
    steps = {t.number: _step_response(job, t, history) for t in job.tallies if t.type != "transform"}
    attempted = [number for number, step in steps.items() if step["totalEvents"] or step["success"]]
    completed = [number for number in attempted if steps[number]["status"].startswith("completed")]
    found: dict[str, Any] = {
        "jobId": job.id,
        "flow": job.request.flow or "",
        "user": job.user,
        "lastAttemptedStep": attempted[-1] if attempted else "0",
        "lastCompletedStep": completed[-1] if completed else "0",
        "jobStatus": job.status,
        "timeStarted": job.started,
        "timeEnded": job.ended or "N/A",
        "stepResponses": steps,
    }
    if job.error:
        found["flowErrors"] = [{"name": "IngestError", "message": job.error, "description": job.error}]
    return found


def _step_response(job: Job, tally: Tally, history: History) -> dict[str, Any]:
    rejects = (reject for reject in history.rejects(job.key) if reject.step == tally.name) if tally.failed else ()
    messages = [f"{where(r.file, r.line) if r.file else r.uri}: {r.reason}" for r in islice(rejects, _MAX_MESSAGES)]
    status = "completed" if not tally.failed else "failed" if tally.failed == tally.entered else "completed with errors"
    if not job.complete:
        status = "running" if job.status == "started" else "canceled"
    batches = -(-tally.entered // tally.batch_size)
    failed_batches = min(batches, tally.failed)
    return {
        "jobId": job.id,
        "flowName": job.request.flow,
        "stepName": tally.name,
        "stepDefinitionName": tally.definition,
        "stepDefinitionType": tally.type,
        "targetDatabase": f"data-hub-{tally.database.upper()}"
        if tally.database in (STAGING, FINAL)
        else tally.database,
        "stepOutput": messages,
        "status": f"{status} step {tally.number}",
        "totalEvents": tally.entered,
        "successfulEvents": tally.entered - tally.failed,
        "failedEvents": tally.failed,
        "successfulBatches": batches - failed_batches,
        "failedBatches": failed_batches,
        "success": status == "completed",
        "stepStartTime": job.started,
        "stepEndTime": job.ended or "N/A",
    }


def jobs_database(history: History) -> MemoryStore:
    store = MemoryStore()
    for job in history.jobs():
        uri = f"/jobs/{job.id}.json"
        content = jsontext.encode({"job": response(job, history)})
        store.held.setdefault(
            uri, Held(Document(uri, "json", content, Context(["Jobs", "Job"]), Origin(job.id)), "", 0)
        )
    return store
