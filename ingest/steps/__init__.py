"""What each kind of step does to a batch. A module per kind."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from ingest.errors import UsageError
from ingest.model import Batch, Reject

if TYPE_CHECKING:
    from ingest.project.flows import Step


class Setting(Struct):
    """What a step knows of the job that it runs in."""

    project: str
    job: str
    started: str
    user: str
    hub: str = ""


class Processed(Struct):
    batches: list[Batch] = []
    rejects: list[Reject] = []
    dropped: list[int] = []
    """The places of records that the step left out on purpose."""
    writes: list[tuple[str, Batch]] = []
    """What modules wrote themselves, by database."""
    provenance: dict[str, Any] = {}


_KINDS = {
    "custom": "custom",
    "ingestion": "ingestion",
    "mapping": "mapping",
    "matching": "mastering.matching",
    "merging": "mastering.merging",
}
Witness = Callable[[int], None]
"""Told each record's place before users' code gets it, so that a crash can be traced to its record."""


class Processor(Protocol):
    def process(self, batches: list[Batch], witness: Witness | None) -> Processed:
        """Never changes its input, and never raises for a record."""


def processor(step: Step, setting: Setting) -> Processor:
    """Raises UsageError for a step that cannot run."""
    kind = _KINDS.get("custom" if step.module else step.type)
    if kind is None:
        raise UsageError(
            f"step {step.name!r} is a mastering step", "split it into a matching and a merging step", step.file
        )
    made: Processor = importlib.import_module(f"ingest.steps.{kind}").make(step, setting)
    return made
