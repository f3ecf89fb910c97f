import json
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY, counts


def test_a_walk_leaves_out_hidden_files_litter_and_the_hub(cli):
    for name in ("a.json", "sub/b.json", "_c.json", ".hidden.json", ".git/d.json", "__MACOSX/e.json", "Thumbs.db"):
        cli.write(name, "{}")
    (cli.root / "sub/loop").symlink_to(cli.root)
    for _ in range(2):
        assert cli.load(".", "sub", "a.json", "--store", "files")["read"] == 3
    assert list(cli.contents()) == ["/_c.json", "/a.json", "/sub/b.json"]


def test_globs(cli):
    for name in ("a/x.json", "a/b/y.json", "a/b/z.txt", "[odd].json"):
        cli.write(name, "{}")
    cli.load("a/**/*.json", "[odd].json")
    assert list(cli.contents()) == ["/[odd].json", "/a/b/y.json", "/a/x.json"]


@pytest.mark.parametrize("path", ["nothing.csv", "*.nothing", "empty"])
def test_no_matching_input_is_an_error_that_names_the_path(cli, path):
    (cli.root / "empty").mkdir()
    assert path in cli("import", cli.write("a.csv", "a\n1\n"), path, code=2).stderr
    assert not (cli.root / "hub").exists()


def test_uris_outside_the_hubs_parent_are_absolute(cli):
    path = cli.write("a.json", "{}")
    cli.load(path, "--hub", "deep/hub")
    assert cli("list", "--hub", "deep/hub").stdout == f"{path}\n"


def test_file_names_that_are_not_text(cli):
    cli.write("in/caf\udce9\n.csv", "a\n1\n")
    cli.load("in")
    assert list(cli.contents()) == ["/in/caf%E9%0A.csv/1.json"]


@pytest.mark.parametrize(
    ("name", "text", "template", "uri"),
    [
        ("a.csv", "order id,b\n007,x y\n", "/{order id}/{b}.json", "/007/x y.json"),
        ("a.jsonl", '{"id":1.50,"a":{"b":[0,"é"]}}', "/{id}/{/a/b/1}", "/1.50/é"),
        ("a.xml", '<o xmlns="urn:x" n="7"><id> 1 </id><a><b c="d"/></a></o>', "/{@n}/{id}/{/a/b/@c}", "/7/1/d"),
    ],
)
def test_uri_templates(cli, name, text, template, uri):
    cli.load(cli.write(name, text), "--uri", template, "--collections", "a, b")
    assert {u: row["collections"] for u, row in cli.documents().items()} == {uri: ["a", "b"]}


def test_a_record_without_its_uri_field_is_rejected(cli):
    path = cli.write("a.jsonl", '{"id":1}\n{"x":1}\n{"id":null}\n{"id":" "}\n{"id":{}}\n[1]\n{"id":"a\\nb"}\n')
    assert counts(cli.load(path, "--uri", "/{id}", code=1)) == (1, 0, 6)


@pytest.mark.parametrize(
    ("policy", "value", "expected"), [("reject", "a", (2, 1, 1)), ("first", "a", (2, 2, 0)), ("last", "c", (3, 1, 0))]
)
@pytest.mark.parametrize("seconds", [0, 1])
def test_repeated_uris(cli, store, policy, value, expected, seconds, monkeypatch):
    monkeypatch.setattr("ingest.engine.writer.COMMIT_SECONDS", seconds)
    path = cli.write("a.csv", "id,v\n1,a\n2,b\n1,a\n1,c\n")
    options = ["--uri", "/{id}", "--on-duplicate", policy, "--store", store, "--piece-size", 4, "--workers", 1]
    summary = cli.load(path, *options, code=int(policy == "reject"))
    assert counts(summary) == expected
    assert summary["written"] - summary["replaced"] == 2
    assert cli.contents()["/1"]["v"] == value
    if policy == "reject":
        [reject] = cli.rejects()
        assert (reject["line"], reject["raw"], reject["uri"]) == (5, "1,c", "/1")
        assert "a.csv:2" in reject["reason"]


def test_a_later_job_replaces_and_a_rerun_adds_nothing(cli, store):
    path = cli.write("a.csv", "id,v\n1,a\n2,b\n")
    assert cli.load(path, "--uri", "/{id}", "--store", store, "--collections", "old")["replaced"] == 0
    summary = cli.load(cli.write("a.csv", "id,v\n2,c\n3,d\n3,e\n"), "--uri", "/{id}", code=1)
    assert (summary["written"], summary["replaced"]) == (2, 1)
    assert [row["v"] for row in cli.values()] == ["a", "c", "d"]
    assert cli("list", "--collection", "old").stdout == "/1\n"
    assert cli("count", "--collection", "old").stdout == "1\n"


def test_tomorrows_file_does_not_overwrite_todays_by_row_number(cli, store):
    path = cli.write("a.csv", "v\na\nb\nc\n")
    cli.load(path, "--store", store)
    assert cli.load(path)["replaced"] == 3
    cli.write("a.csv", "v\nx\n")
    message = cli("import", path, code=1).stderr
    assert "--uri" in message and "--replace" in message
    assert len(cli.values()) == 3
    cli("import", path, "--dry-run", code=1)
    assert "would remove the leftovers" in cli("import", path, "--dry-run", "--replace", code=0).stderr
    assert "the old version stays" in cli("import", cli.write("a.csv", ""), "--replace").stderr
    assert "removed 2 " in cli("import", cli.write("a.csv", "v\nx\n"), "--replace", code=0).stderr
    assert cli.values() == [{"v": "x"}]
    cli.load(path)


@pytest.mark.parametrize(
    ("name", "text", "first", "second", "count"),
    [
        ("a.json", '{"orders": [1, 2, 3], "people": [4, 5]}', ["--record", "/orders"], ["--record", "/people"], 2),
        ("a.json", '[{"items": [1]}, {}]', [], ["--record", "/0/items"], 1),
        ("a.xml", "<shop><order/><order/><person/></shop>", ["--record", "order"], ["--record", "person"], 1),
        ("a.csv", "a,b\nc,d\n1,2\n", [], ["--skip-rows", 1], 1),
        ("a.csv", "a,b\nc,d\n1,2\n", ["--no-header"], [], 2),
        ("a.csv", 'id,n\n1,"x\nmore,y"\n3,z\n', ["--no-quotes"], [], 2),
        ("a.csv", "id;n\n1;x\n;\n2;y\n", ["--delimiter", ","], [], 2),
        ("a.json", "[1,2]", [], ["--format", "jsonl"], 1),
    ],
)
def test_other_records_of_the_same_file_do_not_overwrite_by_number(cli, name, text, first, second, count):
    path = cli.write(name, text)
    cli.load(path, *first)
    before = cli.contents()
    assert "read with other options" in cli("import", path, *second, code=1).stderr
    assert cli.contents() == before
    assert cli.load(path, *first)["replaced"] == len(before)
    cli.load(path, *second, "--replace")
    assert len(cli.contents()) == cli.load(path, *second)["replaced"] == count


@pytest.mark.parametrize("option", ["-output_uri_prefix", "-output_uri_suffix"])
def test_two_kinds_of_record_of_one_file_stay_apart_under_their_own_uris(cli, option):
    def load(*more):
        for kind in ("order", "person"):
            options = ["-input_file_type", "aggregates", "-aggregate_record_element", kind, option, kind]
            cli("import", "-input_file_path", "a.xml", *options, *more, code=0)
        return sorted(cli.values())

    cli.write("a.xml", "<shop><order/><order/><person/></shop>")
    assert load() == load() == ["<order/>", "<order/>", "<person/>"]
    cli.write("a.xml", "<shop><order/><person/><person/></shop>")
    assert load("--replace") == ["<order/>", "<person/>", "<person/>"]


def test_files_of_two_folders_do_not_share_generated_uris(cli):
    def load(folder, *more, code):
        options = ["-input_file_type", "delimited_text", "-document_type", "json", "-generate_uri"]
        cli("import", "-input_file_path", folder, *options, "-output_uri_replace", ".*/,'/x/'", *more, code=code)
        return [row["v"] for row in cli.values()]

    cli.write("a/f.csv", "v\n1\n2\n")
    cli.write("b/f.csv", "v\n9\n")
    assert load("a", code=0) == load("b", code=1) == ["1", "2"]
    assert load("b", "--replace", code=0) == load("b", code=0) == load("a", code=1) == ["9"]


@pytest.mark.parametrize("first", [[], ["--replace"]])
def test_an_older_job_does_not_write_into_a_later_version(cli, store, first):
    path = cli.write("a.csv", "id,n\n1,x\n2,y,y\n3,z\n")
    cli.load(path, "--stop-on-error", "--job-id", "one", "--store", store, *first, code=1)
    cli.load(path, "--no-header", "--replace", code=1)
    later = cli.contents()
    assert "a later import" in cli("resume", "one", code=1).stderr
    cli.write("a.csv", "id,n\n1,x\n2,y\n3,z\n")
    assert "a later import" in cli("retry", "one", code=1).stderr
    assert cli.contents() == later


def test_retry_finishes_a_replacement_of_which_nothing_had_loaded(cli):
    cli.load(cli.write("a.csv", "v\na\nb\nc\n"))
    module = cli.module("t", "def transform(content, _):\n    raise ValueError")
    cli.load(cli.write("a.csv", "v\nx\ny\n"), "--replace", "--transform-module", module, code=1)
    cli.module("t", "def transform(content, _):\n    return content")
    cli("retry", code=0)
    assert cli.values() == [{"v": "x"}, {"v": "y"}]


def test_a_file_loads_whole_beside_its_records(cli):
    path = cli.write("a.json", '{"orders": [1, 2]}')
    cli.load(path, "--record", "/orders")
    cli.load(path)
    assert list(cli.contents()) == ["/a.json", "/a.json/1.json", "/a.json/2.json"]


def test_options_that_keep_the_numbers_need_no_replace(cli):
    path = cli.write("a.csv", ",Sales,,\nid,a,b,c\nA,1,2,3\nC,1,2,3\n")
    cli.load(path)
    assert cli.load(path, "--skip-rows", 1, "--types", "a=number", "--record", "x")["replaced"] == 2
    assert cli.load(path)["replaced"] == 2


def test_numbered_uris_are_guarded_after_a_module_moves_them(cli):
    module = cli.module("t", "def transform(content, _):\n    content.uri = '/moved' + content.uri\n    return content")
    cli.load(cli.write("a.csv", "v\na\n"), "--transform-module", module)
    cli.load(cli.write("a.csv", "v\nb\n"), "--transform-module", module, code=1)
    assert cli.contents() == {"/moved/a.csv/1.json": {"v": "a"}}


def test_limit_counts_records_across_files(cli):
    cli.write("in/a.csv", "v\n1\n2\n")
    cli.write("in/b.csv", "v\n3\n4\n")
    cli.write("in/c.csv", "v\n5\n")
    assert cli.load("in", "--limit", 3)["read"] == 3
    assert [row["v"] for row in cli.values()] == ["1", "2", "3"]


def test_a_dry_run_shows_documents_and_writes_nothing(cli):
    result = cli("import", cli.write("a.csv", "v,w\nfirst,1\nbad\n"), "--dry-run", code=1)
    assert "/a.csv/1.json" in result.stdout and '"first"' in result.stdout and "a.csv:3" in result.stderr
    assert [path.name for path in cli.root.iterdir()] == ["a.csv"]


def test_each_job_has_a_job_document(cli):
    cli.module("fail", "def main(content, options):\n    return content if content.uri.endswith('1.json') else 1 / 0")
    cli.flow("ingest", "fail")
    summary = cli.load(cli.write("a.csv", "v\n1\n2\n"), "--flow", "f", code=1)
    job = json.loads(cli("get", f"/jobs/{summary['jobId']}.json", "--database", "data-hub-JOBS").stdout)["job"]
    assert (job["flow"], job["jobStatus"], job["lastCompletedStep"]) == ("f", "finished_with_errors", "2")
    step = job["stepResponses"]["2"]
    assert (step["status"], step["totalEvents"], step["failedEvents"]) == ("completed with errors step 2", 2, 1)
    assert "ZeroDivisionError" in step["stepOutput"][0]
    assert summary["jobId"] in cli("jobs").stdout
    assert "completed with errors" in cli("jobs", summary["jobId"][:8]).stdout


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_one_large_file_is_spread_over_the_workers(cli, method):
    source = "import os, time\ndef transform(c, context):\n    time.sleep(0.0003)\n    context.collections.append(str(os.getpid()))\n    return c"
    path = cli.write("a.csv", "n,pad\n" + "".join(f"{n},{'x' * 50}\n" for n in range(1, 6001)))
    options = ["--transform-module", cli.module("t", source), "--workers", 2]
    assert cli.process("import", path, *options, env={"INGEST_START_METHOD": method}).returncode == 0
    documents = cli.documents()
    assert len({row["collections"][0] for row in documents.values()}) == 2
    assert {uri: row["content"]["n"] for uri, row in documents.items()} == {
        f"/a.csv/{n}.json": str(n) for n in range(1, 6001)
    }


def test_a_tiny_import_starts_no_pool_and_loads_no_heavy_library(cli):
    line = [sys.executable, "-X", "importtime", "-m", "ingest", "import", cli.write("a.csv", "a\né\n")]
    result = subprocess.run([*line, "--flow", "default-ingestion"], capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip().partition(".")[0] for row in result.stderr.splitlines()}
    assert "msgspec" in loaded
    assert not loaded & {"pyarrow", "lxml", "tqdm", "chardet", "tinydb", "watchdog", "multiprocessing"}


def test_the_worked_example(cli):
    assert cli.load(REPOSITORY / "samples", "--project", REPOSITORY, "--hub", "hub", "--flow", "orders")["loaded"] == 9
    assert cli.contents("final")["/orders/3001.json"]["envelope"]["instance"]["total"] == 657
    assert cli("count", "--database", "final", "--collection", "large-order").stdout == "5\n"


def test_marklogics_example_inputs(cli, store, outside):
    folders = [outside / "reference-entity-model/input" / name for name in ("json", "xml", "zipCodes")]
    rows = len((folders[2] / "zipCodes.csv").read_text().splitlines()) - 1
    assert counts(cli.load(*folders, "--store", store)) == (6 + 5 + 2 * rows, 0, 0)
    assert '"zip":"00601"' in cli("get", f"{folders[2]}/zipCodes.csv/1.json").stdout
    assert cli.load(outside / "dh-5-example/input.zip", "--database", "orders")["loaded"] > 1600


def test_very_many_repeats_are_judged_across_early_commits(cli):
    path = cli.write("a.csv", "id,n\n" + "".join(f"{n % 3},{n}\n" for n in range(120_000)))
    summary = cli.load(path, "--uri", "/{id}", "--on-duplicate", "last", "--piece-size", 100_000)
    assert (summary["replaced"], [row["n"] for row in cli.values()]) == (119_997, ["119997", "119998", "119999"])
