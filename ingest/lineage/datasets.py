"""What a step reads and writes."""

import os

from msgspec import Struct

from ingest.project.flows import Step
from ingest.query.model import Values


class Dataset(Struct, frozen=True, order=True):
    database: str | None
    """None for a file or folder."""
    name: str
    """A path; or a collection, which is empty for the whole database."""

    def __str__(self) -> str:
        return self.name if self.database is None else f"{self.database}.{self.name}".removesuffix(".")

    def overlaps(self, other: "Dataset") -> bool:
        if self.database != other.database:
            return False
        short, long = sorted((self.name, other.name), key=len)
        return not short or short == long or (self.database is None and long.startswith(os.path.join(short, "")))


def step_inputs(step: Step, root: str) -> list[Dataset]:
    from ingest.engine.selection import script

    if step.type == "ingestion":
        path = step.locations.get("inputFilePath")
        return [Dataset(None, os.path.abspath(os.path.join(root, str(path))))] if path else []
    found = script(step)
    query = found.query if isinstance(found, Values) else found
    collections = query.scope.collections if query else None
    return [Dataset(step.source, name) for name in ([""] if collections is None else collections)]


def step_outputs(step: Step) -> list[Dataset]:
    collections = step.collections
    if step.type == "merging":
        from ingest.steps import entities, mastering

        collections = [
            *collections,
            *(mastering.collection(entities.model_of(step), state) for state in ("mastered", "archived")),
        ]
    return [Dataset(step.database, name) for name in collections or [""]] * step.writes
