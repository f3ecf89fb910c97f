"""One suite for all three stores, and what each owes to its own ecosystem."""

import json
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from tinydb import TinyDB

from ingest.delivery import delivery_of
from ingest.model import Batch, Context
from ingest.stores import Scope
from ingest.stores.hub import Hub
from ingest.stores.sqlite.writing import SqliteStore

AWKWARD = [
    *("/a", "/a/b", "/a/b/c", "/A", "a", "//a", "/a/", "/x/y", "/x", "/../../out", "..", "/", "/./a", "/CON", "/a."),
    *("/é", "/e\u0301", "/q?:*", "/back\\slash", "/" + "n" * 300, "/" + "n" * 300 + "2", "/d" * 600, "/%escaped/a"),
]


def delivery(uris, bodies, stage, collections=(), first=1):
    batch = Batch(
        "text",
        list(uris),
        [body.encode() for body in bodies],
        range(first, first + len(uris)),
        Context(list(collections)),
    )
    return delivery_of(batch, "job", stage, None, {0: "file"}, [0] * len(uris))


def put(database, *arguments):
    database.add(delivery(*arguments))
    assert list(database.contests()) == []
    return database.settle(set())


def test_a_store_matches_a_dict_through_random_commits(cli, store):
    chance, model = random.Random(store), {}
    hub = Hub("hub", store)
    hub.create()
    for stage in range(25):
        with hub:
            database = hub.open("d")
            uris = chance.sample(AWKWARD, chance.randrange(1, 9))
            bodies, collection = [f"{stage}{uri}" for uri in uris], chance.choice("xyz")
            assert put(database, uris, bodies, str(stage), collection) == len(model.keys() & uris)
            gone = chance.sample(AWKWARD, 2)
            database.remove(Scope(uris=gone))
            if chance.random() < 0.8:
                database.commit()
                model |= {uri: (body, collection) for uri, body in zip(uris, bodies)}
                model = {uri: value for uri, value in model.items() if uri not in gone}
        with hub:
            database = hub.read("d")
            found = [(d.uri, (d.content, *d.context.collections)) for d in database.documents(Scope())]
            assert found == sorted(model.items())
            for scope, keep in [
                (Scope(), lambda uri, c: True),
                (Scope(["x", "y"]), lambda uri, c: c in "xy"),
                (Scope(prefixes=["/a/", "/x"]), lambda uri, c: uri.startswith(("/a/", "/x"))),
                (Scope(["x"], ["/a"]), lambda uri, c: c == "x" and uri.startswith("/a")),
                (Scope(["z"], uris=AWKWARD[:9]), lambda uri, c: c == "z" and uri in AWKWARD[:9]),
            ]:
                expected = sorted(uri for uri, (_, c) in model.items() if keep(uri, c))
                assert (list(database.uris(scope)), database.count(scope)) == (expected, len(expected))
    assert [path.name for path in cli.root.iterdir()] == ["hub"]
    if store == "files":
        assert sum(path.is_file() for path in (cli.root / "hub/d").rglob("*")) == len(model)


def test_a_withdrawn_claim_leaves_the_holder_in_place(cli, store):
    with (hub := Hub("hub", store)).locked():
        database = hub.open("d")
        put(database, ["/a"], ["old"], "earlier")
        database.commit()
        first = database.add(delivery(["/a", "/b", "/b"], "123", "now"))
        assert [(uri, [c.number - first for c in claims]) for uri, claims in database.contests()] == [("/b", [1, 2])]
        assert database.settle({first, first + 2}) == 0
        database.commit()
        assert [d.content for d in database.documents(Scope())] == ["old", "2"]


@pytest.fixture
def loaded(cli):
    def load(store):
        cli.write("in/a.csv", "id\né😀\n")
        cli.write("in/b.bin", b"\0\xff")
        cli.load("in", "--flow", "default-ingestion", "--store", store)
        return [json.loads(line) for line in cli("list", "--json").stdout.splitlines()]

    return load


def test_any_sqlite_client_reads_the_documents_view(loaded):
    row, _ = loaded("sqlite")
    with closing(sqlite3.connect("hub/staging.sqlite")) as db:
        rows = db.execute("SELECT uri, format, content, collections, metadata FROM documents ORDER BY uri").fetchall()
    assert [*rows[0][:2], *map(json.loads, rows[0][2:])] == [
        row[k] for k in ("uri", "format", "content", "collections", "metadata")
    ]
    assert rows[1][2] == b"\0\xff"


def test_tinydb_reads_rows_shaped_like_list(loaded):
    rows = loaded("tinydb")
    with TinyDB("hub/staging.json", encoding="cp1252") as db:
        assert sorted(db.all(), key=lambda row: row["uri"]) == rows


def test_the_files_store_holds_only_documents(cli, loaded):
    row, _ = loaded("files")
    files = {
        str(p.relative_to("hub/staging")): p.read_bytes()
        for p in cli.root.relative_to(cli.root).glob("hub/staging/**/*")
        if p.is_file()
    }
    assert files.keys() == {"in/a.csv/1.json", "in/b.bin"}
    assert (json.loads(files["in/a.csv/1.json"]), files["in/b.bin"]) == (row["content"], b"\0\xff")


def test_a_hub_remembers_its_store_and_format_version(cli):
    path = cli.write("a.json", "{}")
    cli.load(path, "--store", "tinydb")
    assert "tinydb" in cli("import", path, "--store", "files", code=2).stderr
    cli.write("hub/.ingest/hub.json", {"version": 99, "store": "tinydb"})
    assert "upgrade ingest" in cli("list", code=2).stderr


@pytest.mark.parametrize("name", ["../out", "a/b", "jobs", "Jobs"])
def test_some_database_names_are_refused(cli, name):
    cli("import", cli.write("a.json", "{}"), "--database", name, code=2)


@pytest.mark.parametrize(("store", "name"), [("files", "staging/a.json"), ("tinydb", "staging.json")])
def test_other_peoples_files_in_the_hub_are_not_overwritten(cli, store, name):
    theirs = cli.write(f"hub/{name}", "mine")
    assert cli("import", cli.write("a.json", "{}"), "--store", store).exit_code == 2
    assert theirs.read_text() == "mine"


def test_a_reader_and_a_writer_may_make_a_database_at_once(cli):
    with ThreadPoolExecutor(4) as pool:
        for number in range(30):
            assert len([store.close() for store in pool.map(SqliteStore, [f"{number}.sqlite"] * 4)]) == 4


def test_large_commits_match_a_dict_in_the_store_and_its_view(cli):
    """Large enough for many packs, for entries that are merged in several steps, and for numbers that gain a digit."""
    chance, model = random.Random(1), {}
    with (hub := Hub("hub")).locked():
        database = hub.open("d")
        for stage in range(3):
            claims = {}
            for size in [1, 9000, 10, 11, 9000, 1001, 3]:
                uris = [f"/{chance.randrange(60_000)}" + chance.choice(["", "", "é", "\\", '":']) for _ in range(size)]
                bodies = [
                    chance.choice(["", "\0", "é" * 40, "x" * 20_000 * (not n % 999)]) + "." * (n % 3)
                    for n in range(size)
                ]
                first = database.add(delivery(uris, bodies, str(stage)))
                for number, (uri, body) in enumerate(zip(uris, bodies), first):
                    claims.setdefault(uri, []).append((number, body))
            repeated = {uri: [number for number, _ in own] for uri, own in claims.items() if own[1:]}
            assert {uri: [claim.number for claim in own] for uri, own in database.contests()} == repeated
            assert database.settle({number for own in repeated.values() for number in own[1:]}) == len(
                claims.keys() & model
            )
            model |= {uri: own[0][1] for uri, own in claims.items()}
            assert database.remove(Scope(prefixes=[f"/{stage + 1}1"])) > 0
            model = {uri: body for uri, body in model.items() if not uri.startswith(f"/{stage + 1}1")}
            database.commit()
            assert [(d.uri, d.content) for d in database.documents(Scope())] == sorted(model.items())
            for prefix in ("/", "/5"):
                batches = database.batches(Scope(prefixes=None if prefix == "/" else [prefix]))
                found = sorted(pair for batch in batches for pair in zip(batch.uris, batch.contents()))
                assert found == sorted(pair for pair in model.items() if pair[0].startswith(prefix))
    with closing(sqlite3.connect("hub/d.sqlite")) as db:
        assert dict(db.execute("SELECT uri, content FROM documents")) == model
        plan = db.execute("EXPLAIN QUERY PLAN SELECT content FROM documents WHERE uri = '/1'").fetchall()
        assert "SCAN" not in str(plan)


def test_a_client_that_opens_a_new_database_too_early_sees_its_first_commit(cli):
    with (hub := Hub("hub")).locked():
        put(hub.open("d"), ["/a"], ["1"], "now")
        with closing(sqlite3.connect("hub/d.sqlite")) as early:
            assert early.execute("SELECT count(*) FROM sqlite_master").fetchall() == [(0,)]
            hub.open("d").commit()
            assert early.execute("SELECT uri, content FROM documents").fetchall() == [("/a", "1")]


def test_two_writers_that_both_start_a_database_lose_nothing(cli):
    Hub("hub").create()
    with Hub("hub") as one, Hub("hub") as other:
        for uri, database in {"/a": one.open("d"), "/b": other.open("d")}.items():
            put(database, [uri], ["1"], uri)
            database.commit()
    assert list(cli.contents("d")) == ["/a", "/b"]


def test_metadata_that_python_finds_equal_stays_apart(cli, store):
    cli.module("t", "def transform(c, context):\n    context.metadata['n'] = c.value\n    return c")
    cli.load(cli.write("a.jsonl", "1\ntrue\n1.0\n"), "--transform-module", "transforms/t.py", "--store", store)
    cli("copy", "--to-database", "final", code=0)
    assert [str(row["metadata"]["n"]) for row in cli.documents("final").values()] == ["1", "True", "1.0"]
