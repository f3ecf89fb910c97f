import hashlib
import itertools
import json
import random

import pytest

from tests.conftest import REPOSITORY, counts
from tests.test_run import copy_of
from tests.test_serve import serve  # noqa: F401
from tests.test_watch import watch  # noqa: F401

MERGED = "/com.marklogic.smart-mastering/merged/"
KEYS = ("id", "a", "b", "c", "at")


def rule(path, weight, kind="exact", reduce=False, **more):
    return {
        "name": path,
        "weight": weight,
        "reduce": reduce,
        "matchRules": [{"entityPropertyPath": p, "matchType": kind, **more} for p in path.split("+")],
    }


def project(cli, rulesets, thresholds=(("merge", 10),), format="json", size=100, **merging):
    properties = {key: {"datatype": "string"} for key in KEYS} | {
        "homes": {"datatype": "array", "items": {"$ref": "#/definitions/H"}}
    }
    cli.write(
        "flows/P.entity.json",
        {
            "info": {"title": "P", "version": "1"},
            "definitions": {"P": {"properties": properties}, "H": {"properties": {k: properties[k] for k in "ab"}}},
        },
    )
    rules = {key: {"sourcedFrom": key} for key in KEYS} | {
        "homes": {"sourcedFrom": "homes", "properties": {k: {"sourcedFrom": k} for k in "ab"}}
    }
    limits = [
        {"thresholdName": action, "action": action, "score": score, "actionModulePath": "/act.sjs"}
        for action, score in thresholds
    ]

    def step(kind, source, **options):
        return {
            "name": kind,
            "stepDefinitionType": kind,
            "batchSize": size,
            "options": {
                "targetEntityType": "P",
                "sourceQuery": f"cts.collectionQuery('{source}')",
                "collections": [kind],
                **options,
            },
        }

    mapping = step("mapping", "default-ingestion", properties=rules, targetFormat=format, attachSourceDocument=False)
    cli.flow(
        ("ingest", {"uri": "/{id}.json"}),
        mapping,
        step("matching", "mapping", matchRulesets=rulesets, thresholds=limits),
        step("merging", "matching", **merging),
    )


def load(cli, rows, *options, first=1, code=0):
    lines = "".join(json.dumps({"id": str(n)} | row) + "\n" for n, row in enumerate(rows, first))
    return cli.load(cli.write("in.jsonl", lines), "--flow", "f", *options, code=code)


def mastered(cli):
    return [row["envelope"]["instance"]["P"] for row in cli.contents("final", "--collection", "sm-P-mastered").values()]


def groups(cli):
    return sorted(sorted(map(int, p["id"])) for p in mastered(cli) if isinstance(p["id"], list))


def values(*texts):
    return [{"a": text} for text in texts]


@pytest.mark.parametrize(
    ("rulesets", "rows", "expected"),
    [
        ([rule("a", 10)], values("x", "x", "X", "", ""), [[1, 2]]),
        ([rule("a", 10), rule("b", 10)], [{"a": "x"}, {"a": "x", "b": "y"}, {"b": "y"}], [[1, 2, 3]]),
        (
            [rule("a", 5), rule("b", 5), rule("c", 1, reduce=True)],
            [{"a": "x", "b": "y"}] * 2 + [{"a": "z", "b": "y", "c": "z"}] * 2,
            [[1, 2]],
        ),
        ([rule("a", 10, "zip")], values("12345", "12345-6789", "54321-1111", "54321-2222"), [[1, 2]]),
        ([rule("a", 10, "doubleMetaphone")], values("Smith", "Smyth", "Jones"), [[1, 2]]),
        (
            [rule("a", 10, "doubleMetaphone", options={"distanceThreshold": "25"})],
            values("Smith", "Smyth", "Schmidt"),
            [[1, 2]],
        ),
        ([rule("a", 10, "synonym", options={"thesaurusURI": "/names.xml"})], values("Robert", "bob", "Bill"), [[1, 2]]),
        (
            [rule("a", 10, "custom", algorithmModulePath="/digits.sjs", algorithmFunction="digits")],
            values("(1) 23", "1-23", "9"),
            [[1, 2]],
        ),
        (
            [rule("homes.a+homes.b", 10)],
            [
                {"homes": [{"a": 1, "b": 2}]},
                {"homes": [{"a": 0, "b": 0}, {"a": 1, "b": 2}]},
                {"homes": [{"a": 1, "b": 3}, {"a": 3, "b": 2}]},
            ],
            [[1, 2]],
        ),
    ],
)
def test_rules(cli, rulesets, rows, expected):
    cli.write(
        "transforms/names.xml",
        "<thesaurus><entry><term>Robert</term><synonym><term>Bob</term></synonym></entry></thesaurus>",
    )
    cli.module(
        "digits", "def digits(values, rule, options):\n    return [''.join(filter(str.isdigit, v)) for v in values]"
    )
    project(cli, rulesets)
    assert counts(load(cli, rows)) == (len(rows), 0, 0)
    assert groups(cli) == expected


@pytest.mark.parametrize("seed", range(4))
def test_groups_are_those_of_all_pairs_whatever_the_order_and_batches(cli, seed):
    chance = random.Random(seed)
    rows = [
        {"id": str(n), "a": str(chance.randrange(25)), "b": str(chance.randrange(6)), "c": str(chance.randrange(4))}
        for n in range(60)
    ]
    weights = {"a": 7, "b": 4, "c": -2 if seed % 2 else 3}
    sets = {n: {n} for n in range(60)}
    for x, y in itertools.combinations(range(60), 2):
        if sum(weight for key, weight in weights.items() if rows[x][key] == rows[y][key]) >= 10:
            joined = sets[x] | sets[y]
            sets |= dict.fromkeys(joined, joined)
    project(cli, [rule(key, abs(w), reduce=w < 0) for key, w in weights.items()], size=chance.choice([1, 7, 100]))
    chance.shuffle(rows)
    for part in (rows[:25], rows[25:45], rows[45:]):
        load(cli, part, "--workers", chance.choice([1, 2]))
    assert groups(cli) == sorted(map(list, {tuple(sorted(found)) for found in sets.values() if len(found) > 1}))
    assert sum(len(p["id"]) if isinstance(p["id"], list) else 1 for p in mastered(cli)) == 60


@pytest.mark.parametrize("format", ["json", "xml"])
def test_merge_rerun_join_and_unmerge(cli, store, format):
    project(
        cli,
        [rule("a", 10)],
        format=format,
        targetCollections={"onMerge": {"add": ["golden"]}, "onArchive": {"remove": ["mapping"]}},
    )
    load(cli, values("x", "x", "y"), "--store", store)
    uri = f"{MERGED}{hashlib.md5(f'/1.{format}##/2.{format}'.encode()).hexdigest()}.{format}"
    before = cli.documents("final")
    assert set(before[uri]["collections"]) >= {
        "sm-P-merged",
        "sm-P-mastered",
        "http://example.org/P-1/P",
        "golden",
        "merging",
    }
    assert before[f"/1.{format}"]["collections"] == ["default-ingestion", "sm-P-archived", "merging"]
    assert len(before) == 5
    cli("run", "f", "--steps", "3,4", code=0)
    load(cli, values("x", "x", "y"))
    assert {u: (r["content"], set(r["collections"])) for u, r in cli.documents("final").items()} == {
        u: (r["content"], set(r["collections"])) for u, r in before.items()
    }
    load(cli, values("x"), first=4)
    assert list(cli.contents("final", "--collection", "sm-P-mastered")) == [f"/3.{format}", uri]
    assert cli("unmerge", uri, code=0).stdout.split() == [f"/{n}.{format}" for n in (1, 2, 4)]
    load(cli, values("x", "x", "y", "x"))
    assert list(cli.contents("final", "--collection", "sm-P-mastered")) == [f"/{n}.{format}" for n in (1, 2, 3, 4)]
    cli("unmerge", uri, code=2)


def test_unmerge_without_audit(cli):
    project(cli, [rule("a", 10)])
    load(cli, values("x", "x"))
    cli("unmerge", *cli.contents("final", "--collection", "sm-P-merged"), "--no-audit", code=0)
    assert [uri for uri in cli.contents("final") if "/blocks/" not in uri] == ["/1.json", "/2.json"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["one", "longest", "new"]),
        (
            {"mergeRules": [{"entityPropertyPath": "b", "maxValues": "1", "priorityOrder": {"lengthWeight": 5}}]},
            "longest",
        ),
        (
            {
                "mergeRules": [
                    {
                        "entityPropertyPath": "b",
                        "maxValues": 2,
                        "priorityOrder": {"lengthWeight": 5, "sources": [{"sourceName": "/3.json", "weight": 9}]},
                    }
                ]
            },
            ["new", "longest"],
        ),
        (
            {
                "mergeStrategies": [{"strategyName": "s", "default": True, "maxSources": 1}],
                "lastUpdatedLocation": {"documentXPath": "//at"},
            },
            "new",
        ),
        (
            {
                "mergeStrategies": [{"strategyName": "s", "maxValues": 1}],
                "mergeRules": [{"documentXPath": "/envelope/instance/P/b", "mergeStrategyName": "s"}],
            },
            "one",
        ),
        (
            {
                "mergeRules": [
                    {"entityPropertyPath": "b", "mergeModulePath": "/pick.sjs", "mergeModuleFunction": "last"}
                ]
            },
            "one",
        ),
        ({"mergeOptions": {"merging": [{"propertyName": "b", "maxValues": 1, "length": {"weight": "3"}}]}}, "longest"),
    ],
)
def test_which_values_survive(cli, options, expected):
    cli.module("pick", "def last(name, values, rule):\n    return max(values, key=lambda item: item['value'])")
    project(cli, [rule("a", 10)], **options)
    load(cli, [{"a": "x", "b": b, "at": f"2026-01-0{n}T00:00:00Z"} for n, b in enumerate(["one", "longest", "new"], 1)])
    assert [p["b"] for p in mastered(cli)] == [expected]


def test_notifications_and_custom_actions(cli):
    cli.module(
        "act",
        "import ingest\ndef main(uri, matches, options):\n    ingest.database('log').put(uri, [match['uri'] for match in matches])",
    )
    project(cli, [rule("a", 10), rule("b", 5), rule("c", 2)], [("merge", 10), ("notify", 5), ("custom", 2)])
    load(cli, [{"a": "x"}, {"a": "x", "b": "y"}, {"b": "y"}, {"c": "z"}, {"c": "z"}])
    load(cli, [{"b": "y"}], first=6)
    [notification] = cli.contents("final", "--collection", "sm-P-notification").values()
    assert all(part in notification for part in (MERGED, "/3.json", "/6.json")) and "/2.json" not in notification
    assert cli.contents("log") == {"/4.json": ["/5.json"], "/5.json": ["/4.json"]}


def test_a_retried_record_joins_its_group(cli):
    project(cli, [rule("a", 10)])
    load(cli, [{"a": "x"}, {"a": ["x", "x"]}], code=1)
    cli.write("in.jsonl", (cli.root / "in.jsonl").read_text().replace('["x", "x"]', '"x"'))
    cli.summary("retry")
    assert groups(cli) == [[1, 2]]


def test_under_serve(cli, serve):  # noqa: F811
    project(cli, [rule("a", 10)])
    server = serve()
    for n in "12":
        server.run(content={"uri": f"/{n}.json", "value": {"id": n, "a": "x"}})
    assert groups(cli) == [[1, 2]]


def test_in_watchs_preview(cli, watch):  # noqa: F811
    project(cli, [rule("a", 5)])
    watching = watch(cli.write("in.csv", "id,a\n1,x\n2,x\n"), "--flow", "f", "--json")
    assert watching.counts() == (4, 0, 0, 0)
    project(cli, [rule("a", 10)])
    assert watching.counts() == (2, 2, 0, 0)


def test_the_worked_example(cli):
    cli("run", "customers", "--project", REPOSITORY, "--hub", "hub", code=0)
    found = [
        row["envelope"]["instance"]["Customer"]
        for row in cli.contents("final", "--collection", "sm-Customer-merged").values()
    ]
    assert sorted((c["name"], sorted(c["orders"])) for c in found) == [
        ("Cafe Nord", [1002, 3001]),
        ("Harbour Supplies", [1001, 2001]),
        ("Quarry & Field Ltd", [1003, 4001]),
    ]


@pytest.mark.parametrize(
    "flow",
    [
        "CustomerJSON",
        "CustomerXML",
        "NamespacedCustomers",
        "CustomerWithRelatedEntitiesJSON",
        "CustomerWithRelatedEntitiesXML",
    ],
)
def test_reference_entity_model(cli, outside, flow):
    copy_of(cli, outside / "reference-entity-model")
    project_root = cli.root / "project"
    cli.root = project_root
    cli.module(
        "custom-modules/mapping-params/example-mapping-params",
        "def getParameterDefinitions(step):\n    return [{'name': 'ZIP_POINTS'}]\ndef getParameterValues(contents):\n    return {'ZIP_POINTS': {}}",
    )
    cli.module(
        "custom-modules/custom/collectionAdder/collectionAdder", "def main(content, options):\n    return content"
    )
    cli("run", f"Curate{flow}", code=0)
    assert cli.contents("final")
    if flow == "CustomerJSON":
        assert cli.contents("final")["/Customer/Cust1.json"]["envelope"]["instance"]["Customer"]["customerId"] == 101
        assert [
            len(cli.contents("final", "--collection", f"sm-Customer-{state}")) for state in ("archived", "mastered")
        ] == [2, 5]
        [merged] = cli.contents("final", "--collection", "sm-Customer-merged").values()
        assert sorted(merged["envelope"]["instance"]["Customer"]["name"]) == ["Hollan Welles", "Holland Wells"]


@pytest.mark.parametrize("flow", ["ingestion_mapping-flow", "ingestion_mapping_mastering-flow"])
def test_dh_5_example(cli, outside, flow):
    copy_of(cli, outside / "dh-5-example")
    cli("run", flow, code=0)
    if "mastering" in flow:
        assert [uri[-10:-5] for uri in cli.contents("final", "--collection", "sm-Order-archived")] == [
            "10248",
            "10249",
            "10252",
        ]
        [notification] = cli.contents("final", "--collection", "sm-Order-notification").values()
        assert "10251" in notification
    else:
        assert len(cli.contents("final", "--collection", "mapping-flow-mapping-xml")) > 800


def test_a_deleted_member_leaves_the_merged_document_and_empty_text_comes_last(cli):
    project(cli, [rule("a", 10)], mergeRules=[{"entityPropertyPath": "b", "maxValues": 1}])
    load(cli, [{"a": "x", "b": ""}, {"a": "x", "b": "real"}])
    assert [p["b"] for p in mastered(cli)] == ["real"]
    cli("delete", "/2.json", "--database", "final", "--yes", code=0)
    cli("run", "f", "--steps", "3,4", code=0)
    assert [p["id"] for p in mastered(cli)] == ["1"]


@pytest.mark.parametrize("store", ["sqlite", "tinydb"])
def test_matching_again_drops_the_summaries_that_it_outdates(cli, store):
    project(cli, [rule("a", 10)], size=2)
    load(cli, values("x", "x", "y", "y", "z"), "--steps", "1,2", "--store", store)
    cli("run", "f", "--steps", 3, code=0)
    load(cli, values("new"), "--steps", "1,2", first=0)
    load(cli, values("changed"), "--steps", "1,2", first=1)
    cli("run", "f", "--steps", "3,4", code=0)
    assert groups(cli) == [[3, 4]] and len(mastered(cli)) == 5


def test_summaries_of_several_selections_are_merged_together(cli):
    project(cli, [rule("a", 10)])
    load(cli, values("x", "x", "y", "y", "z"), "--steps", "1,2")
    for uris in (["/1.json", "/5.json"], ["/3.json"]):
        cli("run", "f", "--steps", 3, "--options", json.dumps({"sourceQuery": f"cts.documentQuery({uris})"}), code=0)
    cli("run", "f", "--steps", 4, code=0)
    assert groups(cli) == [[1, 2], [3, 4]] and len(mastered(cli)) == 3


@pytest.mark.parametrize(
    ("later", "number", "expected"), [("x", 4, [[1, 2, 4]]), ("y", 2, [[2, 3]])], ids=["joins", "moves"]
)
def test_two_deliveries_that_are_matched_before_one_merge(cli, later, number, expected):
    project(cli, [rule("a", 10)])
    load(cli, values("x", "x", "y"), "--steps", "1,2,3")
    load(cli, values(later), "--steps", "1,2,3", first=number)
    cli("run", "f", "--steps", 4, code=0)
    assert groups(cli) == expected and len(mastered(cli)) == 2


def test_a_waiting_summary_does_not_undo_an_unmerge(cli):
    project(cli, [rule("a", 10)])
    load(cli, values("x", "x"))
    [merged] = cli.contents("final", "--collection", "sm-P-mastered")
    load(cli, values("x"), "--steps", "1,2,3", first=3)
    cli("unmerge", merged, code=0)
    assert "were unmerged since" in cli("run", "f", "--steps", 4, code=1).stderr
    assert groups(cli) == []
    cli("run", "f", "--steps", "3,4", code=0)
    assert groups(cli) == [[1, 3]] and len(mastered(cli)) == 2
