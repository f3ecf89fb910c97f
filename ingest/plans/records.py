"""What the history keeps of plans: each run, and what each target was last built from."""

import msgspec
from msgspec import Struct

from ingest.jobs.history import History


class Outcome(Struct):
    name: str
    kind: str
    status: str
    seconds: float = 0
    records: int = 0
    job: str | None = None
    error: str | None = None


class Run(Struct):
    plan: str
    parameters: dict[str, str]
    started: str
    status: str = "RUNNING"
    seconds: float = 0
    targets: list[Outcome] = []


class Built(Struct):
    fingerprint: str = ""
    token: str = ""
    """New with each build, so that what depends on the target is built again."""
    output: str = ""
    """Of an export: the fingerprint of what it wrote."""


def add_run(history: History, run: Run) -> None:
    history.db.execute("INSERT INTO plan_runs VALUES (NULL, ?)", [msgspec.json.encode(run).decode()])


def runs(history: History, limit: int = -1) -> list[Run]:
    rows = history.db.execute("SELECT run FROM plan_runs ORDER BY number DESC LIMIT ?", [limit])
    return [msgspec.json.decode(text, type=Run) for (text,) in rows]


def built(history: History, key: str) -> Built:
    row = history.db.execute("SELECT built FROM plan_targets WHERE key = ?", [key]).fetchone()
    return msgspec.json.decode(row[0], type=Built) if row else Built()


def save_built(history: History, key: str, value: Built) -> None:
    history.db.execute("INSERT OR REPLACE INTO plan_targets VALUES (?, ?)", [key, msgspec.json.encode(value).decode()])
