"""Batch flows: a test for each property of a step or flow."""

import json
import os
import shutil
import signal
import zipfile

import pytest
from lxml import etree

from tests.conftest import counts, wait_for

SAME = "def main(content, options):\n    return content"
FAILS = "def main(content, options):\n    assert content.value['n'] not in options.get('bad', [])\n    return content"
RAW = "cts.collectionQuery('raw')"


def seed(cli, count=5, *more):
    rows = "".join(json.dumps({"n": n}) + "\n" for n in range(1, count + 1))
    cli.load(cli.write("seed.jsonl", rows), "--uri", "/{n}", "--collections", "raw", *more)


def custom(cli, source=SAME, name="s", top=None, **options):
    cli.module(name, source)
    step = {"name": name, "stepDefinitionType": "custom", "modulePath": f"/{name}.py"}
    return step | {"options": {"sourceQuery": RAW, **options}} | (top or {})


def run(cli, *arguments, code=0):
    return json.loads(cli("run", "f", "--json", *arguments, code=code).stdout)


def batches(cli):
    return [row["batch"] for row in cli.contents("jobs", "--collection", "Batch").values()]


def test_steps_select_their_own_input_and_may_write_where_they_read(cli, store):
    seed(cli, 450, "--store", store)
    ahead = "def main(c, o):\n    c.uri = f\"/{c.value['n'] + 1}\"\n    return c"
    cli.flow(
        custom(cli, ahead, targetDatabase="staging", collections=["raw", "moved"]),
        custom(cli, name="t", sourceQuery="cts.collectionQuery('moved')"),
    )
    reply = run(cli)
    assert (reply["jobStatus"], reply["lastCompletedStep"]) == ("finished", "2")
    assert [(s["totalEvents"], s["successfulBatches"], s["status"]) for s in reply["stepResponses"].values()] == [
        (450, 5, "completed step 1"),
        (450, 5, "completed step 2"),
    ]
    assert cli.contents("final") == {f"/{n + 1}": {"n": n} for n in range(1, 451)}


def test_an_ingestion_step_reads_its_input_file_path(cli):
    cli.write("in/sub/a.csv", "v\n1\n2\n")
    cli.write("in/b.json", "{}")

    def step(kind, **more):
        return {
            "name": kind,
            "stepDefinitionType": "ingestion",
            "fileLocations": {"inputFilePath": "in", "inputFileType": kind, **more},
        }

    cli.flow(step("json"), step("csv", outputURIReplacement=".*/in,'/x'"))
    for _ in range(2):
        assert "left out 1 file not of type json" in cli("run", "f", code=0).stderr
    *rows, bare = cli.contents().items()
    assert bare[0] == "b.json" and [uri[:7] for uri, _ in rows] == ["/x/sub/"] * 2
    assert rows[0][1]["envelope"]["headers"] == {"createdUsingFile": str(cli.root / "in/sub/a.csv")}
    assert batches(cli) == []


DOCUMENTS = {
    "/a/1.json": '{"k": "Open", "n": 5, "deep": [{"d": "2026-01-05"}]}',
    "/a/b/2.json": '{"k": ["open", "x"], "n": "10", "t": true}',
    "/c/3.xml": '<o xmlns:p="urn:p"><k>shut</k><p:n>7</p:n></o>',
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('cts.collectionQuery(["c1", "c3"]);', "13"),
        ("cts.collectionQuery([])", ""),
        ("cts.documentQuery('/c/3.xml')", "3"),
        ("cts.directoryQuery('/a/')", "1"),
        ("cts.directoryQuery(['/a/'], 'infinity')", "12"),
        ("cts.trueQuery()", "123"),
        ("cts.notQuery(cts.collectionQuery('c1'))", "23"),
        ("cts.andQuery([cts.collectionQuery('all'), cts.collectionQuery('c2')])", "2"),
        ("cts.orQuery([cts.collectionQuery('c1'), cts.directoryQuery('/c/')])", "13"),
        ("cts.andNotQuery(cts.trueQuery(), cts.jsonPropertyValueQuery('t', true))", "13"),
        ("cts.jsonPropertyValueQuery('k', 'open')", "12"),
        ("cts.jsonPropertyValueQuery('k', 'open', ['exact'])", "2"),
        ("cts.jsonPropertyValueQuery('k', 'Open')", "1"),
        ("cts.jsonPropertyValueQuery('n', [5, 10])", "1"),
        ("cts.elementValueQuery(xs.QName('k'), 'shut')", "3"),
        ("cts.jsonPropertyRangeQuery('n', '>', 5)", "2"),
        ("cts.jsonPropertyRangeQuery('d', '>=', xs.date('2026-01-05'))", "1"),
        ("cts.elementRangeQuery(fn.QName('urn:p', 'n'), '<', 7.5)", "3"),
        ("cts.uris(null, null, cts.collectionQuery('c2'))", "2"),
    ],
)
def test_queries(cli, query, expected):
    for number, (uri, text) in enumerate(DOCUMENTS.items(), 1):
        cli.load("-", "--uri", uri, "--collections", f"all,c{number}", input=text)
    uris = [list(DOCUMENTS)[int(number) - 1] for number in expected]
    assert cli("list", "--query", query, code=0).stdout.split() == uris
    assert cli("count", "--query", query).stdout == f"{len(uris)}\n"
    cli.flow(custom(cli, sourceQuery=query))
    assert ("selects nothing" in cli("run", "f", code=0).stderr) == (not uris)
    assert list(cli.contents("final")) == uris


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("cts.wordQuery('a')", "cts.wordQuery"),
        ("__import__('os').mkdir('x')", "not supported"),
        ("cts.collectionQuery(a)", "a in the query"),
        ("junk (", "not a query"),
        ("", "no sourceQuery"),
    ],
)
def test_a_bad_query_is_named_before_any_step_runs(cli, query, message):
    seed(cli)
    cli.flow(custom(cli), custom(cli, name="t", sourceQuery=query))
    assert message in cli("run", "f", code=2).stderr
    assert cli.contents("final") == {}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("cts.values(cts.elementReference('n'), 2)", [["2", None], ["3", None]]),
        ("cts.uris('/3')", [["/3", {"n": 3}]]),
        ("/items.py", [["/1", {"n": 1}], ["3", None]]),
    ],
)
def test_source_query_is_script(cli, query, expected):
    seed(cli, 3)
    cli.module("items", "import ingest\ndef main(options):\n    yield '/1'\n    yield ingest.database().count()")
    wrap = "def main(c, o):\n    return {'uri': '/out' + c.uri, 'value': [c.uri, c.value]}"
    cli.flow(custom(cli, wrap, sourceQuery=query, sourceQueryIsScript=True))
    run(cli)
    assert list(cli.contents("final").values()) == expected


def test_batch_size_of_runtime_step_and_flow(cli):
    seed(cli)
    size = "def main(contents, o):\n    for c in contents:\n        c.value = len(contents)\n    return contents"
    for top, arguments, expected in [
        ({}, [], [4, 4, 4, 4, 1]),
        ({"batchSize": 3}, [], [3, 3, 3, 2, 2]),
        ({"batchSize": 3}, ["-batchSize", 5], [5] * 5),
    ]:
        cli.flow(custom(cli, size, top=top, acceptsBatch=True), batchSize=4)
        run(cli, *arguments)
        assert cli.values("final") == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_thread_count_is_the_number_of_processes(cli, threads):
    seed(cli, 3000)
    cli.flow(
        custom(
            cli, "import os, time\ndef main(c, o):\n    time.sleep(0.0002)\n    c.value = os.getpid()\n    return c"
        ),
        threadCount=threads,
    )
    run(cli)
    assert len(set(cli.values("final"))) == threads


@pytest.mark.parametrize(
    ("flow", "arguments", "statuses", "job"),
    [
        ({}, [], ["completed with errors step 1", "completed step 2"], "finished_with_errors"),
        ({"stopOnError": True}, [], ["canceled step 1"], "stop-on-error"),
        ({}, ["-failHard", "true"], ["stop on error in step 1"], "stop-on-error"),
        ({}, ["--steps", 1, "--options", '{"bad": [1, 2, 3, 4, 5]}'], ["failed step 1"], "failed"),
    ],
)
def test_stop_on_error_and_statuses(cli, flow, arguments, statuses, job):
    seed(cli)
    cli.flow(custom(cli, FAILS, bad=[2]), custom(cli, name="t", targetDatabase="other"), **flow)
    reply = run(cli, *arguments, code=1)
    assert ([step["status"] for step in reply["stepResponses"].values()], reply["jobStatus"]) == (statuses, job)


def test_constrain_source_query_to_job(cli):
    seed(cli)
    first = custom(cli, sourceQuery="cts.documentQuery('/2')", targetDatabase="staging", collections=["raw"])
    cli.flow(first, custom(cli, name="t", constrainSourceQueryToJob=True))
    run(cli, "--steps", 1, "--job-id", "one", "--options", json.dumps({"sourceQuery": RAW}))
    run(cli, "--job-id", "two")
    assert {uri: row["metadata"]["datahubCreatedByJob"] for uri, row in cli.documents("final").items()} == {
        "/2": "one two"
    }


@pytest.mark.parametrize(("enabled", "again"), [(True, 1), (False, 5)])
def test_exclude_already_processed_goes_item_by_item(cli, enabled, again):
    seed(cli)
    cli.flow(custom(cli, FAILS, enableExcludeAlreadyProcessed=enabled))
    run(cli, "--options", '{"bad": [2]}', code=1)
    assert len(batches(cli)[0].get("processedItemHashes", [])) == 4 * enabled
    assert run(cli, "--options", '{"excludeAlreadyProcessed": true}')["stepResponses"]["1"]["totalEvents"] == again


@pytest.mark.parametrize(
    ("additive", "expected"), [(False, ["a", "b", "was-raw"]), (True, ["a", "b", "raw", "was-raw"])]
)
def test_collections_and_permissions(cli, additive, expected):
    seed(cli, 1, "--permissions", "old,read")
    source = "def main(c, o):\n    c.context.collections += ['was-' + name for name in c.context.originalCollections]\n    return c"
    options = {"permissions": "new,update"} if additive else {}
    cli.flow(
        custom(
            cli, source, collections=["a"], additionalCollections=["b"], targetCollectionsAdditivity=additive, **options
        )
    )
    run(cli)
    row = cli.documents("final")["/1"]
    assert (sorted(row["collections"]), row["permissions"][0]["role"]) == (expected, "new" if additive else "old")


def test_source_query_limit_write_step_output_and_full_output(cli):
    seed(cli)
    cli.flow(custom(cli, sourceQueryLimit=2), custom(cli, name="t", writeStepOutput=False))
    reply = run(cli, "--options", '{"fullOutput": true}')
    assert list(cli.contents("final")) == list(reply["stepResponses"]["1"]["fullOutput"]) == ["/1", "/2"]


@pytest.mark.parametrize("allowed", [True, False])
def test_step_update_lets_a_module_write(cli, store, allowed):
    seed(cli, 3, "--store", store)
    source = """import ingest
def main(c, o):
    n = c.value['n']
    ingest.database('log').put('/last', {'n': n, 'of': ingest.database().get('/3').value['n']}, collections=['log'])
    ingest.database().delete(c.uri)
    assert n < 3
    return c"""
    cli.flow(custom(cli, source, stepUpdate=allowed))
    run(cli, code=1)
    if allowed:
        assert (cli.contents("log"), list(cli.contents())) == ({"/last": {"n": 2, "of": 3}}, ["/3"])
    else:
        assert "stepUpdate" in cli.rejects()[0]["reason"] and len(cli.contents()) == 3


def test_delete(cli, store):
    seed(cli, 3, "--store", store)
    source = "def main(c, o):\n    c['$delete'] = c.uri == '/1'\n    return {'uri': '/2', '$delete': True} if c.uri == '/2' else c"
    cli.flow(custom(cli, source, targetDatabase="staging"))
    run(cli)
    assert cli.contents() == {"/3": {"n": 3}}
    assert cli.lines("jobs")[0]["written"] == 1


def test_interceptors_and_hooks_run_in_data_hubs_order(cli):
    seed(cli, 3)
    cli.module(
        "before",
        "def main(contents, options, drop):\n    contents[:] = [c for c in contents if c.uri != drop]\n    for c in contents:\n        c.value['log'] = ['before']",
    )
    cli.module(
        "after",
        "def main(contents, options, **vars):\n    for c in contents:\n        c.value['log'] += [vars['word'], *c.context.collections]\n        assert c.uri != '/out/3'",
    )
    cli.module(
        "hook",
        "import ingest\ndef main(contents, options, uris, stepNumber, tag):\n    ingest.database().put('/hook', [uris, [c.uri for c in contents], stepNumber, tag])",
    )
    interceptors = [
        {"path": "/after.sjs", "when": "beforeContentPersisted", "vars": {"word": "after"}},
        {"path": "/before.sjs", "when": "beforeMain", "vars": {"drop": "/2"}},
    ]
    top = {"interceptors": interceptors, "customHook": {"module": "/hook.sjs", "parameters": '{"tag": "t"}'}}
    cli.flow(
        custom(
            cli,
            "def main(c, o):\n    c.uri = '/out' + c.uri\n    c.value['log'].append('main')\n    return c",
            top=top,
            collections=["c"],
        )
    )
    run(cli, code=1)
    assert cli.contents("final") == {
        "/hook": [["/1"], ["/out/1"], "1", "t"],
        "/out/1": {"n": 1, "log": ["before", "main", "after", "c"]},
    }
    assert counts(cli.lines("jobs")[0]) == (1, 1, 1)
    assert [(r["uri"], r["raw"]) for r in cli.rejects()] == [("/3", '{"n": 3}')]


def test_a_hook_that_runs_before_writes_to_the_source_database(cli):
    seed(cli, 1)
    cli.module(
        "hook", "import ingest\ndef main(contents, options):\n    ingest.database().put('/copy', contents[0].value)"
    )
    cli.flow(
        custom(
            cli,
            "def main(c, o):\n    c.value = 'new'\n    return c",
            top={"customHook": {"module": "/hook.py", "runBefore": True}},
        )
    )
    run(cli)
    assert cli.contents()["/copy"] == {"n": 1}


@pytest.mark.parametrize(
    ("options", "jobs", "statuses"),
    [
        ({}, 1, ["finished", "finished_with_errors", "failed"]),
        ({"enableBatchOutput": "onFailure"}, 1, ["finished_with_errors", "failed"]),
        ({"enableBatchOutput": "never"}, 1, []),
        ({"disableJobOutput": True}, 0, []),
    ],
)
def test_job_and_batch_output(cli, options, jobs, statuses):
    seed(cli)
    cli.flow(custom(cli, FAILS, bad=[3, 5]), batchSize=2, options=options)
    run(cli, code=1)
    assert len(cli.contents("jobs", "--collection", "Job")) - 1 == jobs
    assert [batch["batchStatus"] for batch in batches(cli)] == statuses
    assert len(cli.rejects()) == 2


def test_job_and_batch_documents_have_only_the_fields_of_the_schemas(cli, outside):
    seed(cli, 12)
    cli.flow(custom(cli, FAILS, bad=list(range(2, 13))))
    reply = run(cli, code=1)
    cli.load("seed.jsonl", "--flow", "f", code=1)
    job, batch = (json.loads((outside / f"{name}.schema.json").read_text())["properties"] for name in ("Job", "Batch"))
    assert reply.keys() == job.keys() - {"flowErrors"}
    assert reply["stepResponses"]["1"].keys() >= job["stepResponses"]["patternProperties"]["^[0-9]+$"][
        "properties"
    ].keys() - {"fullOutput", "targetEntityType"}
    assert len(reply["stepResponses"]["1"]["stepOutput"]) == 10
    of_run, real_time = batches(cli)
    assert of_run.keys() | real_time.keys() == batch.keys() - {"processedItemHashes"}


def test_a_real_time_batch_has_step_results(cli):
    cli.flow("ingest", custom(cli, "def main(c, o):\n    raise KeyError('k')"))
    cli.load(cli.write("a.json", "{}"), "--flow", "f", code=1)
    [(uri, row)] = cli.contents("jobs", "--collection", "Batch").items()
    results = row["batch"]["stepResults"]
    assert [(r["stepId"], r["batchStatus"], r["uris"]) for r in results] == [
        ("ingest-ingestion", "finished", ["/a.json"]),
        ("s-custom", "failed", ["/a.json"]),
    ]
    assert (results[1]["error"], results[1]["lineNumber"]) == ("KeyError: 'k'", "2")
    assert json.loads(cli("get", uri, "--database", "jobs").stdout) == row


@pytest.mark.parametrize(("level", "entities"), [("off", None), ("coarse", 1), ("fine", 4)])
def test_provenance(cli, level, entities):
    seed(cli, 2)
    source = "def main(c, o):\n    c.provenance = c.uri == '/1' and {c.uri: {'n': {'destination': 'm', 'value': '<1>'}}}\n    c.uri = '/out' + c.uri\n    return c"
    cli.flow(custom(cli, source, provenanceGranularityLevel=level))
    run(cli)
    found = [etree.fromstring(xml) for xml in cli.contents("jobs", "--directory", "/provenance/").values()]
    assert [len(root.findall("{*}entity")) for root in found] == ([entities] if entities else [])
    for root in found:
        assert (root.findtext("{*}entity/{*}location"), root.find("{*}wasDerivedFrom/{*}usedEntity").values()) == (
            "/out/1",
            ["/1"],
        )


def test_retry_takes_a_recovered_item_through_the_later_steps(cli, store):
    seed(cli, 5, "--store", store)
    cli.flow(
        custom(cli, FAILS, bad=[2, 4], collections=["mid"]),
        custom(cli, name="t", sourceQuery="cts.collectionQuery('mid')", sourceDatabase="final", targetDatabase="last"),
    )
    run(cli, code=1)
    cli.module("s", SAME)
    assert counts(cli.summary("retry")) == (4, 0, 0)
    job = cli.lines("jobs")[0]
    assert (job["jobStatus"], [step["successfulEvents"] for step in job["stepResponses"].values()]) == (
        "finished",
        [5, 5],
    )
    assert (len(cli.contents("last")), cli.rejects(), os.listdir("hub/.ingest/snapshots")) == (5, [], [])


def test_resume_applies_a_step_in_place_exactly_once(cli, store):
    seed(cli, 3000, "--store", store)
    source = "import os, time\ndef main(c, o):\n    while c.uri == '/2000' and os.path.exists('hold'):\n        time.sleep(0.02)\n    c.value['n'] *= -1\n    return c"
    cli.flow(custom(cli, source, targetDatabase="staging", collections=["raw", "done"]), custom(cli, name="t"))
    cli.write("hold", "")
    process = cli.start("run", "f")
    wait_for(lambda: int(cli("count", "--collection", "done").stdout))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    os.remove("hold")
    assert counts(cli.summary("resume")) == (6000, 0, 0)
    assert cli.contents("final") == {f"/{n}": {"n": -n} for n in range(1, 3001)}


def test_the_client_jars_spelling(cli):
    seed(cli)
    cli.flow(custom(cli, "def main(c, o):\n    c.value = o['v']\n    return c"))
    line = [
        "-host",
        "h",
        "-username",
        "u",
        "-password",
        "hunter2",
        "-ssl",
        "-flowName",
        "f",
        "-steps",
        1,
        "-jobId",
        "j",
    ]
    result = cli(
        "runFlow",
        *line,
        "-optionsJson",
        '{"v": 1}',
        "-optionsFile",
        cli.write("o.json", {"v": 2}),
        "-PmlSecret=hunter2",
        code=0,
    )
    assert (json.loads(result.stdout)["jobId"], cli.values("final")[0]) == ("j", 2)
    assert "hunter2" not in result.output and b"hunter2" not in (cli.root / "hub/jobs.sqlite").read_bytes()


def test_trace(cli):
    seed(cli, 1)
    cli.flow(custom(cli))
    plain, debug = (cli.process("run", "f", "--trace", event).stderr for event in ("hub-flow", "hub-flow-debug"))
    assert "running step 1" in plain and "['/1']" not in plain and "['/1']" in debug


def test_pruning_keeps_documents_and_the_guard_of_numbered_uris(cli):
    for _ in range(3):
        cli.load(cli.write("a.csv", "v\n1\n"), "--flow", "default-ingestion")
    assert [cli.lines("jobs", *option)[0]["deleted"] for option in (["--prune", 1], ["--keep", 1])] == [0, 2]
    assert (len(cli.lines("jobs")), len(batches(cli)), len(cli.contents())) == (1, 1, 1)
    cli("jobs", "--prune", 0)
    cli.load(cli.write("a.csv", "v\n2\n"), code=1)


def copy_of(cli, folder):
    shutil.copytree(folder, cli.root / "project", copy_function=shutil.copyfile)
    for path in [cli.root / "project", *(cli.root / "project").rglob("*")]:
        path.chmod(0o755)
    os.chdir("project")
    if os.path.exists("input.zip"):
        zipfile.ZipFile("input.zip").extractall()


def test_the_ingestion_steps_of_dh_5_example(cli, outside):
    copy_of(cli, outside / "dh-5-example")
    reply = json.loads(cli("run", "ingestion_only-flow", "--json", code=0).stdout)
    assert [step["totalEvents"] > 800 for step in reply["stepResponses"].values()] == [True] * 4 + [False, True, True]
    assert "envelope" in json.loads(cli("get", "/ingestion-flow/json/orders/json/10248.json").stdout)


def test_a_deletion_never_cancels_another_records_write(cli, store):
    seed(cli, 3, "--store", store)
    move = "def main(c, o):\n    return [{'uri': f\"/{c.value['n'] + o['by']}\", 'value': c.value}, {'uri': c.uri, '$delete': True}]"
    for by, expected in ((1, [2, 3, 4]), (-1, [0, 1, 2])):
        cli.flow(custom(cli, move, targetDatabase="staging", collections=["raw"], by=by))
        run(cli)
        assert cli.contents() == {f"/{uri}": {"n": n} for n, uri in enumerate(expected, 1)}
