import http.server
import json
import os
import shutil
import threading
import time

import pytest

from tests.conftest import REPOSITORY

PLAN = """
parameters: [{name: day, type: date}]
environment: ["folder=in/{{ day }}", "secret={{ env.PLAN_SECRET }}"]
targets:
  out: {kind: export, path: "out/{{ day + days(1) }}", format: jsonl, database: final}
  step: {kind: run, flow: f, options: {token: "{{ secret }}"}}
  load: {kind: import, paths: "{{ folder }}", uri: "/{id}", collections: raw}
  other: {kind: import, paths: [other.json], database: other}
"""


@pytest.fixture
def plan(cli, monkeypatch):
    monkeypatch.setenv("PLAN_SECRET", "hunter2")
    cli.write("flows/p.plan.yml", PLAN)
    cli.write("other.json", "{}")
    for day in (1, 2):
        cli.write(f"in/2027-01-0{day}/a.csv", f"id\n{day}\n")
    cli.module("s", "def main(c, o):\n    assert len(o['token']) == 7\n    return c")
    cli.flow(("s", {"sourceQuery": "cts.collectionQuery('raw')"}))


def build(cli, *arguments, name="p", code=0):
    runs = map(json.loads, cli("build", name, *arguments, "--json", code=code).stdout.splitlines())
    return [" ".join(f"{t['name']}:{t['status']}" for t in run["targets"] if t["status"] != "SKIPPED") for run in runs]


def test_targets_run_in_order_and_only_when_something_changed(cli, plan):
    day, every = "day=2027-01-01", "load:SUCCESS step:SUCCESS out:SUCCESS"
    assert build(cli, day, "--dry-run") == ["load:DIRTY step:DIRTY out:DIRTY other:DIRTY"] and not os.path.exists("hub")
    days = ["day:start=2027-01-01", "day:end=2027-01-03"]
    assert [build(cli, *days), build(cli, *days)] == [[f"{every} other:SUCCESS"] * 2, ["", ""]]
    assert (cli.root / "out/2027-01-03/final.jsonl").read_text().count("\n") == 2
    assert b"hunter2" not in (cli.root / "hub/jobs.sqlite").read_bytes()
    cli.write("in/2027-01-01/a.csv", "id\n9\n")
    assert build(cli, day) == [every]
    cli.module("s", "def main(c, o):\n    return c")
    assert build(cli, day) == ["step:SUCCESS out:SUCCESS"]
    cli.load("other.json", "--collections", "raw")
    assert build(cli, day) == ["step:SUCCESS out:SUCCESS"]
    shutil.rmtree("out")
    assert [build(cli, day), build(cli, day, "--force")] == [["out:SUCCESS"], [f"{every} other:SUCCESS"]]
    mine = cli.write("out/2027-01-02/mine.txt", "")
    assert build(cli, day, code=1) == ["out:FAILED other:NOT_RUN"] and mine.exists()


def test_keep_going_never_runs_what_depends_on_a_failure(cli, plan):
    assert build(cli, "day=2027-02-02", code=1) == ["load:FAILED step:NOT_RUN out:NOT_RUN other:NOT_RUN"]
    assert build(cli, "day=2027-02-02", "--keep-going", code=1) == [
        "load:FAILED step:NOT_RUN out:NOT_RUN other:SUCCESS"
    ]


def test_extends_types_and_granularity(cli, plan):
    cli.write(
        "flows/c.plan.yml",
        """
extends: p
parameters: [{name: n, type: integer, granularity: 10, default: 17}, {name: zip, default: 007}]
environment: {day: 2027-01-01}
targets:
  out: {kind: copy, database: final, to_database: "c{{ n }}-{{ zip }}"}
""".replace("environment: {day: 2027-01-01}", "environment: {day: 2027-01-01, folder: in/2027-01-01}"),
    )
    build(cli, name="c")
    assert list(cli.contents("c10-007")) == ["/1"]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (PLAN, [], "'day' is missing"),
        (PLAN, ["dya=1"], "did you mean 'day'"),
        (PLAN, ["day=4.1.2027"], "not of type date"),
        (PLAN, ["day:start=2027-01-01", "day:end=2027-01-01"], "has 0 values"),
        (
            "targets: {a: {kind: import, paths: other.json}, b: {kind: import, paths: other.json, transform_module: no.py}}",
            [],
            "is missing",
        ),
        ("extends: p", [], "p -> p"),
        (
            "targets: {a: {kind: copy, to_database: x}, b: {kind: copy, database: x, to_database: staging}}",
            [],
            "depend on each other",
        ),
        ("targets: {a: {kind: import, path: x}}", [], "did you mean 'paths'"),
        ("targets:\n  a: {}\n  a: {}", [], "p.plan.yml:3"),
        ("environment: {a: \"{{ ''.__class__.__mro__ }}\"}", [], "unsafe"),
        ("environment: {a: '{{ nope }}'}", [], "'nope' is undefined"),
    ],
)
def test_a_bad_plan_is_named_before_anything_runs(cli, plan, text, arguments, message):
    cli.write("flows/p.plan.yml", text)
    assert message in cli("build", "p", *arguments, code=2).stderr
    assert not os.path.exists("hub")


def test_hooks_and_metrics(cli):
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
            time.sleep(1 if "slow" in self.path else 0)
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        do_PUT = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{server.server_port}"
        cli.write("a.json", "[1, 2]")
        cli.write(
            "ingest.yml",
            f"metrics: [{{kind: console}}, {{kind: textfile}}, {{kind: prometheus, url: '{base.replace('//', '//u:p@')}'}}]",
        )
        cli.write(
            "flows/p.plan.yml",
            """
parameters: [{name: v}]
targets: {t: {kind: import, paths: a.json}}
hooks:
  - {jobStart: "BASE/start?v={{ v }}", targetFinish: BASE/slow, targetSuccess: "BASE/broken/{{ target }}", jobSuccess: "BASE/{{ status }}", jobSkip: BASE/skip, timeout: 0.3}
metrics:
  labels: {status: "{{ status }}"}
  metrics: [{name: rows, selector: {name: target_rec.*}, labels: {of: "{{ name }}"}}]
""".replace("BASE", base),
        )
        result = cli.process("build", "p", "v=a&b c/{{")
        server.shutdown()
    assert result.returncode == 0
    assert [path for path, _ in seen] == [
        "/start?v=a%26b%20c%2F%7B%7B",
        "/slow",
        "/broken/t",
        "/SUCCESS",
        "/metrics/job/ingest/instance/default",
    ]
    assert all(
        part in result.stderr
        for part in ("targetFinish failed", "targetSuccess failed: 500", "rows(status=SUCCESS,of=t) = 2.0")
    )
    assert 'rows{of="t",status="SUCCESS"} 2.0' in seen[-1][1] and seen[-1][1] == (cli.root / "metrics.prom").read_text()


def copy_example(cli):
    for name in ("flows", "transforms", "samples"):
        shutil.copytree(REPOSITORY / name, cli.root / name)


def test_the_sample_plan(cli):
    copy_example(cli)
    days = ["day:start=2026-12-01", "day:end=2026-12-04"]
    assert build(cli, *days, name="nightly") == ["orders:SUCCESS day-sheet:SUCCESS customers:SUCCESS"] * 3
    assert build(cli, *days, name="nightly") == [""] * 3
    assert (cli.root / "exports/2026-12-03/final.csv").read_text().count("/orders/") == 2
    assert cli("report", "-o", "-", code=0).stdout.count("day=2026-12-02") == 2


def test_environment_variables_stay_out_of_the_history(cli, plan):
    cli.module("t", "def transform(c, context):\n    int(context.transform_param)")
    cli.write(
        "flows/p.plan.yml",
        """
targets:
  a: {kind: import, paths: other.json, transform_module: transforms/t.py, transform_param: "{{ env.PLAN_SECRET }}"}
  b: {kind: import, paths: "{{ env.get('PLAN_SECRET') }}/x", database: b}
""",
    )
    assert build(cli, "--keep-going", code=1) == ["a:FAILED b:FAILED"]
    assert b"hunter2" not in (cli.root / "hub/jobs.sqlite").read_bytes()
    assert "ingest build p" in cli("retry", code=2).stderr
