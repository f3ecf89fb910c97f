"""A job's rejects, grouped for reading or written out for fixing."""

import os
import re
from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any

from msgspec import Struct

from ingest.errors import UsageError
from ingest.jobs.history import History
from ingest.jobs.job import Job
from ingest.model import Reject
from ingest.readers.sources import split_codecs

_PARTICULARS = re.compile(r"(?<=duplicate URI).*|^'.*?'(?= in column)|(?<=: )['\"].{13,}|(?<!\w)-?\d+(\.\d+)?")


class Group(Struct):
    cause: str
    count: int = 0
    examples: list[Reject] = []


def raw_text(reject: Reject) -> str | None:
    return None if reject.raw is None else reject.raw.decode("utf-8", "backslashreplace")


def row(reject: Reject) -> dict[str, Any]:
    return {
        "file": reject.file,
        "line": reject.line,
        "uri": reject.uri,
        "step": reject.step,
        "reason": reject.reason,
        "raw": raw_text(reject),
        "fix": reject.fix,
    }


def grouped(rejects: Iterable[Reject], examples: int | None) -> list[Group]:
    """Largest first. Rejects share a cause if they differ only in values, or were raised on one line of a module."""
    groups: dict[tuple[str | None, ...], Group] = {}
    for reject in rejects:
        cause = _PARTICULARS.sub("…", reject.reason).replace("URI…", "URI")[:200]
        key = (reject.step, reject.reason.partition(":")[0], reject.fix) if reject.trace else (reject.step, cause)
        group = groups.setdefault(key, Group(reject.reason))
        if reject.reason != group.cause:
            group.cause = reject.reason.partition(":")[0] if reject.trace else cause
        group.count += 1
        if examples is None or len(group.examples) < examples:
            group.examples.append(reject)
    return sorted(groups.values(), key=lambda group: -group.count)


def save(job: Job, history: History, target: str) -> tuple[dict[str, int], int]:
    """Write each source's raw records in its own format. Gives the files written, and how many rejects have no text."""
    numbers = [n for n in history.rejected_sources(job) if any(r.raw is not None for r in history.rejects(job.key, n))]
    into_folder = len(numbers) > 1 or os.path.isdir(target) or target.endswith(("/", os.sep))
    if os.path.exists(target) and not os.path.isdir(target):
        raise UsageError(f"{target} exists already", "choose a new name")
    written: dict[str, int] = {}
    for number in numbers:
        source, progress = history.sources.get(job.key, number)
        format = source.format(job.request.reading)
        name = split_codecs(os.path.basename(source.name))[0] + ".jsonl" * (format == "parquet")
        name = re.sub(r'[<>:"|?*\\]', "_", name)
        path = os.path.join(target, name) if into_folder else target
        copy = 1
        while os.path.exists(path):
            copy += 1
            path = os.path.join(target, f"{copy}-{name}")
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        start, between, end = (progress and progress.header) or b"", b"\n", b"\n"
        if format == "xml" and start:
            end = b"\n</rejects>\n"
        elif format == "json" and progress and progress.numbered:
            start, between, end = b"[\n", b",\n", b"\n]\n"
        raws = (reject.raw for reject in history.rejects(job.key, number) if reject.raw is not None)
        with open(path, "xb") as file:
            for count, (before, raw) in enumerate(zip(chain([start], repeat(between)), raws), 1):
                file.write(before + raw)
                written[path] = count
            file.write(end)
    return written, job.counts.rejected - sum(written.values())
