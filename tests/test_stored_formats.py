"""Hubs of every released format still open, whole. SQLite files are kept as SQL dumps."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.conftest import REPOSITORY


@pytest.mark.parametrize("version", sorted(path.name for path in (REPOSITORY / "tests/formats").iterdir()))
def test_an_older_hub_opens(cli, version, store):
    shutil.copytree(REPOSITORY / "tests/formats" / version / store, "hub")
    for dump in list((cli.root / "hub").rglob("*.sql")):
        with closing(sqlite3.connect(dump.with_suffix(".sqlite"))) as db:
            db.executescript(dump.read_text(encoding="utf-8"))
    [row] = cli.documents("staging", "--collection", "old").values()
    assert (row["uri"], row["content"]["envelope"]["instance"]) == ("/a.csv/1.json", {"id": "007", "name": "é"})
    assert [(reject["line"], reject["raw"]) for reject in cli.rejects()] == [(3, "bad")]
    assert [(event["step"], event["line"]) for event in cli.lines("trace", row["uri"])] == [("default-ingestion", 2)]
    assert len(cli.contents("jobs")) == 3
    cli.load(cli.write("a.csv", "id\nnew\n"), code=1)
    assert cli.summary("retry", "--replace")["replaced"] == 1
