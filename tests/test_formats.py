import base64
import bz2
import datetime
import gzip
import importlib
import io
import lzma
import random
import uuid
import zipfile
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lxml import etree

from ingest.readers.sources import CODECS
from tests.conftest import counts


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def parquet(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **options)
    return buffer.getvalue()


def test_json_is_one_document_or_one_for_each_element(cli):
    cli.write("in/one.JSON", '{"a": [1,\n 2]}')
    cli.write("in/many.json", '[{"a":1}, "two", [3], null]')
    cli.write("in/none.json", "[ ]")
    cli.write("in/lines.ndjson", '{"a":1}\r\n\n  [2]\n')
    cli.load("in")
    assert cli.contents() == {
        "/in/one.JSON": {"a": [1, 2]},
        **{f"/in/many.json/{n}.json": value for n, value in enumerate([{"a": 1}, "two", [3], None], 1)},
        "/in/lines.ndjson/1.json": {"a": 1},
        "/in/lines.ndjson/2.json": [2],
    }


def test_records_at_a_pointer(cli):
    path = cli.write("a.json", {"meta": {"items": ["]"]}, "a/b": [0, {"items": [{"id": 1}, {"id": 2}]}], "z": [{}]})
    cli.load(path, "--record", "/a~1b/1/items")
    assert cli.values() == [{"id": 1}, {"id": 2}]
    assert "nothing at --record /nope" in cli("import", path, "--record", "/nope", code=1).stderr


@pytest.mark.parametrize("bad", ['{"id": 3,}', '{"id": 3', '{"id": "3}', '{"id": 3}}', "{'id': 3}", '{"id": [3}'])
def test_a_malformed_array_element_costs_only_itself(cli, bad):
    items = [bad if n == 3 else f'{{"id": {n}}}' for n in range(1, 6)]
    assert counts(cli.load(cli.write("a.json", "[\n  " + ",\n  ".join(items) + "\n]\n"), code=1)) == (4, 0, 1)
    assert cli.contents() == {f"/a.json/{n}.json": {"id": n} for n in (1, 2, 4, 5)}
    assert [(r["line"], r["raw"]) for r in cli.rejects()] == [(4, bad)]


def test_bad_json_names_its_line(cli):
    cli.write("in/a.jsonl", b'{"a":1}\n{"a":\n{"a":"\xc3\xa9\xff"}\n{"a":"\xc3\xa9"}\n')
    cli.write("in/b.json", '{\n"a": 1\n"b": 2}')
    cli.write("in/c.json", '[{"a":1},\n{"a":2},\n{"a"')
    cli.write("in/d.json", "")
    cli.write("in/e.json", "[1]\n[2]")
    assert counts(cli.load("in", code=1)) == (5, 0, 6)
    assert [r["line"] for r in cli.rejects()] == [2, 3, 3, 3, None, 2]


@pytest.mark.parametrize("through_step", [False, True])
def test_awkward_values_survive(cli, store, through_step):
    text = '{"zip":"00501","big":123456789012345678901234567890,"long":0.12345678901234567890123,"huge":1e400,"e":"😀\\u0000"'
    cli.module("touch", "def main(content, options):\n    content.value['n'] = float('-inf')\n    return content")
    cli.flow(("touch", {"targetDatabase": "staging"}))
    cli.load(
        cli.write("a.jsonl", text + ',"nan":NaN,"n":-Infinity}'), "--store", store, *["--flow", "f"] * through_step
    )
    expected = {"zip": "00501", "big": 123456789012345678901234567890, "long": Decimal("0.12345678901234567890123")}
    assert cli.values() == [expected | {"huge": Decimal("1e400"), "e": "😀\0", "nan": "NaN", "n": "-Infinity"}]


def test_a_repeated_key_is_kept_or_rejected_but_never_dropped(cli):
    path = cli.write("a.jsonl", '{"a":1,"a":2}\n')
    cli.load(path)
    assert cli("get", "/a.jsonl/1.json").stdout == '{"a":1,"a":2}\n'
    cli.load(path, "--transform-module", cli.module("t", "def transform(c, _):\n    c.value\n    return c"), code=1)
    assert "'a' stands twice" in cli.rejects()[0]["reason"]


def test_xml_records_keep_their_namespaces(cli):
    text = """<?xml version="1.0"?><!DOCTYPE r [<!ENTITY co "Acme"><!ATTLIST p:item unit CDATA "kg">]>
    <r xmlns="urn:d" xmlns:p="urn:p"><!-- <item>no</item> --><items/>
      <p:item id="1"><item>inner &co;</item><![CDATA[</p:item>]]></p:item>
      <g xmlns:p="urn:q"><p:item id="2" note="a > b"/></g><item id="3"/></r>"""
    cli.load(cli.write("a.xml", text), "--record", "item", "--uri", "/{@id}.xml")
    found = [etree.fromstring(xml) for xml in cli.contents().values()]
    assert [element.tag for element in found] == ["{urn:p}item", "{urn:q}item", "{urn:d}item"]
    assert (found[0][0].tag, found[0][0].text, found[0][0].tail) == ("{urn:d}item", "inner Acme", "</p:item>")
    assert found[0].get("unit") == "kg"


@pytest.mark.parametrize(
    "bad",
    [
        "<o><a>2</b></o>",
        "<o>a & b</o>",
        "<o><a>2</a>",
        '<o id="2><a/></o>',
        "<x><a/></o>",
        "<o>\x01</o>",
        "<o><!-- a</o>",
    ],
)
def test_a_malformed_xml_record_costs_only_itself(cli, bad):
    path = cli.write("a.xml", f"<r>\n<o>1</o>\n{bad}\n<o>3</o>\n<o>4</o>\n</r>")
    assert counts(cli.load(path, "--record", "o", code=1)) == (3, 0, 1)
    assert cli.contents() == {f"/a.xml/{n}.xml": f"<o>{n}</o>" for n in (1, 3, 4)}
    assert [(r["line"], r["raw"]) for r in cli.rejects()] == [(3, bad)]


@pytest.mark.parametrize(("text", "cause"), [("<r><o>1</o>", "truncated"), ("<r><x/></r>", "no <o> element")])
def test_xml_that_lacks_records_is_named(cli, text, cause):
    assert cause in cli("import", cli.write("a.xml", text), "--record", "o", code=1).stderr


@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16", "cp1250"])
def test_xml_follows_its_declaration(cli, encoding):
    cli.load(cli.write("a.xml", f'<?xml version="1.0" encoding="{encoding}"?>\n<!--c--><a>é</a>'.encode(encoding)))
    assert cli.contents() == {"/a.xml": "<!--c--><a>é</a>"}


def test_xml_never_reads_outside_files(cli):
    secret = cli.write("secret.txt", "classified")
    dtd = cli.write("outside.dtd", '<!ENTITY e "classified"><!ATTLIST a b CDATA "classified">')
    cli.write("in/entity.xml", f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a>&e;</a>')
    cli.write("in/uses-dtd.xml", f'<!DOCTYPE a SYSTEM "{dtd.as_uri()}"><a>&e;</a>')
    cli.write("in/names-dtd.xml", f'<!DOCTYPE a SYSTEM "{dtd.as_uri()}"><a>fine</a>')
    assert counts(cli.load("in", code=1)) == (1, 0, 2)
    assert cli.contents() == {"/in/names-dtd.xml": "<a>fine</a>"}


def test_every_arrow_type_has_its_documented_form(cli):
    stamp = 1_700_000_000_123_456_789
    cases = {
        "u64": (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        "f32": (pa.array([0.1], pa.float32()), Decimal("0.1")),
        "f16": (pa.array([1.5], pa.float32()).cast(pa.float16()), Decimal("1.5")),
        "nan": (pa.array([float("nan")]), "NaN"),
        "dec": (
            pa.array([Decimal("1234567890123456789012345.67890")], pa.decimal256(40, 5)),
            Decimal("1234567890123456789012345.6789"),
        ),
        "ns": (pa.array([stamp], pa.timestamp("ns")), "2023-11-14T22:13:20.123456789"),
        "zoned": (pa.array([stamp // 10**6], pa.timestamp("ms", "Asia/Tokyo")), "2023-11-14T22:13:20.123Z"),
        "date": (pa.array([datetime.date(2026, 1, 2)]), "2026-01-02"),
        "time": (pa.array([1], pa.time64("ns")), "00:00:00.000000001"),
        "duration": (pa.array([-1500], pa.duration("ms")), "-PT1.500S"),
        "binary": (pa.array([b"\0\xff"]), "AP8="),
        "bool": (pa.array([True]), True),
        "null": (pa.nulls(1), None),
        "dictionary": (pa.array(["a"]).dictionary_encode(), "a"),
        "uuid": (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
        "list": (pa.array([[[float("inf")], None, []]]), [["Infinity"], None, []]),
        "fixed": (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), [1, 2]),
        "struct": (
            pa.array([{'a"': [stamp]}], pa.struct([('a"', pa.large_list(pa.timestamp("ns")))])),
            {'a"': ["2023-11-14T22:13:20.123456789"]},
        ),
        "map": (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), {"a": 1}),
        "pairs": (pa.array([[(1, "x")]], pa.map_(pa.int8(), pa.string())), [{"key": 1, "value": "x"}]),
    }
    columns = {
        name: pa.concat_arrays([a, pa.nulls(1, a.type) if name != "fixed" else a]) for name, (a, _) in cases.items()
    }
    cli.load(cli.write("a.parquet", parquet(pa.table(columns))))
    assert cli.values() == [
        {name: value for name, (_, value) in cases.items()},
        dict.fromkeys(cases) | {"fixed": [1, 2]},
    ]


def test_parquet_rows_are_numbered_across_row_groups(cli):
    cli.load(cli.write("a.parquet", parquet(pa.table({"n": range(1, 101)}), row_group_size=7)), "--piece-size", 500)
    assert cli.contents() == {f"/a.parquet/{n}.json": {"n": n} for n in range(1, 101)}


def test_text_and_binary_come_back_byte_for_byte(cli, store):
    files = {"in/a.txt": "é\r\nb".encode(), "in/b.png": b"\x89PNG\0\xff", "in/empty": b""}
    for name, data in files.items():
        cli.write(name, data)
    cli.load("in", "--store", store)
    assert {name: cli("get", "/" + name).stdout_bytes for name in files} == files
    assert cli.documents()["/in/b.png"]["content"] == base64.b64encode(files["in/b.png"]).decode()


def test_archives_are_read_by_what_they_hold(cli):
    rows = b"id\n1\n"
    codecs = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": importlib.import_module(CODECS[".zst"])}
    for suffix, codec in codecs.items():
        cli.write(f"in/a.csv.{suffix}", codec.compress(rows))
    cli.write("in/b.json.GZ", gzip.compress(b"{}"))
    inner = {"d/c.csv.gz": gzip.compress(rows), "e.parquet": parquet(pa.table({"id": ["1"]}))}
    cli.write("in/z.zip", zipped({"in.zip": zipped(inner), "__MACOSX/._x": "", "d/.DS_Store": "", "d/": ""}))
    cli.load("in")
    names = [*(f"a.csv.{suffix}" for suffix in codecs), "z.zip/in.zip/d/c.csv.gz", "z.zip/in.zip/e.parquet"]
    assert cli.contents() == {f"/in/{name}/1.json": {"id": "1"} for name in names} | {"/in/b.json": {}}


def test_damaged_files_are_named_and_the_others_load(cli):
    rows = "id,v\n" + "".join(f"{n},value {n * n}\n" for n in range(1, 30_001))
    packed = gzip.compress(rows.encode())
    cli.write("in/cut.csv.gz", packed[: len(packed) // 2])
    cli.write("in/checksum.csv.gz", packed[:-8] + b"\0" * 4 + packed[-4:])
    cli.write("in/bad.zip", zipped({"a.csv": rows})[:100])
    cli.write("in/bad.parquet", b"PAR1 no")
    cli.write("in/book.csv", zipped({"sheet.xml": "<a/>"}))
    cli.write("in/good.csv", "id,v\n0,value 0\n")
    (cli.root / "in/link.csv").symlink_to("nowhere")
    assert cli.load("in", code=1)["rejected"] == 6
    assert "truncated" in {r["file"].rpartition("/")[2]: r["reason"] for r in cli.rejects()}["cut.csv.gz"]
    contents = cli.contents()
    assert len(contents) > 10_000
    assert all(row["v"] == f"value {int(row['id']) ** 2}" and "checksum" not in uri for uri, row in contents.items())

    cli.write("in/cut.csv.gz", packed)
    assert cli.summary("retry", code=1)["rejected"] == 5
    assert cli("count").stdout == "30001\n"


@pytest.mark.parametrize(
    ("data", "uri", "expected"),
    [
        ("id;v\n1;a\n", "/{id}.json", {"/1.json": {"id": "1", "v": "a"}}),
        ('{"id":1}\n{"id":2}\n', "/{id}.json", {"/1.json": {"id": 1}, "/2.json": {"id": 2}}),
        ('[{"id":1}]', "/{id}.json", {"/1.json": {"id": 1}}),
        ('{\n"id":1}', "/one.json", {"/one.json": {"id": 1}}),
        ("<a><id>1</id></a>", "/{id}.xml", {"/1.xml": "<a><id>1</id></a>"}),
        ("a,b\n", "/note.txt", {"/note.txt": "a,b\n"}),
    ],
)
def test_standard_input(cli, data, uri, expected):
    cli.load("-", "--uri", uri, input=data)
    assert cli.contents() == expected


def test_standard_input_needs_a_uri(cli):
    assert "--uri" in cli("import", "-", input="a\n1\n", code=2).stderr


def test_limits_refuse_and_spare_the_neighbours(cli):
    laughs = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))
    cli.write("in/laughs.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{laughs}]><a>&e11;</a>')
    cli.write("in/deep.xml", "<a>" * 5000 + "</a>" * 5000)
    cli.write("in/deep.jsonl", "[" * 100_000 + "]" * 100_000 + "\n" + "[" * 400 + "]" * 400)
    cli.write("in/long.jsonl", f'1\n"{"x" * 3_000_000}"\n3\n')
    cli.write("in/long.csv", "a\n" + "1\n" * 40_000 + "x" * 3_000_000 + "\n3\n")
    cli.write("in/long.bin", b"\0" * 3_000_000)
    cli.write("in/bomb.csv.gz", gzip.compress(b"\0" * (1 << 24)) * 20)
    nested = b""
    for _ in range(6):
        nested = zipped({"a.zip": nested or zipped({"a.txt": "a"})})
    cli.write("in/nested.zip", nested)
    assert counts(cli.load("in", "--max-record-size", 1, code=1)) == (40_004, 0, 8)
    fixes = " ".join(f"{r['reason']} {r['fix']}" for r in cli.rejects())
    assert all(part in fixes for part in ("--max-expansion", "--max-record-size", "500 levels", "nested more than 4"))


@pytest.mark.parametrize("piece_size", [300, 1 << 20])
def test_nested_parquet_values_load_whole(cli, piece_size):
    chance = random.Random(1)

    def entries(value):
        return {f'k"{n}': value() for n in range(chance.randrange(3))} if chance.random() < 0.8 else None

    rows = [
        {"m": [entries(lambda: entries(lambda: chance.choice(["\\\n", "é", None]))) for _ in "ab"]} for _ in range(200)
    ]
    kind = pa.list_(pa.map_(pa.string(), pa.map_(pa.string(), pa.string())))
    cli.load(
        cli.write("a.parquet", parquet(pa.Table.from_pylist(rows, pa.schema([("m", kind)])))),
        "--piece-size",
        piece_size,
    )
    assert cli.values() == rows


def test_a_map_of_maps_with_only_nulls_keeps_its_keys(cli):
    rows = [{"m": {"a": {"x": None, "y": None, "z": None}}}, {"m": {"b": {"v": None, "w": None}}}]
    schema = pa.schema([("m", pa.map_(pa.string(), pa.map_(pa.string(), pa.null())))])
    cli.load(cli.write("a.parquet", parquet(pa.Table.from_pylist(rows, schema))))
    assert cli.values() == rows


def test_xml_uri_fields_are_found_however_they_are_written(cli):
    ids = [
        "<id> 1 </id><id>x</id>",
        "<id>2<!--c-->2</id>",
        "<id><![CDATA[3]]></id>",
        "<id><b>4</b></id>",
        "<id>5</id>&#127;",
        "<id/>",
    ]
    path = cli.write("a.xml", "<all>" + "".join(f"<r>{text}</r>" for text in ids) + "</all>")
    cli.load(path, "--record", "r", "--uri", "/{id}", code=1)
    assert list(cli.contents()) == ["/1", "/22", "/3", "/4", "/5"]
    assert cli.contents()["/5"] == "<r><id>5</id>\x7f</r>"
