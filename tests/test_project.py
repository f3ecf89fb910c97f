"""Scaffolding, checking, the Python API and the docs."""

import json
import re
import subprocess
import sys

import click
import pytest

import ingest
from ingest.cli import cli as command
from ingest.testing import Rejected, run_module
from tests.conftest import REPOSITORY


def test_init_makes_a_project_that_runs_at_once(cli):
    cli("init", code=0)
    cli("run", "example", code=0)
    assert [row["envelope"]["instance"]["checked"] for row in cli.values("final")] == [True] * 3
    assert "no problems" in cli("check", code=0).stdout
    subprocess.run([sys.executable, "-m", "pytest", "-q", "tests"], check=True, capture_output=True)
    cli("init", code=2)


def test_new_flow_and_steps(cli):
    cli("new", "flow", "f", code=0)
    cli("new", "step", "load", "--type", "ingestion", "--flow", "f", code=0)
    cli("new", "step", "mine", "--definition", "shared", code=0)
    cli("new", "step", "mine", "--flow", "f", code=0)
    cli("new", "step", "more", "--definition", "shared", "--flow", "f", code=0)
    assert list(json.loads((cli.root / "flows/f.flow.json").read_text())["steps"].values())[1] == {
        "stepId": "mine-custom"
    }
    cli.load(cli.write("a.json", "{}"), "--flow", "f")
    assert [row["collections"] for row in cli.documents("final").values()] == [["load", "mine", "more"]]
    for refused in (["flow", "f"], ["step", "mine"], ["step", "../x"], ["step", "m", "--type", "mapping"]):
        cli("new", *refused, code=2)


def test_check_names_every_problem_with_its_file_and_key(cli):
    cli.module("good", "def main(content, options):\n    return content")
    cli.flow(
        ("good", {"targetDatabse": "x", "mine": 1}),
        ("good", {"batchSize": "many"}),
        "missing",
        ("good", {"sourceQuery": "cts.colectionQuery('a')"}),
    )
    cli.write("steps/custom/lone.step.json", {"name": "lone", "stepDefinitionName": "nothing"})
    cli.write("flows/broken.flow.json", "{")
    text = cli("check", code=2).stderr
    for part in (
        "f.flow.json: unknown key 'targetDatabse'",
        "did you mean 'targetDatabase'",
        "batchSize",
        "transforms/missing.py",
        "'cts.collectionQuery'",
        "lone.step.json",
        "broken.flow.json:1",
    ):
        assert part in text
    assert "mine" not in text


def test_the_python_api(cli):
    summary = ingest.import_files(
        cli.write("a.csv", "id,v\n1,2\nbad\n"), uri="/{id}", types={"v": "integer"}, collections=["raw"]
    )
    assert (summary.counts.loaded, [reject.line for reject in ingest.rejects()]) == (1, [3])
    cli.module("s", "def main(c, o):\n    c.value['v'] *= o['by']\n    return c")
    cli.flow(("s", {"sourceQuery": "cts.collectionQuery('raw')"}))
    assert ingest.run_flow("f", options={"by": 3}).job.status == "finished"
    with ingest.database("final") as final:
        assert (final.get("/1").value, final.get("/2"), final.count(query="cts.jsonPropertyValueQuery('v', 6)")) == (
            {"id": "1", "v": 6},
            None,
            1,
        )
    for wrong in ({"store": "tiny"}, {"on_duplicate": "lats"}, {"nonsense": 1}):
        with pytest.raises(ingest.IngestError):
            ingest.import_files("a.csv", hub="new", **wrong)
    with pytest.raises(ingest.IngestError, match="no flow"):
        ingest.run_flow("nope")


def test_a_module_can_be_tested_with_no_hub(cli):
    module = cli.module(
        "s",
        "import ingest\ndef main(c, o):\n    c.value['rate'] = ingest.database('final').get('/rates').value[c.value['in']]\n    return c",
    )
    databases = {"final": {"/rates": {"EUR": 2}}}
    assert [c.value for c in run_module(module, {"in": "EUR"}, databases=databases)] == [{"in": "EUR", "rate": 2}]
    with pytest.raises(Rejected, match="KeyError: 'XXX'"):
        run_module(module, {"in": "XXX"}, databases=databases)
    assert not (cli.root / "hub").exists()


def commands(group):
    for name in group.list_commands(None):
        found = group.get_command(None, name)
        yield found
        if isinstance(found, click.Group):
            yield from commands(found)


def test_every_command_and_option_is_documented():
    docs = "".join(path.read_text() for path in (REPOSITORY / "docs").glob("*.md"))
    assert [name for name in command.list_commands(None) if f"ingest {name}" not in docs] == []
    shown = [
        option
        for found in commands(command)
        for option in found.params
        if isinstance(option, click.Option) and not option.hidden
    ]
    assert {option.opts[0] for option in shown} - set(re.findall(r"--[\w-]+", docs)) == set()


def test_a_new_step_leaves_the_numbers_in_its_flow_as_they_are(cli):
    path = cli.write("flows/f.flow.json", '{"name": "f", "options": {"rate": 0.12345678901234567890123}, "steps": {}}')
    cli("new", "step", "load", "--type", "ingestion", "--flow", "f", code=0)
    assert '"rate": 0.12345678901234567890123' in path.read_text()
