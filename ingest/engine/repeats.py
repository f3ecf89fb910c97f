"""Decides between records that want the same URI: in input order, so that the timing of commits changes nothing."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import Struct

from ingest.engine.worker import Shipment
from ingest.errors import where
from ingest.jobs.job import Policy
from ingest.model import DELETED, Reject, record_of
from ingest.stores import Claim

_REPEAT = "duplicate URI"
Contests = dict[str, list[tuple[str, list[Claim]]]]


class Added(Struct):
    """A batch that a store holds but has not committed."""

    database: str
    order: int
    step: str | None
    first: int
    places: Sequence[int]
    forced: bool
    deletes: bool


def as_added(shipment: Shipment, first: int) -> Added:
    batch = shipment.delivery.frame
    deletes = DELETED in batch.context.collections
    return Added(
        shipment.database, shipment.order, shipment.delivery.step, first, batch.places, shipment.forced, deletes
    )


class Verdict(Struct):
    withdrawn: dict[str, set[int]]
    rejects: list[Reject] = []
    skipped: set[int] = set()
    overwritten: int = 0
    """Documents that `--on-duplicate last` replaced before any commit. They count as written all the same."""
    replaced: int = 0


def judge(contests: Contests, added: list[Added], policy: Policy, done: int, cutoff: int) -> Verdict:
    """A committed document past `done` is left from a run that was cut short. Records past `cutoff` are not loaded."""
    verdict = Verdict(defaultdict(set))
    holders: dict[tuple[str, str], Claim] = {}
    wants: dict[tuple[str, int], tuple[str, Claim]] = {}
    for database, found in contests.items():
        for uri, claims in found:
            for claim in claims:
                if claim.number is not None:
                    wants[database, claim.number] = uri, claim
                elif claim.place <= done:
                    holders[database, uri] = claim
    deleters: set[tuple[str, int | None]] = set()
    places = sorted({claim.place for _, claim in wants.values() if claim.place <= cutoff})
    documents = _documents(added, places)
    for place in places:
        own = sorted(documents[place], key=lambda document: document[0].order)
        for order, group in groupby(own, key=lambda document: document[0].order):
            wanted = [(batch, *wants[key]) for batch, number in group if (key := (batch.database, number)) in wants]
            wanted = [want for want in wanted if not _gives_way(*want, holders, deleters, verdict)]
            rivals = [(batch, uri, claim, holders.get((batch.database, uri))) for batch, uri, claim in wanted]
            if policy == "reject" and (reject := next(filter(None, (_reject(*rival) for rival in rivals)), None)):
                verdict.rejects.append(reject)
                for batch, number in own:
                    if batch.order >= order:
                        verdict.withdrawn[batch.database].add(number)
                break
            for batch, uri, claim, holder in rivals:
                if _wins(claim, holder, policy, batch, verdict):
                    holders[batch.database, uri] = claim
        else:
            last = [
                (batch, number)
                for batch, number in own
                if batch.order == own[-1][0].order and not (batch.forced or batch.deletes)
            ]
            if last and all(number in verdict.withdrawn[batch.database] for batch, number in last):
                verdict.skipped.add(place)
    for batch in added:
        start = batch.first + bisect_right(batch.places, cutoff)
        verdict.withdrawn[batch.database].update(range(start, batch.first + len(batch.places)))
    return verdict


def _gives_way(
    batch: Added,
    uri: str,
    claim: Claim,
    holders: dict[tuple[str, str], Claim],
    deleters: set[tuple[str, int | None]],
    verdict: Verdict,
) -> bool:
    """A deletion is for what was there before the stage, and never cancels another record's write."""
    holder = holders.get((batch.database, uri))
    if batch.deletes:
        deleters.add((batch.database, claim.number))
    if not holder or holder.place == claim.place:
        return False
    loser = claim if batch.deletes else holder if (batch.database, holder.number) in deleters else None
    if loser and loser.number is not None:
        verdict.withdrawn[batch.database].add(loser.number)
    if loser is holder:
        del holders[batch.database, uri]
    return batch.deletes


def is_repeat(reject: Reject) -> bool:
    return reject.reason.startswith(_REPEAT)


def _documents(added: Iterable[Added], places: list[int]) -> dict[int, list[tuple[Added, int]]]:
    found = defaultdict(list)
    for batch in added:
        for place in places[bisect_left(places, batch.places[0]) : bisect_right(places, batch.places[-1])]:
            for index in range(bisect_left(batch.places, place), bisect_right(batch.places, place)):
                found[place].append((batch, batch.first + index))
    return found


def _reject(batch: Added, uri: str, claim: Claim, holder: Claim | None) -> Reject | None:
    if batch.forced or not holder or holder.place == claim.place or holder.fingerprint == claim.fingerprint:
        return None
    first = (
        where(holder.file or "", holder.line)
        if holder.line
        else f"record {record_of(holder.place)} of {holder.file or 'the input'}"
    )
    fix = "make the URI unique, or choose with --on-duplicate first or last"
    return Reject(claim.place, f"{_REPEAT} {uri}: {first} has it already", fix, uri=uri, step=batch.step)


def _wins(claim: Claim, holder: Claim | None, policy: Policy, batch: Added, verdict: Verdict) -> bool:
    if not holder or holder.place == claim.place:
        return True
    wins = (policy == "last" or batch.forced) and holder.fingerprint != claim.fingerprint and holder.place < claim.place
    verdict.replaced += wins
    if (loser := (holder if wins else claim).number) is not None:
        verdict.withdrawn[batch.database].add(loser)
        verdict.overwritten += wins
    return wins
