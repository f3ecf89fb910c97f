"""Data Hub's Batch documents, derived from trails."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import xxhash

from ingest import jsontext
from ingest.jobs.history import Trail
from ingest.jobs.job import Job, Tally
from ingest.jobs.response import database_alias
from ingest.jobs.trail import Item, Leg
from ingest.model import Reject

PREFIX = "/jobs/batches/"
COLLECTIONS = ["Jobs", "Batch"]


def documents(job: Job, trail: Trail) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each one's URI, and how to make its content."""
    legs = [(leg, tally) for leg in trail.legs if (tally := job.tally(leg.step)).batch_output != "never"]
    if not legs:
        return
    places = sorted({place for place, _ in legs[0][0].inputs})
    size = legs[0][1].batch_size
    for index, start in enumerate(range(0, len(places), size)):
        span = range(places[start], places[start : start + size][-1] + 1)
        failures = [reject for reject in trail.failures if reject.place in span]
        if failures or any(tally.batch_output != "onFailure" for _, tally in legs):
            # The trail's number leads, so that a URI says where to look and URIs come in order.
            id = f"{trail.number:08x}-{index >> 4:04x}-8{index & 15:x}00-a000-{job.token[:12]}"
            yield f"{PREFIX}{id}.json", functools.partial(_content, job, trail, id, legs, span, failures)


def _content(
    job: Job, trail: Trail, id: str, legs: list[tuple[Leg, Tally]], span: range, failures: list[Reject]
) -> str:
    batch: dict[str, Any] = {
        "jobId": job.id,
        "batchId": id,
        "flowName": job.request.flow,
        "timeStarted": trail.started,
        "timeEnded": trail.ended,
        "hostName": job.host,
        "reqTimeStamp": trail.started,
        "reqTrnxID": str(trail.number),
    }
    results = [
        _step_part(job, tally, inputs, [reject for reject in failures if reject.step == tally.name])
        for leg, tally in legs
        if (inputs := [item for item in leg.inputs if item[0] in span])
    ]
    if legs[0][1].selects or job.request.single:
        batch |= results[0] | {"writeTimeStamp": trail.written, "writeTrnxID": str(trail.number)}
    else:
        times = {"stepStartDateTime": trail.started, "stepEndDateTime": trail.ended}
        batch["batchStatus"] = next((r["batchStatus"] for r in results if r["batchStatus"] != "finished"), "finished")
        batch["stepResults"] = [result | times for result in results]
        batch["writeTransactions"] = [
            {
                "databaseName": database_alias(name),
                "transactionId": str(trail.number),
                "transactionDateTime": trail.written,
            }
            for name in job.databases
        ]
    return jsontext.encode({"batch": batch})


def _step_part(job: Job, tally: Tally, inputs: list[Item], failures: list[Reject]) -> dict[str, Any]:
    failed = {reject.place for reject in failures}
    good = [uri for place, uri in inputs if place not in failed]
    step_id = tally.step.get("stepId")
    part: dict[str, Any] = {
        "stepId": step_id,
        "step": tally.step,
        "stepNumber": tally.number,
        "batchStatus": "finished" if not failed else "finished_with_errors" if good else "failed",
        "uris": [uri for _, uri in inputs],
    }
    if tally.remembers:
        keys = (f"{job.request.flow}|{step_id}|finished|{uri}" for uri in good)
        part["processedItemHashes"] = [xxhash.xxh3_64_intdigest(key.encode()) for key in keys]
    for first in failures[:1]:
        name, colon, message = first.reason.partition(": ")
        name, message = (name, message) if colon and name.isidentifier() else ("Error", first.reason)
        part["error"] = f"{name}: {message}"
        part["completeError"] = {"name": name, "message": message, "stack": first.trace or "", "uri": first.uri or ""}
        if first.trace:
            part["errorStack"] = first.trace
            part["fileName"], _, part["lineNumber"] = (first.fix or "").removeprefix("see ").rpartition(":")
    return part
