from decimal import Decimal

import pytest

from tests.conftest import counts

CLEAN = "id,name,city\n1,José,São Paulo\n2,Müller,Köln\n3,Niño,Málaga\n"
ROWS = [
    {"id": "1", "name": "José", "city": "São Paulo"},
    {"id": "2", "name": "Müller", "city": "Köln"},
    {"id": "3", "name": "Niño", "city": "Málaga"},
]
FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "semicolon": CLEAN.replace(",", ";"),
    "tab": CLEAN.replace(",", "\t"),
    "pipe": CLEAN.replace(",", "|"),
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "title": "Customer list\n" + CLEAN,
    "title with a comma": "Customers, by city\n\n" + CLEAN,
    "padded titles": "Customer list,,\nExported 2026-12-01,,\n,,\n" + CLEAN,
    "labelled titles": "Report,,\nDate:,2026-01-01,\n" + CLEAN,
    "full row of labels": "Report,,\nFrom,2026-01-01,daily\n,,\n" + CLEAN,
    "mac roman": CLEAN.replace("\n", "\r").encode("mac-roman"),
    "title over semicolons": "Customers, all\n" + CLEAN.replace(",", ";"),
    "group labels": ",Customer,\n" + CLEAN,
    "comment": "# made by hand, with care, today\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,\n  \n2") + "\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter on data": CLEAN.replace("\n", ",\n").replace("city,", "city"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "space after each delimiter": CLEAN.replace(",", ", ").replace("Köln", '"Köln"'),
    "spaced header": CLEAN.replace("id,name,city", "id, name , city"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_documents(cli, form):
    assert counts(cli.load(cli.write("a.csv", FORMS[form]))) == (3, 0, 0)
    assert cli.contents() == {f"/a.csv/{number}.json": row for number, row in enumerate(ROWS, 1)}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("name\nAnn Lee\n007\n", [{"name": "Ann Lee"}, {"name": "007"}]),
        ('id,item\n1,5" disk\n2,"a,b"\n', [{"id": "1", "item": '5" disk'}, {"id": "2", "item": "a,b"}]),
        ('a,b\n" x ",\\\t\x00\x1f%s\n', [{"a": " x ", "b": "\\\t\x00\x1f%s"}]),
        ('a,b\n"1\r\n2\r3","""q"""\n', [{"a": "1\r\n2\r3", "b": '"q"'}]),
        ("a,,a,a_2\n1,2,3,4\n", [{"a": "1", "column_2": "2", "a_3": "3", "a_2": "4"}]),
        (",name\n0,x\n1,y\n", [{"column_1": "0", "name": "x"}, {"column_1": "1", "name": "y"}]),
        ("id,,\n1,a,b\n", [{"id": "1", "column_2": "a", "column_3": "b"}]),
        ('100%,"a""b"\n1,2\n', [{"100%": "1", 'a"b': "2"}]),
        ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ('a,b\n"",""\n', [{"a": "", "b": ""}]),
        ('a,b\n"Jaws" (1975),"x" or "y" too\n', [{"a": '"Jaws" (1975)', "b": '"x" or "y" too'}]),
        ("a,b,,\nw,x,y,z\n", [{"a": "w", "b": "x", "column_3": "y", "column_4": "z"}]),
        ("path\nHome|Garden\nToys|Lego\n", [{"path": "Home|Garden"}, {"path": "Toys|Lego"}]),
        ("a,b\n", []),
        ("", []),
    ],
)
def test_cells_stay_the_strings_they_are(cli, text, rows):
    cli.load(cli.write("a.csv", text))
    assert cli.values() == rows


def test_a_first_accent_far_down_decides_the_encoding(cli):
    for name in ("utf-8", "cp1252"):
        cli.load(cli.write(f"{name}.csv", ("id,name\n" + "1,plain\n" * 200_000 + "2,Søren Müller\n").encode(name)))
        assert "Søren Müller" in cli("get", f"/{name}.csv/200001.json").stdout


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("£5", "cp1252"), ("Москва и Петербург", "cp1251"), ("Łódź Kraków", "cp1250"), ("東京都の天気です", "cp932")],
)
def test_code_pages(cli, text, encoding):
    cli.load(cli.write("a.csv", f"id,name\n1,{text}\n".encode(encoding)))
    assert cli.values() == [{"id": "1", "name": text}]


@pytest.mark.parametrize("sound", ["José", "plain"])
def test_one_damaged_byte_costs_one_row(cli, sound):
    cli.load(cli.write("a.csv", f"id,name\n1,{sound}\n".encode() + b"2,a\xffb\n3,c\n"), code=1)
    assert [row["name"] for row in cli.values()] == [sound, "c"]
    [reject] = cli.rejects()
    assert (reject["line"], reject["raw"]) == (3, "2,a\\xffb")
    assert "--encoding" in reject["fix"]


def test_bad_rows_are_kept_with_the_line_an_editor_shows(cli):
    path = cli.write("a.csv", 'id,note\n1,"two\nlines"\n\n2,a,b\n3\n4,"open\n5,fine\n6,"ok"\n7,"x,"y\n8,last\n')
    result = cli("import", path, code=1)
    assert "a.csv:5: found 3 fields, the header has 2" in result.stderr
    assert [(r["line"], r["raw"]) for r in cli.rejects()] == [(5, "2,a,b"), (6, "3"), (7, '4,"open'), (10, '7,"x,"y')]
    assert {uri: row["id"] for uri, row in cli.contents().items()} == {f"/a.csv/{n}.json": str(n) for n in (1, 5, 6, 8)}


def test_ragged_rows_never_turn_the_header_into_a_title(cli):
    assert counts(cli.load(cli.write("a.csv", "id,item\n1,a,b\n2,c,d\n3,e\n"), code=1)) == (1, 0, 2)
    assert counts(cli.load(cli.write("b.csv", "name\nSmith, Jo\nDoe, Al\nLee\n"), code=1)) == (1, 0, 2)


def test_a_cell_of_many_megabytes(cli):
    cell = 'line, "quoted"\n' * 500_000
    quoted = cell.replace('"', '""')
    cli.load(cli.write("a.csv", f'id,text\n1,"{quoted}"\n2,b\n'))
    assert cli.values() == [{"id": "1", "text": cell}, {"id": "2", "text": "b"}]


def test_what_was_detected_is_shown_and_kept(cli):
    result = cli("import", cli.write("a.csv", ("Report\n" + CLEAN.replace(",", ";")).encode("cp1252")), code=0)
    job = cli.lines("jobs")[0]["jobId"]
    for text in (result.stderr, cli("jobs", job).stdout):
        assert all(part in text for part in ("cp1252", "semicolon", "'Report'"))


@pytest.mark.parametrize(
    ("text", "options", "row"),
    [
        ("a||b\n1|2||3\n", ["--delimiter", "||"], {"a": "1|2", "b": "3"}),
        ('a<>b\n"1<>2"<>3\n', ["--delimiter", "<>"], {"a": "1<>2", "b": "3"}),
        ("a\x01b\n1\x012\n", ["--delimiter", "\x01"], {"a": "1", "b": "2"}),
        ("x,y\na,b\n1,2\n", ["--skip-rows", 1], {"a": "1", "b": "2"}),
        ('a,b\n"1,2\n', ["--no-quotes"], {"a": '"1', "b": "2"}),
        ("1,2\n", ["--no-header"], {"column_1": "1", "column_2": "2"}),
        ("1,2\n", ["--no-header", "--columns", "a,b"], {"a": "1", "b": "2"}),
        ("a\nč\n".encode("cp1250"), ["--encoding", "cp1250"], {"a": "č"}),
    ],
)
def test_each_detection_can_be_set_by_hand(cli, text, options, row):
    cli.load(cli.write("a.csv", text), *options)
    assert cli.values() == [row]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("number", "12345678901234567890.123456789012345678", Decimal("12345678901234567890.123456789012345678")),
        ("number", "007", 7),
        ("number", "1.234", Decimal("1.234")),
        ("number", "1,234.50", Decimal("1234.50")),
        ("number", "1.234,50", Decimal("1234.50")),
        ("number", "1 234 567", 1234567),
        ("number", "1.234.567", 1234567),
        ("number", "12,5", Decimal("12.5")),
        ("number", "0,125", Decimal("0.125")),
        ("number", " -.5e3 ", Decimal("-500")),
        ("number", "NaN", "NaN"),
        ("number", "", None),
        ("integer", "12.00", 12),
        ("boolean", "TRUE", True),
        ("boolean", "no", False),
    ],
)
def test_types_convert_exactly(cli, kind, cell, value):
    cli.load(cli.write("a.csv", f'id,v\n1,"{cell}"\n'), "--types", f"v={kind}")
    assert cli.values() == [{"id": "1", "v": value}]


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("number", "1,234"),
        ("number", "12abc"),
        ("number", "1,23,4"),
        ("number", "."),
        ("integer", "1.5"),
        ("boolean", "2"),
    ],
)
def test_types_reject_what_they_cannot_convert(cli, kind, cell):
    cli.load(cli.write("a.csv", f'id,v\n1,"{cell}"\n'), "--types", f"v={kind}", code=1)
    assert f"{cell!r} in column 'v'" in cli.rejects()[0]["reason"]


def test_a_point_beside_decimal_commas_is_ambiguous_until_the_mark_is_set(cli):
    cli.load(cli.write("a.csv", "id;v\n1;2,5\n2;1.234\n"), "--types", "v=number", code=1)
    assert "--decimal-mark" in cli.rejects()[0]["fix"]
    cli.summary("retry", "--decimal-mark", ",")
    assert [row["v"] for row in cli.values()] == [Decimal("2.5"), 1234]


def test_a_mistyped_column_in_types_is_named(cli):
    assert (
        "did you mean 'price'"
        in cli("import", cli.write("a.csv", "price\n1\n"), "--types", "prise=number", code=1).stderr
    )


@pytest.mark.parametrize("rows", ['1,"Acme,5\n2,b,5\n3,TV 42",5', '1,"Acme,5\r\n3,TV 42",5'])
def test_a_cell_that_swallows_rows_is_rejected_until_its_quotes_are_trusted(cli, rows):
    assert counts(cli.load(cli.write("a.csv", f"id,name,n\n0,a,1\n{rows}\n4,d,1\n"), code=1)) == (2, 0, 1)
    [reject] = cli.rejects()
    assert (reject["line"], reject["raw"]) == (3, rows)
    assert "look like rows" in reject["reason"]
    cli.summary("retry", "--trust-quotes")
    assert cli.values()[1] == {"id": "1", "name": rows[3:-3], "n": "5"}


@pytest.mark.parametrize("cell", ["12 Main St, Apt 4\nSpringfield, IL 62701", "a,b\nc,d", "x,1\ny,2"])
def test_a_cell_of_several_lines_with_delimiters_loads(cli, cell):
    cli.load(cli.write("a.csv", f'id,text,n\n1,"{cell}",5\n'))
    assert cli.values() == [{"id": "1", "text": cell, "n": "5"}]


def test_group_labels_above_the_header_are_passed_over(cli):
    cli.load(cli.write("a.csv", "Who,,What,\nid,name,item,n\n1,Acme,rope,2\n"))
    assert cli.values() == [{"id": "1", "name": "Acme", "item": "rope", "n": "2"}]


def test_a_header_with_blank_names_stays_the_header(cli):
    cli.load(cli.write("a.csv", "a,,b,\nw,x,y,z\ns,t,u,v\n"))
    assert [row["a"] for row in cli.values()] == ["w", "s"]
    assert counts(cli.load(cli.write("b.csv", ",score\nnorth,absent\nsouth,5\n"))) == (2, 0, 0)


def test_quoted_cells_side_by_side_keep_their_quotes_and_delimiters(cli):
    cli.load(cli.write("a.csv", 'a,b,c\n"",""",""","%b"\n"x",",",""""\n'))
    assert cli.values() == [{"a": "", "b": '","', "c": "%b"}, {"a": "x", "b": ",", "c": '"'}]
