"""Makes the benchmark's input. Seeded, and kept between runs."""

import csv
import functools
import gzip
import json
import random
import zipfile
from itertools import islice
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq

WORDS = [
    "anchor",
    "bolt",
    "canvas",
    "dowel",
    "epoxy",
    "flange",
    "gasket",
    "hinge",
    "ingot",
    "joist",
    "keel",
    "latch",
    "mallet",
    "nozzle",
    "oakum",
    "pulley",
]
FOREIGN = ["Москва", "東京", "Αθήνα", "München", "서울", "القاهرة", "Łódź", "北京", "São", "Київ", "ירושלים", "กรุงเทพ"]


def rows(count, words=WORDS):
    """Ten columns with a random key. One note in ten holds a comma, one in fifty a line break and quotes."""
    chance = random.Random(count)
    for n in range(count):
        note = " ".join(chance.choices(words, k=5)) + (',\n"rush"' if n % 50 == 0 else ", boxed" if n % 10 == 0 else "")
        yield {
            "id": f"{chance.getrandbits(64):016x}",
            "name": " ".join(chance.choices(words, k=2)),
            "email": f"buyer{n}@example.com",
            "city": chance.choice(words),
            "zip": f"{chance.randrange(100_000):05}",
            "amount": f"{chance.random() * 1000:.2f}",
            "quantity": str(chance.randrange(1, 50)),
            "date": f"2026-{chance.randrange(1, 13):02}-{chance.randrange(1, 29):02}",
            "status": chance.choice(["open", "paid", "shipped"]),
            "note": note,
        }


def people(count):
    """One in ten has the email of the one before."""
    for n, row in enumerate(rows(count)):
        yield row | {"email": f"buyer{n - (n % 10 == 1)}@example.com"}


def wide(count):
    chance = random.Random(count)
    for row in rows(count):
        yield row | {f"c{n}": str(chance.randrange(10_000)) for n in range(190)}


def large(count):
    for row in rows(count):
        yield row | {"items": [{"n": n, "text": row["note"] * 2} for n in range(1100)]}


def deep(count):
    for row in rows(count):
        value = {"note": row["note"]}
        for level in range(20):
            value = {"level": level, "inner": [value]}
        yield {"id": row["id"], "tree": value}


def typed(count):
    for row in rows(count):
        more = {"amount": float(row["amount"]), "quantity": int(row["quantity"]), "tags": row["name"].split()}
        yield row | more | {"address": {"city": row["city"], "zip": row["zip"]}}


def write_csv(path, records, quoting=csv.QUOTE_MINIMAL, bad_every=0, opener=open):
    with opener(path, "wt", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=quoting)
        for n, record in enumerate(records):
            if not n:
                writer.writerow(record)
            writer.writerow([*record.values(), *["extra"] * bool(bad_every and n % bad_every == 7)])


def write_gzip(path, records):
    write_csv(path, records, opener=functools.partial(gzip.open, compresslevel=4))


def write_zip(path, records):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for record in records:
            archive.writestr(f"{record['id']}.json", json.dumps(record))


def write_jsonl(path, records):
    with open(path, "w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def write_array(path, records):
    with open(path, "w") as file:
        file.writelines((",\n" if n else "[\n") + json.dumps(record) for n, record in enumerate(records))
        file.write("\n]\n")


def write_parquet(path, records):
    chunks = iter(lambda: list(islice(records, 100_000)), [])
    pq.write_table(pa.concat_tables(map(pa.Table.from_pylist, chunks)), path)


def element(record):
    return "<order>" + "".join(f"<{key}>{escape(value)}</{key}>" for key, value in record.items()) + "</order>"


def write_xml(path, records):
    with open(path, "w") as file:
        file.write("<orders>\n")
        file.writelines(element(record) + "\n" for record in records)
        file.write("</orders>\n")


def write_folder(path, records, suffix="json", text=json.dumps):
    path.mkdir()
    for record in records:
        (path / f"{record['id']}.{suffix}").write_text(text(record))


INPUTS = {
    "rows.csv": (write_csv, rows),
    "bad.csv": (lambda path, records: write_csv(path, records, bad_every=100), rows),
    "quoted.csv": (lambda path, records: write_csv(path, records, csv.QUOTE_ALL), rows),
    "foreign.csv": (write_csv, lambda count: rows(count, FOREIGN)),
    "people.csv": (write_csv, people),
    "wide.csv": (write_csv, wide),
    "rows.csv.gz": (write_gzip, rows),
    "rows.jsonl": (write_jsonl, rows),
    "large.jsonl": (write_jsonl, large),
    "deep.jsonl": (write_jsonl, deep),
    "rows.json": (write_array, rows),
    "rows.parquet": (write_parquet, rows),
    "typed.parquet": (write_parquet, typed),
    "rows.xml": (write_xml, rows),
    "files.zip": (write_zip, rows),
    "json-files": (write_folder, rows),
    "xml-files": (lambda path, records: write_folder(path, records, "xml", element), rows),
}


def make(folder, name, count):
    path = folder / f"{count}-{name}"
    if not path.exists():
        write, records = INPUTS[name]
        write(unfinished := folder / f"unfinished-{random.random()}", records(count))
        unfinished.rename(path)
    return path
