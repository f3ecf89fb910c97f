"""MLCP's command lines, export, copy and delete."""

import csv
import gzip
import io
import json
import os
import zipfile
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.conftest import counts
from tests.test_formats import zipped
from tests.test_stores import AWKWARD

CSV = ["-input_file_type", "delimited_text"]
LINES = ["-input_file_type", "delimited_json"]
XML = ["-input_file_type", "aggregates"]
JSON = [*CSV, "-document_type", "json"]
RECORDS = '<r xmlns:n="urn:n"><o k="a&amp;b"><x><id>1</id></x></o><p><id>2</id></p><n:o><id>3</id></n:o></r>'


def load(cli, files, *options, code=0):
    for name, content in files.items():
        cli.write(f"in/{name}", content)
    cli("import", "-input_file_path", "in", *options, code=code)
    return {uri.removeprefix(f"{cli.root}/in/"): content for uri, content in cli.contents().items()}


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        (
            {"a b.json": "[1]", "c.csv": "x\n1", "d.zip": "?", "_SUCCESS": ""},
            [],
            {"a%20b.json": [1], "c.csv": "x\n1", "d.zip": "Pw=="},
        ),
        ({"a.xml": "<a/>", "ba.xml": "<b/>"}, ["-input_file_pattern", r"a\.xml"], {"a.xml": "<a/>"}),
        ({"a.dat": "{}"}, ["-document_type", "JSON"], {"a.dat": {}}),
        ({"a": "{}"}, ["-output_uri_suffix", ".json"], {"a.json": {}}),
        ({"z.zip": zipped({"d/a.json": "{}"})}, ["-input_compressed"], {"z.zip/d/a.json": {}}),
        (
            {"a.json.gz": gzip.compress(b"{}")},
            ["-input_compressed", "true", "-input_compression_codec=gzip"],
            {"a.json": {}},
        ),
        ({"a.txt": "č".encode("cp1250")}, ["-content_encoding", "windows-1250"], {"a.txt": "č"}),
        ({"a.xml": "<a><b/></a>"}, ["-namespace", "urn:x"], {"a.xml": '<a xmlns="urn:x"><b/></a>'}),
        (
            {"a.csv": '#id,unit price,unit_price,2nd\n 1 ,  " a,b " ,]]>&,\n'},
            CSV,
            {
                "1": "<root><__id>1</__id><unit_price> a,b </unit_price><unit_price_2>]]&gt;&amp;</unit_price_2><_2nd></_2nd></root>"
            },
        ),
        (
            {"a.csv": "a|b\n1|12:30&\n"},
            [*CSV, "-delimiter", "|", "-delimited_root_name", "row", "-delimited_uri_id", "b"],
            {"12:30&": "<row><a>1</a><b>12:30&amp;</b></row>"},
        ),
        ({"a.csv": "a,,c\n1,2,3\n"}, [*JSON, "-generate_uri"], {"a.csv-0-1": {"a": "1", "column_2": "2", "c": "3"}}),
        (
            {"a.csv": "a,n,b\n1,1e3,TRUE\n2,,\n"},
            [*JSON, "-data_type", "n,Number,b,boolean"],
            {"1": {"a": "1", "n": Decimal("1e3"), "b": True}, "2": {"a": "2"}},
        ),
        (
            {"z.zip": zipped({"a": "1\n2\n", "b": " 3\n"})},
            [*LINES, "-input_compressed"],
            {f"z.zip-0-{n}": n for n in (1, 2, 3)},
        ),
        (
            {"a": '{"x":{"y":{"id":9}},"z":[1],"w":{"id":1.50}}'},
            [*LINES, "-uri_id", "id"],
            {"1.50": {"x": {"y": {"id": 9}}, "z": [1], "w": {"id": Decimal("1.5")}}},
        ),
        ({"a": RECORDS}, XML, {"a-0-1": '<o xmlns:n="urn:n" k="a&amp;b"><x><id>1</id></x></o>'}),
        ({"a": RECORDS}, [*XML, "-uri_id", "@k"], {"a&b": '<o xmlns:n="urn:n" k="a&amp;b"><x><id>1</id></x></o>'}),
        (
            {"a": RECORDS},
            [*XML, "-aggregate_record_element", "o", "-aggregate_record_namespace", "urn:n", "-uri_id", "id"],
            {"3": '<n:o xmlns:n="urn:n"><id>3</id></n:o>'},
        ),
        (
            {"a%20b.json": "1"},
            [
                "-output_uri_replace",
                r"^.*/(.*)\.json, '$1 x',x,''",
                "-output_uri_prefix",
                "p q/",
                "-output_uri_suffix",
                ".json",
                "-output_directory",
                "/d",
            ],
            {"/d/p q/a%2520b%20.json": 1},
        ),
    ],
)
def test_the_same_documents_at_the_same_uris(cli, files, options, expected):
    assert load(cli, files, *options) == expected


@pytest.mark.parametrize(
    ("files", "options", "loaded"),
    [
        ({"a.csv": "a,b\n1,x\n1,y\n"}, CSV, 1),
        ({"a.csv": "a,n\n1,12abc\n2,007\n3,4\n"}, [*JSON, "-data_type", "n,number"], 1),
        ({"a.csv": b"a\n\xff\n1\n"}, CSV, 1),
        ({"a.csv": 'a,b\n1,"x\n2,y\n3,\x01\n'}, CSV, 1),
        ({"a.csv": "a\n1\n"}, [*CSV, "-uri_id", "nope"], 0),
        ({"a": RECORDS}, [*XML, "-aggregate_record_element", "p", "-aggregate_record_namespace", "urn:n"], 0),
        ({"a": "<r><o/><o><id>1</id></o></r>"}, [*XML, "-uri_id", "id"], 1),
        ({"_a.json": "{}", "empty.json": "", "b.json": "{}"}, [], 1),
    ],
)
def test_what_mlcp_loses_is_rejected_loudly(cli, files, options, loaded):
    assert len(load(cli, files, *options, code=1)) == loaded


def test_generated_uris_are_guarded_like_numbered_ones(cli):
    load(cli, {"a": "1\n2\n"}, *LINES)
    assert load(cli, {"a": "3\n"}, *LINES, code=1) == {"a-0-1": 1, "a-0-2": 2}
    assert load(cli, {}, *LINES, "--replace") == {"a-0-1": 3}


def test_an_options_file_context_a_transform_and_the_counters(cli):
    cli.module(
        "t",
        "def mine(c, context):\n    assert c.value != 2\n    context.metadata['p'] = context.transform_param\n    return c",
    )
    cli.write("my data", "1\n2\n{\n")
    lines = [
        "import",
        "# connection",
        "-host",
        "h",
        "-password",
        "-hunter2",
        "-ssl",
        "",
        "-output_collections",
        "a, \\",
        "b",
        "-transform_param",
        "\"x,'y'\"",
    ]
    more = [
        "-output_permissions",
        "r,read",
        "--output_quality",
        3,
        "-output_quality",
        4,
        "-filename_as_collection",
        "-database",
        "other",
        "-thread_count",
        1,
    ]
    transform = ["-transform_module", "/t.sjs", "-transform_function", "mine", "-transform_namespace", "urn:x"]
    result = cli(
        "IMPORT",
        "-options_file",
        cli.write("o.txt", "\n".join(lines[1:])),
        "-input_file_path",
        (cli.root / "my data").as_uri(),
        *LINES,
        *more,
        *transform,
        code=1,
    )
    assert (
        "INPUT_RECORDS: 3\nOUTPUT_RECORDS: 2\nOUTPUT_RECORDS_COMMITTED: 1\nOUTPUT_RECORDS_FAILED: 1\nTotal execution time"
        in result.stdout
    )
    assert result.stderr.count("is local") == 1
    assert "hunter2" not in result.output and b"hunter2" not in (cli.root / "hub/jobs.sqlite").read_bytes()
    [row] = cli.documents("other").values()
    assert [row[key] for key in ("collections", "metadata", "quality")] == [["a", "b", "my%20data"], {"p": "x,'y'"}, 3]
    assert row["permissions"] == [{"role": "r", "capability": "read"}]


def test_paths_are_a_list_with_globs(cli):
    for name in "abcd":
        cli.write(f"{name}.json", "{}")
    assert cli.load("-input_file_path", "a.*,{b,c}.json")["loaded"] == 3


def test_output_directory_must_be_empty_or_cleaned(cli):
    options = [*CSV, "-output_directory", "/d/"]
    load(cli, {"a": "a\n1\n"}, *options)
    assert list(load(cli, {"a": "a\n2\n"}, *options, code=2)) == ["/d/1"]
    assert list(load(cli, {}, *options, "-output_cleandir")) == ["/d/2"]


def test_batch_and_transaction_size(cli):
    load(
        cli,
        {"a": "1\n" * 6},
        *LINES,
        "-transform_param",
        "step=1",
        "-batch_size",
        2,
        "-transaction_size",
        2,
        "--piece-size",
        4,
        "--workers",
        1,
    )
    found = [row["batch"] for row in cli.contents("jobs", "--collection", "Batch").values()]
    assert [(len(batch["uris"]), batch["step"]["batchSize"]) for batch in found] == [(2, 2)] * 3
    assert found[0]["writeTimeStamp"] < found[2]["timeStarted"] > found[1]["timeStarted"] < found[0]["writeTimeStamp"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import -input_file_path a -input_file_type rdf", "rdf"),
        ("import -input_file_path a -temporal_collection t", "-temporal_collection"),
        ("import -input_file_path a -mode distributed", "-mode"),
        ("import -input_file_path a -uri_id x", "-uri_id"),
        ("import -input_file_path a -input_compressed yes", "true or false"),
        ("import -input_file_path a stray", "stray"),
        ("import -input_file_path a -collection_filter c", "-collection_filter"),
        ("import -input_file_pth a", "did you mean '-input_file_path'"),
        ("import a -document_type json", "-input_file_path"),
        ("export -output_file_path o -redaction rules", "-redaction"),
        ("export -output_file_path o -type_filter xml", "-type_filter"),
        ("export -output_file_path o -document_selector /a[b]", "-document_selector"),
        ("export -output_file_path o -query_filter <word-query/>", "wordQuery"),
        ("export -output_file_path o -collection_filter a -directory_filter /", "only one"),
        ("copy", "onto itself"),
        ("export o -query_filter=", "is empty"),
        ("delete --directory= --yes", "is empty"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(cli, line, message):
    cli.load(cli.write("a", "x"))
    assert message in cli(*line.split(), code=2).stderr
    assert not os.path.exists("o")


@pytest.fixture
def filled(cli):
    cli.module(
        "fill",
        """
        from lxml import etree
        def transform(content, context):
            context.collections, context.quality, context.properties = ["a & b"], -2, "<p:properties/>"
            context.permissions = [{"role": "r", "capability": "read"}]
            context.metadata = {"k": "é"}
            odd = {"collections": ["odd"], "metadata": {"n": [1, "\\0"]}}
            return [
                {"uri": "/d/a%20b.json", "value": {"n": 10**30, "s": "=1+1", "i": 1, "f": -1.5, "o": {"x": 1}}},
                {"uri": "/d/e/b.json", "value": {"s": "é", "i": 2, "f": 2}, "context": odd},
                {"uri": "/x.xml", "value": etree.fromstring("<a><b>é</b></a>")},
                {"uri": "t.metadata", "value": "\\ufefftext\\r\\n"},
                {"uri": "t", "value": "other"},
                {"uri": "/bin/", "value": b"\\0\\xff"},
            ]""",
    )
    cli.load(cli.write("seed", ""), "--transform-module", "transforms/fill.py")
    return cli.documents()


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_an_archive_round_trips_exactly(cli, filled):
    cli("export", "-output_file_path", "out", "-output_type", "archive", code=0)
    cli.load("-input_file_path", "out", "-input_file_type", "archive", "-database", "back")
    cli.load("out", "--format", "archive", "--database", "native")
    assert cli.documents("back") == cli.documents("native") == filled
    assert cli.lines("get", "t", "--database", "back")[0]["properties"] == "<p:properties/>"


@pytest.mark.parametrize("part", ["collections", "permissions", "quality", "metadata", "properties"])
def test_each_part_of_the_context_can_be_left_behind(cli, filled, part):
    off = [f"-copy_{part}", "false"]
    cli("export", "-output_file_path", "less", "-output_type", "archive", *off, code=0)
    cli("export", "all", "--format", "archive", code=0)
    cli.load("-input_file_path", "less", "-input_file_type", "archive", "-database", "a")
    cli.load("-input_file_path", "all", "-input_file_type", "archive", "-database", "b", *off)
    cli.summary("copy", "-output_database", "c", *off)
    for name in "abc":
        [row] = cli.lines("get", "t", "--database", name)
        assert [key for key, value in row.items() if not value] == [part]


def test_archive_entries_pair_by_name(cli):
    capability = '<capability reference="../../com.marklogic.xcc.ContentPermission/capability"/>'
    permissions = "".join(
        f"<com.marklogic.xcc.ContentPermission>{c}<role>{r}</role></com.marklogic.xcc.ContentPermission>"
        for r, c in [("a", "<capability><name>read</name></capability>"), ("b", capability)]
    )
    files = {
        "1-0-TEXT.zip": zipped(
            {
                "/.naked": "<m/>",
                "/bare": "1",
                "/b": "2",
                "/b.metadata": f"<m><permissionsList>{permissions}</permissionsList></m>",
            }
        )
    }
    assert load(cli, files, "-input_file_type", "archive", code=1) == {"/b": "2"}
    assert [p["capability"] for p in cli.documents()["/b"]["permissions"]] == ["read", "read"]
    assert load(cli, {}, "-input_file_type", "archive", "-archive_metadata_optional") == {"/b": "2", "/bare": "1"}


def test_a_real_archive(cli, outside):
    assert counts(cli.load("-input_file_path", outside / "mlcp-archive", "-input_file_type", "archive")) == (4, 0, 0)
    assert {(row["format"], *row["collections"]) for row in cli.documents().values()} == {
        ("xml", "bug18908"),
        ("text", "bug18908"),
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-collection_filter", "odd,none"], ["d/e/b.json"]),
        (["-directory_filter", "/d/"], ["d/a b.json", "d/e/b.json"]),
        (["-document_selector", 'xdmp:directory("/d/", "1")'], ["d/a b.json"]),
        (["-document_selector", "fn:collection(('odd'))"], ["d/e/b.json"]),
        (
            ["-query_filter", '{"ctsquery": {"jsonPropertyValueQuery": {"property": ["i"], "value": [2]}}}'],
            ["d/e/b.json"],
        ),
        (
            [
                "-query_filter",
                '<c:and-query xmlns:c="http://marklogic.com/cts"><c:element-value-query><c:element>b</c:element><c:text xml:lang="en">é</c:text></c:element-value-query></c:and-query>',
            ],
            ["x.xml"],
        ),
    ],
)
def test_export_filters(cli, filled, options, expected):
    assert f"OUTPUT_RECORDS: {len(expected)}" in cli("export", "-output_file_path", "out", *options, code=0).stdout
    assert sorted(files_in("out")) == expected


def test_export_compressed_indented_and_encoded(cli, filled):
    options = ["-compress", "-indented", "true", "-content_encoding", "latin-1", "-document_selector", "doc('/x.xml')"]
    cli("export", "-output_file_path", "out", *options, code=0)
    [(name, data)] = files_in("out").items()
    assert name.endswith("-000000-XML.zip") and zipfile.ZipFile(io.BytesIO(data)).read("x.xml").endswith(
        b"<a>\n  <b>\xe9</b>\n</a>"
    )
    assert "exists already" in cli("export", "out", code=2).stderr


def test_an_export_stays_inside_its_folder_and_gives_each_uri_a_file(cli):
    uris = [*AWKWARD, "/%2e%2e/out", "/a%2Fb", "http://h/a?x"]
    cli.load(cli.write("a.jsonl", "".join(json.dumps({"u": uri}) + "\n" for uri in uris)), "--uri", "{u}")
    cli("export", "-output_file_path", "deep/out", code=0)
    assert sorted(json.loads(data)["u"] for data in files_in("deep/out").values()) == sorted(uris)
    assert (sorted(os.listdir()), os.listdir("deep")) == (["a.jsonl", "deep", "hub"], ["out"])


def test_tables(cli, filled):
    assert "/x.xml: not exported" in cli("export", "-", code=1).stderr
    only = ["--directory", "/d/"]
    assert [json.loads(line)["i"] for line in cli("export", "-", *only, code=0).stdout.splitlines()] == [1, 2]
    rows = list(csv.reader(io.StringIO(cli("export", "-", "--format", "csv", *only, code=0).stdout)))
    assert rows == [
        ["uri", "n", "s", "i", "f", "o"],
        ["/d/a%20b.json", str(10**30), "'=1+1", "1", "-1.5", '{"x":1}'],
        ["/d/e/b.json", "", "é", "2", "2", ""],
    ]
    cli("export", "out", "--format", "parquet", *only, code=0)
    assert pq.read_table("out/staging.parquet").to_pylist()[0] == {
        "uri": "/d/a%20b.json",
        "n": str(10**30),
        "s": "=1+1",
        "i": 1,
        "f": -1.5,
        "o": '{"x":1}',
    }


def test_copy_between_hubs_and_stores(cli, filled, store):
    cli.summary("copy", "--to-hub", "second", "--store", store)
    cli.summary("copy", "--hub", "second", "--to-hub", "third", "--to-database", "x")
    assert cli.documents("x", "--hub", "third") == filled


def test_copy_with_filter_uris_and_a_flow(cli, filled):
    line = [
        "-input_host",
        "a",
        "-output_host",
        "b",
        "-input_database",
        "data-hub-STAGING",
        "-output_database",
        "data-hub-FINAL",
    ]
    cli.summary(
        "copy",
        *line,
        "-collection_filter",
        "odd",
        "-output_uri_prefix",
        "/new",
        "-output_collections",
        "more",
        "--flow",
        "default-ingestion",
        "--uri-replace",
        "/e/,'/'",
    )
    [(uri, row)] = cli.documents("final").items()
    assert (uri, row["collections"], row["content"]["envelope"]["instance"]["i"]) == (
        "/new/d/b.json",
        ["odd", "more", "default-ingestion"],
        2,
    )
    assert counts(cli.summary("copy", "--to-database", "one", "--uri-replace", ".+,'/same'", code=1)) == (1, 0, 5)


def test_delete_shows_the_count_and_asks(cli, store):
    options = [cli.write("a.csv", "id\n1\n2\n3\n4\n"), "--uri", "/{id}", "--store", store, "--incremental"]
    cli.load(*options)
    cli("delete", code=2)
    assert "2 documents" in cli("delete", "/1", "/2", input="", code=2).stderr
    cli("delete", "/1", "/2", input="y\n", code=0)
    cli("delete", "--query", "cts.jsonPropertyValueQuery('id', '3')", "--yes", code=0)
    assert list(cli.contents()) == ["/4"]
    assert cli.load(*options)["loaded"] == 4


def test_a_copy_can_be_retried(cli, filled):
    cli.summary(
        "copy",
        "--to-database",
        "c",
        "--transform-module",
        cli.module("t", "def transform(c, _):\n    return c if c.uri != 't' else None"),
        code=1,
    )
    cli.module("t", "def transform(c, _):\n    return c")
    assert counts(cli.summary("retry")) == (1, 0, 0)
    assert cli.documents("c") == filled


def test_indenting_leaves_mixed_content_alone(cli):
    cli.load(cli.write("a.xml", text := "<p><b>un</b><i>able</i> x</p>"))
    assert cli("get", "/a.xml", "--pretty").stdout == text + "\n"
