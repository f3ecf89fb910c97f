"""Hubs of every released format still open, whole. SQLite files are kept as SQL dumps."""

import json
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from ingest.readers import stored
from ingest.readers.records import Cut
from tests.conftest import REPOSITORY


def restore(cli, version, store, more=""):
    shutil.copytree(REPOSITORY / "tests/formats" / version / store, "hub")
    for dump in list((cli.root / "hub").rglob("*.sql")):
        with closing(sqlite3.connect(dump.with_suffix(".sqlite"))) as db:
            db.executescript(dump.read_text(encoding="utf-8") + more * (dump.stem == "staging"))


@pytest.mark.parametrize("version", sorted(path.name for path in (REPOSITORY / "tests/formats").iterdir()))
def test_an_older_hub_opens(cli, version, store):
    restore(cli, version, store)
    [row] = cli.documents("staging", "--collection", "old").values()
    assert (row["uri"], row["content"]["envelope"]["instance"]) == ("/a.csv/1.json", {"id": "007", "name": "é"})
    assert [(reject["line"], reject["raw"]) for reject in cli.rejects()] == [(3, "bad")]
    assert [(event["step"], event["line"]) for event in cli.lines("trace", row["uri"])] == [("default-ingestion", 2)]
    assert len(cli.contents("jobs")) == 3
    cli.load(cli.write("a.csv", "id\nnew\n"), code=1)
    assert cli.summary("retry", "--replace")["replaced"] == 1


MORE_OF_FORMAT_1 = """
INSERT INTO batches SELECT 2, 2, 5000, 0, 's', 'text', '', '', '[]', '{}', '[]', 0, NULL, job, NULL, files, shape FROM batches;
INSERT INTO batches SELECT 5001, 5001, 5002, 2, 's', 'binary', '', '', '[]', '{}', '[]', 0, NULL, job, NULL, files, shape FROM batches WHERE id = 1;
WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
INSERT INTO bodies SELECT i, 2, i, i, '/t/' || i, 'é' || char(0) || i FROM n WHERE i % 3 AND i NOT BETWEEN 1000 AND 3000;
INSERT INTO bodies VALUES (5001, 5001, 1, 0, '/b/empty', x''), (5002, 5001, 2, 0, '/b/bytes', x'00ff');
INSERT INTO uris SELECT uri, id FROM bodies WHERE id > 1;
UPDATE batches SET live = (SELECT count(*) FROM bodies WHERE batch = batches.id);
UPDATE totals SET documents = (SELECT count(*) FROM bodies);
"""


def test_format_1_is_migrated_whole_with_the_gaps_that_replaced_documents_left(cli):
    restore(cli, "1", "sqlite", MORE_OF_FORMAT_1)

    def view():
        with closing(sqlite3.connect("hub/staging.sqlite")) as db:
            return db.execute("SELECT * FROM documents ORDER BY uri").fetchall()

    before = view()
    assert list(cli.contents()) == [row[0] for row in before]
    assert (view(), json.loads((cli.root / "hub/.ingest/hub.json").read_text())["version"]) == (before, 2)
    assert cli.load(cli.write("a.jsonl", '{"n": 4}\n{"n": 6}\n'), "--uri", "/t/{n}")["replaced"] == 1
    assert (len(view()), cli.contents()["/t/5"]) == (len(before) + 1, "é\x005")


def test_a_snapshot_of_format_1_is_read():
    data = msgspec.msgpack.encode([("json", "", "", "foreign", b"{}", ["/a"], ['"é"'])])
    assert [batch.contents() for batch in stored.unpack(Cut(data, 1, 0), 1)] == [['"é"']]


def test_a_file_whose_records_format_1_numbered_otherwise_is_another_version(cli):
    """Format 1 took group labels for the header, as --skip-rows 0 does."""
    path = cli.write("a.csv", ",Sales,,\nid,a,b,c\nA,1,2,3\nB,1\nC,1,2,3\n")
    cli.load(path, "--skip-rows", 0, code=1)
    with closing(sqlite3.connect("hub/jobs.sqlite")) as db, db:
        assert db.execute(
            "UPDATE jobs SET job = replace(job, '\"skipRows\":0', '') WHERE instr(job, 'skipRows')"
        ).rowcount
        # It kept a file's hash alone.
        [digest] = db.execute("SELECT digest FROM versions").fetchone()
        db.execute("UPDATE versions SET digest = ?", [digest.split()[0]])
        db.execute(
            "UPDATE source_pages SET progress = replace(progress, ?, ?)", [json.dumps(digest)[1:-1], digest.split()[0]]
        )
    before = cli.contents()
    assert "numbers have moved" in cli("retry", code=1).stderr
    assert "another version" in cli("import", path, code=1).stderr
    assert cli.contents() == before
    cli.load(path, "--replace", code=1)
    assert [row["id"] for row in cli.values()] == ["A", "C"]
