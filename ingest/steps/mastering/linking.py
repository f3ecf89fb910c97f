"""Finds which records match, without comparing all pairs.

A pair reaches a threshold only by hitting some set of rulesets whose weights suffice, so records are put into buckets
by the joint key of each smallest such set. A common value, such as a city, makes a large bucket only if it is enough
alone.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, islice, product
from operator import itemgetter

from ingest.steps.mastering.options import Threshold
from ingest.steps.mastering.rules import CompiledRuleset, Row

Features = tuple[tuple[Row, ...], ...]
_SMALL_BUCKET, _MAX_SETS = 12, 200


class Groups:
    """Union-find over record numbers. Records that were unmerged never join again, not even through others."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self.blocks: dict[int, set[str]] = {}

    def root(self, number: int) -> int:
        parents = self._parents
        while (parent := parents.get(number, number)) != number:
            parents[number] = parents.get(parent, parent)
            number = parents[number]
        return number

    def join(self, a: int, b: int) -> None:
        a, b = sorted((self.root(a), self.root(b)))
        if a == b:
            # A merged document that has one member left is still a group, and is made anew from that one.
            self._parents.setdefault(a, a)
        if a != b and (not self.blocks or self.blocks.get(a, set()).isdisjoint(self.blocks.get(b, ()))):
            self._parents[b] = a
            self._parents.setdefault(a, a)
            if b in self.blocks:
                self.blocks.setdefault(a, set()).update(self.blocks.pop(b))

    def members(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for number in sorted(self._parents):
            found.setdefault(self.root(number), []).append(number)
        return found


class Linker:
    def __init__(self, rulesets: list[CompiledRuleset], thresholds: list[Threshold], max_scan: int) -> None:
        self._rulesets, self._max_scan = rulesets, max_scan
        self._thresholds = sorted(thresholds, key=lambda threshold: -threshold.score)
        self.merges = Groups()
        self.notifications: dict[str, Groups] = {}
        self.labels: dict[int, str] = {}
        """For a record that merges, the name of a threshold by which it does."""
        self.custom: dict[tuple[int, int], tuple[Threshold, float]] = {}
        self.cut_short = 0
        """Records that had more candidates than maxScan."""

    def _sets(self, score: float) -> list[tuple[int, ...]]:
        weights = {index: ruleset.weight for index, ruleset in enumerate(self._rulesets) if ruleset.weight > 0}
        every = (chosen for size in range(1, len(weights) + 1) for chosen in combinations(weights, size))
        found = []
        for count, chosen in enumerate(islice(every, 50_001)):
            total = sum(weights[index] for index in chosen)
            if total >= score and (len(chosen) == 1 or total - min(weights[index] for index in chosen) < score):
                found.append(chosen)
            if len(found) > _MAX_SETS or count == 50_000:
                return [(index,) for index in weights]
        return found

    def _buckets(self, chosen: tuple[int, ...], features: Sequence[Features]) -> Iterator[list[int]]:
        firsts: dict[Hashable, int] = {}
        buckets: dict[Hashable, list[int]] = {}
        columns = [map(self._rulesets[index].keys, map(itemgetter(index), features)) for index in chosen]
        for number, keys in enumerate(columns[0] if len(columns) == 1 else map(product, *columns)):
            for key in keys:
                if (first := firsts.setdefault(key, number)) != number:
                    bucket = buckets.setdefault(key, [first])
                    if bucket[-1] != number:
                        bucket.append(number)
        return iter(buckets.values())

    def link(self, features: Sequence[Features]) -> None:
        """The records are in the order of their URIs, so the result depends on nothing else."""
        penalty = sum(ruleset.weight for ruleset in self._rulesets if ruleset.weight < 0)
        done = set()
        for threshold in self._thresholds:
            for chosen in self._sets(threshold.score):
                if chosen in done:
                    continue
                done.add(chosen)
                least = sum(self._rulesets[index].weight for index in chosen) + penalty
                certain = least >= threshold.score and all(self._rulesets[index].certain for index in chosen)
                only_merges = all(t.action == "merge" for t in self._thresholds if t.score >= threshold.score)
                for bucket in self._buckets(chosen, features):
                    if certain and threshold.action != "custom" and (only_merges or len(bucket) > _SMALL_BUCKET):
                        for number in bucket[1:]:
                            self._act(threshold, bucket[0], number, least)
                    else:
                        self._compare(bucket, features)

    def _compare(self, bucket: list[int], features: Sequence[Features]) -> None:
        """Records with equal features are compared once, as one."""
        alike: dict[Features, list[int]] = {}
        for number in bucket:
            alike.setdefault(features[number], []).append(number)
        kinds = list(alike.items())
        self.cut_short += len(bucket) * (len(kinds) > self._max_scan + 1)
        for position, (own, numbers) in enumerate(kinds):
            for other, partners in kinds[position + (len(numbers) == 1) : position + 1 + self._max_scan]:
                single = len(numbers) == 1 == len(partners)
                if single and self.merges.root(numbers[0]) == self.merges.root(partners[0]):
                    continue
                score = sum(ruleset.weight for ruleset, a, b in zip(self._rulesets, own, other) if ruleset.hit(a, b))
                if threshold := next((t for t in self._thresholds if t.score <= score), None):
                    for number in numbers[: self._max_scan]:
                        self._act(threshold, number, partners[0], score)
                    for partner in partners[1:]:
                        self._act(threshold, numbers[0], partner, score)

    def _act(self, threshold: Threshold, a: int, b: int, score: float) -> None:
        blocks = self.merges.blocks
        if a == b or (
            blocks
            and not blocks.get(self.merges.root(a), set()).isdisjoint(blocks.get(self.merges.root(b), ()))
            and self.merges.root(a) != self.merges.root(b)
        ):
            return
        if threshold.action == "merge":
            self.merges.join(a, b)
            self.labels[a] = self.labels[b] = threshold.threshold_name
        elif threshold.action == "notify":
            self.notifications.setdefault(threshold.threshold_name, Groups()).join(a, b)
        else:
            self.custom[min(a, b), max(a, b)] = threshold, score
