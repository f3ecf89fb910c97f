import json
import os
import shutil
import subprocess

import pytest
from lxml import html

from tests.test_plans import copy_example


@pytest.fixture
def example(cli):
    copy_example(cli)
    cli("run", "customers", code=0)
    cli.load(
        cli.write("odd, (name).csv", 'a,b\n1,2\n"<script>document.title=1</script>"\n'),
        "--collections",
        '<b>"x',
        code=1,
    )


def test_trace_goes_back_through_merging_and_mapping_to_the_files(cli, example):
    merged = next(u for u, c in cli.contents("final", "--collection", "sm-Customer-merged").items() if "Cafe" in str(c))
    events = cli.lines("trace", merged)
    assert [(os.path.basename(e["file"]), e["record"], e["line"]) for e in events if e["file"]] in (
        [("partner.xml", 1, 3), ("shop.csv", 2, 4)],
        [("shop.csv", 2, 4), ("partner.xml", 1, 3)],
    )
    assert ["/orders/1002.json"] in [e["sources"] for e in events if e["step"] == "map-customers"]
    assert [e["sources"] for e in events if e["uri"] == merged] == [
        ["/customers/of-order-1002.json", "/customers/of-order-3001.json"]
    ]
    made = {e["uri"] for e in cli.lines("trace", "samples/partner.xml")}
    assert made >= {"/orders/3002.json", "/customers/of-order-3001.json", merged} and "/orders/1002.json" not in made
    cli("trace", "/nothing", code=1)


def test_trace_of_a_plain_import(cli, store):
    cli.load(cli.write("a.csv", "v\n\n1\n"), cli.write("b.csv", "v\n2\n"), "--store", store)
    assert "a.csv:3, record 1" in cli("trace", "/a.csv/1.json", code=0).stdout
    assert [e["uri"] for e in cli.lines("trace", "b.csv")] == ["/b.csv/1.json"]


def test_search_and_walks(cli, example):
    def found(*options):
        return [node["name"] for node in cli.lines("lineage", *options)]

    assert found("--search", "SPELL") == ["customers"]
    assert {"orders", "price-orders"} <= set(found("--search", "sales-data"))
    assert found("--upstream", "final.customer") == [
        "final.customer",
        "map-customers",
        "staging.raw-order",
        "load-orders",
        "load-orders",
        "samples",
    ]
    assert "final.sm-Customer-mastered" in found("--downstream", "samples")
    assert '#60;b#62;#34;x")]' in cli("lineage", "--format", "mermaid").stdout


def test_datahub_and_openlineage_output(cli, example):
    cli("lineage", "--format", "datahub", "-o", "out.json", code=0)
    aspects = {
        (p["entityUrn"], p["aspectName"]): p["aspect"]["json"] for p in json.loads((cli.root / "out.json").read_text())
    }
    job, dataset = (
        "urn:li:dataJob:(urn:li:dataFlow:(ingest,customers,local),map-customers)",
        "urn:li:dataset:(urn:li:dataPlatform:{},{},PROD)".format,
    )
    assert aspects[job, "dataJobInputOutput"] == {
        "inputDatasets": [dataset("ingest", "staging.raw-order")],
        "outputDatasets": [dataset("ingest", "final.customer")],
    }
    assert aspects[job, "ownership"]["owners"][0]["owner"] == "urn:li:corpuser:sales-data"
    assert aspects[dataset("ingest", 'staging.<b>"x'), "upstreamLineage"]["upstreams"][0]["dataset"] == dataset(
        "file", "odd%2C %28name%29.csv"
    )
    events = map(json.loads, cli("lineage", "--format", "openlineage").stdout.splitlines())
    assert [event["eventType"] for event in events] == ["START", "COMPLETE"] * 4 + ["START", "FAIL"]


def test_datahub_itself_accepts_the_output(cli, example, monkeypatch):
    monkeypatch.setenv("DATAHUB_TELEMETRY_ENABLED", "false")
    wrapper = pytest.importorskip("datahub.emitter.mcp").MetadataChangeProposalWrapper
    from datahub.metadata.urns import Urn

    for proposal in json.loads(cli("lineage", "--format", "datahub").stdout):
        parsed = wrapper.from_obj(proposal)
        assert isinstance(parsed, wrapper) and parsed.validate()
        assert Urn.from_string(proposal["entityUrn"]).entity_type == proposal["entityType"]


def test_openlineage_itself_accepts_the_output(cli, example):
    model = pytest.importorskip("openlineage.client.event_v2")
    for event in map(json.loads, cli("lineage", "--format", "openlineage").stdout.splitlines()):
        parts = {
            "run": model.Run(**event["run"]),
            "job": model.Job(**event["job"]),
            "eventType": model.RunState(event["eventType"]),
        }
        parts |= {
            "inputs": [model.InputDataset(**d) for d in event["inputs"]],
            "outputs": [model.OutputDataset(**d) for d in event["outputs"]],
        }
        assert (
            model.RunEvent(eventTime=event["eventTime"], producer=event["producer"], **parts).schemaURL
            == event["schemaURL"]
        )


def assert_shows_text_as_text(page):
    root = html.fromstring(page)
    assert not root.xpath("//script | //b[starts-with(., '\"x')] | //*[@src or @href]")
    assert root.findtext(".//title").endswith("ingest report")
    assert all(
        part in root.text_content()
        for part in ("<script>document.title=1</script>", "found 1 field", "2. map-customers", 'staging.<b>"x')
    )


def test_the_report_escapes_users_text(cli, example):
    cli("report", code=0)
    assert_shows_text_as_text((cli.root / "report.html").read_text())


def test_the_report_in_a_browser(cli, example):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium")
    cli("report", code=0)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync".split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = [
        browser,
        *flags,
        f"--user-data-dir={cli.root / 'profile'}",
        "--dump-dom",
        (cli.root / "report.html").as_uri(),
    ]
    assert_shows_text_as_text(subprocess.run(line, capture_output=True, text=True, timeout=90, check=True).stdout)
