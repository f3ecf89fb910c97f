"""The work that is measured, and the project that ingest does it with."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.benchmarks import peers

INGEST = str(Path(sys.executable).with_name("ingest"))
INPUT = "{input}"
URI = ["--uri", "/orders/{id}.json"]
MODULES = {
    "total": 'row["total"] = round(float(row["amount"]) * int(row["quantity"]), 2)',
    "size": 'row["size"] = "large" if row["total"] > 10_000 else "small"',
}


def write_project(folder):
    steps = {"1": {"name": "load", "stepDefinitionType": "ingestion", "options": {"headers": peers.HEADERS}}}
    (folder / "transforms").mkdir()
    for number, (name, line) in enumerate(MODULES.items(), 2):
        body = ['row = content.value["envelope"]["instance"]', line, "return content"]
        (folder / f"transforms/{name}.py").write_text("\n    ".join(["def main(content, options):", *body]) + "\n")
        options = {"writeStepOutput": name == "size", "sourceQuery": "cts.collectionQuery('default-ingestion')"}
        steps[str(number)] = {
            "name": name,
            "stepDefinitionType": "custom",
            "modulePath": f"/{name}.py",
            "options": options,
        }
    (folder / "flows").mkdir()
    (folder / "flows/f.flow.json").write_text(json.dumps({"name": "f", "steps": steps}))


def peer(name, *arguments):
    return [sys.executable, peers.__file__, name, *(arguments or [INPUT])]


def load(*options):
    return [INGEST, "import", INPUT, *options]


WRAP = load(*URI, "--flow", "f", "--steps", "1")
XML = load("--uri", "/orders/{id}.xml", "--record", "order")
DUCKDB = {"DuckDB": peer("duckdb")}


@dataclass
class Case:
    name: str
    input: str
    count: int
    ours: list
    peers: dict
    """The fastest counts. A peer may be ingest itself, doing other work."""
    bar: float | None = None
    databases: tuple = ("staging",)
    """Where both must end with the same documents."""
    before: dict = field(default_factory=dict)
    """Untimed commands to run first, by "ours" or the peer's name."""


CASES = [
    Case("csv", "rows.csv", 1_000_000, WRAP, DUCKDB, 2),
    Case("jsonl", "rows.jsonl", 1_000_000, WRAP, DUCKDB, 2),
    Case("parquet", "rows.parquet", 1_000_000, WRAP, DUCKDB, 2),
    Case("xml", "rows.xml", 300_000, XML, {"iterparse + sqlite3": peer("xml_records")}, 3),
    Case("json-files", "json-files", 50_000, WRAP, DUCKDB | {"json + sqlite3": peer("json_files")}, 2),
    Case("two-steps", "rows.csv", 300_000, load(*URI, "--flow", "f"), {"csv + json + sqlite3": peer("two_steps")}, 3, ("staging", "final")),
    Case("tinydb", "rows.csv", 300_000, load(*URI, "--store", "tinydb"), {"insert_multiple": peer("tinydb")}, 2),
    Case("files", "rows.csv", 50_000, load(*URI, "--store", "files"), {"a loop": peer("files")}, 1),
    Case("bad-rows", "bad.csv", 1_000_000, WRAP, {"ingest, clean file": [*WRAP[:2], "{rows.csv}", *WRAP[3:]]}, 0.5, ()),
]  # fmt: skip
