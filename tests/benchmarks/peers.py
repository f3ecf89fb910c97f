"""What ingest is compared with: `python peers.py NAME INPUT`, in an empty folder.

Each writes `docs(uri PRIMARY KEY, doc)` and imports only what it needs.
"""

import os
import sys

HEADERS = {"source": "benchmark"}


def envelope(instance):
    return {"envelope": {"headers": HEADERS, "triples": [], "instance": instance, "attachments": None}}


def table(name="staging"):
    import sqlite3

    db = sqlite3.connect(f"{name}.sqlite")
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA cache_size=-200000")
    db.execute("CREATE TABLE IF NOT EXISTS docs(uri TEXT PRIMARY KEY, doc TEXT)")
    return db


def insert(pairs, name="staging"):
    with (db := table(name)):
        db.executemany("INSERT OR REPLACE INTO docs VALUES (?, ?)", pairs)
    db.close()


def csv_rows(path):
    import csv

    with open(path, newline="", encoding="utf-8") as file:
        yield from csv.DictReader(file)


def duckdb(path):
    import duckdb

    uri, instance = "'/orders/' || id || '.json'", "t"
    if os.path.isdir(path):
        source, uri, instance = f"read_text('{path}/*')", "'/orders/' || (content ->> 'id') || '.json'", "content::JSON"
    elif ".csv" in path:
        source = f"read_csv('{path}', all_varchar = true)"
    elif path.endswith(".parquet"):
        source = f"read_parquet('{path}')"
    else:
        source, uri, instance = f"read_json_objects('{path}')", "'/orders/' || (json ->> 'id') || '.json'", "json"
    wrapped = f"{{'envelope': {{'headers': {HEADERS}, 'triples': [], 'instance': {instance}, 'attachments': NULL}}}}"
    with duckdb.connect("staging.duckdb") as db:
        db.execute("CREATE TABLE IF NOT EXISTS docs(uri VARCHAR PRIMARY KEY, doc JSON)")
        db.execute(f"INSERT OR REPLACE INTO docs SELECT {uri}, to_json({wrapped}) FROM {source} t")


def json_files(path):
    import json

    def texts():
        if os.path.isdir(path):
            for entry in os.scandir(path):
                with open(entry, "rb") as file:
                    yield file.read()
        else:
            import zipfile

            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.infolist())

    insert((f"/orders/{row['id']}.json", json.dumps(envelope(row))) for row in map(json.loads, texts()))


def xml_records(path):
    from lxml import etree

    def elements():
        if os.path.isdir(path):
            yield from (etree.parse(entry.path).getroot() for entry in os.scandir(path))
            return
        for _, element in etree.iterparse(path, tag="order"):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]

    insert(
        (f"/orders/{e.findtext('id')}.xml", etree.tostring(e, encoding="unicode", with_tail=False)) for e in elements()
    )


def two_steps(path):
    import json
    from itertools import islice

    staging, final, rows = table(), table("final"), csv_rows(path)
    while chunk := list(islice(rows, 10_000)):
        raw, done = [], []
        for row in chunk:
            uri, document = f"/orders/{row['id']}.json", envelope(row)
            raw.append((uri, json.dumps(document)))
            row["total"] = round(float(row["amount"]) * int(row["quantity"]), 2)
            row["size"] = "large" if row["total"] > 10_000 else "small"
            done.append((uri, json.dumps(document)))
        staging.executemany("INSERT OR REPLACE INTO docs VALUES (?, ?)", raw)
        final.executemany("INSERT OR REPLACE INTO docs VALUES (?, ?)", done)
    for db in (staging, final):
        db.commit()
        db.close()


def one_load(path):
    import json

    insert((f"/orders/{row['id']}.json", json.dumps(envelope(row))) for row in csv_rows(path))


def one_step(_):
    import json

    def totalled(text):
        document = json.loads(text)
        row = document["envelope"]["instance"]
        row["total"] = round(float(row["amount"]) * int(row["quantity"]), 2)
        return json.dumps(document)

    insert(((uri, totalled(text)) for uri, text in table().execute("SELECT uri, doc FROM docs")), "final")


def csv_to_xml(path):
    from lxml import etree

    def text(row):
        root = etree.Element("root")
        for key, value in row.items():
            etree.SubElement(root, key).text = value
        return etree.tostring(root, encoding="unicode")

    insert((f"/orders/{row['id']}.xml", text(row)) for row in csv_rows(path))


def export(_):
    sys.stdout.writelines(text + "\n" for (text,) in table().execute("SELECT doc FROM docs"))


def copy(_):
    insert(table().execute("SELECT uri, doc FROM docs"), "final")


def dlt(path):
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt
    import pyarrow.csv

    pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination="duckdb")
    rows = pyarrow.csv.open_csv(path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))
    pipeline.run(iter(rows), table_name="docs", write_disposition="merge", primary_key="id")


def splink(path):
    import duckdb
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    rules = [block_on("email"), block_on("zip", "name")]
    settings = SettingsCreator("dedupe_only", blocking_rules_to_generate_predictions=rules, unique_id_column_name="id")
    db = duckdb.connect()
    db.execute(f"CREATE TABLE people AS FROM read_csv('{path}', all_varchar = true)")
    linker = Linker(DuckDBAPI(db).register("people"), settings)
    linker.clustering.cluster_pairwise_predictions_at_threshold(linker.inference.deterministic_link())


def tinydb(path):
    from tinydb import TinyDB

    with TinyDB("staging.json") as db:
        db.insert_multiple({"uri": f"/orders/{row['id']}.json", "content": row} for row in csv_rows(path))


def files(path):
    import json

    os.makedirs("staging/orders")
    for row in csv_rows(path):
        with open(f"staging/orders/{row['id']}.json", "w") as file:
            file.write(json.dumps(row))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
