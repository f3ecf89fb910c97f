import json
import random
from decimal import Decimal

import pytest
from lxml import etree

from ingest.steps.mapping import nodes
from ingest.steps.mapping.properties import strings
from ingest.steps.mapping.xpath import ROOT, Compiler
from tests.conftest import counts

PROPERTIES = {
    **{
        name: {"datatype": name}
        for name in ("string", "integer", "byte", "decimal", "double", "boolean", "date", "dateTime")
    },
    "tags": {"datatype": "array", "items": {"datatype": "string"}},
    "homes": {"datatype": "array", "items": {"$ref": "#/definitions/Home"}},
}
HOME = {"required": ["city"], "properties": {"city": {"datatype": "string"}, "owner": {"datatype": "string"}}}
SOURCE = {
    "id": "7",
    "Units Sold": "3",
    "n": 2.50,
    "none": None,
    "blank": "",
    "when": "1/8/1996",
    "list": [{"c": "x", "k": 1}, {"c": "y", "k": 5}],
}


def mapping(cli, properties, *more, **options):
    cli.write(
        "entities/T.entity.json",
        {
            "info": {"title": "T", "version": "1"},
            "definitions": {"T": {"primaryKey": "integer", "properties": PROPERTIES}, "Home": HOME},
        },
    )
    rules = {key: {"sourcedFrom": value} if isinstance(value, str) else value for key, value in properties.items()}
    step = {
        "name": "map",
        "stepDefinitionType": "mapping",
        "options": {"targetEntityType": "T", "properties": rules, "collections": ["mapped"], **options},
    }
    cli.flow(("ingest", {"headers": {"createdOn": "then", "kept": 1}, **(more[0] if more else {})}), step)


def mapped(cli, source=SOURCE, code=0):
    cli.load(cli.write("a.json" if isinstance(source, dict) else "a.xml", source), "--flow", "f", code=code)
    return cli.contents("final")


@pytest.mark.parametrize(
    ("key", "expression", "value"),
    [
        ("integer", "/id", 7),
        ("integer", 'node("Units Sold") * id', 21),
        ("integer", "*[local-name(.)='Units Sold']", 3),
        ("decimal", "xs:decimal(n) + 0.00000000000000000001", Decimal("2.50000000000000000001")),
        ("decimal", "n * id * 1.1", Decimal("19.25")),
        ("double", "sum(list/k)", 6),
        ("boolean", "count(list) > 1", True),
        ("string", "n", "2.5"),
        ("string", "blank", ""),
        ("string", "list[k > 2]/c", "y"),
        ("string", "list[last()]/c/../../id", "7"),
        ("string", "string-join(list ! upper-case(c), '-')", "X-Y"),
        ("string", "if (none) then 'a' else $URI", "/a.json"),
        ("string", """memoryLookup(upper-case(list[1]/c), '{"x": "ex"}')""", "ex"),
        ("string", "documentLookup(id, '/table.json')", "seven"),
        ("string", "add-one(id)", "8"),
        ("string", "add_one(list[last()]/k)", "6"),
        ("string", "lookup(id, $NAMES)", "of 1"),
        ("string", "lookup(id[last()], $NAMES)", "of 1"),
        ("tags", "//c", ["x", "y"]),
        ("date", "parseDate(when, 'DD/MM/YYYY')", "1996-08-01"),
        ("date", "parseDate('Aug 1, 1996', 'Mon DD,YYYY')", "1996-08-01"),
        ("dateTime", "parseDateTime('19960801T230102', 'YYYYMMDDThhmmss')", "1996-08-01T23:01:02"),
    ],
)
def test_expressions(cli, key, expression, value):
    cli.write("transforms/table.json", {"7": "seven"})
    cli.module("mapping-functions/mine", "def add_one(n):\n    return int(n) + 1")
    cli.module(
        "p",
        "def getParameterDefinitions(step):\n    return [{'name': 'NAMES'}]\ndef getParameterValues(contents):\n    return {'NAMES': {'7': f'of {len(contents)}'}}",
    )
    mapping(cli, {key: expression, "byte": "blank", "unknown": "id"}, mappingParametersModulePath="/p.sjs")
    assert mapped(cli)["/a.json"]["envelope"]["instance"]["T"] == {key: value}


def test_the_envelope_nested_and_related_entities(cli):
    homes = {"sourcedFrom": "list", "properties": {"city": {"sourcedFrom": "c"}, "owner": {"sourcedFrom": "/id"}}}
    related = {
        "targetEntityType": "T",
        "expressionContext": "list",
        "collections": ["part"],
        "properties": {"integer": {"sourcedFrom": "k"}},
    }
    mapping(
        cli,
        {"homes": homes},
        uriExpression="concat('/t/', id)",
        relatedEntityMappings=[related],
        provenanceGranularityLevel="fine",
    )
    first = mapped(cli)
    envelope = first["/t/7.json"]["envelope"]
    assert envelope["instance"] == {
        "info": {"title": "T", "version": "1"},
        "T": {"homes": [{"Home": {"city": c, "owner": "7"}} for c in "xy"]},
    }
    assert envelope["headers"]["kept"] == 1 and envelope["headers"]["createdOn"] != "then"
    assert envelope["attachments"] == cli.contents()["/a.json"]
    assert [row["collections"] for row in cli.documents("final").values()] == [
        ["part"],
        ["part"],
        ["default-ingestion", "mapped"],
    ]
    assert mapped(cli).keys() == first.keys()
    assert any(
        "<dhf:property>homes.city</dhf:property>" in xml
        for xml in cli.contents("jobs", "--directory", "/provenance/").values()
    )


def test_xml_to_xml(cli):
    options = {"namespaces": {"o.n": "urn:o"}, "targetFormat": "XML", "attachSourceDocument": False}
    mapping(cli, {"integer": "/o.n:order/@id", "tags": "//*:tag"}, {"outputFormat": "xml"}, **options)
    root = etree.fromstring(mapped(cli, '<order xmlns="urn:o" id="07"><tag>a&amp;</tag><tag>b</tag></order>')["/a.xml"])
    assert [(e.tag, e.text, e.get("datatype")) for e in root.find("{*}instance/T")] == [
        ("integer", "7", None),
        ("tags", "a&", "array"),
        ("tags", "b", "array"),
    ]
    assert (root.findtext("{*}headers/kept"), root.find("{*}attachments")) == ("1", None)


@pytest.mark.parametrize(
    ("properties", "options", "reason"),
    [
        ({"integer": "n"}, {}, "property integer: Data type mismatch: '2.5'"),
        ({"byte": "id * 100"}, {}, "property byte: Data type mismatch"),
        ({"date": "'2026-02-30'"}, {}, "property date: Data type mismatch"),
        ({"string": "list/c"}, {}, "property string holds one value"),
        ({"string": "list[1]"}, {}, "selects an object"),
        ({"date": "parseDate(id, 'DD Mon YYYY')"}, {}, "property date: '7' does not fit"),
        ({"homes": "id"}, {}, "selects plain text"),
        ({"string": "nothing"}, {}, "selects nothing"),
        ({"string": "id"}, {"uriExpression": "nothing"}, "uriExpression"),
        ({"string": "id"}, {"validateEntity": "reject"}, "missing: integer"),
    ],
)
def test_a_bad_value_rejects_its_document_and_names_the_property(cli, properties, options, reason):
    mapping(cli, properties, **options)
    assert mapped(cli, code=1) == {}
    assert reason in cli.rejects()[0]["reason"]


def test_validate_entity_accept(cli):
    mapping(
        cli,
        {"integer": "id", "homes": {"sourcedFrom": ".", "properties": {"owner": {"sourcedFrom": "id"}}}},
        validateEntity="accept",
    )
    errors = mapped(cli)["/a.json"]["envelope"]["headers"]["datahub"]["validationErrors"]
    assert [item["propertyName"] for item in errors["formattedMessages"]] == ["homes.city"]


@pytest.mark.parametrize("expression", ["a[", "nosuch(a)", "$NOPE", "p:a"])
def test_a_bad_expression_is_named_before_any_data_is_touched(cli, expression):
    mapping(cli, {"string": expression})
    assert "step 'map': property string" in cli("import", cli.write("a.json", "{}"), "--flow", "f", code=2).stderr
    assert not (cli.root / "hub").exists()


@pytest.mark.parametrize("context", ["/outer/inner", "//"])
def test_an_older_mapping_file_honours_its_source_context(cli, context):
    for version, source in ((2, "old"), (10, "v")):
        cli.write(
            f"mappings/m/m-{version}.mapping.json",
            {
                "name": "m",
                "version": version,
                "targetEntityType": "x/T",
                "sourceContext": context,
                "properties": {"string": {"sourcedFrom": source}},
            },
        )
    mapping(cli, {}, mapping={"name": "m"})
    assert mapped(cli, {"outer": {"inner": {"v": "found"}}})["/a.json"]["envelope"]["instance"]["T"] == {
        "string": "found"
    }


def random_path(chance):
    steps = [
        chance.choice(["a", "b", "c", "*", "*:a", "a[1]", "b[2]", "a[b]", "*[. = '1']", "."])
        for _ in range(chance.randrange(1, 3))
    ]
    return chance.choice(["", "", "/", "//"]) + "/".join(steps) + chance.choice(["", "", "", "/text()"])


def random_expression(chance, depth=0):
    forms = [
        "concat({}, '-', {})",
        "upper-case({})",
        "substring({}, 2, 2)",
        "substring({}, 0)",
        "string-join({}, ',')",
        "count({})",
        "string({})",
    ]
    forms += [
        "if ({}) then {} else ()",
        "({}, {})",
        "({})[1]",
        "({} = {})",
        "not({})",
        "({} or {})",
        "contains({}, '1')",
        "head({})",
        "sum({})",
        "({} + 1)",
    ]
    if depth > 1 or chance.random() < 0.35:
        return random_path(chance) if chance.random() < 0.9 else chance.choice(["'x'", "2", "1.50"])
    form = chance.choice(forms)
    return form.format(*(random_expression(chance, depth + 1) for _ in range(form.count("{}"))))


def random_value(chance, depth=0):
    kind = chance.randrange(5) if depth else 4
    if kind == 4 and depth < 3:
        return {key: random_value(chance, depth + 1) for key in chance.sample("abc", chance.randrange(1, 4))}
    if kind == 3 and depth < 3:
        return [random_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return chance.choice(["1", "straße", "", 12, 0.5, True, None])


def test_compiled_expressions_mean_what_the_library_says():
    def result(expression, root):
        try:
            return strings(expression, expression.run(root, {ROOT: root}))
        except Exception:
            return "error"

    compiler, compared = Compiler({}, {}, set()), 0
    for seed in range(1500):
        chance = random.Random(seed)
        text, value = random_expression(chance), random_value(chance)
        try:
            compiled, reference = compiler.compile(text), compiler.in_library(text)
        except Exception:
            continue
        expected = result(reference, tree := nodes.as_tree(value))
        if not compiled.needs_tree and expected != "error":
            compared += 1
            assert result(compiled, value) == result(compiled, tree), (text, json.dumps(value))
            # Inside a larger expression the library has descendants in another order than the document's.
            if "//" not in text or "(" not in text:
                assert result(compiled, value) == expected, (text, json.dumps(value))
    assert compared > 600


def test_a_bad_document_costs_only_itself(cli):
    mapping(cli, {"integer": "id"})
    assert counts(cli.load(cli.write("a.csv", "id\n1\nx\n3\n"), "--flow", "f", code=1)) == (2, 0, 1)
