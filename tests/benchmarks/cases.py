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
    write_curation(folder)


BY_HAND = """
def main(content, options):
    source = content.value["envelope"]
    row = source["instance"]
    order = {key: row[key] for key in ("id", "email", "city", "zip", "date", "status")}
    order |= {"name": row["name"].upper(), "note": f"{row['city']}: {row['note']}"}
    order |= {"amount": float(row["amount"]), "quantity": int(row["quantity"])}
    instance = {"info": {"title": "Order"}, "Order": order}
    content.value = {"envelope": {"headers": source["headers"], "triples": [], "instance": instance}}
    return content
"""


def write_curation(folder):
    """The flow g: a mapping of ten properties, the same by hand, and matching and merging on email, or zip and name."""
    types = dict.fromkeys("id email city zip status name note".split(), "string") | {
        "amount": "double",
        "quantity": "integer",
        "date": "date",
    }
    sources = {key: key for key in types} | {"name": "upper-case(name)", "note": "concat(city, ': ', note)"}
    model = {
        "info": {"title": "Order"},
        "definitions": {"Order": {"properties": {key: {"datatype": kind} for key, kind in types.items()}}},
    }
    rulesets = [
        {"weight": weight, "matchRules": [{"entityPropertyPath": key}]}
        for key, weight in (("email", 10), ("zip", 5), ("name", 5))
    ]

    def step(kind, source, **options):
        options |= {
            "targetEntityType": "Order",
            "sourceQuery": f"cts.collectionQuery('{source}')",
            "collections": [kind],
        }
        return {"name": kind, "stepDefinitionType": kind, "options": options}

    steps = [
        step(
            "mapping",
            "default-ingestion",
            attachSourceDocument=False,
            properties={key: {"sourcedFrom": text} for key, text in sources.items()},
        ),
        step("custom", "default-ingestion", modulePath="/by_hand.py"),
        step("matching", "mapping", matchRulesets=rulesets, thresholds=[{"action": "merge", "score": 10}]),
        step("merging", "matching"),
    ]
    (folder / "transforms/by_hand.py").write_text(BY_HAND)
    (folder / "flows/order.entity.json").write_text(json.dumps(model))
    (folder / "flows/g.flow.json").write_text(json.dumps({"name": "g", "steps": dict(enumerate(steps, 1))}))


def peer(name, *arguments):
    return [sys.executable, peers.__file__, name, *(arguments or [INPUT])]


def load(*options):
    return [INGEST, "import", INPUT, *options]


WRAP = load(*URI, "--flow", "f", "--steps", "1")
XML = load("--uri", "/orders/{id}.xml", "--record", "order")
DUCKDB = {"DuckDB": peer("duckdb")}
SQLITE_UTILS = [str(Path(INGEST).with_name("sqlite-utils")), "insert", "out.db", "docs", INPUT, "--csv", "--pk", "id"]
MLCP = [
    INGEST,
    "import",
    "-input_file_path",
    INPUT,
    "-input_file_type",
    "delimited_text",
    "-output_uri_prefix",
    "/orders/",
]
QUIET = {"disableJobOutput": True, "provenanceGranularityLevel": "off"}
STORED = {"ours": [WRAP], "sqlite3": [peer("one_load")]}


def run(steps, flow="f", **options):
    return [INGEST, "run", flow, "--steps", steps, "--options", json.dumps({"writeStepOutput": True} | options)]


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
    Case("tiny", "rows.csv", 10, load(*URI), {"sqlite-utils": SQLITE_UTILS}, 1, ()),
    Case("bad-rows", "bad.csv", 1_000_000, WRAP, {"ingest, clean file": [*WRAP[:2], "{rows.csv}", *WRAP[3:]]}, 0.5, ()),
    Case("run", "rows.csv", 1_000_000, run("2"), {"json + sqlite3": peer("one_step")}, 1.5, ("final",), {"ours": [WRAP], "json + sqlite3": [peer("one_load")]}),
    Case("job-output", "rows.csv", 1_000_000, run("2"), {"ingest, none": run("2", **QUIET)}, 0.91, ("final",), {"ours": [WRAP], "ingest, none": [WRAP]}),
    Case("mlcp", "rows.csv", 1_000_000, [*MLCP, "-document_type", "json", "-output_uri_suffix", ".json"], {"ingest, native": load(*URI)}, 0.83),
    Case("csv-to-xml", "rows.csv", 300_000, [*MLCP, "-output_uri_suffix", ".xml"], {"csv + lxml + sqlite3": peer("csv_to_xml")}, 2),
    Case("export", "rows.csv", 1_000_000, [INGEST, "export", "-"], {"sqlite3": peer("export")}, 1.5, ("stdout",), STORED),
    Case("copy", "rows.csv", 1_000_000, [INGEST, "copy", "--to-database", "final"], {"sqlite3": peer("copy")}, 1.5, ("final",), STORED),
    Case("mapping", "rows.csv", 1_000_000, run("1", "g"), {"ingest, by hand": run("2", "g")}, 0.67, ("final",), {"ours": [WRAP], "ingest, by hand": [WRAP]}),
    Case("mastering", "people.csv", 1_000_000, run("3,4", "g"), {"ingest, a tenth": run("3,4", "g")}, 0.083, (), {"ours": [WRAP, run("1", "g")], "ingest, a tenth": [[*WRAP, "--limit", "100000"], run("1", "g")]}),
    Case("matching", "people.csv", 1_000_000, run("3", "g"), {"Splink": peer("splink")}, 1, (), {"ours": [WRAP, run("1", "g")]}),
    Case("dlt", "rows.csv", 300_000, load(*URI), {"dlt": peer("dlt")}, None, ()),
    Case("growth", "rows.csv", 10_000_000, WRAP, {"ingest, a tenth": [*WRAP[:2], "{tenth}", *WRAP[3:]]}, 0.083, ()),
    Case("add-1000", "rows.csv", 10_000_000, [*WRAP[:2], "{thousand}", *WRAP[3:]], {"ingest, empty hub": [*WRAP[:2], "{thousand}", *WRAP[3:]]}, None, (), {"ours": [WRAP]}),
    Case("wide", "wide.csv", 50_000, WRAP, DUCKDB),
    Case("large-documents", "large.jsonl", 2_000, WRAP, DUCKDB),
    Case("deep", "deep.jsonl", 200_000, WRAP, DUCKDB),
    Case("non-ascii", "foreign.csv", 300_000, WRAP, DUCKDB),
    Case("all-quoted", "quoted.csv", 300_000, WRAP, DUCKDB),
    Case("typed-parquet", "typed.parquet", 300_000, WRAP, DUCKDB),
    Case("json-array", "rows.json", 300_000, WRAP, DUCKDB),
    Case("gzip", "rows.csv.gz", 300_000, WRAP, DUCKDB),
    Case("zip", "files.zip", 50_000, WRAP, {"zipfile + sqlite3": peer("json_files")}),
    Case("xml-files", "xml-files", 50_000, load("--uri", "/orders/{id}.xml"), {"lxml + sqlite3": peer("xml_records")}),
    Case("reload", "rows.csv", 300_000, WRAP, DUCKDB, None, ("staging",), {"ours": [WRAP], "DuckDB": [peer("duckdb")]}),
    Case("sqlite-utils", "rows.csv", 300_000, load(*URI), {"sqlite-utils": SQLITE_UTILS}, None, ()),
]  # fmt: skip
