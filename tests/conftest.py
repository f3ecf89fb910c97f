import json
import os
import subprocess
import sys
import textwrap
import time
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from ingest.cli import cli as command

REPOSITORY = Path(__file__).parent.parent
STORES = ["sqlite", "tinydb", "files"]


def exact(text):
    return json.loads(text, parse_float=Decimal)


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Cli:
    """The command, run in a fresh project folder."""

    def __init__(self, root):
        self.root = root

    def __call__(self, *arguments, input=None, code=None):
        result = CliRunner().invoke(command, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert code is None or result.exit_code == code, result.stderr
        return result

    def start(self, *arguments, env=None, **options):
        """As a process of its own, leading its own group."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        line = [sys.executable, "-m", "ingest", *map(str, arguments)]
        return subprocess.Popen(line, env=os.environ | (env or {}), start_new_session=True, **options)

    def process(self, *arguments, **options):
        started = self.start(*arguments, **options)
        out, err = started.communicate(timeout=120)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, started.returncode, out, err)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def module(self, name, source):
        return self.write(f"transforms/{name}.py", textwrap.dedent(source))

    def flow(self, *steps, name="f", **more):
        """A step is a dict; or "ingest", or a module's name, alone or in a pair with its options."""
        entries = {}
        for number, step in enumerate(steps, 1):
            if not isinstance(step, dict):
                kind, options = (step, {}) if isinstance(step, str) else step
                step = {"name": kind, "stepDefinitionType": "custom", "modulePath": f"/{kind}.py", "options": options}
                if kind == "ingest":
                    step |= {"stepDefinitionType": "ingestion", "stepDefinitionName": "default-ingestion"}
                    del step["modulePath"]
            entries[str(number)] = step
        return self.write(f"flows/{name}.flow.json", {"name": name, "steps": entries, **more})

    def summary(self, *arguments, code=0, input=None):
        summary = json.loads(self(*arguments, "--json", code=code, input=input).stdout)
        assert summary["read"] == summary["loaded"] + summary["skipped"] + summary["rejected"]
        return summary

    def load(self, *arguments, **options):
        return self.summary("import", *arguments, **options)

    def lines(self, *arguments):
        return [exact(line) for line in self(*arguments, "--json", code=0).stdout.split("\n") if line]

    def documents(self, database="staging", *arguments):
        return {row["uri"]: row for row in self.lines("list", "--database", database, *arguments)}

    def contents(self, database="staging", *arguments):
        return {uri: row["content"] for uri, row in self.documents(database, *arguments).items()}

    def values(self, database="staging", *arguments):
        """Contents in the order of their numbered URIs."""
        contents = self.contents(database, *arguments)
        return [contents[uri] for uri in sorted(contents, key=lambda uri: (len(uri), uri))]

    def rejects(self, *arguments):
        return self.lines("rejects", *arguments)


def counts(summary):
    return tuple(summary[key] for key in ("loaded", "skipped", "rejected"))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path)


@pytest.fixture(params=STORES)
def store(request):
    return request.param


@pytest.fixture
def outside():
    """MarkLogic's example projects, which are not part of this repository."""
    if not (folder := os.environ.get("INGEST_TEST_DATA")):
        pytest.skip("INGEST_TEST_DATA is not set")
    return Path(folder)
