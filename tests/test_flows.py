import json

import pytest
from lxml import etree

from tests.conftest import counts

ES = "{http://marklogic.com/entity-services}"
OPTIONS = (
    "def main(content, options):\n    content.value = {key: options.get(key) for key in 'abcde'}\n    return content"
)


@pytest.fixture
def rows(cli):
    return cli.write("a.csv", "id\n1\n2\n3\n")


def step(cli, body, name="s"):
    cli.module(name, "def main(content, options):\n" + "".join(f"    {line}\n" for line in body.split("\n")))
    return name


def test_an_ingestion_step_makes_data_hubs_envelope(cli, rows):
    options = {"headers": {"at": "currentDateTime", "by": "currentUser", "sources": {"name": "s"}}, "quality": 3}
    cli.flow(("ingest", options | {"permissions": "a,read,b,UPDATE", "collections": ["c", " "], "sourceName": "n"}))
    job = cli.load(rows, "-transform_param", "flow-name=f,step=1,sourceType=t,job-id=mine")["jobId"]
    row = cli.documents()["/a.csv/1.json"]
    metadata = row["metadata"]
    sources = [{"name": "s"}, {"datahubSourceName": "n", "datahubSourceType": "t"}]
    headers = {"at": metadata["datahubCreatedOn"], "by": metadata["datahubCreatedBy"], "sources": sources}
    expected = {"envelope": {"headers": headers, "triples": [], "instance": {"id": "1"}, "attachments": None}}
    assert json.dumps(row["content"]) == json.dumps(expected)
    assert (
        [metadata[f"datahubCreated{key}"] for key in ("InFlow", "ByStep", "ByJob")]
        == ["f", "ingest", job]
        == ["f", "ingest", "mine"]
    )
    assert (row["collections"], row["quality"]) == (["c"], 3)
    assert row["permissions"] == [{"role": "a", "capability": "read"}, {"role": "b", "capability": "update"}]


def test_data_hubs_transform_path_names_the_flow_runner(cli, rows):
    cli.load(rows, "-transform_module", "/data-hub/5/transforms/mlcp-flow-transform.sjs", "--collections", "x")
    assert sorted(cli.documents()["/a.csv/1.json"]["collections"]) == ["default-ingestion", "x"]


def instance(cli, name, text, format):
    cli.flow(("ingest", {"outputFormat": format, "headers": {"h": "1"}}))
    cli.load(cli.write(name, text), "--flow", "f", "--uri", "/doc")
    content = cli.contents()["/doc"]
    if format == "json":
        return content["envelope"]["instance"]
    root = etree.fromstring(content)
    assert [root.tag, *(child.tag for child in root)] == [
        ES + n for n in ("envelope", "headers", "triples", "instance", "attachments")
    ]
    assert root[0].findtext("h") == "1"
    return root[2]


def test_json_to_xml(cli):
    found = instance(cli, "a.json", '{"a b":["<1>",2.50],"2":{"c":true}}', "XML")
    assert [(e.tag, e.text) for e in found.iterdescendants()] == [
        ("a_20_b", "<1>"),
        ("a_20_b", "2.5"),
        ("_2", None),
        ("c", "true"),
    ]


def test_csv_to_xml_gets_a_root(cli):
    assert instance(cli, "a.csv", "v\n]]>&\n", "xml").findtext("root/v") == "]]>&"


@pytest.mark.parametrize(
    ("text", "tag"),
    [("<!--c--><a><b/></a>", "b"), ('<p:a xmlns:p="urn:p"><b/></p:a>', "b"), ('<a xmlns="urn:x"><b/></a>', "{urn:x}b")],
)
def test_xml_keeps_its_namespaces_in_the_envelope(cli, text, tag):
    assert instance(cli, "a.xml", text, "xml")[-1][0].tag == tag


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.xml",
            '<o xmlns="urn:x" n="1"><a>x</a><a/><b u="kg">2</b></o>',
            {"o": {"@n": "1", "a": ["x", ""], "b": {"@u": "kg", "$text": "2"}}},
        ),
        ("a.xml", "<root><a>1</a></root>", {"a": "1"}),
        ("a.json", '{"root":{"a":1},"b":2}', {"root": {"a": 1}, "b": 2}),
        ("a.json", '{"$type":"T","$version":"1","a":1}', {"T": {"a": 1}, "info": {"title": "T", "version": "1"}}),
        ("a.txt", '{"a":1}', {"a": 1}),
    ],
)
def test_instances_in_json(cli, name, text, expected):
    assert instance(cli, name, text, "json") == expected


def test_a_character_that_xml_cannot_hold_rejects_its_record(cli):
    cli.flow(("ingest", {"outputFormat": "xml"}))
    assert counts(cli.load(cli.write("a.csv", "v\na\x01\nb\n"), "--flow", "f", code=1)) == (1, 0, 1)


def test_option_precedence_with_referenced_steps(cli, rows):
    cli.module("custom-modules/d/main", OPTIONS)
    definition = {"name": "d", "type": "CUSTOM", "modulePath": "/custom-modules/d/main.sjs"}
    cli.write("step-definitions/custom/d/d.step.json", definition | {"options": dict.fromkeys("abcde", "definition")})
    cli.write(
        "steps/custom/s.step.json",
        {
            "name": "s",
            "stepDefinitionName": "d",
            "additionalCollections": ["more"],
            "targetDatabase": "%%other%%",
            **dict.fromkeys("cde", "step"),
        },
    )
    cli.write("gradle.properties", "other=third\n")
    cli.flow({"stepId": "S-Custom"}, options=dict.fromkeys("bcde", "flow") | {"collections": ["flow"]})
    runtime = {"d": "x=1,y={2}", "e": "runtime", "collections": ["runtime"], "stepOptions": {"1": {"e": "own"}}}
    cli.load(rows, "--transform-param", f"options={json.dumps(runtime)},flow-name=f,steps=1")
    row = cli.documents("third")["/a.csv/1.json"]
    assert list(row["content"].values()) == ["definition", "flow", "step", "x=1,y={2}", "own"]
    assert sorted(row["collections"]) == ["flow", "more", "runtime", "s"]


def test_a_later_step_never_alters_what_an_earlier_one_writes(cli, rows):
    mark = "content.value['envelope']['instance'][options['key']] = 1\ncontent.context.collections.append(options['key'])\nreturn content"
    step(cli, mark)
    cli.flow(
        "ingest",
        ("s", {"key": "a", "targetDatabase": "mid"}),
        ("s", {"key": "b", "writeStepOutput": False}),
        ("s", {"key": "c"}),
    )
    assert cli.load(rows, "--flow", "f")["written"] == 9
    found = [cli.documents(name)["/a.csv/1.json"] for name in ("staging", "mid", "final")]
    assert [list(row["content"]["envelope"]["instance"])[1:] for row in found] == [[], ["a"], ["a", "b", "c"]]
    assert [row["collections"][1:] for row in found] == [[], ["a"], ["a", "b", "c"]]


def test_steps_can_be_chosen(cli, rows):
    cli.flow("ingest", "missing")
    cli.load(rows, "--flow", "f", "--steps", "1", "--database", "other")
    assert len(cli.contents("other")) == 3


def test_a_step_returns_one_many_or_none(cli, rows):
    body = """from lxml import etree
n = int(content.value['id'])
more = [{'uri': '/x.xml', 'value': etree.Element('x'), 'context': {'collections': ['own']}}, {'uri': '/t', 'value': 't'}]
return [content, [], [content, *more]][n - 1]"""
    cli.flow(step(cli, body))
    summary = cli.load(rows, "--flow", "f")
    assert (counts(summary), summary["written"]) == ((2, 1, 0), 4)
    documents = cli.documents("final")
    assert [row["format"] for row in documents.values()] == ["json", "json", "text", "xml"]
    assert documents["/x.xml"]["collections"] == ["own"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("raise ValueError('no good')", "ValueError: no good"),
        ("return None", "returned None"),
        ("return content.value", "URI is missing"),
        ("return [content, content]", "one content twice"),
        ("content.context.collection = ['x']", "AttributeError"),
        ("return 5", "returned int"),
        ("content.uri = ''", "URI is missing"),
        ("content.value['x'] = object()", "cannot be stored"),
        ("content.value['x'] = content.value", "cannot be stored"),
        ("content.value['x'] = '\\ud800'", "cannot be stored"),
        ("content.value['x'] = {1: 'a', '1': 'b'}", "key '1' stands twice"),
        ("import uuid; u = uuid.UUID('f' * 32); content.value['x'] = [{str(u): 1, u: 2}]", "stands twice"),
        ("content.value = None", "cannot be stored"),
        ("content.context.collections = 'one'", "context cannot be stored"),
        ("return [content, {'uri': content.uri, 'value': {}}]", "two different documents"),
        ("import sys; sys.exit(0)", "sys.exit"),
        ("import os; os._exit(0)", "worker process died"),
        ("import os; os.kill(os.getpid(), 9)", "worker process died"),
    ],
)
def test_a_failing_record_costs_only_itself(cli, rows, line, cause):
    cli.flow("ingest", step(cli, f"if content.uri.endswith('2.json'):\n    {line}\nreturn content"))
    assert counts(cli.load(rows, "--flow", "f", code=1)) == (2, 0, 1)
    [reject] = cli.rejects()
    assert cause in reject["reason"]
    assert [reject[key] for key in ("line", "raw", "step", "uri")] == [3, "2", "s", "/a.csv/2.json"]
    assert (len(cli.contents()), list(cli.contents("final"))) == (3, ["/a.csv/1.json", "/a.csv/3.json"])


@pytest.mark.parametrize("failure", ["1 / 0", "os._exit(1)"])
def test_a_failed_record_never_fails_its_batch(cli, failure):
    cli.module(
        "b",
        f"""
        import os
        def main(contents, options):
            for content in contents:
                content.value["seen"] = content.value.get("seen", 0) + 1
                content.value["size"] = len(contents)
                if content.value["id"] == "7":
                    {failure}
            return [content for content in contents if content.value["id"] != "9"]""",
    )
    cli.flow(("b", {"acceptsBatch": True}), batchSize=5)
    path = cli.write("a.csv", "id\n" + "".join(f"{n}\n" for n in range(1, 11)))
    assert counts(cli.load(path, "--flow", "f", code=1)) == (8, 1, 1)
    assert {row["seen"] for row in cli.values("final")} == {1}
    assert cli.rejects()[0]["raw"] == "7"


def test_accepts_batch_follows_batch_size(cli, rows):
    cli.module(
        "b", "def main(contents, options):\n    return [{'uri': c.uri, 'value': [len(contents)]} for c in contents]"
    )
    cli.flow(("b", {"acceptsBatch": True}), batchSize=2)
    cli.load(rows, "--flow", "f")
    assert cli.values("final") == [[2], [2], [1]]


def test_each_module_gets_its_own_helpers(cli, rows):
    cli.module("shared/util", "NAME = 'shared'")
    for name in ("one-a", "two"):
        cli.module(f"{name}/lib", f"NAME = {name!r}")
        step(
            cli,
            "import lib\nfrom shared.util import NAME\nfrom . import lib as same\ncontent.value[lib.NAME] = [NAME, same.NAME]\nreturn content",
            f"{name}/main",
        )
    cli.flow("one-a/main", "two/main")
    cli.load(rows, "--flow", "f")
    assert cli.values("final")[0] == {"id": "1", "one-a": ["shared", "one-a"], "two": ["shared", "two"]}


def test_a_transform_module_has_mlcps_contract(cli, rows):
    cli.write("elsewhere/helper.py", "SUFFIX = '.copy'")
    module = cli.write(
        "elsewhere/t.py",
        """import helper
def transform(content, context):
    print("noise")
    context.collections.append(context.transform_param)
    return [content, {"uri": content.uri + helper.SUFFIX, "value": content.value}]""",
    )
    result = cli.process("import", rows, "--transform-module", module, "--transform-param", "a=b,c", "--json")
    assert json.loads(result.stdout)["written"] == 6 and "noise" in result.stderr
    assert {(*row["collections"], *row["metadata"]) for row in cli.documents().values()} == {("a=b,c",)}


def test_reading_options_stand_in_the_step_and_the_command_line_wins(cli):
    path = cli.write("a.csv", "id#v\n1#2\n")
    cli.flow(("ingest", {"separator": "#", "uri": "/step/{id}", "types": {"v": "integer"}}))
    cli.load(path, "--flow", "f")
    cli.load(path, "--flow", "f", "--uri", "/line/{id}")
    assert {u: c["envelope"]["instance"]["v"] for u, c in cli.contents().items()} == {"/line/1": 2, "/step/1": 2}


def test_a_prefix_or_replacement_makes_data_hubs_uris(cli, rows):
    cli.write("in/my doc.json", "{}")
    cli.flow(("ingest", {"outputURIPrefix": "/p/"}), ("ingest", {"outputURIReplacement": ".*/(in),'/r/$1'"}))
    for _ in range(2):
        cli.load(rows, "in", "--flow", "f", "--steps", 1)
    cli.load("in", "--flow", "f", "--steps", 2)
    assert sorted(cli.contents(), key=len)[:2] == ["/p/my%20doc.json", "/r/in/my%20doc.json"]
    assert len(cli.contents()) == 5
    cli.load(cli.write("a.csv", "id\n1\n2\n3\n4\n"), "--flow", "f", "--steps", 1)
    assert len(cli.contents()) == 6


def test_a_repeat_in_one_step_keeps_its_record_out_of_later_steps(cli):
    cli.flow("ingest", step(cli, "content.uri = '/' + content.value['envelope']['instance']['v']\nreturn content"))
    cli.load(cli.write("a.csv", "id,v\n1,a\n1,b\n2,b\n"), "--flow", "f", "--uri", "/{id}", code=1)
    assert {uri: c["envelope"]["instance"]["id"] for uri, c in cli.contents("final").items()} == {"/a": "1", "/b": "2"}


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, ["--flow", "ff"], "did you mean 'f'"),
        ({}, ["--flow", "f", "--steps", "9"], "no step 9"),
        ({}, ["--flow", "f"], "transforms/s.py"),
        ({}, ["--flow", "f", "--options", "{"], "--options"),
        ({}, ["--transform-param", "flow-name=f,steps=1,2"], "semicolons"),
        ({}, ["--uri", "/{id"], "stray brace"),
        ({"transforms/s.py": "def main(content): pass"}, ["--flow", "f"], "must take (content, options)"),
        ({"transforms/s.py": "async def main(a, b): pass"}, ["--flow", "f"], "is async"),
        ({"transforms/s.py": "x = 1"}, ["--flow", "f"], "no function main"),
        ({"transforms/s.py": "\ndef main(:"}, ["--flow", "f"], "s.py:2: SyntaxError"),
        ({"transforms/s.py": "import nowhere"}, ["--flow", "f"], "s.py:1: loading the module raised ModuleNotFound"),
        ({"transforms/s.py": "import os; os._exit(0)"}, ["--flow", "f"], "ended the process"),
        ({"flows/f.flow.json": '{\n"name": }'}, ["--flow", "f"], "f.flow.json:2: invalid JSON"),
        ({"flows/f.flow.json": {"name": "f", "steps": []}}, ["--flow", "f"], "steps of flow 'f' is invalid"),
        ({"flows/f.flow.json": {"name": "f", "steps": {"1": {"stepId": "x-custom"}}}}, ["--flow", "f"], "x-custom"),
    ],
)
def test_a_bad_flow_step_or_module_is_named_before_anything_is_written(cli, rows, files, options, message):
    cli.flow("ingest", "s")
    for name, content in files.items():
        cli.write(name, content)
    assert message in cli("import", rows, *options, code=2).stderr
    assert not (cli.root / "hub").exists()
