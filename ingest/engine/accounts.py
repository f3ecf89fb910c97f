"""Enters committed outcomes in the job's accounts: each step's tally, trails, and the items that are done."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain

from ingest.engine.stage import Stage
from ingest.engine.worker import Outcome
from ingest.jobs import trail
from ingest.jobs.history import History
from ingest.jobs.job import Job
from ingest.model import Reject


def count_through(groups: Iterable[Sequence[int]], place: int) -> int:
    return sum(bisect_right(places, place) for places in groups)


def record_steps(
    job: Job, history: History, stage: Stage, outcomes: list[Outcome], rejects: list[Reject], through: int
) -> None:
    """`rejects` are in order."""
    start = 0
    for outcome in outcomes:
        end = bisect_right(rejects, outcome.marks[-1].through, key=lambda reject: reject.place)
        failures, start = rejects[start:end], end
        for step, entered in zip(stage.steps, [outcome.read] if job.request.kind == "run" else outcome.entered):
            tally = job.tally(step.number)
            count = count_through(entered, through)
            failed = [reject.place for reject in failures if job.tally_of(reject) is tally]
            places = sorted(chain(*entered)) if failed else []
            tally.entered += count
            tally.failed += len(failed)
            tally.batches += -(-count // tally.batch_size)
            tally.failed_batches += len({bisect_left(places, place) // tally.batch_size for place in failed})
            if tally.remembers and outcome.trail:
                [leg] = [leg for leg in trail.decode(outcome.trail, through) if leg.step == step.number]
                lost = set(failed)
                history.add_processed(step.id_in_flow, (uri for at, uri in leg.inputs if at not in lost))
        if outcome.trail:
            history.add_trail(job, outcome.trail, through, outcome.times, failures)
